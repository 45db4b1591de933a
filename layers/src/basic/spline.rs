//! A function of one variable, learnt as its values on a grid.

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Params, Result, State, Tensor, concat, ensure, stack};
use luxel_weight_init::Init;

use crate::leaf::{Declared, Leaf, expect_floats, forward_in_f32, leaf_layers, param};

/// An interval's index is computed in the input's type, and `f32` counts exactly up to here.
const MAX_POINTS: usize = 1 << 24;

/// Interpolates learnt values at evenly spaced points, the first at `low` and the last at `high`.
///
/// Outside the grid it follows the tangent at the nearer end. NaN gives NaN. Where a derivative
/// jumps at a grid point, it is that of one of the two intervals that meet there.
///
/// - Input floats of any shape; output of the same shape, or `[.., outputs]` with
///   [`outputs`](Self::outputs).
/// - Parameters: `values`, `[points]` or `[points, outputs]`. No state.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::*;
/// let layer = Spline::linear((0.0, 2.0), 3);
/// let ps = Params::new().with("values", Tensor::from([0.0, 1.0, 4.0]));
/// let (y, _) = layer.apply(&Tensor::from([0.5, 1.5, 3.0]), &ps, &State::new())?;
/// assert_eq!(y, Tensor::from([0.5, 2.5, 7.0]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "SplineLayer")]
pub struct Spline {
    is_cubic: bool,
    low: f64,
    high: f64,
    points: usize,
    outputs: Option<usize>,
    init: Init,
}

impl Spline {
    /// Straight lines between so many points.
    pub fn linear((low, high): (f64, f64), points: usize) -> Self {
        Self { is_cubic: false, low, high, points, outputs: None, init: Init::uniform(0.0, 1.0) }
    }

    /// The natural cubic spline through so many points. Its second derivative is zero at both ends,
    /// and so is continuous everywhere.
    pub fn cubic((low, high): (f64, f64), points: usize) -> Self {
        Self { is_cubic: true, ..Self::linear((low, high), points) }
    }

    /// Learns this many functions on the one grid, and gives them on a new last axis.
    #[must_use]
    pub fn outputs(self, outputs: usize) -> Self {
        Self { outputs: Some(outputs), ..self }
    }

    /// How to draw the values. By default they are uniform between 0 and 1.
    #[must_use]
    pub fn values_init(self, init: Init) -> Self {
        Self { init, ..self }
    }

    fn with_outputs(&self, shape: &[usize]) -> Vec<usize> {
        [shape, self.outputs.as_slice()].concat()
    }
}

impl Leaf for Spline {
    fn label(&self) -> String {
        let kind = if self.is_cubic { "cubic" } else { "linear" };
        format!("Spline({kind}, {} points on [{}, {}])", self.points, self.low, self.high)
    }

    fn check_options(&self) -> Result<()> {
        let Self { low, high, points, .. } = *self;
        ensure!(
            (2..=MAX_POINTS).contains(&points),
            Config,
            "the number of points must be from 2 to 2^24, got {points}"
        );
        ensure!(
            low < high && (high - low).is_finite(),
            Config,
            "the grid's ends must be finite and in increasing order, got {low} and {high}"
        );
        Ok(())
    }

    fn params(&self) -> Vec<Declared> {
        vec![param("values", self.with_outputs(&[self.points]), self.init.clone())]
    }

    fn forward(&self, x: &Tensor, ps: &Params, st: &mut State) -> Result<Tensor> {
        if x.dtype().is_half() {
            return forward_in_f32(self, x, ps, st);
        }
        expect_floats(x)?;
        let intervals = (self.points - 1) as f64;
        let position = (x.reshape([x.len(), 1]) - self.low) / (self.high - self.low) * intervals;
        // NaN fails the comparison, so every index is in range.
        let below = position.stop_gradient().floor();
        let interval = below.greater(0.0).select(below.at_most(intervals - 1.0), 0.0);
        let index = interval.cast(DType::I64).squeeze(1);
        let u = position - interval;

        let values = ps["values"].reshape([self.points, self.outputs.unwrap_or(1)]);
        let table = if self.is_cubic { cubics(&values) } else { lines(&values) };
        let coefficients = table.index_select_trusted(0, &index)?;
        let c = |power| coefficients.at(1, power);
        let y = if self.is_cubic {
            // `clamp` would have no slope at a grid point.
            let w = u.less(0.0).select(0.0, u.greater(1.0).select(1.0, &u));
            let slope = c(1) + &w * (2.0 * c(2) + 3.0 * &w * c(3));
            c(0) + &w * (c(1) + &w * (c(2) + &w * c(3))) + slope * (u - &w)
        } else {
            c(0) + u * c(1)
        };
        Ok(y.reshape(self.with_outputs(x.shape())))
    }
}

leaf_layers!(Spline);

/// The rows at the left and at the right end of each interval.
fn ends(rows: &Tensor) -> [Tensor; 2] {
    [rows.slice(0, ..rows.shape()[0] - 1), rows.slice(0, 1..)]
}

/// Each interval's coefficients of 1 and u, where u crosses it from 0 to 1: `[intervals, 2, outputs]`.
fn lines(values: &Tensor) -> Tensor {
    let [left, right] = ends(values);
    stack([&left, &(right - &left)], 1)
}

/// Each interval's coefficients of 1, u, u² and u³: `[intervals, 4, outputs]`.
fn cubics(values: &Tensor) -> Tensor {
    let [left, right] = ends(values);
    let rises = right - &left;
    let [m0, m1] = ends(&second_derivatives(&rises));
    stack([left, rises - (2.0 * &m0 + &m1) / 6.0, 0.5 * &m0, (m1 - &m0) / 6.0], 1)
}

/// Solves mᵢ₋₁ + 4mᵢ + mᵢ₊₁ = 6 (riseᵢ − riseᵢ₋₁), with m = 0 at both ends, in linear time.
///
/// Continued as an odd periodic sequence, the system has the same equation in every row, which is
/// mᵢ + coupling · (mᵢ₋ₛ + mᵢ₊ₛ) = bᵢ for a stride s of 1. A step of cyclic reduction doubles the
/// stride and about squares the coupling, and after five that is below the rounding of `f64`.
fn second_derivatives(rises: &Tensor) -> Tensor {
    let intervals = rises.shape()[0];
    let [before, after] = ends(rises);
    let inner = 1.5 * (after - before);
    let zero = rises.slice(0, ..1).zeros_like();
    let mut b = concat([&zero, &inner, &zero, &-inner.flip([0])], 0);
    let period = 2 * intervals;
    let mut coupling = 0.25;
    for stride in [1, 2, 4, 8, 16] {
        let rolled = |by: usize| concat([b.slice(0, by..), b.slice(0, ..by)], 0);
        let neighbours = rolled(stride % period) + rolled(period - stride % period);
        let diagonal = 1.0 - 2.0 * coupling * coupling;
        b = (b - coupling * neighbours) / diagonal;
        coupling = -coupling * coupling / diagonal;
    }
    b.slice(0, ..=intervals)
}
