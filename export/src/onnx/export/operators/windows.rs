//! Convolutions and pools, and their transposes.
//!
//! Where ONNX has no operator, or ONNX Runtime no kernel for the type, the windows are gathered, as in im2col.

use luxel_core::DType;
use luxel_core::internal::{ConvOptions, WindowAxes, WindowAxis};

use super::products::batched_product;
use super::reduce::extreme;
use crate::onnx::export::sizes::{Size, product};
use crate::onnx::export::writer::{NodeWriter, Value, Writer};

/// The attributes that convolutions and pools share.
pub fn with_window<'w>(node: NodeWriter<'w>, window: &WindowAxes) -> NodeWriter<'w> {
    let each = |option: fn(&WindowAxis) -> usize| window.iter().map(option);
    let node = node
        .ints("kernel_shape", each(|axis| axis.kernel))
        .ints("strides", each(|axis| axis.stride))
        .ints("pads", each(|axis| axis.before).chain(each(|axis| axis.after)));
    if is_dilated(window) { node.ints("dilations", each(|axis| axis.dilation)) } else { node }
}

pub fn is_dilated(window: &WindowAxes) -> bool {
    window.iter().any(|axis| axis.dilation > 1)
}

pub fn conv<'w>(
    x: Value<'w>,
    weight: Value<'w>,
    options: &ConvOptions,
    shape: &[Size],
) -> Value<'w> {
    let ConvOptions { window, groups } = options;
    if x.is_empty() {
        return x.writer.number(0.0, x.dtype());
    }
    if x.dtype() == DType::F32 {
        let node = with_window(x.writer.node("Conv", &[x, weight]), window);
        return node.int("group", *groups).shaped(shape.to_vec());
    }
    let patches = by_group(patches(x, window, &shape[2..], 0.0), *groups, 3);
    batched_product(by_group(weight.unsqueeze(0), *groups, 2), patches).reshape(shape)
}

/// The transpose of `conv` in its input, which has this shape.
pub fn conv_transpose<'w>(
    dy: Value<'w>,
    weight: Value<'w>,
    options: &ConvOptions,
    shape: &[Size],
) -> Value<'w> {
    let ConvOptions { window, groups } = options;
    if dy.is_empty() {
        return dy.writer.number(0.0, dy.dtype());
    }
    let counts = &dy.shape()[2..];
    let beyond_windows = |((axis, count), len): ((&WindowAxis, &Size), &Size)| {
        let reach = &(&(count - 1) * axis.stride) + (axis.dilation * (axis.kernel - 1) + 1);
        let extra = usize::try_from((&(len + (axis.before + axis.after)) - reach).fixed()?).ok()?;
        (extra < axis.stride).then_some(extra)
    };
    let extra: Option<Vec<_>> =
        window.iter().zip(counts).zip(&shape[2..]).map(beyond_windows).collect();
    if let Some(extra) = extra.filter(|_| dy.dtype() == DType::F32) {
        let node = with_window(dy.writer.node("ConvTranspose", &[dy, weight]), window);
        return node.int("group", *groups).ints("output_padding", extra).shaped(shape.to_vec());
    }
    let filters = by_group(weight.unsqueeze(0), *groups, 2).transpose();
    add_patches(batched_product(filters, by_group(dy, *groups, 2)), window, counts, shape)
}

/// The transpose of `conv` in its weight, which has this shape.
pub fn weight_gradient<'w>(
    x: Value<'w>,
    dy: Value<'w>,
    options: &ConvOptions,
    shape: &[Size],
) -> Value<'w> {
    let ConvOptions { window, groups } = options;
    if x.is_empty() || dy.is_empty() {
        return x.writer.number(0.0, x.dtype());
    }
    let patches = by_group(patches(x, window, &dy.shape()[2..], 0.0), *groups, 3);
    batched_product(by_group(dy, *groups, 2), patches.transpose()).sum(0).reshape(shape)
}

pub fn sum_pool<'w>(x: Value<'w>, window: &WindowAxes, shape: &[Size]) -> Value<'w> {
    patches(x, window, &shape[2..], 0.0).sum(2).reshape(shape)
}

