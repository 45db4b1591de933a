//! Sampling an image at points, whose coordinates run from −1 to 1 and name the last axis first.

use luxel_core::internal::{TensorInternals, in_f32};
use luxel_core::{DType, Result, Tensor, ensure};

use crate::leaf::expect_space;

/// The free coefficient of Keys's cubic convolution, as PyTorch chooses it.
const CUBIC_COEFFICIENT: f64 = -0.75;

/// No filter reaches an image from this many elements away.
const OUT_OF_REACH: f64 = 3.0;

/// The options of [`grid_sample`]. By default it interpolates linearly, the image is surrounded by
/// zeros, and ±1 are its outer edges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct GridSampleOptions {
    filter: Filter,
    outside: Outside,
    aligns_corners: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Filter {
    Nearest,
    #[default]
    Linear,
    Cubic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Outside {
    #[default]
    Zeros,
    Border,
    Reflection,
}

impl GridSampleOptions {
    /// Takes the nearest element, or the one with an even index if two are as near.
    pub fn nearest(self) -> Self {
        Self { filter: Filter::Nearest, ..self }
    }

    /// Interpolates by cubic convolution over four elements an axis, which can overshoot.
    #[doc(alias = "bicubic")]
    pub fn cubic(self) -> Self {
        Self { filter: Filter::Cubic, ..self }
    }

    /// Continues the image with its outermost elements.
    pub fn border(self) -> Self {
        Self { outside: Outside::Border, ..self }
    }

    /// Continues the image with its mirror images about ±1.
    pub fn reflection(self) -> Self {
        Self { outside: Outside::Reflection, ..self }
    }

    /// Puts ±1 at the centres of the outermost elements.
    pub fn align_corners(self) -> Self {
        Self { aligns_corners: true, ..self }
    }
}

/// An element that each point reads.
struct Tap {
    /// Its row-major position, which is always within the image.
    position: Tensor,
    weight: Tensor,
    is_outside: Tensor,
}

impl Tap {
    /// This tap, combined with one along the next axis, which has that length.
    fn then(&self, inner: &Self, len: usize) -> Self {
        Self {
            position: &self.position * len as f64 + &inner.position,
            weight: &self.weight * &inner.weight,
            is_outside: &self.is_outside | &inner.is_outside,
        }
    }
}

/// One spatial axis, in units of its indices.
struct Axis {
    options: GridSampleOptions,
    last: f64,
    /// Where the coordinate −1 lies.
    start: f64,
    /// The distance from there to the coordinate 1.
    span: f64,
}

impl Axis {
    fn new(options: GridSampleOptions, len: usize) -> Self {
        let last = len as f64 - 1.0;
        let (start, span) = if options.aligns_corners { (0.0, last) } else { (-0.5, last + 1.0) };
        Self { options, last, start, span }
    }

    fn is_mirrored(&self) -> bool {
        self.options.outside == Outside::Reflection && self.span > 0.0
    }

    /// The taps of these coordinates, and a mask of the coordinates that name no place.
    fn taps(&self, coordinates: &Tensor) -> (Vec<Tap>, Tensor) {
        let at = (coordinates + 1.0) * (self.span / 2.0) + self.start;
        let is_lost = if self.is_mirrored() { !at.is_finite() } else { at.is_nan() };
        // Replacing a lost point here keeps its NaN out of the image's gradient.
        let at = self.nearby(&is_lost.select(0.0, at));
        let weighted = match self.options.filter {
            Filter::Nearest => vec![(self.folded(&at).round(), at.ones_like())],
            Filter::Linear => {
                let at = self.folded(&at);
                let below = at.floor();
                vec![(&below + 1.0, &at - &below), (below.clone(), 1.0 - (at - below))]
            }
            Filter::Cubic => {
                let below = at.floor();
                let indices = [-1.0, 0.0, 1.0, 2.0].map(|step| self.folded(&(&below + step)));
                indices.into_iter().zip(cubic_weights(&(at - below))).collect()
            }
        };
        let tap = |(index, weight): (Tensor, Tensor)| Tap {
            position: index.cast(DType::I64).clamp(0.0, self.last),
            weight,
            is_outside: index.less(0.0) | index.greater(self.last),
        };
        (weighted.into_iter().map(tap).collect(), is_lost)
    }

    /// A place near the image with the same surroundings, so that no weight or index overflows.
    fn nearby(&self, at: &Tensor) -> Tensor {
        if self.is_mirrored() {
            let period = 2.0 * self.span;
            (at - ((at - self.start) / period).round() * period).clamp(-2.0 * period, 2.0 * period)
        } else {
            at.clamp(-OUT_OF_REACH, self.last + OUT_OF_REACH)
        }
    }

    /// The place within the image that stands for `at`. With zeros outside, that is `at` itself.
    fn folded(&self, at: &Tensor) -> Tensor {
        if self.is_mirrored() {
            ((self.nearby(at) - self.start).abs() + self.start).clamp(0.0, self.last)
        } else if self.options.outside == Outside::Zeros {
            at.clone()
        } else {
            at.clamp(0.0, self.last)
        }
    }
}

/// The weights of four elements in a row, for a point that lies `t` beyond the second.
fn cubic_weights(t: &Tensor) -> [Tensor; 4] {
    let a = CUBIC_COEFFICIENT;
    let near = |d: &Tensor| ((a + 2.0) * d - (a + 3.0)) * d.square() + 1.0;
    let rest = 1.0 - t;
    [a * t * rest.square(), near(t), near(&rest), a * &rest * t.square()]
}

/// Interpolates `x` `[batch, channels, ..space]` at the points of `grid` `[batch, ..points, axes]`,
/// and gives `[batch, channels, ..points]`. Both `space` and `points` have 1, 2 or 3 axes.
///
/// As in PyTorch, a point's coordinates run from −1 to 1 across the image, and **name its last axis
/// first**: x, then y. A point may lie any distance outside. One with a NaN coordinate, or with an
/// infinite one under reflection, gives NaN and adds nothing to any derivative.
///
/// ```
/// # use luxel_core::Tensor;
/// use luxel_layers::functional::{GridSampleOptions, grid_sample};
///
/// let image = Tensor::from([[1.0, 2.0], [3.0, 4.0]]).reshape([1, 1, 2, 2]);
/// // These are the centre, the top right corner, and a point far below the left side.
/// let grid = Tensor::from([[0.0, 0.0], [1.0, -1.0], [-1.0, 9.0]]).reshape([1, 1, 3, 2]);
/// let options = GridSampleOptions::default().align_corners();
/// assert_eq!(grid_sample(&image, &grid, &options)?.to_vec::<f64>()?, [2.5, 2.0, 0.0]);
/// assert_eq!(grid_sample(&image, &grid, &options.border())?.to_vec::<f64>()?, [2.5, 2.0, 3.0]);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// If the shapes are not these, an axis of `space` is empty, or the two are not floats of one type
/// on one device.
pub fn grid_sample(x: &Tensor, grid: &Tensor, options: &GridSampleOptions) -> Result<Tensor> {
    if x.dtype().is_half() {
        return in_f32("grid_sample", [x, grid], |[x, grid]| grid_sample(x, grid, options));
    }
    check(x, grid).map_err(|error| error.during("grid_sample"))?;
    let (planes, space) = x.shape().split_at(2);
    let points = &grid.shape()[1..=space.len()];
    let shape = [planes[0], planes[1], points.iter().product()];
    let grid = grid.reshape([shape[0], 1, shape[2], space.len()]);
    let along =
        |axis: usize| Axis::new(*options, space[axis]).taps(&grid.at(3, space.len() - 1 - axis));

    let (mut taps, mut is_lost) = along(0);
    for (axis, &len) in space.iter().enumerate().skip(1) {
        let (inner, is_lost_here) = along(axis);
        taps = taps.iter().flat_map(|tap| inner.iter().map(|next| tap.then(next, len))).collect();
        is_lost = is_lost | is_lost_here;
    }
    let elements = x.flatten_from(2);
    let term = |tap: Tap| {
        let values = elements.gather_trusted(2, &tap.position.broadcast_to(shape))?;
        // A weight of zero would not hide an infinite element.
        Ok(tap.is_outside.select(0.0, values) * tap.weight)
    };
    let y: Tensor = taps.into_iter().map(term).sum::<Result<_>>()?;
    Ok(is_lost.select(f64::NAN, y).reshape([planes, points].concat()))
}

fn check(x: &Tensor, grid: &Tensor) -> Result<()> {
    expect_space(x)?;
    let (image, points, axes) = (x.spec(), grid.spec(), x.rank() - 2);
    ensure!(axes <= 3, Shape, "expected 1, 2 or 3 spatial axes, got {image}");
    let batch = image.shape[0];
    ensure!(
        grid.rank() == x.rank() && points.shape[0] == batch && points.shape[axes + 1] == axes,
        Shape,
        "an input of {image} needs a grid of shape [{batch}, {}{axes}], got {:?}",
        "_, ".repeat(axes),
        points.shape
    );
    ensure!(
        image.dtype == points.dtype,
        DType,
        "needs floats of one type, got {image} and {points}; cast one"
    );
    let (a, b) = (image.device, points.device);
    ensure!(a == b, Device, "the input is on {a} but the grid is on {b}");
    Ok(())
}
