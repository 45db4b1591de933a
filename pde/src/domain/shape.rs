//! Regions of space, and which side of them a point is on.

use std::sync::Arc;

use luxel_core::extend::ensure;
use luxel_core::{Result, Tensor};

use super::cloud::Cloud;
use super::distance::TINY;
use super::polygon::Polygon;

/// The two ends of each axis.
pub type Ranges = Vec<[f64; 2]>;

#[derive(Clone, Debug)]
pub enum Shape {
    Cuboid(Ranges),
    Ball(Ball),
    Polygon(Polygon),
    Cloud(Arc<Cloud>),
    Named(String, Arc<Shape>),
    Combined(Operation, Arc<[Shape; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Debug)]
pub struct Ball {
    pub centre: Vec<f64>,
    pub radius: f64,
}

/// A function that is positive exactly where both of its arguments are.
pub type Conjunction = fn(&Tensor, &Tensor) -> Tensor;

/// Rvachev's conjunction, which is smooth except where both arguments are zero.
pub fn smooth_and(a: &Tensor, b: &Tensor) -> Tensor {
    a + b - (a.square() + b.square() + TINY).sqrt()
}

pub fn sharp_and(a: &Tensor, b: &Tensor) -> Tensor {
    a.minimum(b)
}

/// Positive between the two ends, with slope one at each.
pub fn slab(x: &Tensor, axis: usize, [low, high]: [f64; 2]) -> Tensor {
    let x = x.at(1, axis);
    (&x - low) * (high - &x) / (high - low)
}

impl Ball {
    /// Positive inside, with slope one on the sphere.
    pub fn level(&self, x: &Tensor) -> Tensor {
        let inside = x.at(1, 0).full_like(self.radius.powi(2));
        let less_one_axis = |sum, (axis, &centre)| sum - (x.at(1, axis) - centre).square();
        self.centre.iter().enumerate().fold(inside, less_one_axis) / (2.0 * self.radius)
    }

    pub fn volume(&self) -> f64 {
        let (dimensions, radius) = (self.centre.len(), self.radius);
        let lowest = if dimensions % 2 == 0 { 1.0 } else { 2.0 * radius };
        let two_more = |d: usize| std::f64::consts::TAU * radius * radius / d as f64;
        lowest * (2 + dimensions % 2..=dimensions).step_by(2).map(two_more).product::<f64>()
    }
}

impl Shape {
    /// The number of axes. The other methods need a shape that has passed this check.
    pub fn check(&self) -> Result<usize> {
        Ok(match self {
            Self::Cuboid(ranges) => {
                for &[low, high] in ranges {
                    check_range(low, high)?;
                }
                ranges.len()
            }
            Self::Ball(Ball { centre, radius }) => {
                ensure!(
                    !centre.is_empty()
                        && *radius > 0.0
                        && radius.is_finite()
                        && centre.iter().all(|x| x.is_finite()),
                    Config,
                    "a ball needs a finite centre and a positive radius, got {centre:?} and {radius}"
                );
                centre.len()
            }
            Self::Polygon(polygon) => polygon.check().map(|()| 2)?,
            Self::Cloud(cloud) => cloud.bounds().len(),
            Self::Named(_, shape) => shape.check()?,
            Self::Combined(_, pair) => {
                let (a, b) = (pair[0].check()?, pair[1].check()?);
                ensure!(a == b, Shape, "cannot combine domains whose dimensions are {a} and {b}");
                a
            }
        })
    }

    /// A box that holds the shape. Its ends cross if that shows the shape to be empty.
    pub fn bounds(&self) -> Ranges {
        match self {
            Self::Cuboid(ranges) => ranges.clone(),
            Self::Ball(Ball { centre, radius }) => {
                centre.iter().map(|x| [x - radius, x + radius]).collect()
            }
            Self::Polygon(polygon) => polygon.bounds(),
            Self::Cloud(cloud) => cloud.bounds(),
            Self::Named(_, shape) => shape.bounds(),
            Self::Combined(operation, pair) => {
                let combined = |([a, b], [c, d]): ([f64; 2], [f64; 2])| match operation {
                    Operation::Union => [a.min(c), b.max(d)],
                    Operation::Intersection => [a.max(c), b.min(d)],
                    Operation::Difference => [a, b],
                };
                pair[0].bounds().into_iter().zip(pair[1].bounds()).map(combined).collect()
            }
        }
    }

    /// A function of the rows of `x` that is positive inside, and negative outside.
    pub fn level(&self, x: &Tensor, and: Conjunction) -> Result<Tensor> {
        Ok(match self {
            Self::Cuboid(ranges) => {
                let slabs = ranges.iter().enumerate().map(|(axis, &range)| slab(x, axis, range));
                slabs.reduce(|a, b| and(&a, &b)).unwrap_or_else(|| x.sum(1).ones_like())
            }
            Self::Ball(ball) => ball.level(x),
            Self::Polygon(polygon) => polygon.level(x),
            Self::Cloud(cloud) => cloud.level(x)?,
            Self::Named(_, shape) => shape.level(x, and)?,
            Self::Combined(operation, pair) => {
                let (a, b) = (pair[0].level(x, and)?, pair[1].level(x, and)?);
                match operation {
                    Operation::Union => -and(&-a, &-b),
                    Operation::Intersection => and(&a, &b),
                    Operation::Difference => and(&a, &-b),
                }
            }
        })
    }

    /// The shape within its names.
    pub fn unnamed(&self) -> &Self {
        if let Self::Named(_, shape) = self { shape.unnamed() } else { self }
    }
}

pub fn check_range(low: f64, high: f64) -> Result<()> {
    ensure!(
        low < high && (high - low).is_finite(),
        Config,
        "the domain is empty or unbounded: an axis goes from {low} to {high}"
    );
    Ok(())
}
