//! A layer together with its parameters and state.

use std::cell::RefCell;
use std::fmt;

use crate::{Layer, Params, Result, State, Tensor};

/// A layer bound to its parameters and state by [`Layer::bind`]: Lux's `StatefulLuxLayer`.
///
/// Each successful call advances the state. So with a random layer in training mode, two calls
/// evaluate two different networks.
pub struct Bound<X = Tensor, Y = Tensor> {
    layer: Box<dyn Layer<X, Y>>,
    ps: Params,
    st: RefCell<State>,
}

impl<X, Y> Bound<X, Y> {
    pub(crate) fn new(layer: Box<dyn Layer<X, Y>>, ps: Params, st: State) -> Self {
        Self { layer, ps, st: RefCell::new(st) }
    }

    /// Applies the layer and keeps its new state.
    ///
    /// # Errors
    ///
    /// Those of [`Layer::apply`], which leave the state as it was.
    pub fn call(&self, x: &X) -> Result<Y> {
        let (y, st) = self.layer.apply(x, &self.ps, &self.state())?;
        self.st.replace(st);
        Ok(y)
    }

    /// The parameters.
    pub fn params(&self) -> &Params {
        &self.ps
    }

    /// The state after the calls so far.
    pub fn state(&self) -> State {
        self.st.borrow().clone()
    }
}

impl<X, Y> fmt::Debug for Bound<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bound")
            .field("layer", &self.layer.describe().label())
            .finish_non_exhaustive()
    }
}
