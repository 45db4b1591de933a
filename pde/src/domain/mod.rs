//! Where an equation holds.

mod cloud;
mod distance;
mod face;
mod parts;
mod polygon;
mod sampling;
mod shape;

use std::sync::Arc;

use luxel_core::extend::ensure;
use luxel_core::{DType, Result, Rng, Tensor, Tree};

use cloud::Cloud;
pub use distance::Distance;
use face::{Face, Surface, faces};
use parts::{ChosenPart, Part};
pub(crate) use parts::{FINAL, INITIAL};
use polygon::Polygon;
use sampling::collect;
pub(crate) use sampling::rows_where;
use shape::{Ball, Operation, Shape, check_range};

use crate::names::TIME;

/// A region of space, perhaps with a span of time.
///
/// Points are rows. Their columns are named `x`, `y` and `z`, or `x0`, `x1` and so on beyond three, and time is
/// last, as `t`. The parts of the boundary have these names:
///
/// | name | part |
/// | --- | --- |
/// | `boundary` | All of the boundary in space. |
/// | `x_min`, `x_max`, .. | A side of a box. |
/// | `edge0`, `edge1`, .. | A polygon's edge from that vertex to the next. |
/// | `hole`, `hole.x_min` | What a shape [`named`](Self::named) so gives the boundary, and one side of it. The sides of a shape that is taken away have only such names. |
/// | `x_min, hole` | Several of the above. |
/// | `initial`, `final` | All of space at the first or the last time. |
///
/// A domain that makes no sense gives its error when it is used.
///
/// ```
/// use luxel_core::{DType::F64, Rng};
/// use luxel_pde::Domain;
///
/// let plate = Domain::ball([0.0, 0.0], 1.0).difference(Domain::ball([0.0, 0.0], 0.5).named("hole"));
/// let hole = plate.boundary("hole", 100, &mut Rng::new(0).with_dtype(F64))?;
/// assert!((&hole.normals + 2.0 * &hole.points).norm(..).item()? < 1e-14);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Domain {
    shape: Shape,
    time: Option<[f64; 2]>,
    /// Whether it was combined from domains with different times.
    has_mixed_times: bool,
    axis_names: Option<Vec<String>>,
    chosen: Vec<ChosenPart>,
}

/// Points on a boundary.
#[derive(Clone, Debug, Tree)]
#[non_exhaustive]
pub struct Boundary {
    /// A row for each.
    pub points: Tensor,
    /// The outward unit normals, with the same shape.
    pub normals: Tensor,
}

pub(crate) fn check_points(points: &Tensor, columns: usize) -> Result<()> {
    let (shape, dtype) = (points.shape(), points.dtype());
    ensure!(
        matches!(shape, &[_, found] if found == columns),
        Shape,
        "expected points of shape [count, {columns}], got {shape:?}"
    );
    ensure!(dtype.is_float(), DType, "expected points of floats, got {dtype}");
    Ok(())
}

impl Domain {
    fn of(shape: Shape) -> Self {
        Self { shape, time: None, has_mixed_times: false, axis_names: None, chosen: Vec::new() }
    }

    /// The numbers from `low` to `high`.
    pub fn interval(low: f64, high: f64) -> Self {
        Self::cuboid([[low, high]])
    }

    /// Time alone, for an ordinary differential equation.
    pub fn time_span(start: f64, end: f64) -> Self {
        Self::cuboid([]).with_time(start, end)
    }

    /// A box in any dimension, from the two ends of each axis.
    #[doc(alias = "box", alias = "rectangle", alias = "hypercube")]
    pub fn cuboid(ranges: impl AsRef<[[f64; 2]]>) -> Self {
        Self::of(Shape::Cuboid(ranges.as_ref().into()))
    }

    /// A ball in any dimension.
    #[doc(alias = "disc", alias = "disk", alias = "sphere")]
    pub fn ball(centre: impl AsRef<[f64]>, radius: f64) -> Self {
        Self::of(Shape::Ball(Ball { centre: centre.as_ref().into(), radius }))
    }

    /// A polygon whose edges do not cross, from its vertices in either order.
    pub fn polygon(vertices: impl AsRef<[[f64; 2]]>) -> Self {
        Self::of(Shape::Polygon(Polygon(vertices.as_ref().into())))
    }

