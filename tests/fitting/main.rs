//! Roots, linear solves, least squares and posteriors. `LUXEL_DEVICE` chooses the device.

mod densities;
mod exponential;
mod krylov;
mod least_squares;
mod posteriors;
mod roots;
mod roots_in_rounding;
#[path = "../support/mod.rs"]
mod support;

use luxel::NumericalFault;
use luxel::prelude::*;
use support::Setting;

fn rng() -> Rng {
    Rng::new(0).with_dtype(F64)
}

/// Relative to one more than the largest element.
#[track_caller]
fn assert_close(got: &Tensor, want: &Tensor, tolerance: f64) {
    assert_eq!(got.shape(), want.shape());
    let got = got.to_device(&Device::Cpu).unwrap().cast(F64);
    let error = ((&got - want).abs().max(..) / (1.0 + want.abs().max(..))).item().unwrap();
    assert!(error <= tolerance, "off by {error}: {got:.12} is not {want:.12}");
}

#[track_caller]
fn assert_fault<T>(outcome: Result<T>, fault: NumericalFault, words: &str) {
    let error = outcome.err().expect("it must fail");
    assert!(error.numerical_fault() == Some(fault) && error.to_string().contains(words), "{error}");
}

/// A scalar function with its derivatives: the first in both modes, the second, and the third.
fn with_slopes(f: &dyn Fn(&Tensor) -> Result<Tensor>, x: &Tensor) -> Result<Tensor> {
    let forward =
        |f: &dyn Fn(&Tensor) -> Result<Tensor>, x: &Tensor| Ok(jvp(f, x, &x.ones_like())?.1);
    let second = |x: &Tensor| forward(&|x| grad(f, x), x);
    Ok(stack([f(x)?, forward(f, x)?, grad(f, x)?, second(x)?, grad(second, x)?], 0))
}

/// Checks a solver's result and its derivatives against a closed form: mapped in every setting, and alone.
#[track_caller]
fn check_implicit(
    f: impl Fn(&Tensor) -> Result<Tensor> + Clone + Send + Sync + 'static,
    exact: fn(&Tensor) -> Tensor,
) -> Result<()> {
    let x = Tensor::from([0.6, 1.1, 1.7]);
    let want = vmap(|x| with_slopes(&|x| Ok(exact(x)), x), &x)?;
    for setting in Setting::all().filter(|setting| setting.is_compiled) {
        let (f, x) = (f.clone(), x.cast(setting.dtype).to_device(&setting.device)?);
        if setting.dtype == F64 {
            assert_close(&with_slopes(&f, &x.at(0, 0))?, &want.at(0, 0), 1e-8);
            assert_close(&grad(|x| Ok(vmap(&f, x)?.sum(..)), &x)?, &want.at(1, 1), 1e-8);
        }
        let got = setting.function(move |x| vmap(|x| with_slopes(&f, x), x))(&x)?;
        assert_close(&got, &want, if setting.dtype == F64 { 1e-8 } else { 1e-3 });
    }
    Ok(())
}
