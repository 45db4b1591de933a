//! Compiled functions against their eager forms.

mod cache;
mod panels;
mod repeats;
mod rewrites;
mod tiling;
mod transforms;

use luxel_compile::{Plan, compile};
use luxel_core::{DType, Result, Rng, Tensor, Tree};

fn doubles() -> Rng {
    Rng::new(0).with_dtype(DType::F64)
}

#[track_caller]
fn assert_close<T: Tree>(got: &T, want: &T) {
    let error = |got: &Tensor, want: &Tensor| {
        let [got, want] = [got, want].map(|x| x.cast(DType::F64));
        (got - &want).abs().max(..) / (1.0 + want.abs().max(..))
    };
    for (path, error) in got.zip_leaves(want, error).unwrap().named_leaves() {
        assert!(error.item().unwrap() < 1e-12, "{path:?} is off by {error}");
    }
}

/// Checks a function against its compiled form, twice, and gives the plan.
#[track_caller]
fn checked_plan<X: Tree + 'static, Y: Tree + 'static>(f: fn(&X) -> Result<Y>, x: &X) -> Plan {
    let compiled = compile(f);
    let first = compiled.call(x).unwrap();
    assert_close(&first, &f(x).unwrap());
    assert_eq!(compiled.call(x).unwrap().leaves(), first.leaves());
    compiled.plan(x).unwrap()
}

fn count(plan: &Plan, word: &str) -> usize {
    plan.to_string().matches(word).count()
}

type Weights = [Tensor; 4];

fn weights(width: usize) -> Weights {
    let mut rng = doubles();
    [
        rng.normal([2, width]),
        rng.normal([width]),
        0.2 * rng.normal([width, width]),
        rng.normal([width, 1]),
    ]
}

fn network([first, bias, second, last]: &Weights, x: &Tensor) -> Tensor {
    (x.matmul(first) + bias).tanh().matmul(second).sin().matmul(last)
}
