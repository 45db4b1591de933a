//! Cutting a tensor down, and extending it.

use luxel_core::internal::counted;
use luxel_core::{PadMode, concat};

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Slice", 1..=5, slice).settings(&[1, 2, 3, 4]),
    Operator::new("Pad", 1..=4, pad).since(2).settings(&[1, 3]),
    Operator::new("Trilu", 1..=2, triangle),
];

fn slice(attributes: &mut Attributes) -> Kernel {
    let [starts, ends, axes] =
        ["starts", "ends", "axes"].map(|name| attributes.ints_before(10, name));
    single(move |call| {
        let x = call.value(0)?;
        let starts = starts.clone().map_or_else(|| call.read_ints(1), Ok)?;
        let ends = ends.clone().map_or_else(|| call.read_ints(2), Ok)?;
        let axes =
            call.read_ints_or(3, &axes)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
        let steps = call.optional(4, Call::read_ints)?.unwrap_or_else(|| vec![1; starts.len()]);
        ensure!(
            [ends.len(), axes.len(), steps.len()] == [starts.len(); 3],
            Shape,
            "the starts {starts:?}, ends {ends:?}, axes {axes:?} and steps {steps:?} differ in number"
        );
        ensure!(!steps.contains(&0), Config, "a step is zero in {steps:?}");
        let axes = shapes::axes(&axes, x.rank())?.into_iter().enumerate();
        let cut =
            |y: Tensor, (i, axis): (usize, usize)| sliced(&y, axis, starts[i], ends[i], steps[i]);
        Ok(x.with(axes.fold(x.tensor.clone(), cut)))
    })
}

fn sliced(x: &Tensor, axis: usize, start: i64, end: i64, step: i64) -> Tensor {
    let len = x.shape()[axis] as i64;
    if len == 0 {
        return x.clone();
    }
    let [start, end] = [start, end].map(|at| if at < 0 { at + len } else { at });
    let (x, start, end) = if step > 0 {
        (x.clone(), start.clamp(0, len), end.clamp(0, len))
    } else {
        (x.flip([axis]), len - 1 - start.clamp(0, len - 1), len - 1 - end.clamp(-1, len - 1))
    };
    let step = step.unsigned_abs().min(len as u64) as usize;
    x.slice_step(axis, start as usize..end.max(start) as usize, step)
}

fn pad(attributes: &mut Attributes) -> Kernel {
    let modes = [
        ("constant", None),
        ("reflect", Some(PadMode::Reflect)),
        ("edge", Some(PadMode::Replicate)),
        ("wrap", Some(PadMode::Circular)),
    ];
    let mode = attributes.choice("mode", &modes);
    let widths = attributes.ints_before(11, "pads");
    let old_fill = (attributes.opset < 11).then(|| attributes.float("value")).flatten();
    single(move |call| {
        let x = call.value(0)?;
        let widths = widths.clone().map_or_else(|| call.read_ints(1), Ok)?;
        let axes = shapes::axes_or_all(call.optional(3, Call::read_ints)?.as_deref(), x.rank())?;
        let count = axes.len();
        ensure!(
            widths.len() == 2 * count,
            Shape,
            "{widths:?} are not two pads for each of {}",
            counted(count, "axis")
        );
        let fill = match call.optional(2, |call, index| call.scalar_like(index, &x))? {
            Some(fill) => fill,
            None => {
                Tensor::from(old_fill.unwrap_or(0.0)).cast(x.tensor.dtype()).moved(call.device)?
            }
        };
        let mut y = x.tensor.clone();
        for (index, axis) in axes.into_iter().enumerate() {
            y = padded(&y, axis, [widths[index], widths[count + index]], mode, &fill)?;
        }
        Ok(if old_fill.is_some() { x.rounding(y) } else { x.with(y) })
    })
}

/// Pads one axis, with `fill` if there is no mode. A negative width removes elements.
pub fn padded(
    x: &Tensor,
    axis: usize,
    widths: [i64; 2],
    mode: Option<PadMode>,
    fill: &Tensor,
) -> Result<Tensor> {
    let size = |width: i64| usize::try_from(width.unsigned_abs()).unwrap_or(usize::MAX);
    let removed = widths.map(|width| size(width.min(0)));
    let [before, after] = widths.map(|width| size(width.max(0)));
    let shape = x.shape();
    if (before, after) == (0, 0) {
        return cropped(x.clone(), axis, removed);
    }
    check_size(&shapes::with_len(
        shape,
        axis,
        shape[axis].saturating_add(before).saturating_add(after),
    ))?;
    let Some(mode) = mode else {
        let side = |width| fill.broadcast_to(shapes::with_len(shape, axis, width));
        return cropped(concat([&side(before), x, &side(after)], axis), axis, removed);
    };
    // Only what is kept is repeated.
    let kept = cropped(x.clone(), axis, removed)?;
    ensure!(kept.shape()[axis] > 0, Shape, "axis {axis} of shape {shape:?} has nothing to repeat");
    let mut all = vec![(0, 0); x.rank()];
    all[axis] = (before, after);
    Ok(kept.pad(all, mode))
}

fn cropped(x: Tensor, axis: usize, [front, back]: [usize; 2]) -> Result<Tensor> {
    let (len, count) = (x.shape()[axis], front.saturating_add(back));
    ensure!(
        count <= len,
        Shape,
        "cannot remove {count} of the {} of axis {axis}",
        counted(len, "element")
    );
    Ok(if count == 0 { x } else { x.slice(axis, front..len - back) })
}

fn triangle(attributes: &mut Attributes) -> Kernel {
    let is_upper = attributes.flag("upper", true);
    single(move |call| {
        let x = call.value(0)?;
        ensure!(x.rank() >= 2, Shape, "expected matrices, got {x}");
        let offset = call.optional(1, Call::read_int)?.unwrap_or(0);
        let offset = offset.clamp(isize::MIN as i64, isize::MAX as i64) as isize;
        check_size(&x.shape()[x.rank() - 2..])?;
        Ok(x.with(if is_upper { x.tensor.triu(offset) } else { x.tensor.tril(offset) }))
    })
}
