//! L-BFGS and the BFGS family.

mod convergence;
mod stopping;
mod trees;

use luxel_core::{DType, Result, Tensor, Tree};
use luxel_training::*;

/// A minimiser by each method: SSBroyden, self-scaled BFGS, BFGS, and L-BFGS with a short history.
fn each_method<P: Tree + 'static, B: Tree + 'static>(
    ps: P,
    loss: impl Fn(&P, &B) -> Result<Tensor> + Clone + Send + Sync + 'static,
) -> Vec<Minimiser<B, P>> {
    let dense = [Bfgs::ss_broyden(), Bfgs::self_scaled(), Bfgs::new()]
        .map(|method| Minimiser::from_loss(ps.clone(), method, loss.clone()));
    let limited = Minimiser::from_loss(ps, Lbfgs::new().history(3), loss);
    dense.into_iter().chain([limited]).map(Result::unwrap).collect()
}

fn rosenbrock(x: &Tensor, (): &()) -> Result<Tensor> {
    let (head, tail) = (x.slice(0, ..x.len() - 1), x.slice(0, 1..));
    Ok(((1.0 - &head).square() + 100.0 * (tail - head.square()).square()).sum(..))
}

fn rosenbrock_and_gradient(x: &Tensor) -> Result<(Tensor, Tensor)> {
    Ok((rosenbrock(x, &())?, luxel_ad::grad(|x| rosenbrock(x, &()), x)?))
}

#[track_caller]
fn assert_near(x: &Tensor, expected: &[f64], tolerance: f64) {
    let x = x.cast(DType::F64).to_vec::<f64>().unwrap();
    let is_near = x.iter().zip(expected).all(|(x, expected)| (x - expected).abs() <= tolerance);
    assert!(is_near && x.len() == expected.len(), "expected {expected:?}, got {x:?}");
}
