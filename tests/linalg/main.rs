//! Linear algebra and Fourier transforms beyond the reference cases: large sizes, batches and bad
//! input. `LUXEL_DEVICE` chooses the device.

mod complex;
mod decompositions;
mod fourier;
mod large;
mod refusals;
mod solves;
#[path = "../support/mod.rs"]
mod support;

use luxel::prelude::*;
use support::Setting;

fn rng() -> Rng {
    Rng::new(0).with_dtype(F64)
}

/// The stand-in for a GPU is too slow for large sizes.
fn few_or_all<'a, T: ?Sized>(few: &'a T, all: &'a T) -> &'a T {
    if std::env::var_os("LUXEL_FEW_SIZES").is_some() { few } else { all }
}

/// Runs a function of doubles in a setting, and gives doubles on the CPU.
fn run<const N: usize>(
    setting: Setting,
    f: impl Fn(&[Tensor]) -> Result<Tensor> + Send + Sync + 'static,
    x: [&Tensor; N],
) -> Result<Tensor> {
    let x = x.map(|x| x.cast(setting.dtype)).to_vec().to_device(&setting.device)?;
    let y = setting.function(move |x: &Vec<Tensor>| f(x))(&x)?;
    assert_eq!((y.dtype(), y.device()), (setting.dtype, setting.device));
    Ok(y.to_device(&Device::Cpu)?.cast(F64))
}

#[track_caller]
fn assert_close(setting: Setting, got: &Tensor, expected: &Tensor) {
    assert_eq!(got.shape(), expected.shape(), "{setting:?}");
    let [error, size] = [&(got - expected), expected].map(|x| x.norm(..).item().unwrap());
    let tolerance = if setting.dtype == F32 { 2e-5 } else { 1e-12 };
    assert!(
        error <= tolerance * size,
        "{setting:?}, shape {:?}: off by {error} of {size}",
        got.shape()
    );
}

/// Well-conditioned matrices that need pivoting.
fn matrices(batch: &[usize], n: usize) -> Tensor {
    let noise = rng().normal([batch, &[n, n]].concat()) / (n as f64).sqrt();
    noise + 5.0 * Tensor::eye(n, F64).index_select(0, &rng().permutation(n)).unwrap()
}

#[test]
fn the_bits_do_not_depend_on_the_thread_count() {
    let with_threads = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let all = |a: Tensor| {
            let factor = a.matmul(&a.transpose()).cholesky().unwrap();
            let (qr, svd, eigh) = (a.qr().unwrap(), a.svd().unwrap(), a.eigh().unwrap());
            (a.inverse().unwrap(), factor, a.rfft(2).irfft(&a.shape()[1..]), qr, svd, eigh)
        };
        pool.install(|| [matrices(&[3000], 3), matrices(&[9], 71), matrices(&[1], 300)].map(all))
    };
    assert_eq!(with_threads(1), with_threads(3));
}

#[test]
fn large_decompositions_are_right_and_have_the_same_bits_at_any_thread_count() {
    // These are cut into two and into four parts.
    for size in [520, 770] {
        let a = matrices(&[], size);
        let with_threads = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| (a.svd().unwrap(), a.eigh().unwrap()))
        };
        let found = with_threads(3);
        assert_eq!(found, with_threads(1));
        let ((u, singular, vt), (values, vectors)) = found;
        let distance = |x: Tensor, y: Tensor| ((x - &y).norm(..) / y.norm(..)).item().unwrap();
        assert!(distance((u * singular).matmul(&vt), a.clone()) < 1e-13);
        let symmetric = (&a + a.transpose()) / 2.0;
        assert!(distance((&vectors * values).matmul(&vectors.transpose()), symmetric) < 1e-13);
    }
}
