//! Sampling an image at points, whose coordinates run from −1 to 1 and name the last axis first.

use luxel_core::{concat, stack};

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("GridSample", 2..=2, sample),
    Operator::new("AffineGrid", 2..=2, affine_grid).settings(&[1]),
];

#[derive(Clone, Copy)]
enum Outside {
    Zeros,
    Border,
    Reflection,
}

#[derive(Clone, Copy)]
struct Sampler {
    is_linear: bool,
    outside: Outside,
    /// Whether ±1 are the centres of the outermost elements, and not their edges.
    aligns_corners: bool,
}

/// An element that a point reads, by its row-major position, and its weight.
type Tap = (Tensor, Tensor);

impl Sampler {
    /// Coordinates as fractional indices along an axis of this length.
    fn indices(self, coordinates: &Tensor, len: f64) -> Tensor {
        let (first, span) = if self.aligns_corners { (0.0, len - 1.0) } else { (-0.5, len) };
        let offsets = (coordinates + 1.0) * (span / 2.0);
        match self.outside {
            Outside::Zeros => offsets + first,
            Outside::Reflection if span > 0.0 => {
                let periods = (&offsets / (2.0 * span)).round();
                ((offsets - periods * (2.0 * span)).abs() + first).clamp(0.0, len - 1.0)
            }
            Outside::Border | Outside::Reflection => (offsets + first).clamp(0.0, len - 1.0),
        }
    }

    /// The taps along one axis. One that lies outside has a weight of zero.
    fn taps(self, coordinates: &Tensor, len: f64) -> Vec<Tap> {
        let at = self.indices(coordinates, len);
        let below = at.floor();
        let taps = if self.is_linear {
            vec![(&below + 1.0, &at - &below), (below.clone(), 1.0 - (at - below))]
        } else {
            vec![(at.round(), at.ones_like())]
        };
        let within = |(index, weight): Tap| {
            let is_outside = index.less(0.0) | index.greater(len - 1.0);
            (index.cast(DType::I64).clamp(0.0, len - 1.0), is_outside.select(0.0, weight))
        };
        taps.into_iter().map(within).collect()
    }
}

fn sample(attributes: &mut Attributes) -> Kernel {
    let outsides = [
        ("zeros", Outside::Zeros),
        ("border", Outside::Border),
        ("reflection", Outside::Reflection),
    ];
    let sampler = Sampler {
        is_linear: attributes
            .choice("mode", &[("linear", true), ("bilinear", true), ("nearest", false)]),
        outside: attributes.choice("padding_mode", &outsides),
        aligns_corners: attributes.flag("align_corners", false),
    };
    single(move |call| {
        let (x, grid) = (call.floats(0)?, call.floats(1)?);
        let fits =
            (3..=5).contains(&x.rank()) && grid.rank() == x.rank() && !x.shape()[2..].contains(&0);
        ensure!(fits, Shape, "cannot sample {x} at a grid of {grid}");
        let (planes, space) = x.shape().split_at(2);
        let points = &grid.shape()[1..=space.len()];
        check_shape("a grid", grid.shape(), &[&planes[..1], points, &[space.len()]].concat())?;
        let count = points.iter().product();
        let shape = [planes[0], planes[1], count];
        check_size(&shape)?;

        let grid = grid.tensor.cast(x.tensor.dtype()).reshape([planes[0], 1, count, space.len()]);
        let mut taps = sampler.taps(&grid.at(3, space.len() - 1), space[0] as f64);
        for (axis, &len) in space.iter().enumerate().skip(1) {
            let own = sampler.taps(&grid.at(3, space.len() - 1 - axis), len as f64);
            let pairs = taps.iter().flat_map(|outer| own.iter().map(move |inner| (outer, inner)));
            taps = pairs
                .map(|(outer, inner)| (&outer.0 * len as f64 + &inner.0, &outer.1 * &inner.1))
                .collect();
        }
        let elements = x.tensor.flatten_from(2);
        let term = |(places, weights): Tap| {
            Ok(elements.gather_trusted(2, &places.broadcast_to(shape))? * weights)
        };
        let y: Tensor = taps.into_iter().map(term).sum::<Result<_>>()?;
        Ok(x.rounding(y.reshape([planes, points].concat())))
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
