//! The solvers, against closed forms and SciPy.

mod failures;
mod layer;
mod orders;
mod references;
mod transforms;

use luxel_core::{Tensor, Tree};

/// Each element within a share of the largest expected one.
#[track_caller]
fn assert_close<T: Tree>(got: &T, expected: &T, share: f64) {
    let [got, expected] = [got, expected].map(|tree| tree.to_flat().unwrap());
    let largest = |x: &Tensor| x.abs().max(..).item().unwrap();
    assert!(largest(&(&got - &expected)) <= share * largest(&expected), "{got:?} for {expected:?}");
}