pub fn sum_unpool<'w>(dy: Value<'w>, window: &WindowAxes, shape: &[Size]) -> Value<'w> {
    let taps: usize = window.kernel().iter().product();
    let each = dy.unsqueeze(2);
    add_patches(each.expand(&each.shape_with(2, taps)), window, &dy.shape()[2..], shape)
}

/// The least position in each window that holds its maximum, or NaN.
pub fn max_pool_index<'w>(x: Value<'w>, window: &WindowAxes, shape: &[Size]) -> Value<'w> {
    // It lies beyond every position, and a float holds it exactly.
    const NOWHERE: f64 = (1_u64 << 62) as f64;
    let (writer, space) = (x.writer, &x.shape()[2..]);
    let positions = writer.range(&product(space)).reshape(space).with_rank(x.rank());
    let positions = patches(positions, window, &shape[2..], NOWHERE);
    let values = patches(x, window, &shape[2..], f64::NEG_INFINITY);
    let is_maximum = values.equal(extreme("ReduceMax", values, &[2])) | values.is_nan();
    is_maximum
        .select(positions, writer.number(NOWHERE, DType::I64))
        .reduce("ReduceMin", &[2])
        .reshape(shape)
}

/// From `[batch, channels, ..]` to `[batch, groups, rows, columns]`. The columns are the axes from this one on.
fn by_group(x: Value, groups: usize, first_column: usize) -> Value {
    let shape = x.shape();
    let rows = product(&shape[1..first_column]).zip(&groups.into(), |rows, groups| rows / groups);
    x.reshape(&[x.len(0), groups.into(), rows, product(&shape[first_column..])])
}

/// `[taps, windows]`: the index on the padded axis that each tap of each window reads.
fn sources<'w>(writer: &'w Writer, axis: &WindowAxis, count: &Size) -> Value<'w> {
    let taps = writer.range(&axis.kernel.into()) * axis.dilation as f64;
    taps.unsqueeze(1) + writer.range(count) * axis.stride as f64
}

/// From `[batch, channels, ..space]` to `[batch, channels, taps, windows]`, with so many windows on each axis.
fn patches<'w>(x: Value<'w>, window: &WindowAxes, counts: &[Size], padding: f64) -> Value<'w> {
    let sides = window.iter().map(|axis| (axis.before.into(), axis.after.into()));
    let widths = Vec::from_iter(vec![(Size::ZERO, Size::ZERO); 2].into_iter().chain(sides));
    let mut y = x.pad(&widths, x.writer.number(padding, x.dtype()));
    for (index, (axis, count)) in window.iter().zip(counts).enumerate() {
        y = y.take(2 + 2 * index, sources(x.writer, axis, count));
    }
    let taps_first =
        [0, 1].into_iter().chain((2..y.rank()).step_by(2)).chain((3..y.rank()).step_by(2));
    let taps: usize = window.kernel().iter().product();
    y.permute(&Vec::from_iter(taps_first)).reshape(&[
        x.len(0),
        x.len(1),
        taps.into(),
        product(counts),
    ])
}

/// The transpose of `patches` on an input of this shape.
fn add_patches<'w>(
    patches: Value<'w>,
    window: &WindowAxes,
    counts: &[Size],
    shape: &[Size],
) -> Value<'w> {
    let rank = shape.len();
    let kernel = Vec::from_iter(window.iter().map(|axis| Size::from(axis.kernel)));
    let in_pairs = [0, 1].into_iter().chain((2..rank).flat_map(|axis| [axis, axis + rank - 2]));
    let merged = Vec::from_iter(kernel.iter().zip(counts).map(|(taps, count)| taps * count));
    let mut x = patches
        .reshape(&[&shape[..2], &kernel, counts].concat())
        .permute(&Vec::from_iter(in_pairs))
        .reshape(&[&shape[..2], &merged].concat());
    for ((index, axis), count) in (2..).zip(window.iter()).zip(counts) {
        let targets = sources(x.writer, axis, count).along(index, rank);
        let padded = x.scatter_add(index, targets, &shape[index] + (axis.before + axis.after));
        x = padded.narrow(index, axis.before, &shape[index]);
    }
    x
}
