//! The layer contract.

use std::sync::Arc;

use crate::{Bound, Description, Params, Result, Rng, State, Tensor};

/// A function with explicit parameters and state.
///
/// A layer holds only its configuration. Its caller owns the parameters, which training changes,
/// and the state: random keys, running statistics, and the train or test mode.
///
/// ```
/// use luxel_core::{Error, ErrorKind, Layer, Params, Result, Rng, State, Tensor};
///
/// struct Scale(usize);
///
/// impl Layer for Scale {
///     fn setup(&self, rng: &mut Rng) -> (Params, State) {
///         (Params::new().with("weight", Tensor::ones([self.0], rng.dtype())), State::new())
///     }
///
///     fn apply(&self, x: &Tensor, ps: &Params, st: &State) -> Result<(Tensor, State)> {
///         let weight = ps.get("weight")?;
///         // Arithmetic would panic. An error gets the layer's path from its containers.
///         if x.shape().last() != Some(&self.0) || x.dtype() != weight.dtype() {
///             let message = format!("cannot scale {} {:?}", x.dtype(), x.shape());
///             return Err(Error::new(ErrorKind::Shape, message).in_layer("Scale"));
///         }
///         Ok((x * weight, st.clone()))
///     }
/// }
///
/// let (ps, st) = Scale(2).setup(&mut Rng::new(0));
/// let x = Tensor::from([3.0_f32, 4.0]);
/// assert_eq!(Scale(2).apply(&x, &ps, &st)?.0, x);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    note = "in a struct that derives `Layer`, mark a field that is not a layer `#[layer(skip)]`",
    note = "for a tensor to train, make the field a `luxel::Parameter` and mark it `#[layer(param)]`"
)]
pub trait Layer<X = Tensor, Y = Tensor>: Send + Sync {
    /// New parameters and state, in the generator's precision.
    fn setup(&self, rng: &mut Rng) -> (Params, State);

    /// The output, and the state for the next call.
    ///
    /// # Errors
    ///
    /// If the input or the parameters do not fit the layer, or its options are impossible.
    fn apply(&self, x: &X, ps: &Params, st: &State) -> Result<(Y, State)>;

    /// The layer's label and children, for printing and walking a model. By default it is the type's
    /// name.
    fn describe(&self) -> Description {
        let name = std::any::type_name::<Self>().split('<').next().unwrap_or_default();
        Description::new(name.rsplit("::").next().unwrap_or_default())
    }

    /// The layer as a plain function of its input, which carries the state along.
    fn bind(&self, ps: &Params, st: &State) -> Bound<X, Y>
    where
        Self: Clone + 'static,
    {
        Bound::new(Box::new(self.clone()), ps.clone(), st.clone())
    }

    /// A copy with `map` of each named child in its place, if this is a container that allows that.
    #[doc(hidden)]
    fn with_mapped_children(&self, _map: &mut ChildMap) -> Result<Option<Arc<dyn Layer<X, Y>>>> {
        Ok(None)
    }
}

#[doc(hidden)]
pub type ChildMap<'a> = dyn FnMut(&str, &Arc<dyn Layer>) -> Result<Arc<dyn Layer>> + 'a;

macro_rules! pointers {
    ($($pointer:ident),+) => {$(
        /// Lets a layer that is chosen at run time, as a trait object, go wherever a layer does.
        impl<X, Y, L: Layer<X, Y> + ?Sized> Layer<X, Y> for $pointer<L> {
            fn setup(&self, rng: &mut Rng) -> (Params, State) {
                L::setup(self, rng)
            }

            fn apply(&self, x: &X, ps: &Params, st: &State) -> Result<(Y, State)> {
                L::apply(self, x, ps, st)
            }

            fn describe(&self) -> Description {
                L::describe(self)
            }

            fn with_mapped_children(&self, map: &mut ChildMap) -> Result<Option<Arc<dyn Layer<X, Y>>>> {
                L::with_mapped_children(self, map)
            }
        }
    )+};
}
pointers!(Arc, Box);
