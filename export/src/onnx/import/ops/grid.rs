//! Sampling an image at points, whose coordinates run from −1 to 1 and name the last axis first.

use luxel_core::{concat, stack};
use luxel_layers::functional::{GridSampleOptions, grid_sample};

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("GridSample", 2..=2, sample),
    Operator::new("AffineGrid", 2..=2, affine_grid).settings(&[1]),
];

fn sample(attributes: &mut Attributes) -> Kernel {
    let linear = GridSampleOptions::default();
    let filters = [("linear", linear), ("bilinear", linear), ("nearest", linear.nearest())];
    let zeros = attributes.choice("mode", &filters);
    let outsides =
        [("zeros", zeros), ("border", zeros.border()), ("reflection", zeros.reflection())];
    let mut options = attributes.choice("padding_mode", &outsides);
    if attributes.flag("align_corners", false) {
        options = options.align_corners();
    }
    single(move |call| {
        let (x, grid) = (call.floats(0)?, call.floats(1)?);
        let fits =
            (3..=5).contains(&x.rank()) && grid.rank() == x.rank() && !x.shape()[2..].contains(&0);
        ensure!(fits, Shape, "cannot sample {x} at a grid of {grid}");
        let (planes, space) = x.shape().split_at(2);
        let points = &grid.shape()[1..=space.len()];
        check_shape("a grid", grid.shape(), &[&planes[..1], points, &[space.len()]].concat())?;
        check_size(&[planes, points].concat())?;
        Ok(x.rounding(grid_sample(&x.tensor, &grid.tensor.cast(x.tensor.dtype()), &options)?))
    })
}

fn affine_grid(attributes: &mut Attributes) -> Kernel {
    let aligns_corners = attributes.flag("align_corners", false);
    single(move |call| {
        let (maps, size) = (call.floats(0)?, shapes::lengths(&call.read_ints(1)?)?);
        ensure!(
            matches!(size.len(), 4 | 5),
            Shape,
            "expected the size of an image or a volume, got {size:?}"
        );
        let (batch, space, rank) = (size[0], &size[2..], size.len() - 2);
        check_shape("maps", maps.shape(), &[batch, rank, rank + 1])?;
        check_size(&[&[batch], space, &[rank + 1]].concat())?;
        let coordinates = |axis: usize| {
            let (len, dtype) = (space[axis], maps.tensor.dtype());
            let end = if aligns_corners { 1.0 } else { 1.0 - 1.0 / len as f64 };
            Tensor::linspace(-end, end, len, dtype)
                .along(axis, rank)
                .broadcast_to(space)
                .flatten_from(0)
        };
        let points = stack((0..rank).rev().map(coordinates), 1).moved(call.device)?;
        let points = concat([&points, &points.slice(1, ..1).ones_like()], 1);
        let grid = points.matmul(&maps.tensor.transpose());
        Ok(maps.rounding(grid.reshape([&[batch], space, &[rank]].concat())))
    })
}
