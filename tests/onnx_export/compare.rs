//! Comparing ONNX Runtime's results with Luxel's.

use luxel::export::{Function, OnnxFile};
use luxel::prelude::*;

use crate::runtime::Saved;

/// The lengths at which a dynamic batch is checked.
pub const BATCHES: [usize; 3] = [1, 2, 1000];

pub fn normal(shape: impl AsRef<[usize]>, dtype: DType) -> Tensor {
    Rng::new(7).with_dtype(dtype).normal(shape)
}

/// The tolerances are those of the reference cases, relative to the largest element.
#[track_caller]
pub fn assert_agrees(what: &str, got: &[Tensor], expected: &impl Tree) {
    let expected = expected.leaves();
    assert_eq!(got.len(), expected.len(), "{what}");
    for (got, want) in got.iter().zip(&expected) {
        assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()), "{what}");
        if !want.dtype().is_float() {
            assert_eq!(got, want, "{what}");
            continue;
        }
        let [values, wanted] = [got, want].map(|x| x.cast(F64).to_vec::<f64>().unwrap());
        let largest = wanted.iter().filter(|x| x.is_finite()).fold(0.0, |max, x| x.abs().max(max));
        let bound = if want.dtype() == F64 { 1e-10 } else { 5e-5 } * (1.0 + largest);
        let agrees =
            |(a, b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= bound;
        assert!(values.iter().zip(&wanted).all(agrees), "{what} gives\n{got:?}\nand not\n{want:?}");
    }
}

/// Checks a file with fixed shapes.
#[track_caller]
pub fn check<X: Tree, Y: Tree>(what: &str, f: impl Fn(&X) -> Result<Y>, x: &X) {
    check_file(what, &OnnxFile::new(Function::new(&f, x)), &f, std::slice::from_ref(x));
}

/// Checks one file at several batches. `inputs` makes a batch of a length.
#[track_caller]
pub fn check_batches<X: Tree, Y: Tree>(
    what: &str,
    f: impl Fn(&X) -> Result<Y>,
    inputs: impl Fn(usize) -> X,
) {
    let file = OnnxFile::new(Function::new(&f, &inputs(1))).dynamic_batch();
    check_file(what, &file, &f, &BATCHES.map(inputs));
}

#[track_caller]
pub fn check_file<X: Tree, Y: Tree>(
    what: &str,
    file: &OnnxFile,
    f: impl Fn(&X) -> Result<Y>,
    all: &[X],
) {
    let saved = Saved::new(file).unwrap_or_else(|error| panic!("{what}: {error}"));
    for x in all {
        let leaves =
            Vec::from_iter(x.leaves().iter().map(|x| format!("{} {:?}", x.dtype(), x.shape())));
        let what = format!("{what} on {leaves:?}");
        let got = saved.run(x).unwrap_or_else(|error| panic!("{what}: {error}"));
        assert_agrees(&what, &got, &f(x).unwrap());
    }
}

/// Checks that the file agrees with Luxel on `good`, and that both fail on `bad`.
#[track_caller]
pub fn check_failure<X: Tree, Y: Tree>(why: &str, f: impl Fn(&X) -> Result<Y>, good: &X, bad: &X) {
    let saved = Saved::new(&OnnxFile::new(Function::new(&f, good))).unwrap();
    assert_agrees(why, &saved.run(good).unwrap(), &f(good).unwrap());
    assert!(f(bad).is_err(), "{why}");
    let error = saved.run(bad).expect_err(why).to_string();
    assert!(error.contains(why), "{error}");
}
