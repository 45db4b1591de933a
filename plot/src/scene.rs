//! Reads and checks a panel's tensors, and turns them into positions on its axes.

use luxel_core::extend::ensure;
use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Device, Error, NumericalFault, Result, Tensor};

use crate::axis::{Extent, Scale};
use crate::panel::{Panel, Series};

pub type Point = (f64, f64);

const MAX_BINS: usize = 60;

/// A panel that can be drawn.
pub struct Scene<'a> {
    pub panel: &'a Panel,
    pub extents: [Extent; 2],
    /// One for each of the panel's series.
    pub marks: Vec<Mark>,
    pub field: Option<Field>,
}

/// Positions are finite, except that −∞ stands for the bottom of a log axis.
pub enum Mark {
    /// The pieces between gaps.
    Line(Vec<Vec<Point>>),
    Points(Vec<Point>),
    /// The two curves of each piece.
    Band(Vec<[Vec<Point>; 2]>),
    /// Opposite corners of each bar.
    Bars(Vec<[Point; 2]>),
}

pub struct Field {
    /// Positions on the colour bar, in row-major order.
    pub values: Vec<f64>,
    pub shape: [usize; 2],
    /// The first and the last edge, along each axis.
    pub edges: [[f64; 2]; 2],
    pub colours: Extent,
}

impl<'a> Scene<'a> {
    pub fn new(panel: &'a Panel) -> Result<Self> {
        let field = panel.field.as_ref().map(|(values, ranges)| Field::new(values, ranges, panel));
        let field = field.transpose().map_err(|error| error.during("field"))?;
        let marks = panel.series.iter().map(|(label, series)| {
            Mark::new(series, panel.scales).map_err(|error| match label.as_str() {
                "" => error.during(series.name()),
                _ => error.during(format_args!("{} {label:?}", series.name())),
            })
        });
        let marks = marks.collect::<Result<Vec<_>>>()?;
        ensure!(
            field.is_some() || !marks.is_empty(),
            Config,
            "expected a line, points, a band, a histogram or a field, got an empty panel"
        );
        let extent = |axis: usize| {
            let points = marks.iter().flat_map(Mark::points).map(|(x, y)| [x, y][axis]);
            let extent = Extent::of(points.chain(field.iter().flat_map(|field| field.edges[axis])));
            let extent = extent.expect("each mark and field has a finite point");
            if field.is_some() { extent } else { extent.padded() }
        };
        let extents = [extent(0), extent(1)];
        Ok(Self { panel, extents, marks, field })
    }

    /// Where a point lies, from 0 to 1 along each axis.
    pub fn shares(&self, (x, y): Point) -> Point {
        (self.extents[0].share(x).clamp(0.0, 1.0), self.extents[1].share(y).clamp(0.0, 1.0))
    }
}

impl Mark {
    fn new(series: &Series, [x_scale, y_scale]: [Scale; 2]) -> Result<Self> {
        let points = |xy: &[Tensor; 2]| -> Result<Vec<Point>> {
            let [x, y] = vectors(xy, "x and y")?;
            Ok(x.into_iter()
                .zip(y)
                .map(|(x, y)| (x_scale.position(x), y_scale.position(y)))
                .collect())
        };
        let mark = match series {
            Series::Line(xy) => {
                Self::Line(pieces(&points(xy)?, is_finite).map(Vec::from).collect())
            }
            Series::Points(xy) => Self::Points(points(xy)?.into_iter().filter(is_finite).collect()),
            Series::Band(curves) => {
                band(vectors(curves, "x, lower and upper")?, [x_scale, y_scale])
            }
            Series::Histogram(values) => {
                let is_whole = !values.dtype().is_float() && x_scale == Scale::Linear;
                histogram(&positions(values, x_scale)?, is_whole, y_scale)
            }
        };
        let has_point = mark.points().any(|point| is_finite(&point));
        if has_point { Ok(mark) } else { Err(nothing_to_show(&[x_scale, y_scale])) }
    }

    pub fn points(&self) -> Box<dyn Iterator<Item = Point> + '_> {
        match self {
            Self::Line(pieces) => Box::new(pieces.iter().flatten().copied()),
            Self::Points(points) => Box::new(points.iter().copied()),
            Self::Band(pieces) => Box::new(pieces.iter().flatten().flatten().copied()),
            Self::Bars(bars) => Box::new(bars.iter().flatten().copied()),
        }
    }
}

