//! The sliding window of a convolution or a pooling.

use smallvec::SmallVec;

use crate::error::{Result, ensure};
use crate::ir::layout::Shape;
use crate::ir::spec::checked_len;
use crate::wording::counted;

/// Keeps all arithmetic on a window's options far from overflow.
const MAX_OPTION: usize = 1 << 30;

/// A value for each spatial axis: made from one number for all of them, or from an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PerAxis(Spread<usize>);

impl PerAxis {
    /// The value on each of `rank` axes. `option` is what a message calls it.
    #[doc(hidden)]
    pub fn for_rank(&self, rank: usize, option: &str) -> Result<Vec<usize>> {
        (0..rank).map(|axis| self.0.at(axis, rank, option)).collect()
    }
}

/// The zeros around a window's input: made from one number for all sides, from an array with a
/// number for each axis, or from an array of `(before, after)` pairs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Padding(Option<Spread<(usize, usize)>>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Spread<T> {
    All(T),
    Each(Vec<T>),
}

impl<T: Copy + std::fmt::Debug> Spread<T> {
    fn at(&self, axis: usize, rank: usize, option: &str) -> Result<T> {
        match self {
            Self::All(value) => Ok(*value),
            Self::Each(values) => {
                ensure!(
                    values.len() == rank,
                    Config,
                    "the {option} {values:?} does not fit a kernel of {}",
                    counted(rank, "axis")
                );
                Ok(values[axis])
            }
        }
    }
}

impl Padding {
    /// Pads by dilation · (kernel − 1) in all, with an odd zero at the end, so that an axis of
    /// length n gives ⌈n / stride⌉ outputs. TensorFlow and JAX pad less where there is a stride.
    pub const SAME: Self = Self(None);
}

impl From<usize> for PerAxis {
    fn from(value: usize) -> Self {
        Self(Spread::All(value))
    }
}

impl From<&[usize]> for PerAxis {
    fn from(values: &[usize]) -> Self {
        Self(Spread::Each(values.to_vec()))
    }
}

impl<const N: usize> From<[usize; N]> for PerAxis {
    fn from(values: [usize; N]) -> Self {
        values[..].into()
    }
}

impl From<usize> for Padding {
    fn from(width: usize) -> Self {
        Self(Some(Spread::All((width, width))))
    }
}

impl From<&[(usize, usize)]> for Padding {
    fn from(sides: &[(usize, usize)]) -> Self {
        Self(Some(Spread::Each(sides.to_vec())))
    }
}

impl<const N: usize> From<[(usize, usize); N]> for Padding {
    fn from(sides: [(usize, usize); N]) -> Self {
        sides[..].into()
    }
}

impl<const N: usize> From<[usize; N]> for Padding {
    fn from(widths: [usize; N]) -> Self {
        widths.map(|width| (width, width)).into()
    }
}

/// A window that slides over 1, 2 or 3 spatial axes. An incomplete last window is dropped.
///
/// The operation that uses it checks its options; each may be at most 2³⁰.
///
/// ```
/// use luxel_lib_kernels::{Padding, Window};
///
/// let halving = Window::new([3, 3]).stride(2).padding(Padding::SAME);
/// let causal = Window::new([4]).dilation(2).padding([(6, 0)]);
/// assert_eq!((halving.kernel(), causal.kernel()), (&[3, 3][..], &[4][..]));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    kernel: Shape,
    stride: PerAxis,
    dilation: PerAxis,
    padding: Padding,
}

impl Window {
    /// A window of this size, with a stride and a dilation of 1 and no padding.
    pub fn new(kernel: impl AsRef<[usize]>) -> Self {
        let kernel = kernel.as_ref().into();
        Self { kernel, stride: 1.into(), dilation: 1.into(), padding: 0.into() }
    }

