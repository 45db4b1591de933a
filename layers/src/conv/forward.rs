//! The convolutional layer.

use luxel_core::{PadMode, Params, Result, State, Tensor, ensure};

use super::{check_groups, check_image, filter_options, flipped_if};
use crate::Window;
use crate::affine::{Affine, affine_options};
use crate::functional::conv;
use crate::leaf::{Declared, Leaf, leaf_layers};
use crate::window::window_options;

/// y = activation(x ⋆ weight + bias), in as many dimensions as the kernel has: 1, 2 or 3.
///
/// - Input `[batch, in, ..space]`; output `[batch, out, ..]`, where an axis of length n becomes
///   ⌊(n + padding − dilation · (kernel − 1) − 1) / stride⌋ + 1.
/// - Parameters: `weight` `[out, in / groups, ..kernel]` and `bias` `[out]`. No state.
///
/// ⋆ is cross-correlation, as in PyTorch. Impossible options are errors of `apply`.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Conv::new(3, 8, [3, 3]).stride(2).padding(Padding::SAME).activation(Relu);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([4, 3, 32, 31], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [4, 8, 16, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Conv {
    inputs: usize,
    outputs: usize,
    window: Window,
    pad_mode: Option<PadMode>,
    groups: usize,
    flips_kernel: bool,
    affine: Affine,
}

impl Conv {
    /// A layer between these numbers of channels, with a stride of 1, a bias, and no padding or
    /// activation.
    pub fn new(inputs: usize, outputs: usize, kernel: impl AsRef<[usize]>) -> Self {
        Self {
            inputs,
            outputs,
            window: Window::new(kernel),
            pad_mode: None,
            groups: 1,
            flips_kernel: false,
            affine: Affine::default(),
        }
    }

    window_options!();
    affine_options!();
    filter_options!();

    /// Sets what the padding holds, which is zeros by default. `Circular` suits a periodic domain.
    #[must_use]
    pub fn pad_mode(self, mode: PadMode) -> Self {
        Self { pad_mode: Some(mode), ..self }
    }
}

impl Leaf for Conv {
    fn label(&self) -> String {
        format!("Conv({} → {}, {:?})", self.inputs, self.outputs, self.window.kernel())
    }

    fn params(&self) -> Vec<Declared> {
        let shape =
            [&[self.outputs, self.inputs / self.groups.max(1)], self.window.kernel()].concat();
        self.affine.params(&shape, self.outputs, shape[1..].iter().product())
    }

    fn check_options(&self) -> Result<()> {
        check_groups([self.inputs, self.outputs, self.groups])
    }

    fn forward(&self, x: &Tensor, ps: &Params, _: &mut State) -> Result<Tensor> {
        check_image(x, self.inputs, &self.window)?;
        let (mut x, mut window) = (x.clone(), self.window.clone());
        if let Some(mode) = self.pad_mode {
            ensure!(
                !x.shape()[2..].contains(&0),
                Shape,
                "shape {:?} has nothing to pad with",
                x.shape()
            );
            let sides =
                window.axes()?.iter().map(|axis| (axis.before, axis.after)).collect::<Vec<_>>();
            (x, window) = (x.pad([&[(0, 0); 2], &sides[..]].concat(), mode), window.padding(0));
        }
        conv(
            &x,
            &flipped_if(self.flips_kernel, &ps["weight"]),
            self.affine.bias(ps),
            &window,
            self.groups,
            &self.affine.activation,
        )
    }
}

leaf_layers!(Conv);
