//! The closed list of operations that every device executes and every transform understands.

use std::fmt;
use std::sync::Arc;

use crate::ir::dtype::DType;
use crate::ir::fourier::Fourier;
use crate::ir::layout::{Layout, Region, Shape};
use crate::ir::linalg::{Decomposition, System};
use crate::ir::ops::{Binary, Comparison, Reduction, Unary};
use crate::ir::window::WindowAxes;

/// A convolution's options.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct ConvOptions {
    pub window: WindowAxes,
    pub groups: usize,
}

/// What a draw gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Distribution {
    /// Floats in [0, 1), or integers with every bit random.
    Uniform,
    /// Box and Muller's transform of this uniform draw and the next. It is done in `f64`, so that
    /// the tails reach beyond six deviations.
    Normal,
    /// Whether a uniform `f64` is below the probability with these bits.
    Bernoulli(u64),
}

/// An operation on arrays, as plain data. None of them broadcasts, apart from `Broadcast`.
///
/// Matches on this type have no wildcard arm, so a new variant does not build until it has a
/// shape rule, a kernel and a derivative.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum Primitive {
    Unary(Unary),
    Binary(Binary),
    Compare(Comparison),
    /// `(mask, if_true, if_false)`.
    Select,
    Cast(DType),

    /// Leaves the `axes` with length one.
    Reduce {
        op: Reduction,
        axes: Shape,
    },
    /// The index of the first maximum, or of the first NaN. Leaves the axis with length one.
    ArgMax {
        axis: usize,
    },

    /// The indices that sort each line, keeping equal elements in order. NaN is greatest.
    ArgSort {
        axis: usize,
        descending: bool,
    },
    /// The first `count` indices of a descending `ArgSort`.
    TopK {
        axis: usize,
        count: usize,
    },
    /// Inclusive running sums.
    CumSum {
        axis: usize,
    },

    Reshape(Shape),
    Broadcast(Shape),
    /// Output axis i is input axis `axes[i]`.
    Permute(Shape),
    Flip(Shape),
    Slice(Region),
    /// Adds each input to its region of an array of zeros: the transpose of several slices.
    Assemble {
        shape: Shape,
        regions: Arc<[Region]>,
    },
    Concat {
        axis: usize,
    },

    /// `(x, index)`, whose shapes differ only along `axis`. The result has the index's shape.
    Gather {
        axis: usize,
        /// The indices are known to be in range, so a GPU skips a bad one and is not waited for.
        is_trusted: bool,
    },
    /// `(updates, index)` of one shape, added into zeros: the transpose of `Gather`.
    ScatterAdd {
        axis: usize,
        len: usize,
        is_trusted: bool,
    },
    /// `(x, updates, index)`: `x`, with the elements that `Gather` would read replaced. No line of the
    /// index may hold a number twice.
    Scatter {
        axis: usize,
    },

    /// Multiplies the last two axes, each input transposed if its flag is set. The leading axes
    /// are a batch and must be equal.
    MatMul {
        transposed: [bool; 2],
    },
    /// `(x, weight)`: cross-correlation.
    Conv(Arc<ConvOptions>),
    /// `(dy, weight)`: the transpose of `Conv` in an `x` with these spatial axes.
    ConvInputGradient {
        options: Arc<ConvOptions>,
        space: Shape,
    },
    /// `(x, dy)`: the transpose of `Conv` in its weight.
    ConvWeightGradient(Arc<ConvOptions>),

    /// For each window, the row-major index in its channel of the first maximum or first NaN.
    MaxPoolIndex(Arc<WindowAxes>),
    SumPool(Arc<WindowAxes>),
    /// The transpose of `SumPool` on an input with these spatial axes.
    SumUnpool {
        window: Arc<WindowAxes>,
        space: Shape,
    },

    /// From `[.., n, n]` to `[.., n + 1, n]`: the factors of PA = LU, without L's unit diagonal,
    /// and then a row that says which row of A each row of PA is.
    Lu {
        /// Whether a bad matrix is an error. Otherwise its factors are NaN, as for `Cholesky`.
        is_checked: bool,
    },
    /// The lower factor of a matrix's symmetric part.
    Cholesky {
        is_checked: bool,
    },
    /// Of matrices with at least as many rows as columns. The factors lie one below another.
    Decompose(Decomposition),
    /// `(a, b)`, and then `Lu` of `a` for a general system: the `x` of `a x = b`, or of `aᵀ x = b`.
    /// The leading axes are a batch and must be equal.
    Solve {
        system: System,
        transposed: bool,
    },
    Fft(Fourier),

    /// From `[.., 2]` integers, each pair a key and a counter, to `[.., ..shape]` draws.
    Random {
        shape: Shape,
        dtype: DType,
        distribution: Distribution,
    },
}

