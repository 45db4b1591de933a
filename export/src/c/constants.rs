//! A program's constants: static arrays, or loops for those that grow with a batch or a sequence.

use luxel_core::internal::{Array, Layout, TensorInternals, Write};
use luxel_core::{DType, Device, Result, Tensor};

use super::routine::{Kernel, Routine};
use super::syntax::{Scalar, integer, wrapped};
use super::view::{Pointer, nest};
use crate::diagonals::runs_of_diagonals;

/// A constant with no more elements than these is always written out.
const MAX_PLAIN: usize = 64;

/// Integers below this are exact in an `f64`, and so are the differences between them.
const MAX_EXACT: f64 = (1_u64 << 52) as f64;

impl Routine<'_> {
    pub fn constant(&mut self, array: &Array) -> Result<Pointer> {
        let x = Tensor::plain(array.clone()).moved(Device::Cpu)?;
        let distinct = without_repeats(&x)?;
        if x.len() <= MAX_PLAIN || distinct.len() == x.len() {
            return self.written(&x);
        }
        let distinct = self.written(&distinct)?.row_major(distinct.shape());
        let whole = self.temporary(distinct.scalar(), x.shape());
        self.copy(
            &distinct.with_layout(distinct.layout.broadcast(x.shape())),
            &whole,
            Write::Replace,
        );
        Ok(whole.buffer)
    }

    fn written(&mut self, x: &Tensor) -> Result<Pointer> {
        let (scalar, values) = (Scalar::of(x.dtype()), x.cast(DType::F64).to_vec::<f64>()?);
        let is_exact = scalar.is_float() || values.iter().all(|value| value.abs() < MAX_EXACT);
        if values.len() > MAX_PLAIN && is_exact {
            let columns =
                x.shape().iter().map(|&rows| values.len() / rows).chain(x.shape().last().copied());
            let bands = || columns.filter_map(|columns| band(&values, columns, scalar)).next();
            if let Some(element) = ramp(&values).or_else(bands) {
                return Ok(self.computed(scalar, values.len(), &element));
            }
        }
        let elements = match scalar {
            Scalar::I64 => wrapped(x.to_vec::<i64>()?.into_iter().map(integer), "\n    "),
            _ => wrapped(values.iter().map(|&value| scalar.literal(value)), "\n    "),
        };
        Ok(Pointer::new(self.unit.constant(scalar, elements), scalar))
    }

    /// A buffer that holds `element`, an expression in the index `i0`.
    fn computed(&mut self, scalar: Scalar, len: usize, element: &str) -> Pointer {
        let y = self.temporary(scalar, &[len]);
        let body =
            nest("i", &[Layout::row_major([len][..].into())], |_| format!("y[i0] = {element};\n"));
        self.call(Kernel::new("pattern").writes("y", &y), scalar, &body);
        y.buffer
    }
}

/// The first slice along each axis whose slices are all the same.
fn without_repeats(x: &Tensor) -> Result<Tensor> {
    (0..x.rank()).try_fold(x.clone(), |x, axis| {
        let first = x.slice(axis, ..1);
        let repeats =
            x.array()?.has_same_bits(first.broadcast_to(x.shape()).contiguous()?.array()?);
        if repeats { first.contiguous() } else { Ok(x) }
    })
}

/// Evenly spaced whole numbers, such as the indices of a batch.
fn ramp(values: &[f64]) -> Option<String> {
    let is_whole =
        |value: f64| value.abs() < MAX_EXACT && (value as i64 as f64).to_bits() == value.to_bits();
    let step = values[1] - values[0];
    let fits = values.iter().all(|&value| is_whole(value))
        && values.windows(2).all(|pair| pair[1] - pair[0] == step);
    fits.then(|| format!("(${{type}})({} + (int64_t)i0 * {})", values[0] as i64, step as i64))
}

/// A matrix of a few runs of diagonals, such as an identity or a causal mask.
fn band(values: &[f64], columns: usize, scalar: Scalar) -> Option<String> {
    let runs = runs_of_diagonals(values, columns)?;
    let from = |lower: String, &(first, value): &(i64, f64)| {
        format!("i0 % {columns} - i0 / {columns} >= {first} ? {} : {lower}", scalar.literal(value))
    };
    Some(runs[1..].iter().fold(scalar.literal(runs[0].1), from))
}