    /// A region given by points inside it, and by the name, the points and the outward normals of each part
    /// of its boundary. All samples are drawn from these.
    ///
    /// # Errors
    ///
    /// If there are no points, their shapes differ, a number is not finite or a normal is zero.
    pub fn cloud<'a>(
        interior: &Tensor,
        parts: impl IntoIterator<Item = (&'a str, Tensor, Tensor)>,
    ) -> Result<Self> {
        let part =
            |(name, points, normals): (&str, _, _)| (name.to_owned(), Boundary { points, normals });
        let cloud = Cloud::new(interior, parts.into_iter().map(part).collect())?;
        Ok(Self::of(Shape::Cloud(Arc::new(cloud))))
    }

    fn combined(self, operation: Operation, other: Self) -> Self {
        Self {
            has_mixed_times: self.has_mixed_times
                || other.has_mixed_times
                || self.time != other.time,
            shape: Shape::Combined(operation, Arc::new([self.shape, other.shape])),
            time: self.time,
            axis_names: self.axis_names.or(other.axis_names),
            chosen: [self.chosen, other.chosen].concat(),
        }
    }

    /// What is in either.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        self.combined(Operation::Union, other)
    }

    /// What is in both.
    #[must_use]
    pub fn intersection(self, other: Self) -> Self {
        self.combined(Operation::Intersection, other)
    }

    /// What is in this one and not in the other.
    #[must_use]
    pub fn difference(self, other: Self) -> Self {
        self.combined(Operation::Difference, other)
    }

    /// The same region at each time from `start` to `end`.
    #[must_use]
    pub fn with_time(self, start: f64, end: f64) -> Self {
        Self { time: Some([start, end]), ..self }
    }

    /// Names its whole boundary, or as much of that as is left when it is combined with others.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { shape: Shape::Named(name.to_owned(), Arc::new(self.shape)), ..self }
    }

    /// Names the points of the boundary that pass a test, which gives a boolean for each row.
    #[must_use]
    pub fn part(
        mut self,
        name: &str,
        test: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static,
    ) -> Self {
        self.chosen.push(ChosenPart { name: name.to_owned(), test: Arc::new(test) });
        self
    }

    /// Names the axes of space.
    #[must_use]
    pub fn axes<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { axis_names: Some(names.into_iter().map(str::to_owned).collect()), ..self }
    }

    /// The name of each column of its points.
    ///
    /// # Errors
    ///
    /// If the domain makes no sense. So do the methods below.
    pub fn coordinates(&self) -> Result<Vec<String>> {
        let axes = self.shape.check()?;
        ensure!(axes > 0 || self.time.is_some(), Config, "a domain needs at least one axis");
        ensure!(
            !self.has_mixed_times,
            Config,
            "cannot combine domains with different times; add the time last"
        );
        self.time.map_or(Ok(()), |[start, end]| check_range(start, end))?;
        let usual = |axis: usize| {
            if axes <= 3 { ["x", "y", "z"][axis].to_owned() } else { format!("x{axis}") }
        };
        let mut names = self.axis_names.clone().unwrap_or_else(|| (0..axes).map(usual).collect());
        ensure!(
            names.len() == axes && !names.iter().any(|name| name == TIME),
            Config,
            "the domain needs a name for each axis, {axes} in all and none of them {TIME:?}, got {names:?}"
        );
        names.extend(self.time.map(|_| TIME.to_owned()));
        Ok(names)
    }

    /// The two ends of each coordinate in a box that holds the domain.
    ///
    /// # Errors
    ///
    /// If the domain makes no sense.
    pub fn bounds(&self) -> Result<Vec<[f64; 2]>> {
        self.coordinates()?;
        Ok(self.shape.bounds().into_iter().chain(self.time).collect())
    }

    /// Whether each row of `points` is inside.
    ///
    /// # Errors
    ///
    /// Unless the points are floats, with a column for each coordinate.
    pub fn contains(&self, points: &Tensor) -> Result<Tensor> {
        let columns = self.coordinates()?.len();
        check_points(points, columns)?;
        let Some([start, end]) = self.time else { return sampling::contains(&self.shape, points) };
        let (space, time) = (points.slice(1, ..columns - 1), points.at(1, columns - 1));
        Ok(sampling::contains(&self.shape, &space)?
            & time.greater_equal(start)
            & time.less_equal(end))
    }

    /// So many evenly spread points inside, in the generator's precision.
    ///
    /// # Errors
    ///
    /// If the domain is empty.
    pub fn interior(&self, count: usize, rng: &mut Rng) -> Result<Tensor> {
        self.coordinates()?;
        Ok(self.inside(self.time.as_slice(), count, rng)?.cast(rng.dtype()))
    }

    fn inside(&self, times: &[[f64; 2]], count: usize, rng: &mut Rng) -> Result<Tensor> {
        let mut rng = rng.split().with_dtype(DType::F64);
        collect(count, "the domain is empty", |count| {
            sampling::interior(&self.shape, times, count, &mut rng)
        })
    }

    /// So many evenly spread points on a part of the boundary, in the generator's precision.
    ///
    /// # Errors
    ///
    /// If there is no such part, or it has no points.
    pub fn boundary(&self, part: &str, count: usize, rng: &mut Rng) -> Result<Boundary> {
        let (what, mut own) =
            (format!("the part {part:?} has no points"), rng.split().with_dtype(DType::F64));
        let mut on = |faces: &[Face], count| {
            sampling::boundary(&self.shape, faces, self.time.as_slice(), count, &mut own)
        };
        let found = match parts::find(self, part)? {
            Part::Faces(faces) => collect(count, &what, |count| on(&faces, count))?,
            Part::Chosen(ChosenPart { test, .. }) => collect(count, &what, |count| {
                ensure!(
                    !self.shape.bounds().is_empty(),
                    Config,
                    "{what}: time alone has no boundary in space"
                );
                let all = on(&faces(&self.shape), count)?;
                let (mask, rows) = (test(&all.points), all.points.shape()[0]);
                ensure!(
                    mask.shape() == [rows] && mask.dtype() == DType::Bool,
                    Shape,
                    "the test of the part {part:?} must give a boolean for each of {rows} points, got {} {:?}",
                    mask.dtype(),
                    mask.shape()
                );
                rows_where(&all, &mask)
            })?,
            Part::Time { at, other_end } => {
                let points = self.inside(&[[at; 2]], count, rng)?;
                let mut normal = vec![0.0; points.shape()[1] - 1];
                normal.push((at - other_end).signum());
                Boundary { normals: Tensor::from(normal).broadcast_to(points.shape()), points }
            }
        };
        Ok(found.map_leaves(|leaf| leaf.cast(rng.dtype())))
    }

    /// A smooth function that is zero on a part of the boundary, and positive inside.
    ///
    /// # Errors
    ///
    /// If there is no such part or it has no points; if it is chosen by a test or is only some of a cloud's
    /// boundary; and if the pieces of a union touch without overlapping.
    pub fn distance(&self, part: &str) -> Result<Distance> {
        self.boundary(part, 1, &mut Rng::new(0))?;
        let (own, times) = match parts::find(self, part)? {
            Part::Faces(faces) => (Some(faces), None),
            Part::Time { at, other_end } => (Some(Vec::new()), Some([at, other_end - at])),
            Part::Chosen(_) => (None, None),
        };
        let has_whole_cloud = |face: &Face, all: &[Face]| match &face.surface {
            Surface::CloudPart(cloud, _) => {
                let is_its = |other: &&Face| matches!(&other.surface, Surface::CloudPart(its, _) if Arc::ptr_eq(its, cloud));
                all.iter().filter(is_its).count() == cloud.parts.len()
            }
            _ => true,
        };
        let own = own.filter(|all| all.iter().all(|face| has_whole_cloud(face, all)));
        ensure!(
            own.is_some(),
            Config,
            "the part {part:?} has no distance function, since it is chosen by a test or is only some of a cloud's boundary"
        );
        Distance::new(
            &self.shape,
            own.unwrap_or_default(),
            Vec::from_iter(times),
            self.coordinates()?.len(),
        )
    }

    /// Checks that the two sides of a box are each other's images.
    pub(crate) fn check_periodic(&self, axis: &str) -> Result<()> {
        let bounds = self.shape.bounds();
        let widths = Tensor::from(Vec::from_iter(bounds.iter().map(|[low, high]| high - low)));
        for end in ["min", "max"] {
            let side = self.boundary(
                &format!("{axis}_{end}"),
                1024,
                &mut Rng::new(0).with_dtype(DType::F64),
            )?;
            let Boundary { points, normals } = side.map_leaves(|x| x.slice(1, ..bounds.len()));
            let images = Boundary { points: points - &widths * &normals, normals: -normals };
            let [behind, ahead] = sampling::sides(&self.shape, &images)?;
            let are_alike = (behind & !ahead).all(..).item()? != 0.0;
            ensure!(are_alike, Config, "the domain's two sides along {axis:?} do not match");
        }
        Ok(())
    }

    pub(crate) fn time(&self) -> Option<[f64; 2]> {
        self.time
    }
}
