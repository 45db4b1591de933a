//! Replacing layers within a model.

use std::sync::Arc;

use luxel_core::{Layer, Params, Result, State};

use super::walk::{joined, put_back};
use crate::Chain;

type Replacement = Option<Arc<dyn Layer>>;

/// Like [`layer_map`](crate::layer_map), but `f` can replace a layer. Gives the new model, with its
/// parameters and state.
///
/// `f` gets each child with its path, its parameters and its state. To replace the child, it returns
/// another layer, and makes those two fit it. If it returns `None` they are kept as they were, and
/// the child's own children come next. That reaches into [`Chain`], [`Parallel`](crate::Parallel) and
/// [`Maxout`](crate::Maxout), also through a [`SkipConnection`](crate::SkipConnection). Any other
/// block, such as a derived struct, has children of fixed types, and can only be replaced whole.
///
/// A tied tensor that keeps its path stays tied, so a new value for it goes to all its layers.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::{Activation::*, *};
/// use std::sync::Arc;
///
/// let model = chain!["body" => mlp([3, 8, 8], Relu), "head" => Dense::new(8, 10)];
/// let mut rng = Rng::new(0);
/// let (ps, st) = model.setup(&mut rng);
/// let (model, ps, st) = replace_layers(&model, &ps, &st, |path, _layer, ps, st| {
///     if path != "head" {
///         return Ok(None);
///     }
///     let head = Dense::new(8, 2);
///     (*ps, *st) = head.setup(&mut rng);
///     Ok(Some(Arc::new(head)))
/// })?;
/// assert_eq!(model.apply(&rng.normal([5, 3]), &ps, &st)?.0.shape(), [5, 2]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// The first of `f`, with the layer's path.
pub fn replace_layers(
    model: &Chain,
    ps: &Params,
    st: &State,
    f: impl FnMut(&str, &Arc<dyn Layer>, &mut Params, &mut State) -> Result<Replacement>,
) -> Result<(Chain, Params, State)> {
    let mut walk = Walk { ps: ps.clone(), st: st.clone(), f };
    let layers = model.layers.try_map(&mut |name, child| walk.visit(name, child))?;
    Ok((layers.into(), walk.ps, walk.st))
}

/// The whole model's parameters and state, as the replacements so far have left them.
struct Walk<F> {
    ps: Params,
    st: State,
    f: F,
}

impl<F: FnMut(&str, &Arc<dyn Layer>, &mut Params, &mut State) -> Result<Replacement>> Walk<F> {
    fn visit(&mut self, path: &str, layer: &Arc<dyn Layer>) -> Result<Arc<dyn Layer>> {
        let (mut own_ps, mut own_st) = (self.ps.child(path), self.st.child(path));
        let replacement = (self.f)(path, layer, &mut own_ps, &mut own_st)
            .map_err(|error| error.in_layer(layer.describe().label()).within(path))?;
        if let Some(replacement) = replacement {
            put_back(&mut self.ps, path, &own_ps)?;
            self.st.insert(path, own_st);
            return Ok(replacement);
        }
        let rebuilt = layer
            .with_mapped_children(&mut |name, child| self.visit(&joined(path, name), child))?;
        Ok(rebuilt.unwrap_or_else(|| layer.clone()))
    }
}
