//! Exported C. The tests that need a compiler are ignored by default, and `.ci/run` runs them.

mod bindings;
#[path = "../support/c_host.rs"]
mod c_host;
mod failures;
mod kernels;
mod loops;
mod source;

use c_host::{COMPILERS, run_exported};
use luxel::export::CLibrary;
use luxel::prelude::*;

/// Checks that the C for `f` gives what `f` does, under each compiler. The tolerance is a share of each result's
/// largest finite element.
#[track_caller]
fn assert_agrees<X: Tree, Y: Tree>(
    f: impl Fn(&X) -> Result<Y>,
    x: &X,
    tolerance: f64,
) -> Result<()> {
    let expected = f(x)?.named_leaves();
    for compiler in COMPILERS {
        let outcome = run_exported((CLibrary::new("unit"), compiler), &f, x)?;
        let results = outcome.unwrap_or_else(|status| panic!("{compiler}: the status is {status}"));
        for ((path, want), got) in expected.iter().zip(results.leaves()) {
            assert!(
                agree(&got, want, tolerance)?,
                "{compiler}: {path:?} is\n{got:?}\nand not\n{want:?}"
            );
        }
    }
    Ok(())
}

fn agree(got: &Tensor, want: &Tensor, tolerance: f64) -> Result<bool> {
    if !want.dtype().is_float() {
        return Ok(got == want);
    }
    let (got, want) = (got.cast(F64).to_vec::<f64>()?, want.cast(F64).to_vec::<f64>()?);
    let bound =
        tolerance * want.iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most));
    let agrees = |(got, want): (&f64, &f64)| {
        got == want || got.is_nan() && want.is_nan() || (got - want).abs() <= bound
    };
    Ok(got.iter().zip(&want).all(agrees))
}

fn doubles() -> Rng {
    Rng::new(0).with_dtype(F64)
}

fn with_slope<X: Tree>(f: impl Fn(&X) -> Result<Tensor>, at: &X) -> Result<(Tensor, X)> {
    Ok((f(at)?, grad(&f, at)?))
}