    /// Sets the distance between one window and the next.
    #[must_use]
    pub fn stride(self, stride: impl Into<PerAxis>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// Sets the distance between neighbouring elements of a window.
    #[must_use]
    pub fn dilation(self, dilation: impl Into<PerAxis>) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// Sets the padding.
    #[must_use]
    pub fn padding(self, padding: impl Into<Padding>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// The number of elements along each axis.
    pub fn kernel(&self) -> &[usize] {
        &self.kernel
    }

    /// Checks the options and spells them out for each axis.
    #[doc(hidden)]
    pub fn axes(&self) -> Result<WindowAxes> {
        let (kernel, rank) = (&self.kernel, self.kernel.len());
        ensure!((1..=3).contains(&rank), Config, "a kernel has 1, 2 or 3 axes, got {kernel:?}");
        (0..rank).map(|axis| self.axis(axis)).collect::<Result<_>>().map(WindowAxes)
    }

    fn axis(&self, axis: usize) -> Result<WindowAxis> {
        let (kernel, rank) = (self.kernel[axis], self.kernel.len());
        let stride = self.stride.0.at(axis, rank, "stride")?;
        let dilation = self.dilation.0.at(axis, rank, "dilation")?;
        for (option, value) in [("kernel size", kernel), ("stride", stride), ("dilation", dilation)]
        {
            let in_range = (1..=MAX_OPTION).contains(&value);
            ensure!(in_range, Config, "the {option} must be from 1 to 2^30, got {value}");
        }
        let overhang = dilation.saturating_mul(kernel - 1);
        let (before, after) = match &self.padding.0 {
            Some(sides) => sides.at(axis, rank, "padding")?,
            None => (overhang / 2, overhang - overhang / 2),
        };
        let widest = before.max(after);
        ensure!(widest <= MAX_OPTION, Config, "the padding must be at most 2^30, got {widest}");
        Ok(WindowAxis { kernel, stride, dilation, before, after })
    }
}

/// A window's checked options along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct WindowAxis {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl WindowAxis {
    fn extent(self) -> usize {
        self.dilation.saturating_mul(self.kernel - 1).saturating_add(1)
    }

    fn padded(self, len: usize) -> usize {
        len.saturating_add(self.before + self.after)
    }

    /// The input index, perhaps in the padding, that this tap reads for this output.
    pub(crate) fn source(self, output: usize, tap: usize) -> isize {
        (output * self.stride + tap * self.dilation) as isize - self.before as isize
    }

    /// The indices that the window of this output covers on an input axis of that length.
    pub(crate) fn covered(self, output: usize, len: usize) -> impl Iterator<Item = usize> + Clone {
        let first = self.source(output, 0);
        let first = if first < 0 { first.rem_euclid(self.dilation as isize) } else { first };
        let end = (self.source(output, self.kernel - 1) + 1).clamp(0, len as isize);
        (first as usize..end as usize).step_by(self.dilation)
    }
}

/// A checked window.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct WindowAxes(SmallVec<[WindowAxis; 3]>);

impl std::ops::Deref for WindowAxes {
    type Target = [WindowAxis];

    fn deref(&self) -> &[WindowAxis] {
        &self.0
    }
}

#[doc(hidden)]
impl WindowAxes {
    pub fn kernel(&self) -> Shape {
        self.iter().map(|axis| axis.kernel).collect()
    }

    /// The shape that sliding over `[batch, channels, ..space]` gives.
    pub fn output_shape(&self, input: &[usize]) -> Result<Shape> {
        ensure!(
            input.len() == self.len() + 2,
            Shape,
            "a kernel of shape {:?} needs an input of shape [batch, channels, {}], got {input:?}",
            self.kernel(),
            ["depth", "height", "width"][3 - self.len()..].join(", ")
        );
        checked_len(input)?;
        let space = || self.iter().zip(&input[2..]);
        ensure!(
            space().all(|(axis, &len)| axis.extent() <= axis.padded(len)),
            Shape,
            "a window that spans {:?} does not fit an input of shape {input:?}, padded to {:?}",
            self.iter().map(|axis| axis.extent()).collect::<Shape>(),
            space().map(|(axis, &len)| axis.padded(len)).collect::<Shape>()
        );
        let counts =
            space().map(|(axis, &len)| (axis.padded(len) - axis.extent()) / axis.stride + 1);
        Ok(input[..2].iter().copied().chain(counts).collect())
    }

    /// Like `output_shape`, and refuses a window that would cover nothing but padding.
    pub fn pooled_shape(&self, input: &[usize]) -> Result<Shape> {
        let output = self.output_shape(input)?;
        for ((axis, &len), &count) in self.iter().zip(&input[2..]).zip(&output[2..]) {
            // Any other window begins within the input.
            let mut doubtful = (0..count.min(axis.before.div_ceil(axis.stride))).chain([count - 1]);
            ensure!(
                doubtful.all(|output| axis.covered(output, len).next().is_some()),
                Config,
                "with padding ({}, {}), a window of shape {:?} covers no element of shape {input:?}",
                axis.before,
                axis.after,
                self.kernel()
            );
        }
        Ok(output)
    }

    /// The same window on three axes, so that kernels are written once.
    pub(crate) fn in_3d(&self) -> [WindowAxis; 3] {
        let mut axes = [WindowAxis { kernel: 1, stride: 1, dilation: 1, before: 0, after: 0 }; 3];
        axes[3 - self.len()..].copy_from_slice(self);
        axes
    }
}

/// The spatial axes of `[batch, channels, ..space]`, to match `WindowAxes::in_3d`.
pub fn space_in_3d(shape: &[usize]) -> [usize; 3] {
    let mut space = [1; 3];
    space[5 - shape.len()..].copy_from_slice(&shape[2..]);
    space
}
