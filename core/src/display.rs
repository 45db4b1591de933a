//! Printing tensors.

use std::fmt::{self, Write};

use luxel_lib_kernels::DType;
use luxel_lib_kernels::internal::FloatType;

use crate::error::Result;
use crate::internals::TensorInternals;
use crate::tensor::Tensor;

/// A tensor with more elements than this shows only the ends of its long axes.
const MAX_SHOWN: usize = 1000;
const SHOWN_AT_EACH_END: usize = 3;

/// The values, in aligned rows: floats with four decimals unless the format gives a precision, and
/// only the corners of a large tensor.
///
/// ```
/// # use luxel_core::Tensor;
/// let x = Tensor::from([[1.0, -2.5], [30.0, 4.0]]);
/// assert_eq!(format!("{x:.1}"), "[[ 1.0, -2.5],\n [30.0,  4.0]]");
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_values(f, f.precision().or(Some(4)))
    }
}

impl Tensor {
    /// Without a precision, floats get as many digits as tell them from their neighbours.
    fn write_values(&self, f: &mut fmt::Formatter<'_>, precision: Option<usize>) -> fmt::Result {
        let is_cut = |len: usize| self.len() > MAX_SHOWN && len > 2 * SHOWN_AT_EACH_END;
        let cuts: Vec<_> = self.shape().iter().map(|&len| is_cut(len)).collect();
        let Ok(plain) = self.array().cloned().map(Tensor::plain) else {
            return f.write_str("(traced, without values)");
        };
        if self.is_empty() {
            return f.write_str("[]");
        }
        let shown = corners(plain, &cuts);
        let cells = cells(&shown, precision).map_err(|_| fmt::Error)?;
        let width = cells.iter().map(String::len).chain(f.width()).max().unwrap_or(0);
        Table { shape: shown.shape(), cuts: &cuts, width }.write(f, &cells, 0)
    }
}

/// The type and shape, then the values, with all their digits unless the format gives a precision.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.spec(), if self.rank() > 1 { '\n' } else { ' ' })?;
        self.write_values(f, f.precision())
    }
}

fn corners(mut x: Tensor, cuts: &[bool]) -> Tensor {
    for axis in (0..cuts.len()).filter(|&axis| cuts[axis]) {
        let tail = x.shape()[axis] - SHOWN_AT_EACH_END;
        x = crate::concat([x.slice(axis, ..SHOWN_AT_EACH_END), x.slice(axis, tail..)], axis);
    }
    x
}

fn cells(x: &Tensor, precision: Option<usize>) -> Result<Vec<String>> {
    if x.dtype() == DType::Bool {
        return Ok(x.to_vec()?.iter().map(bool::to_string).collect());
    } else if !x.dtype().is_float() {
        return Ok(x.cast(DType::I64).to_vec()?.iter().map(i64::to_string).collect());
    }
    let values = x.cast(DType::F64).to_vec::<f64>()?;
    let Some(digits) = precision else {
        let exact = |&value: &f64| match FloatType::expect(x.dtype()) {
            FloatType::BF16 | FloatType::F16 | FloatType::F32 => format!("{:?}", value as f32),
            FloatType::F64 => format!("{value:?}"),
        };
        return Ok(values.iter().map(exact).collect());
    };
    let mut sizes =
        values.iter().map(|value| value.abs()).filter(|size| size.is_finite() && *size > 0.0);
    let is_scientific = sizes.clone().any(|size| !(1e-4..1e6).contains(&size))
        || sizes.clone().next().is_some() && sizes.all(|size| size < 1e-2);
    let format = |value: &f64| {
        if is_scientific { format!("{value:.digits$e}") } else { format!("{value:.digits$}") }
    };
    Ok(values.iter().map(format).collect())
}

struct Table<'a> {
    shape: &'a [usize],
    cuts: &'a [bool],
    width: usize,
}

impl Table<'_> {
    fn write(&self, f: &mut fmt::Formatter<'_>, cells: &[String], axis: usize) -> fmt::Result {
        let Some(&len) = self.shape.get(axis) else {
            return write!(f, "{:>1$}", cells[0], self.width);
        };
        let separator = match self.shape.len() - axis {
            1 => ", ".to_owned(),
            inner_axes => {
                format!(",{}{}", "\n".repeat(inner_axes.min(3) - 1), " ".repeat(axis + 1))
            }
        };
        f.write_char('[')?;
        for (index, part) in cells.chunks(cells.len() / len).enumerate() {
            if self.cuts[axis] && index == SHOWN_AT_EACH_END {
                write!(f, "{separator}...")?;
            }
            f.write_str(if index > 0 { &separator } else { "" })?;
            self.write(f, part, axis + 1)?;
        }
        f.write_char(']')
    }
}
