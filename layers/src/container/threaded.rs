//! How every container calls a child.

use std::sync::{Mutex, MutexGuard, PoisonError};

use luxel_core::internal::{TensorInternals, inside_layer};
use luxel_core::{Layer, Params, Result, State, Tensor, Tree, TreePath};

use crate::names::refuse_extra;
use crate::tools::apply_watched;

/// A container's parameters, and its state as its children advance it.
pub struct Threaded {
    pub ps: Params,
    st: Mutex<State>,
}

impl Threaded {
    /// Runs a container's function, and gives the state that it leaves. `is_known` tells the names
    /// that its parameters may have.
    pub fn apply<Y>(
        label: &str,
        (ps, st): (&Params, &State),
        is_known: impl Fn(&str) -> bool,
        forward: impl FnOnce(Self) -> Result<(Y, Self)>,
    ) -> Result<(Y, State)> {
        let run = || {
            refuse_extra(ps.names().find(|name| !is_known(name)))?;
            let (y, this) = forward(Self { ps: ps.clone(), st: Mutex::new(st.clone()) })?;
            let st = released(&this.state())?;
            Ok((y, st))
        };
        run().map_err(|error: luxel_core::Error| error.in_layer(label))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.st.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn call<X: Tree, Y: Tree>(
        &self,
        name: &str,
        layer: &(impl Layer<X, Y> + ?Sized),
        x: &X,
    ) -> Result<Y> {
        let st = self.state().child(name);
        let label = || layer.describe().label().to_owned();
        let (y, st) =
            inside_layer(name, label, || apply_watched(layer, x, &self.ps.child(name), &st))
                .map_err(|error| error.within(name))?;
        self.state().insert(name, st);
        Ok(y)
    }
}

/// A child's state, cut loose from any transform that the child ran inside and that has now ended.
pub fn released(st: &State) -> Result<State> {
    st.try_map_leaves(|path: &TreePath<'_>, leaf: &Tensor| {
        leaf.check_usable()
            .map(|()| leaf.released())
            .map_err(|error| error.during(format_args!("the state {path:?}")))
    })
}
