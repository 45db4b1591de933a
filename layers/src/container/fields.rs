//! What `#[derive(Layer)]` builds on.

use std::any::TypeId;
use std::borrow::Cow;
use std::fmt;

use luxel_core::{
    Description, Error, ErrorKind, Layer, Params, Result, Rng, State, Tensor, Tree, ensure,
};

use super::{Parameter, Threaded};
use crate::names::{joined, refuse_extra};

/// A field, by its address and its type, since an empty field may share another's address.
type Identity = (usize, TypeId);

fn identity<L: 'static>(field: &L) -> Identity {
    (std::ptr::from_ref(field).addr(), TypeId::of::<L>())
}

/// What the `forward` of a struct that derives `Layer` calls its fields through.
///
/// Each field is a child layer, or an `Option`, a `Vec`, an array or a tuple of them, nested to any
/// depth. It has its parameters and state under its name. State is threaded for you. A [`Parameter`]
/// is marked `#[layer(param)]`, and any other field `#[layer(skip)]`.
///
/// ```
/// use luxel_core::{DType, Result, Rng, Tensor};
/// use luxel_layers::{Activation::Relu, BatchNorm, Conv, Fields, Layer};
///
/// #[derive(Clone, Layer)]
/// struct Block {
///     conv: Conv,
///     norm: BatchNorm,
///     #[layer(skip)]
///     gain: f64,
/// }
///
/// impl Block {
///     fn forward(&self, this: &Fields, x: &Tensor) -> Result<Tensor> {
///         Ok(x + self.gain * this.call(&self.norm, &this.call(&self.conv, x)?)?)
///     }
/// }
///
/// let block = Block { conv: Conv::new(4, 4, [1]), norm: BatchNorm::new(4), gain: 0.1 };
/// let (ps, st) = block.setup(&mut Rng::new(0));
/// let (_, st) = block.apply(&Tensor::ones([2, 4, 8], DType::F32), &ps, &st)?;
/// assert_eq!(st["norm.num_batches_tracked"].item()?, 1.0);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// Without the mark, the compiler points at the field and says which to write.
///
/// ```compile_fail,E0277
/// # use luxel_core::{Result, Tensor};
/// # use luxel_layers::{Fields, Layer};
/// #[derive(Layer)]
/// struct Amplifier {
///     gain: f64,
/// }
/// # impl Amplifier {
/// #     fn forward(&self, _: &Fields, x: &Tensor) -> Result<Tensor> { Ok(self.gain * x) }
/// # }
/// ```
pub struct Fields {
    names: Vec<(Identity, Cow<'static, str>)>,
    threaded: Threaded,
}

impl Fields {
    /// Applies one of the struct's children, and keeps its new state.
    ///
    /// # Errors
    ///
    /// Those of the child, and a layer that is not a field of this struct.
    pub fn call<X: Tree, Y: Tree>(&self, field: &(impl Layer<X, Y> + 'static), x: &X) -> Result<Y> {
        let name = self.name_of(field, || field.describe().label().to_owned())?;
        self.threaded.call(name, field, x)
    }

    /// The tensor of one of the struct's bare parameters.
    ///
    /// # Errors
    ///
    /// If it is not a field of this struct, or its tensor is missing or has another shape.
    pub fn param(&self, field: &Parameter) -> Result<&Tensor> {
        let name = self.name_of(field, || "this Parameter".to_owned())?;
        let tensor = self.threaded.ps.get(name)?;
        ensure!(
            tensor.shape() == field.shape,
            Shape,
            "expected the parameter {name:?} to have shape {:?}, got {:?}",
            field.shape,
            tensor.shape()
        );
        Ok(tensor)
    }

    fn name_of<F: 'static>(&self, field: &F, label: impl FnOnce() -> String) -> Result<&str> {
        let found = self.names.iter().find(|(other, _)| *other == identity(field));
        found.map(|(_, name)| &**name).ok_or_else(|| {
            let message =
                format!("{} is not one of its fields; pass the field itself, not a copy", label());
            Error::new(ErrorKind::Structure, message)
        })
    }
}

impl fmt::Debug for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fields")?;
        f.debug_list().entries(self.names.iter().map(|(_, name)| name)).finish()
    }
}

type Setup<'a> = Box<dyn Fn(&mut Rng) -> (Params, State) + 'a>;

struct Child<'a> {
    identity: Identity,
    name: Cow<'static, str>,
    part: Part<'a>,
}

enum Part<'a> {
    Layer { setup: Setup<'a>, describe: Box<dyn Fn() -> Description + 'a> },
    Param(&'a Parameter),
}

/// A struct's children.
#[doc(hidden)]
pub struct Listing<'a> {
    label: &'static str,
    children: Vec<Child<'a>>,
}

#[doc(hidden)]
impl<'a> Listing<'a> {
    pub fn new(label: &'static str) -> Self {
        Self { label, children: Vec::new() }
    }

    pub fn add<X, Y>(&mut self, name: Cow<'static, str>, layer: &'a (impl Layer<X, Y> + 'static)) {
        let part = Part::Layer {
            setup: Box::new(|rng| layer.setup(rng)),
            describe: Box::new(|| layer.describe()),
        };
        self.children.push(Child { identity: identity(layer), name, part });
    }

    pub fn add_param(&mut self, name: Cow<'static, str>, param: &'a Parameter) {
        self.children.push(Child { identity: identity(param), name, part: Part::Param(param) });
    }

    pub fn setup(&self, rng: &mut Rng) -> (Params, State) {
        self.children.iter().fold(Default::default(), |(ps, st): (Params, State), child| {
            match &child.part {
                Part::Layer { setup, .. } => {
                    let (child_ps, child_st) = setup(rng);
                    (ps.with(&child.name, child_ps), st.with(&child.name, child_st))
                }
                Part::Param(param) => (ps.with(&child.name, param.sample(rng)), st),
            }
        })
    }

    pub fn describe(&self) -> Description {
        self.children.iter().fold(Description::new(self.label), |all, child| match &child.part {
            Part::Layer { describe, .. } => all.child(&*child.name, describe()),
            Part::Param(_) => all,
        })
    }

    /// A path in the parameters of the list at `path`, such as `blocks.2`, that is past its end.
    fn extra_item(&self, path: &str, list: &Params) -> Option<String> {
        list.names().find_map(|name| {
            let item = joined(path, name);
            let below = || self.children.iter().filter_map(|child| child.name.strip_prefix(&item));
            if below().any(str::is_empty) {
                None
            } else if below().any(|rest| rest.starts_with('.')) {
                self.extra_item(&item, &list.child(name))
            } else {
                Some(item)
            }
        })
    }

    pub fn apply<Y>(
        &self,
        ps: &Params,
        st: &State,
        forward: impl FnOnce(&Fields) -> Result<Y>,
    ) -> Result<(Y, State)> {
        let is_known = |name: &str| {
            self.children.iter().any(|child| child.name.split('.').next() == Some(name))
        };
        Threaded::apply(self.label, (ps, st), is_known, |threaded| {
            refuse_extra(self.extra_item("", ps).as_deref())?;
            let fields = Fields {
                names: self
                    .children
                    .iter()
                    .map(|child| (child.identity, child.name.clone()))
                    .collect(),
                threaded,
            };
            Ok((forward(&fields)?, fields.threaded))
        })
    }
}
