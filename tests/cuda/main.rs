//! The CUDA back end against the CPU. `scripts/test-cuda` runs these.

mod attention;
mod contractions;
mod devices;
mod disk_cache;
mod export;
mod fourier;
mod fusion;
mod halves;
mod kernels;
mod linalg;
mod lines;
mod loops;
mod norms;
mod pde;
mod programs;
mod scatters;
mod sorting;
mod sparse;
mod sums;

use std::sync::Mutex;

use luxel::prelude::*;

/// The choice of matrix kernel is the process's, so a test holds this to change it or rely on it.
static MATMUL: Mutex<()> = Mutex::new(());

fn gpu() -> Device {
    require_gpu().expect("these tests need a GPU, or the stand-in driver")
}

/// The same types and shapes, equal integers and special values, and floats within rounding.
#[track_caller]
fn assert_agree<T: Tree>(on_gpu: &T, on_cpu: &T) {
    assert!(on_gpu.same_structure(on_cpu));
    for ((path, got), want) in on_gpu.named_leaves().into_iter().zip(on_cpu.leaves()) {
        assert_eq!(
            (got.device(), got.dtype(), got.shape()),
            (gpu(), want.dtype(), want.shape()),
            "{path}"
        );
        let got = got.to_device(&Device::Cpu).unwrap();
        if !got.dtype().is_float() || got.is_empty() {
            assert_eq!(got, want, "{path}");
            continue;
        }
        let tolerance = match got.dtype() {
            F32 => 1e-5,
            F64 => 1e-13,
            _ => 0.0,
        };
        let is_close = (&got - &want).abs().less_equal(tolerance * (1.0 + want.abs()))
            & want.abs().less(f64::INFINITY);
        let agrees = is_close | got.equal(&want) | (got.not_equal(&got) & want.not_equal(&want));
        assert!(agrees.min(..).item().unwrap() == 1.0, "{path}: {got:?} is not {want:?}");
    }
}

/// Runs a function on both devices, eager and compiled.
#[track_caller]
fn compare<X: Tree + 'static, Y: Tree + 'static>(
    f: impl Fn(&X) -> Result<Y> + Send + Sync + 'static,
    x: &X,
) {
    let (expected, x) = (f(x).unwrap(), x.to_device(&gpu()).unwrap());
    assert_agree(&f(&x).unwrap(), &expected);
    let f = compile(f);
    (0..2).for_each(|_| assert_agree(&f.call(&x).unwrap(), &expected));
}
