//! Going through a model without running it.

use luxel_core::internal::Recording;
use luxel_core::{Description, Layer, Params, Result, State, Tensor, Tree};

use crate::names::joined;

/// The layers without children, each with its path.
fn leaf_layers<'a>(path: &str, layer: &'a Description) -> Vec<(String, &'a Description)> {
    let below: Vec<_> = layer
        .children()
        .flat_map(|(name, child)| leaf_layers(&joined(path, name), child))
        .collect();
    if below.is_empty() { vec![(path.to_owned(), layer)] } else { below }
}

/// Calls `f` on each layer that has no children, with its path, and lets it change that layer's
/// parameters and state. Gives the model's new ones. A tied tensor comes to `f` once for each layer
/// that has it, with the changes made so far. [`replace_layers`](crate::replace_layers) changes the
/// layers too.
///
/// A bare parameter of a block that has children belongs to none of those, so `f` does not see it.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::*;
/// let model = chain![Dense::new(2, 4), BatchNorm::new(4)];
/// let (ps, st) = model.setup(&mut Rng::new(0));
/// let (ps, _) = layer_map(&model, &ps, &st, |_path, layer, ps, _st| {
///     if layer.kind() == "BatchNorm" { ps.freeze("") } else { Ok(()) }
/// })?;
/// assert!(ps.is_frozen("1.bias") && !ps.is_frozen("0.bias"));
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// The first of `f`, with the layer's path.
pub fn layer_map<X, Y>(
    model: &impl Layer<X, Y>,
    ps: &Params,
    st: &State,
    mut f: impl FnMut(&str, &Description, &mut Params, &mut State) -> Result<()>,
) -> Result<(Params, State)> {
    let (description, mut ps, mut st) = (model.describe(), ps.clone(), st.clone());
    for (path, layer) in leaf_layers("", &description) {
        if path.is_empty() {
            f(&path, layer, &mut ps, &mut st).map_err(|error| error.in_layer(layer.label()))?;
            continue;
        }
        let (mut own_ps, mut own_st) = (ps.child(&path), st.child(&path));
        f(&path, layer, &mut own_ps, &mut own_st)
            .map_err(|error| error.in_layer(layer.label()).within(&path))?;
        st.insert(&path, own_st);
        put_back(&mut ps, &path, &own_ps)?;
    }
    Ok((ps, st))
}

/// Sets the parameters of the layer at a path. It goes tensor by tensor, so that ties to other layers hold.
fn put_back(ps: &mut Params, path: &str, own: &Params) -> Result<()> {
    let old = ps.child(path).untied().named_leaves();
    for (name, _) in old.into_iter().filter(|(name, _)| own.get(name).is_err()) {
        *ps = std::mem::take(ps).without(&joined(path, &name));
    }
    for (name, tensor) in own.untied().named_leaves() {
        let whole = joined(path, &name);
        ps.insert(&whole, tensor);
        if own.is_frozen(&name) { ps.freeze(&whole) } else { ps.unfreeze(&whole) }?;
    }
    Ok(())
}

/// Zeros with the shapes and types of a model's output, found without computing it. `x` may be
/// zeros too, which take no memory.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::*;
/// let model = chain![Conv::new(3, 16, [5, 5]), MaxPool::new([2, 2]), Flatten];
/// let (ps, st) = model.setup(&mut Rng::new(0));
/// let y = output_like(&model, &Tensor::zeros([1000, 3, 224, 224], DType::F32), &ps, &st)?;
/// assert_eq!(y.shape(), [1000, 16 * 110 * 110]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// Those of the model, which cannot read values here.
#[doc(alias("output_shape", "outputsize"))]
pub fn output_like<X: Tree, Y: Tree>(
    model: &impl Layer<X, Y>,
    x: &X,
    ps: &Params,
    st: &State,
) -> Result<Y> {
    let all = (x.clone(), ps.clone(), st.clone());
    let (y, _) = Recording::trace_tree(&all.leaves(), |leaves| {
        let (x, ps, st) = all.with_leaves(leaves.iter().cloned());
        Ok(model.apply(&x, &ps, &st)?.0)
    })?;
    Ok(y.map_leaves(Tensor::zeros_like))
}
