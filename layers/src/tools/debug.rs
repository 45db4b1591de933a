//! Finding the layer where a NaN or an infinity first appears.

use std::sync::Arc;

use luxel_core::internal::{
    Call, Flat, Meaning, Rule, TensorInternals, describe_leaf, first_not_finite,
};
use luxel_core::{Description, Error, ErrorKind, Layer, Params, Result, Rng, State, Tensor, Tree};

/// Makes the first NaN or infinity in a model an error that names its layer, forward or backward,
/// eager or compiled. It is slow, so take it off afterwards.
///
/// The input, the output, the parameters and the state are the model's. It sees the children of
/// Luxel's containers, of [`Compact`](crate::Compact) and of a struct that derives `Layer`.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::*;
/// let model = DebugMode::new(chain!["a" => NoOp, "b" => WrappedFunction::new(|x| Ok(x.log()))]);
/// let (ps, st) = model.setup(&mut Rng::new(0));
/// let error = model.apply(&Tensor::from(-1.0), &ps, &st).unwrap_err();
/// assert_eq!(error.to_string(), "WrappedFunction at b: its output is NaN");
/// ```
#[derive(Clone, Debug)]
pub struct DebugMode<L>(L);

impl<L> DebugMode<L> {
    /// Watches this model.
    pub fn new(model: L) -> Self {
        Self(model)
    }
}

impl<X: Tree, Y: Tree, L: Layer<X, Y>> Layer<X, Y> for DebugMode<L> {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        self.0.setup(rng)
    }

    fn apply(&self, x: &X, ps: &Params, st: &State) -> Result<(Y, State)> {
        let (y, next) =
            apply_watched(&self.0, x, ps, &st.with_debug_path(st.debug_path().or(Some(""))))?;
        let watch = Watch {
            label: self.0.describe().label().to_owned(),
            path: st.debug_path().unwrap_or_default().to_owned(),
        };
        let y = watch.backward(&y, |_| "the gradient that reaches its output".to_owned())?;
        Ok((y, next.with_debug_path(st.debug_path())))
    }

    fn describe(&self) -> Description {
        self.0.describe()
    }
}

/// Applies a layer, and checks what goes in and out if it is inside a [`DebugMode`].
pub(crate) fn apply_watched<X: Tree, Y: Tree>(
    layer: &(impl Layer<X, Y> + ?Sized),
    x: &X,
    ps: &Params,
    st: &State,
) -> Result<(Y, State)> {
    let Some(path) = st.debug_path() else { return layer.apply(x, ps, st) };
    let description = layer.describe();
    let watch = Watch { label: description.label().to_owned(), path: path.to_owned() };
    let name = |path: &str| match path.strip_prefix("1.") {
        Some(parameter) => format!("its parameter {}", describe_leaf(parameter)),
        None => "its input".to_owned(),
    };
    // A container leaves its parameters to the children that use them.
    let (x, ps) = if is_leaf(&description) {
        watch.forward(&(x.clone(), ps.clone()), name)?
    } else {
        (watch.forward(x, |_| name(""))?, ps.clone())
    };
    let (x, ps) = watch.backward(&(x, ps), |path| format!("the gradient of {}", name(path)))?;
    let (y, st) = layer.apply(&x, &ps, st)?;
    Ok((watch.forward(&y, |_| "its output".to_owned())?, st))
}

/// Whether nothing inside a layer has a path of its own.
fn is_leaf(layer: &Description) -> bool {
    layer.children().all(|(name, child)| name.is_empty() && is_leaf(child))
}

#[derive(Clone)]
struct Watch {
    label: String,
    path: String,
}

impl Watch {
    fn forward<T: Tree>(&self, tree: &T, name: impl Fn(&str) -> String) -> Result<T> {
        Ok(tree.with_leaves(self.through(tree.named_leaves(), &name, false)?))
    }

    fn backward<T: Tree>(&self, tree: &T, name: impl Fn(&str) -> String) -> Result<T> {
        Ok(tree.with_leaves(self.through(tree.named_leaves(), &name, true)?))
    }

    /// The identity, as a linear map that checks its values, or whose transpose does.
    fn through(
        &self,
        all: Vec<(String, Tensor)>,
        name: &dyn Fn(&str) -> String,
        is_backward: bool,
    ) -> Result<Vec<Tensor>> {
        let is_watched =
            |leaf: &Tensor| leaf.dtype().is_float() && (!is_backward || leaf.is_traced());
        let (names, leaves): (Vec<_>, Vec<_>) = all
            .iter()
            .filter(|(_, leaf)| is_watched(leaf))
            .map(|(path, leaf)| (name(path), leaf.clone()))
            .unzip();
        let all = all.into_iter().map(|(_, leaf)| leaf);
        // An error in an eager forward pass gets its path from the containers that it passes.
        let is_deferred = is_backward || !leaves.iter().all(Tensor::has_values);
        let Self { label, path } = self.clone();
        let check = move |leaves: &[Tensor]| {
            let Some((index, fault)) = first_not_finite(leaves)? else {
                return Ok(leaves.to_vec());
            };
            let error = Error::new(ErrorKind::NotFinite, format!("{} is {fault}", names[index]))
                .in_layer(&label);
            Err(if is_deferred && !path.is_empty() { error.within(&path) } else { error })
        };
        if !is_deferred {
            return check(&leaves.map_leaves(Tensor::untraced)).map(|_| all.collect());
        }
        let [checking, passing]: [Flat; 2] =
            [Arc::new(check), Arc::new(|leaves: &[Tensor]| Ok(leaves.to_vec()))];
        let (body, transpose) = if is_backward { (passing, checking) } else { (checking, passing) };
        let specs = leaves.iter().map(|leaf| leaf.spec().owned()).collect();
        let call = Call {
            is_opaque: true,
            meaning: Some(Meaning::Identity),
            ..Call::new(
                "DebugMode",
                body,
                Rule::Linear { constants: 0, transpose, tangents: None },
                specs,
            )
        };
        let mut passed = Arc::new(call).apply(&leaves.iter().collect::<Vec<_>>())?.into_iter();
        let mut next = || passed.next().expect("there is one for each");
        Ok(all.map(|leaf| if is_watched(&leaf) { next() } else { leaf }).collect())
    }
}