impl Field {
    fn new(values: &Tensor, ranges: &[[f64; 2]; 2], panel: &Panel) -> Result<Self> {
        let shape = values.shape();
        ensure!(shape.len() == 2, Shape, "expected values of shape [x, y], got {shape:?}");
        let edges = |axis: usize, name: &str| -> Result<[f64; 2]> {
            let (range, scale) = (ranges[axis], panel.scales[axis]);
            let [first, last] = range.map(|end| scale.position(end));
            ensure!(
                first.is_finite() && last.is_finite() && first != last,
                Config,
                "expected the range of {name} to have two different ends that are {}, got {range:?}",
                requirement(&[scale])
            );
            Ok([first, last])
        };
        let edges = [edges(0, "x")?, edges(1, "y")?];
        let values = positions(values, panel.colour_scale)?;
        let colours = Extent::of(values.iter().copied());
        let colours = colours.ok_or_else(|| nothing_to_show(&[panel.colour_scale]))?;
        Ok(Self { values, shape: [shape[0], shape[1]], edges, colours })
    }
}

fn band([x, lower, upper]: [Vec<f64>; 3], [x_scale, y_scale]: [Scale; 2]) -> Mark {
    let height = |y: f64| match y_scale {
        Scale::Log if y <= 0.0 => f64::NEG_INFINITY,
        _ => y_scale.position(y),
    };
    let rows: Vec<_> = (0..x.len()).map(|i| [x_scale.position(x[i]), lower[i], upper[i]]).collect();
    let curves = |piece: &[[f64; 3]]| {
        [1, 2].map(|curve| piece.iter().map(|row| (row[0], height(row[curve]))).collect())
    };
    Mark::Band(pieces(&rows, |row| row.iter().all(|x| x.is_finite())).map(curves).collect())
}

fn histogram(positions: &[f64], is_whole: bool, y_scale: Scale) -> Mark {
    let finite = || positions.iter().copied().filter(|x| x.is_finite());
    let Some(extent) = Extent::of(finite()) else { return Mark::Bars(Vec::new()) };
    let total = finite().count() as f64;
    // Rice's rule.
    let bins = ((2.0 * total.cbrt()).ceil() as usize).min(MAX_BINS);
    let (extent, bins) = if is_whole { whole_bins(positions, bins) } else { (extent, bins) };
    let mut counts = vec![0_usize; bins];
    for x in finite() {
        counts[((extent.share(x) * bins as f64) as usize).min(bins - 1)] += 1;
    }
    let edge = |bin: usize| extent.position(bin as f64 / bins as f64);
    let bar = |bin: usize| {
        let density = counts[bin] as f64 / total * bins as f64 / 2.0 / extent.half_width();
        [(edge(bin), y_scale.position(0.0)), (edge(bin + 1), y_scale.position(density))]
    };
    Mark::Bars((0..bins).map(bar).collect())
}

/// At most `most` bins that span equally many whole numbers. Any others would show a false comb.
fn whole_bins(values: &[f64], most: usize) -> (Extent, usize) {
    let low = values.iter().copied().fold(f64::INFINITY, f64::min);
    let numbers = values.iter().copied().fold(low, f64::max) - low + 1.0;
    let width = (numbers / most as f64).ceil();
    let bins = (numbers / width).ceil();
    let extent = Extent::of([low - 0.5, low - 0.5 + bins * width]);
    (extent.expect("integers are finite"), bins as usize)
}

fn is_finite((x, y): &Point) -> bool {
    x.is_finite() && y.is_finite()
}

/// The runs of items that can be shown.
fn pieces<T>(items: &[T], is_shown: fn(&T) -> bool) -> impl Iterator<Item = &[T]> {
    items.split(move |item| !is_shown(item)).filter(|piece| !piece.is_empty())
}

fn vectors<const N: usize>(tensors: &[Tensor; N], names: &str) -> Result<[Vec<f64>; N]> {
    let is_vector = |x: &Tensor| x.shape().iter().filter(|&&len| len != 1).count() <= 1;
    ensure!(
        tensors.iter().all(|x| is_vector(x) && x.len() == tensors[0].len()),
        Shape,
        "expected {names} to be vectors of one length, got the shapes {:?}",
        tensors.each_ref().map(Tensor::shape)
    );
    let mut vectors = [const { Vec::new() }; N];
    for (vector, tensor) in vectors.iter_mut().zip(tensors) {
        *vector = positions(tensor, Scale::Linear)?;
    }
    Ok(vectors)
}

fn positions(values: &Tensor, scale: Scale) -> Result<Vec<f64>> {
    let shape = values.shape();
    ensure!(!values.is_empty(), Shape, "expected at least one element, got the shape {shape:?}");
    // A cast on a GPU would take its memory, and panic if there is none.
    let values = values.moved(Device::Cpu)?.cast(DType::F64).to_vec()?;
    Ok(values.into_iter().map(|x| scale.position(x)).collect())
}

fn requirement(scales: &[Scale]) -> &'static str {
    if scales.contains(&Scale::Log) { "finite, and positive on a log axis" } else { "finite" }
}

fn nothing_to_show(scales: &[Scale]) -> Error {
    let message = format!("expected some values that are {}, got none", requirement(scales));
    Error::numerical(NumericalFault::NotFinite, message)
}
