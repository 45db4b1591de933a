//! Resampling, one axis at a time. Each output is a weighted sum of a few inputs, which the shapes decide.

use luxel_core::internal::try_vec;

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Resize", 2..=4, resize).since(10).settings(&[1, 2, 3]),
    Operator::new("Upsample", 1..=2, upsample).since(7).settings(&[1]),
];

#[derive(Clone, Copy, PartialEq)]
enum Filter {
    Nearest,
    Linear,
    Cubic,
}

/// How the position of an output maps to one in the input.
#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PyTorchHalfPixel,
    AlignCorners,
    Asymmetric,
}

type Rounding = fn(f64) -> f64;

#[derive(Clone, Copy)]
struct Sampling {
    filter: Filter,
    coordinates: Coordinates,
    round: Rounding,
    cubic_coefficient: f64,
    excludes_outside: bool,
    antialiases: bool,
}

/// What is asked of one axis.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    len: usize,
    /// The scale as a fraction, since dividing by a rounded one would miss whole positions.
    scale: (f64, f64),
}

impl Stretch {
    /// Scales are `f32`, and so is this product in ONNX's shape inference.
    fn by_scale(x: &Value, axis: usize, scale: f64) -> Result<Self> {
        ensure!(scale > 0.0 && scale.is_finite(), Config, "a scale must be positive, got {scale}");
        Ok(Self {
            axis,
            len: (x.shape()[axis] as f32 * scale as f32) as usize,
            scale: (scale, 1.0),
        })
    }
}

impl Sampling {
    /// What `Upsample` does, and `Resize` in opset 10.
    fn without_options(attributes: &mut Attributes) -> Self {
        Self {
            filter: attributes
                .choice("mode", &[("nearest", Filter::Nearest), ("linear", Filter::Linear)]),
            coordinates: Coordinates::Asymmetric,
            round: f64::floor,
            cubic_coefficient: 0.0,
            excludes_outside: false,
            antialiases: false,
        }
    }

    fn read(attributes: &mut Attributes) -> Self {
        let filters =
            [("nearest", Filter::Nearest), ("linear", Filter::Linear), ("cubic", Filter::Cubic)];
        let coordinates = [
            ("half_pixel", Coordinates::HalfPixel),
            ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
            ("pytorch_half_pixel", Coordinates::PyTorchHalfPixel),
            ("align_corners", Coordinates::AlignCorners),
            ("asymmetric", Coordinates::Asymmetric),
        ];
        let roundings: [(_, Rounding); 4] = [
            ("round_prefer_floor", |x| (x - 0.5).ceil()),
            ("round_prefer_ceil", |x| (x + 0.5).floor()),
            ("floor", f64::floor),
            ("ceil", f64::ceil),
        ];
        // Only cropping, which is refused, extrapolates.
        attributes.float("extrapolation_value");
        Self {
            filter: attributes.choice("mode", &filters),
            coordinates: attributes.choice("coordinate_transformation_mode", &coordinates),
            round: attributes.choice("nearest_mode", &roundings),
            cubic_coefficient: attributes.float_or("cubic_coeff_a", -0.75),
            excludes_outside: attributes.flag("exclude_outside", false),
            antialiases: attributes.flag("antialias", false),
        }
    }

    fn source(&self, output: usize, old_len: usize, Stretch { len, scale, .. }: Stretch) -> f64 {
        let (output, old_len) = (output as f64, old_len as f64);
        let unscaled = |position: f64| {
            let exact = position * scale.1 / scale.0;
            // A scale such as 0.6 is rounded, and the quotient must be too, to land on the intended element.
            if self.filter == Filter::Nearest && scale.1 == 1.0 {
                f64::from(exact as f32)
            } else {
                exact
            }
        };
        match self.coordinates {
            Coordinates::AlignCorners | Coordinates::PyTorchHalfPixel if len == 1 => 0.0,
            Coordinates::AlignCorners => output * (old_len - 1.0) / (len - 1) as f64,
            Coordinates::Asymmetric => unscaled(output),
            Coordinates::HalfPixel | Coordinates::PyTorchHalfPixel => unscaled(output + 0.5) - 0.5,
            Coordinates::HalfPixelSymmetric => {
                (old_len - 1.0) / 2.0 + unscaled(output - (len - 1) as f64 / 2.0)
            }
        }
    }

