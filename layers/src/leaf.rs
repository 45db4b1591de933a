//! What layers without children share: their parameters are declared once, for setting them up
//! and for checking them.

use luxel_core::internal::{Shape, TensorInternals};
use luxel_core::{Params, Result, Rng, State, Tensor, Tree, ensure};
use luxel_weight_init::Init;

use crate::names::refuse_extra;

pub struct Declared {
    pub name: String,
    shape: Shape,
    init: Init,
    is_frozen: bool,
}

pub fn param(name: impl Into<String>, shape: impl AsRef<[usize]>, init: Init) -> Declared {
    Declared { name: name.into(), shape: shape.as_ref().into(), init, is_frozen: false }
}

/// A tensor that is not trained, but is saved with those that are.
pub fn frozen(name: &str, shape: impl AsRef<[usize]>, init: Init) -> Declared {
    Declared { is_frozen: true, ..param(name, shape, init) }
}

/// Uniform within 1 / √`fan`.
pub fn within_fan(fan: usize) -> Init {
    let bound = 1.0 / (fan.max(1) as f64).sqrt();
    Init::uniform(-bound, bound)
}

pub trait Leaf<X: Tree = Tensor, Y = Tensor> {
    fn label(&self) -> String;

    fn params(&self) -> Vec<Declared> {
        Vec::new()
    }

    fn state(&self, _: &mut Rng) -> State {
        State::new()
    }

    /// For options that decide the parameters' shapes, and so are checked before them.
    fn check_options(&self) -> Result<()> {
        Ok(())
    }

    /// The parameters have been checked, also against the type and the device of `x`.
    fn forward(&self, x: &X, ps: &Params, st: &mut State) -> Result<Y>;
}

pub fn setup<X: Tree, Y>(layer: &impl Leaf<X, Y>, rng: &mut Rng) -> (Params, State) {
    (draw(layer.params(), rng), layer.state(rng))
}

fn draw(declared: Vec<Declared>, rng: &mut Rng) -> Params {
    let mut ps = Params::new();
    for Declared { name, shape, init, is_frozen } in declared {
        ps.insert(&name, init.sample(rng, shape));
        if is_frozen {
            ps.freeze(&name).expect("it was just inserted");
        }
    }
    ps
}

pub fn apply<X: Tree, Y>(
    layer: &impl Leaf<X, Y>,
    x: &X,
    ps: &Params,
    st: &State,
) -> Result<(Y, State)> {
    let mut st = st.clone();
    let y = layer
        .check_options()
        .and_then(|()| check(&layer.params(), &x.leaves(), ps))
        .and_then(|()| layer.forward(x, ps, &mut st));
    Ok((y.map_err(|error| error.in_layer(layer.label()))?, st))
}

/// A layer's result on half precision, computed in `f32`. Angles, positions and unscaled sums need its digits or its range.
pub fn forward_in_f32(
    layer: &impl Leaf,
    x: &Tensor,
    ps: &Params,
    st: &mut State,
) -> Result<Tensor> {
    Ok(layer.forward(&x.widened(), &ps.map_leaves(Tensor::widened), st)?.cast(x.dtype()))
}

fn check(declared: &[Declared], inputs: &[Tensor], ps: &Params) -> Result<()> {
    for Declared { name, shape, .. } in declared {
        let given = ps.get(name)?.spec();
        ensure!(
            given.shape == &shape[..],
            Shape,
            "expected a {name} of shape {shape:?}, got {:?}",
            given.shape
        );
        for input in inputs.iter().map(Tensor::spec) {
            ensure!(
                input.device == given.device,
                Device,
                "the input is on {} but the {name} is on {}",
                input.device,
                given.device
            );
            ensure!(
                !input.dtype.is_float() || input.dtype == given.dtype,
                DType,
                "the input is {input} but the {name} is {given}; cast one"
            );
        }
    }
    if ps.leaves().len() > declared.len() {
        let mut paths = ps.named_leaves().into_iter().map(|(path, _)| path);
        refuse_extra(
            paths.find(|path| declared.iter().all(|param| param.name != *path)).as_deref(),
        )?;
    }
    Ok(())
}

pub fn expect_floats(x: &Tensor) -> Result<()> {
    ensure!(x.dtype().is_float(), DType, "needs floats, got {}; cast it first", x.spec());
    Ok(())
}

/// Floats with at least one spatial axis, and none that is empty.
pub fn expect_space(x: &Tensor) -> Result<()> {
    expect_floats(x)?;
    ensure!(
        x.rank() > 2 && !x.shape()[2..].contains(&0),
        Shape,
        "expected an input of shape [batch, channels, ..space], with no empty space, got {:?}",
        x.shape()
    );
    Ok(())
}

/// Floats whose shape ends like this.
pub fn expect_features(x: &Tensor, features: &[usize]) -> Result<()> {
    let listed = || features.iter().map(|len| format!(", {len}")).collect::<String>();
    ensure!(
        x.shape().ends_with(features),
        Shape,
        "expected an input of shape [..{}], got {:?}",
        listed(),
        x.shape()
    );
    expect_floats(x)
}

/// Floats of shape `[batch, channels, ..]`.
pub fn expect_channels(x: &Tensor, channels: usize) -> Result<()> {
    ensure!(
        x.shape().get(1) == Some(&channels),
        Shape,
        "expected an input of shape [batch, {channels}, ..], got {:?}",
        x.shape()
    );
    expect_floats(x)
}

/// The shape `[batch, channels, ..space]`, with so many spatial axes, none of them empty.
#[cfg(feature = "fft")]
pub fn expect_grid(x: &Tensor, channels: usize, axes: usize) -> Result<()> {
    let shape = x.shape();
    ensure!(
        shape.len() == axes + 2 && shape[1] == channels && !shape[2..].contains(&0),
        Shape,
        "expected an input of shape [batch, {channels}, ..space], with {axes} non-empty spatial axes, got {shape:?}"
    );
    Ok(())
}

/// Makes each `Leaf` a `Layer`.
macro_rules! leaf_layers {
    ($($type:ty),+) => { $($crate::leaf::leaf_layers!($type: luxel_core::Tensor => luxel_core::Tensor);)+ };
    ($type:ty: $x:ty => $y:ty) => {
        impl luxel_core::Layer<$x, $y> for $type {
            fn setup(&self, rng: &mut luxel_core::Rng) -> (luxel_core::Params, luxel_core::State) {
                $crate::leaf::setup(self, rng)
            }

            fn apply(&self, x: &$x, ps: &luxel_core::Params, st: &luxel_core::State) -> luxel_core::Result<($y, luxel_core::State)> {
                $crate::leaf::apply(self, x, ps, st)
            }

            fn describe(&self) -> luxel_core::Description {
                luxel_core::Description::new(self.label())
            }
        }
    };
}
pub(crate) use leaf_layers;
