//! Joining tensors along an axis, and splitting them.

use luxel_core::concat;
use luxel_core::internal::counted;

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Concat", 1..=MANY, concatenate),
    Operator::new("Split", 1..=2, split).since(2).outputs(MANY).settings(&[1]),
];

/// Joins values of one type on one device.
pub fn joined(parts: &[Value], axis: i64) -> Result<Value> {
    let nothing = || Error::new(ErrorKind::Shape, "there is nothing to join");
    let first = parts.first().ok_or_else(nothing)?;
    let axis = shapes::axis(axis, first.rank())?;
    let mut total = 0_usize;
    for part in parts {
        ensure!(part.element == first.element, DType, "cannot join {first} with {part}");
        let fits = part.rank() == first.rank()
            && shapes::with_len(part.shape(), axis, first.shape()[axis]) == first.shape();
        ensure!(fits, Shape, "{first} and {part} may differ only along axis {axis}");
        total = total.saturating_add(part.shape()[axis]);
    }
    check_size(&shapes::with_len(first.shape(), axis, total))?;
    Ok(first.with(concat(parts.iter().map(|part| &part.tensor), axis)))
}

/// Joins values of one shape along a new axis.
pub fn stacked(parts: &[Value], axis: i64) -> Result<Value> {
    let with_axis =
        |part: &Value| Ok(part.with(part.tensor.unsqueeze(shapes::axis(axis, part.rank() + 1)?)));
    joined(&parts.iter().map(with_axis).collect::<Result<Vec<_>>>()?, axis)
}

/// Consecutive parts of these lengths.
pub fn parts(x: &Value, axis: usize, lens: &[usize]) -> Result<Vec<Value>> {
    let total = lens.iter().fold(0_usize, |total, &len| total.saturating_add(len));
    ensure!(total == x.shape()[axis], Shape, "{lens:?} do not add up to axis {axis} of {x}");
    let mut end = 0;
    let next = |&len: &usize| {
        end += len;
        x.with(x.tensor.slice(axis, end - len..end))
    };
    Ok(lens.iter().map(next).collect())
}

fn concatenate(attributes: &mut Attributes) -> Kernel {
    let axis = attributes.required("axis", Attributes::int);
    single(move |call| {
        let parts = (0..call.inputs.len()).map(|index| call.value(index));
        joined(&parts.collect::<Result<Vec<_>>>()?, axis)
    })
}

fn split(attributes: &mut Attributes) -> Kernel {
    let axis = attributes.int_or("axis", 0);
    let listed = attributes.ints_before(13, "split");
    let count = attributes.outputs;
    let declared = attributes.positive("num_outputs");
    if count == 0 || declared.is_some_and(|declared| declared != count) {
        attributes.refuse(format_args!(
            "{} for {}",
            counted(count, "output"),
            counted(declared.unwrap_or(1), "part")
        ));
    }
    several(move |call| {
        let x = call.value(0)?;
        let axis = shapes::axis(axis, x.rank())?;
        let len = x.shape()[axis];
        let lens = match call.read_ints_or(1, &listed)? {
            Some(listed) => shapes::lengths(&listed)?,
            None if declared.is_some() => {
                let each = len.div_ceil(count);
                (0..count).map(|index| len.saturating_sub(index * each).min(each)).collect()
            }
            None => vec![len / count; count],
        };
        ensure!(
            lens.len() == count,
            Shape,
            "{lens:?} are not the lengths of {}",
            counted(count, "output")
        );
        parts(&x, axis, &lens)
    })
}