    /// The weight of an input at this distance, for the linear filter or Keys' cubic one.
    fn weight(&self, distance: f64) -> f64 {
        let (x, a) = (distance.abs(), self.cubic_coefficient);
        match self.filter {
            Filter::Cubic if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Filter::Cubic if x < 2.0 => ((x - 5.0) * x + 8.0) * x * a - 4.0 * a,
            _ => (1.0 - x).max(0.0),
        }
    }

    fn nearest(&self, x: &Tensor, stretch: Stretch) -> Result<Tensor> {
        let old_len = x.shape()[stretch.axis];
        let mut sources = try_vec(stretch.len)?;
        let source = |output| (self.round)(self.source(output, old_len, stretch)) as i64;
        sources.extend((0..stretch.len).map(|output| source(output).clamp(0, old_len as i64 - 1)));
        x.index_select_trusted(stretch.axis, &Tensor::from(sources).moved(x.device())?)
    }

    fn interpolated(&self, x: &Tensor, stretch: Stretch) -> Result<Tensor> {
        let Stretch { axis, len, scale } = stretch;
        let old_len = x.shape()[axis];
        // Antialiasing widens the filter by the factor that the axis shrinks by.
        let width = if self.antialiases { (scale.1 / scale.0).max(1.0) } else { 1.0 };
        let reach = (width * if self.filter == Filter::Cubic { 2.0 } else { 1.0 }).ceil();
        let taps = (2.0 * reach) as usize;
        let shape = [&x.shape()[..axis], &[len, taps], &x.shape()[axis + 1..]].concat();
        check_size(&shape)?;
        let (mut sources, mut weights) = (try_vec(len * taps)?, try_vec(len * taps)?);
        for output in 0..len {
            let centre = self.source(output, old_len, stretch);
            for source in (0..taps).map(|tap| centre.floor() - reach + 1.0 + tap as f64) {
                let inside = source.clamp(0.0, (old_len - 1) as f64);
                let is_excluded = self.excludes_outside && inside != source;
                sources.push(inside as i64);
                weights.push(if is_excluded {
                    0.0
                } else {
                    self.weight((source - centre) / width)
                });
            }
            let own = &mut weights[output * taps..];
            let total: f64 = own.iter().sum();
            own.iter_mut().filter(|_| total != 0.0).for_each(|weight| *weight /= total);
        }
        let weights =
            Tensor::from_vec(weights, [&[len, taps][..], &vec![1; x.rank() - axis - 1]].concat())?;
        let taken = x.index_select_trusted(axis, &Tensor::from(sources).moved(x.device())?)?;
        Ok((taken.reshape(shape) * weights.cast(x.dtype()).moved(x.device())?).sum(axis + 1))
    }

    fn apply(&self, x: &Value, stretches: &[Stretch]) -> Result<Value> {
        let is_nearest = self.filter == Filter::Nearest;
        ensure!(is_nearest || x.element.is_float(), DType, "cannot interpolate {x}");
        let mut y = x.tensor.clone();
        for &stretch in stretches {
            let Stretch { axis, len, scale } = stretch;
            let shape = shapes::with_len(y.shape(), axis, len);
            check_size(&shape)?;
            ensure!(
                len == 0 || y.shape()[axis] > 0,
                Shape,
                "axis {axis} of {x} has nothing to sample"
            );
            y = match shape.contains(&0) {
                true => y.zeros_shaped(shape),
                false if shape == y.shape() && scale.0 == scale.1 => y,
                false if is_nearest => self.nearest(&y, stretch)?,
                false => self.interpolated(&y, stretch)?,
            };
        }
        Ok(x.rounding(y))
    }
}