/// The name that errors give the operation.
impl fmt::Display for Primitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lower_case = |op: &dyn fmt::Debug| format!("{op:?}").to_lowercase();
        f.write_str(match self {
            Self::Unary(op) => return f.write_str(&lower_case(op)),
            Self::Binary(op) => return f.write_str(&lower_case(op)),
            Self::Reduce { op, .. } => return f.write_str(&lower_case(op)),
            Self::Compare(_) => "comparison",
            Self::Select => "select",
            Self::Cast(_) => "cast",
            Self::ArgMax { .. } => "argmax",
            Self::ArgSort { .. } => "argsort",
            Self::TopK { .. } => "top_k",
            Self::CumSum { .. } => "cumsum",
            Self::Reshape(_) => "reshape",
            Self::Broadcast(_) => "broadcast_to",
            Self::Permute(_) => "permute",
            Self::Flip(_) => "flip",
            Self::Slice(_) => "slice",
            Self::Assemble { .. } => "pad",
            Self::Concat { .. } => "concat",
            Self::Gather { .. } => "gather",
            Self::ScatterAdd { .. } => "scatter_add",
            Self::Scatter { .. } => "update_slice",
            Self::MatMul { .. } => "matmul",
            Self::Conv(_) => "conv",
            Self::ConvInputGradient { .. } => "conv_input_gradient",
            Self::ConvWeightGradient(_) => "conv_weight_gradient",
            Self::MaxPoolIndex(_) => "max_pool",
            Self::SumPool(_) | Self::SumUnpool { .. } => "mean_pool",
            Self::Lu { .. } => "LU factorisation",
            Self::Cholesky { .. } => "cholesky",
            Self::Decompose(kind) => kind.name(),
            Self::Solve { system: System::General, .. } => "solve",
            Self::Solve { .. } => "solve_triangular",
            Self::Fft(_) => "fft",
            Self::Random { .. } => "random",
        })
    }
}

impl Primitive {
    /// The name, with the options that the shapes do not show, for a printed graph.
    pub fn label(&self) -> String {
        let options = match self {
            Self::Compare(op) => format!("{op:?}").to_lowercase(),
            Self::Reduce { axes, .. } | Self::Permute(axes) | Self::Flip(axes) => {
                format!("axes {axes:?}")
            }
            Self::ArgMax { axis }
            | Self::ArgSort { axis, .. }
            | Self::TopK { axis, .. }
            | Self::CumSum { axis }
            | Self::Concat { axis }
            | Self::Gather { axis, .. }
            | Self::Scatter { axis }
            | Self::ScatterAdd { axis, .. } => format!("axis {axis}"),
            Self::Slice(region) => {
                format!("from {:?}", region.iter().map(|span| span.start).collect::<Shape>())
            }
            Self::MatMul { transposed: [true, false] } => "aᵀb".to_owned(),
            Self::MatMul { transposed: [false, true] } => "abᵀ".to_owned(),
            Self::MatMul { transposed: [true, true] } => "aᵀbᵀ".to_owned(),
            _ => return self.to_string(),
        };
        format!("{self}({options})")
    }

    /// Where the result lies in the input's buffer, if the primitive only rearranges it.
    pub fn view(&self, layout: &Layout) -> Option<Layout> {
        match self {
            Self::Reshape(shape) => layout.reshaped(shape),
            Self::Broadcast(shape) => Some(layout.broadcast(shape)),
            Self::Permute(axes) => Some(layout.permuted(axes)),
            Self::Flip(axes) => Some(layout.flipped(axes)),
            Self::Slice(region) => Some(layout.sliced(region)),
            _ => None,
        }
    }

    /// Whether some values of the inputs give an error.
    pub fn can_fail(&self) -> bool {
        matches!(
            self,
            Self::Gather { is_trusted: false, .. }
                | Self::ScatterAdd { is_trusted: false, .. }
                | Self::Scatter { .. }
        ) || self.can_refuse_matrix()
    }

    /// Whether it factors or solves, and gives an error for some matrices.
    pub fn can_refuse_matrix(&self) -> bool {
        match *self {
            Self::Lu { is_checked } | Self::Cholesky { is_checked } => is_checked,
            Self::Solve { system: System::Triangular(_), .. } | Self::Decompose(_) => true,
            _ => false,
        }
    }

    /// Whether it copies elements without computing on them, and so runs on half precision as it is.
    pub fn only_moves(&self) -> bool {
        use Primitive::{Broadcast, Concat, Flip, Gather, Permute, Reshape, Scatter, Slice};
        matches!(self, Reshape(_) | Broadcast(_) | Permute(_) | Flip(_) | Slice(_))
            || matches!(self, Concat { .. } | Gather { .. } | Scatter { .. })
    }

    /// Whether each element of the result depends only on the inputs' elements at its index.
    pub fn is_elementwise(&self) -> bool {
        matches!(
            self,
            Self::Unary(_) | Self::Binary(_) | Self::Compare(_) | Self::Select | Self::Cast(_)
        )
    }
}
