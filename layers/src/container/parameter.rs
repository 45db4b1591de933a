//! A trained tensor that is a field of a derived layer.

use luxel_core::{Rng, Tensor};
use luxel_weight_init::Init;

/// A bare parameter of a struct that derives `Layer`. Like a layer, it holds only its options.
///
/// Mark the field `#[layer(param)]`, and read it with [`Fields::param`](crate::Fields::param). The
/// tensor is under the field's name.
///
/// ```
/// use luxel_core::{DType, Result, Rng, Tensor};
/// use luxel_layers::{Dense, Fields, Layer, Parameter};
/// use luxel_weight_init::Init;
///
/// #[derive(Layer)]
/// struct ReZero {
///     dense: Dense,
///     #[layer(param)]
///     gain: Parameter,
/// }
///
/// impl ReZero {
///     fn forward(&self, this: &Fields, x: &Tensor) -> Result<Tensor> {
///         Ok(x + this.param(&self.gain)? * this.call(&self.dense, x)?)
///     }
/// }
///
/// let block = ReZero { dense: Dense::new(4, 4), gain: Parameter::new([4], Init::zeros()) };
/// let ((ps, st), x) = (block.setup(&mut Rng::new(0)), Tensor::ones([2, 4], DType::F32));
/// assert_eq!(ps["gain"].shape(), [4]);
/// assert_eq!(block.apply(&x, &ps, &st)?.0, x);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Parameter {
    pub(super) shape: Vec<usize>,
    init: Init,
}

impl Parameter {
    /// A parameter of this shape, which `setup` draws from `init`.
    pub fn new(shape: impl AsRef<[usize]>, init: Init) -> Self {
        Self { shape: shape.as_ref().to_vec(), init }
    }

    pub(super) fn sample(&self, rng: &mut Rng) -> Tensor {
        self.init.sample(rng, &self.shape)
    }
}
