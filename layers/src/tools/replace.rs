//! Replacing layers within a model.

use std::collections::HashMap;
use std::iter::once;
use std::sync::Arc;

use luxel_core::internal::{TensorInternals, marks};
use luxel_core::{Layer, Params, Result, State, Tree};

use crate::Chain;
use crate::names::{joined, refuse_extra};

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
/// A tied tensor that `f` hands on unchanged stays tied, under any name. A new tensor is a parameter
/// of its own, so a new head leaves an embedding that was tied to the old one as it is.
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
/// The first of `f`, with the layer's path, and a parameter that belongs to no layer.
pub fn replace_layers(
    model: &Chain,
    ps: &Params,
    st: &State,
    f: impl FnMut(&str, &Arc<dyn Layer>, &mut Params, &mut State) -> Result<Replacement>,
) -> Result<(Chain, Params, State)> {
    let new = (Params::new(), State::new().with_mode(st.mode()));
    let mut walk = Walk { old: (ps, st), new, heirs: HashMap::new(), f };
    let layers = model.layers.try_map(&mut |name, child| walk.visit(name, child))?;
    let Walk { new: (mut new_ps, new_st), heirs, .. } = walk;
    let extra = paths(ps).find(|path| !heirs.contains_key(path));
    refuse_extra(extra.as_deref()).map_err(|error| error.in_layer("Chain"))?;
    for (target, aliases) in marks(ps).aliases() {
        let tied = once(target).chain(aliases.iter().map(String::as_str));
        tie_all(&mut new_ps, &Vec::from_iter(tied.filter_map(|path| heirs[path].as_deref())))?;
    }
    Ok((layers.into(), new_ps, new_st))
}

/// The paths of all the tensors, aliases included.
fn paths(ps: &Params) -> impl Iterator<Item = String> {
    ps.untied().named_leaves().into_iter().map(|(path, _)| path)
}

/// Ties these tensors to the first, which is then frozen if any of them is.
fn tie_all(ps: &mut Params, paths: &[&str]) -> Result<()> {
    for alias in paths.iter().skip(1) {
        if ps.is_frozen(alias) {
            ps.freeze(paths[0])?;
        }
        ps.tie(paths[0], alias)?;
    }
    Ok(())
}

struct Walk<'a, F> {
    old: (&'a Params, &'a State),
    /// These grow layer by layer, and so have the order that `setup` gives.
    new: (Params, State),
    /// The new path of each old parameter that has been passed, unless it is gone.
    heirs: HashMap<String, Option<String>>,
    f: F,
}

impl<F: FnMut(&str, &Arc<dyn Layer>, &mut Params, &mut State) -> Result<Replacement>> Walk<'_, F> {
    fn visit(&mut self, path: &str, layer: &Arc<dyn Layer>) -> Result<Arc<dyn Layer>> {
        let old = (self.old.0.child(path), self.old.1.child(path));
        let (mut ps, mut st) = old.clone();
        let replacement = (self.f)(path, layer, &mut ps, &mut st)
            .map_err(|error| error.in_layer(layer.describe().label()).within(path))?;
        if let Some(replacement) = replacement {
            self.add(path, (ps, st));
            return Ok(replacement);
        }
        let rebuilt = layer
            .with_mapped_children(&mut |name, child| self.visit(&joined(path, name), child))?;
        Ok(rebuilt.unwrap_or_else(|| {
            self.add(path, old);
            layer.clone()
        }))
    }

    fn add(&mut self, path: &str, (ps, st): (Params, State)) {
        let old = self.old.0.child(path);
        for name in paths(&old) {
            let is_heir = |new: &String| ps.get(new).is_ok_and(|x| x.is_clone_of(&old[&name]));
            let heir = once(name.clone()).find(is_heir).or_else(|| paths(&ps).find(is_heir));
            self.heirs.insert(joined(path, &name), heir.map(|heir| joined(path, &heir)));
        }
        self.new.0.insert(path, ps);
        self.new.1.insert(path, st);
    }
}