fn by_scales(x: &Value, axes: &[usize], scales: &[f64]) -> Result<Vec<Stretch>> {
    ensure!(
        scales.len() == axes.len(),
        Shape,
        "{scales:?} is not a scale for each of the axes {axes:?}"
    );
    axes.iter().zip(scales).map(|(&axis, &scale)| Stretch::by_scale(x, axis, scale)).collect()
}

#[derive(Clone, Copy)]
enum AspectRatio {
    Stretch,
    NotLarger,
    NotSmaller,
}

fn by_sizes(
    x: &Value,
    axes: &[usize],
    sizes: &[usize],
    policy: AspectRatio,
) -> Result<Vec<Stretch>> {
    ensure!(
        sizes.len() == axes.len(),
        Shape,
        "{sizes:?} is not a size for each of the axes {axes:?}"
    );
    let asked = axes.iter().zip(sizes).map(|(&axis, &len)| Stretch {
        axis,
        len,
        scale: (len as f64, x.shape()[axis] as f64),
    });
    let scales = asked.clone().map(|stretch| stretch.scale);
    let order = |a: &(f64, f64), b: &(f64, f64)| (a.0 / a.1).total_cmp(&(b.0 / b.1));
    let common = match policy {
        AspectRatio::Stretch => None,
        AspectRatio::NotLarger => scales.min_by(order),
        AspectRatio::NotSmaller => scales.max_by(order),
    };
    let Some(scale) = common else { return Ok(asked.collect()) };
    let len = |axis: usize| (x.shape()[axis] as f64 * scale.0 / scale.1).round() as usize;
    Ok(axes.iter().map(|&axis| Stretch { axis, len: len(axis), scale }).collect())
}

fn upsample(attributes: &mut Attributes) -> Kernel {
    attributes.limit_inputs_before(9, 1);
    let sampling = Sampling::without_options(attributes);
    let listed = (attributes.opset < 9).then(|| attributes.required("scales", Attributes::floats));
    single(move |call| {
        let x = call.value(0)?;
        let scales = match &listed {
            Some(scales) => scales.iter().map(|&scale| scale.into()).collect(),
            None => call.read_floats(1)?,
        };
        // These opsets do not say which element is nearest when an axis shrinks.
        let is_defined =
            sampling.filter != Filter::Nearest || scales.iter().all(|&scale| scale >= 1.0);
        ensure!(
            is_defined,
            Config,
            "shrinking to the nearest element needs opset 11, got scales {scales:?}"
        );
        sampling.apply(&x, &by_scales(&x, &Vec::from_iter(0..x.rank()), &scales)?)
    })
}

fn resize(attributes: &mut Attributes) -> Kernel {
    if attributes.opset < 11 {
        attributes.limit_inputs_before(11, 2);
        return upsample(attributes);
    }
    let (sampling, listed) = (Sampling::read(attributes), attributes.ints("axes"));
    let policies = [
        ("stretch", AspectRatio::Stretch),
        ("not_larger", AspectRatio::NotLarger),
        ("not_smaller", AspectRatio::NotSmaller),
    ];
    let policy = attributes.choice("keep_aspect_ratio_policy", &policies);
    single(move |call| {
        let x = call.value(0)?;
        let axes = shapes::axes_or_all(listed.as_deref(), x.rank())?;
        let scales = call.optional(2, Call::read_floats)?.unwrap_or_default();
        let sizes = shapes::lengths(&call.optional(3, Call::read_ints)?.unwrap_or_default())?;
        ensure!(scales.is_empty() || sizes.is_empty(), Config, "there are both scales and sizes");
        let stretches = if sizes.is_empty() {
            by_scales(&x, &axes, &scales)
        } else {
            by_sizes(&x, &axes, &sizes, policy)
        };
        sampling.apply(&x, &stretches?)
    })
}
