//! The gradient of a loss that also gives a state.

use luxel_ad::value_and_grad;
use luxel_core::internal::{Graph, Scope, ScopeKind, TensorInternals};
use luxel_core::{Result, Tensor, Tree, ensure};

use crate::Outcome;

/// The parameters, the state, a batch, and any factor by which the backward pass is scaled.
pub type Inputs<P, S, B> = (P, S, B, Option<Tensor>);

/// The outcome, the new state and the gradient of a loss that must depend on a parameter.
pub fn loss_and_gradient<P: Tree, R: Outcome, S: Tree, B: Tree>(
    loss: &impl Fn(&P, &S, &B) -> Result<(R, S)>,
    (ps, st, batch, scale): &Inputs<P, S, B>,
) -> Result<(R, S, P)> {
    let loss = |(ps, st, batch): &(P, S, B)| loss(ps, st, batch);
    let is_traced = !ps.leaves().iter().all(Tensor::has_values);
    let probed = |ps: &P| {
        let probe = Scope::open(ScopeKind::Derivative);
        let x = (ps.map_leaves(|leaf| probe.track(leaf)), st.clone(), batch.clone());
        // Each derivative of a network runs it again, and would need its own backward pass.
        let (outcome, st) = if is_traced { Graph::merging(loss, &x) } else { loss(&x) }?;
        // `value_and_grad` would name itself, which the user did not call.
        ensure!(
            outcome.loss().rank() == 0,
            Shape,
            "the loss must be a scalar, of shape [], got {}; take its sum or mean",
            outcome.loss().spec()
        );
        ensure!(
            probe.contains(outcome.loss()),
            Transform,
            "the loss depends on no parameter; compute it from the parameters that it is given, without reading them out as numbers"
        );
        let loss = outcome.loss();
        let scaled = match scale.as_ref().filter(|_| loss.dtype().is_float()) {
            Some(scale) => loss.widened() * scale.cast(loss.dtype().widened()),
            None => loss.clone(),
        };
        Ok((scaled, (outcome, st)))
    };
    let ((_, (outcome, st)), gradients) = value_and_grad(probed, ps)?;
    let Some(scale) = scale else { return Ok((outcome, st, gradients)) };
    let unscaled = |g: &Tensor| match g.dtype() {
        dtype if dtype.is_float() => (g.widened() / scale.cast(dtype.widened())).cast(dtype),
        _ => g.clone(),
    };
    Ok((outcome, st, gradients.map_leaves(unscaled)))
}
