//! The same elements in another shape or order, or repeated.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Reshape", 2..=2, reshape).settings(&[1]),
    Operator::new("Flatten", 1..=1, flatten),
    Operator::new("Squeeze", 1..=2, squeeze).settings(&[1]),
    Operator::new("Unsqueeze", 1..=2, unsqueeze).settings(&[1]),
    Operator::new("Transpose", 1..=1, transpose),
    Operator::new("Expand", 2..=2, |_| single(expand)).settings(&[1]),
    Operator::new("Tile", 2..=2, |_| single(tile)).settings(&[1]),
    Operator::new("DepthToSpace", 1..=1, depth_to_space),
    Operator::new("SpaceToDepth", 1..=1, space_to_depth),
];

fn reshape(attributes: &mut Attributes) -> Kernel {
    let allows_zero = attributes.flag("allowzero", false);
    single(move |call| {
        let (x, asked) = (call.value(0)?, call.read_ints(1)?);
        let misfit = || Error::new(ErrorKind::Shape, format!("cannot reshape {x} to {asked:?}"));
        let inferred = asked.iter().position(|&len| len == -1);
        let len_of = |(axis, &len): (usize, &i64)| match len {
            _ if Some(axis) == inferred => Some(1),
            0 if !allows_zero => x.shape().get(axis).copied(),
            _ => usize::try_from(len).ok(),
        };
        let shape: Option<Vec<_>> = asked.iter().enumerate().map(len_of).collect();
        let mut shape = shape.ok_or_else(misfit)?;
        if let Some(axis) = inferred {
            let others = shapes::element_count(&shape)?;
            shape[axis] = x.tensor.len().checked_div(others).ok_or_else(misfit)?;
        }
        if shapes::element_count(&shape)? != x.tensor.len() {
            return Err(misfit());
        }
        Ok(x.with(x.tensor.reshape(shape)))
    })
}

fn flatten(attributes: &mut Attributes) -> Kernel {
    let axis = attributes.int_or("axis", 1);
    single(move |call| {
        let x = call.value(0)?;
        let axis = if axis == x.rank() as i64 { x.rank() } else { shapes::axis(axis, x.rank())? };
        let (rows, columns) = x.shape().split_at(axis);
        Ok(x.with(x.tensor.reshape([rows, columns].map(|lens| lens.iter().product()))))
    })
}

fn squeeze(attributes: &mut Attributes) -> Kernel {
    let listed = attributes.ints_before(13, "axes");
    single(move |call| {
        let x = call.value(0)?;
        let axes = match call.read_ints_or(1, &listed)? {
            Some(listed) => shapes::axes(&listed, x.rank())?,
            None => (0..x.rank()).filter(|&axis| x.shape()[axis] == 1).collect(),
        };
        for &axis in &axes {
            ensure!(x.shape()[axis] == 1, Shape, "axis {axis} of {x} is not of length 1");
        }
        let kept = (0..x.rank()).filter(|axis| !axes.contains(axis));
        Ok(x.with(x.tensor.reshape(Vec::from_iter(kept.map(|axis| x.shape()[axis])))))
    })
}

fn unsqueeze(attributes: &mut Attributes) -> Kernel {
    let listed = attributes.ints_before(13, "axes");
    single(move |call| {
        let x = call.value(0)?;
        let listed = listed.clone().map_or_else(|| call.read_ints(1), Ok)?;
        let rank = x.rank() + listed.len();
        shapes::element_count(&vec![1; rank])?;
        let mut axes = shapes::axes(&listed, rank)?;
        axes.sort_unstable();
        let mut shape = x.shape().to_vec();
        axes.into_iter().for_each(|axis| shape.insert(axis, 1));
        Ok(x.with(x.tensor.reshape(shape)))
    })
}

fn transpose(attributes: &mut Attributes) -> Kernel {
    let order = attributes.ints("perm");
    single(move |call| {
        let x = call.value(0)?;
        let order = match &order {
            Some(order) => shapes::axes(order, x.rank())?,
            None => (0..x.rank()).rev().collect(),
        };
        ensure!(order.len() == x.rank(), Shape, "{order:?} does not order the axes of {x}");
        Ok(x.with(x.tensor.permute(order)))
    })
}

fn expand(call: &Call) -> Result<Value> {
    let (x, asked) = (call.value(0)?, shapes::lengths(&call.read_ints(1)?)?);
    Ok(x.with(x.tensor.broadcast_to(shapes::broadcast(&[x.shape(), &asked])?)))
}

fn tile(call: &Call) -> Result<Value> {
    let (x, counts) = (call.value(0)?, shapes::lengths(&call.read_ints(1)?)?);
    ensure!(counts.len() == x.rank(), Shape, "{counts:?} is not a count for each axis of {x}");
    let lens = x.shape().iter().zip(&counts).map(|(len, &count)| len.saturating_mul(count));
    let shape = Vec::from_iter(lens);
    check_size(&shape)?;
    if shape.contains(&0) {
        return Ok(x.with(x.tensor.zeros_shaped(shape)));
    }
    let repeated = counts.iter().enumerate().filter(|&(_, &count)| count > 1);
    Ok(x.with(repeated.fold(x.tensor.clone(), |y, (axis, &count)| {
        let once = y.unsqueeze(axis);
        let copies = once.broadcast_to(shapes::with_len(once.shape(), axis, count));
        copies.reshape(shapes::with_len(y.shape(), axis, shape[axis]))
    })))
}

const IMAGE: &str = "[batch, channels, height, width]";

/// The side of a block, and whether a block's places vary more slowly along the channels than the depth does.
fn block_options(attributes: &mut Attributes) -> (usize, bool) {
    let side = attributes.required("blocksize", Attributes::positive);
    (side, attributes.choice("mode", &[("DCR", true), ("CRD", false)]))
}

fn depth_to_space(attributes: &mut Attributes) -> Kernel {
    let (side, is_block_major) = block_options(attributes);
    single(move |call| {
        let x = call.value(0)?;
        let [batch, channels, height, width] = shapes::unpack(x.shape(), IMAGE)?;
        let area = shapes::element_count(&[side, side])?;
        ensure!(channels.is_multiple_of(area), Shape, "{area} does not divide the channels of {x}");
        let depth = channels / area;
        let shape = [batch, depth, height * side, width * side];
        check_size(&shape)?;
        let blocks = if is_block_major {
            x.tensor.reshape([batch, side, side, depth, height, width]).permute([0, 3, 4, 1, 5, 2])
        } else {
            x.tensor.reshape([batch, depth, side, side, height, width]).permute([0, 1, 4, 2, 5, 3])
        };
        Ok(x.with(blocks.reshape(shape)))
    })
}

fn space_to_depth(attributes: &mut Attributes) -> Kernel {
    let (side, is_block_major) = block_options(attributes);
    single(move |call| {
        let x = call.value(0)?;
        let [batch, channels, height, width] = shapes::unpack(x.shape(), IMAGE)?;
        let fits = height.is_multiple_of(side) && width.is_multiple_of(side);
        ensure!(fits, Shape, "{side} does not divide the height and the width of {x}");
        let (rows, columns) = (height / side, width / side);
        let split = [batch, channels, rows, side, columns, side];
        check_size(&split)?;
        let order = if is_block_major { [0, 3, 5, 1, 2, 4] } else { [0, 1, 3, 5, 2, 4] };
        let blocks = x.tensor.reshape(split).permute(order);
        Ok(x.with(blocks.reshape([batch, channels * side * side, rows, columns])))
    })
}
