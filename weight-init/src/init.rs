//! The initializers.

use std::f64::consts::SQRT_2;
use std::fmt;
use std::sync::Arc;

use luxel_core::internal::{Spec, TensorInternals, defer};
use luxel_core::{DType, Rng, Tensor};

use crate::in_place::mapped;
use crate::{orthogonal, structured, truncated};

type Sampler = dyn Fn(&mut Rng, &[usize]) -> Tensor + Send + Sync;

/// A way to fill a new parameter, in the generator's precision.
///
/// A weight is `[out, in, ..kernel]`. Its fan-in is `in` times the kernel's size, and its fan-out
/// is `out` times that size. A vector counts as one column.
#[derive(Clone)]
pub struct Init {
    name: &'static str,
    sampler: Arc<Sampler>,
    gain: f64,
}

impl Init {
    fn new(
        name: &'static str,
        sampler: impl Fn(&mut Rng, &[usize]) -> Tensor + Send + Sync + 'static,
    ) -> Self {
        Self { name, sampler: Arc::new(sampler), gain: 1.0 }
    }

    /// Any function of a generator and a shape. Its result is cast to the generator's precision.
    pub fn from_fn(sampler: impl Fn(&mut Rng, &[usize]) -> Tensor + Send + Sync + 'static) -> Self {
        Self::new("from_fn", sampler)
    }

    /// Sets the factor that every value is multiplied by. It is √2 for Kaiming's initializers and
    /// 1 for the others, unless set.
    ///
    /// # Panics
    ///
    /// Unless it is finite.
    #[must_use]
    #[track_caller]
    pub fn gain(self, gain: f64) -> Self {
        assert!(gain.is_finite(), "{}: the gain must be finite, got {gain}", self.name);
        Self { gain, ..self }
    }

    /// A new tensor of this shape.
    ///
    /// # Panics
    ///
    /// If a function given to [`from_fn`](Self::from_fn) returns another shape.
    #[track_caller]
    pub fn sample(&self, rng: &mut Rng, shape: impl AsRef<[usize]>) -> Tensor {
        let (shape, dtype) = (shape.as_ref(), rng.dtype());
        // Half precision is drawn in `f32`, and rounded once.
        let mut wide = rng.clone().with_dtype(dtype.widened());
        let values = (self.sampler)(&mut wide, shape).cast(dtype);
        *rng = if dtype.is_half() { wide.with_dtype(dtype) } else { wide };
        assert!(
            values.shape() == shape,
            "an initializer asked for shape {shape:?} gave {:?}",
            values.shape()
        );
        if self.gain == 1.0 { values } else { mapped(values, |x| self.gain * x) }
    }

    /// Zeros.
    pub fn zeros() -> Self {
        Self::constant(0.0)
    }

    /// Ones.
    pub fn ones() -> Self {
        Self::constant(1.0)
    }

    /// One value everywhere.
    ///
    /// # Panics
    ///
    /// If it is NaN.
    #[track_caller]
    pub fn constant(value: f64) -> Self {
        assert!(!value.is_nan(), "constant: the value must be a number, got NaN");
        Self::new("constant", move |rng, shape| Tensor::full(shape, value, rng.dtype()))
    }

    /// Uniform between two bounds.
    ///
    /// # Panics
    ///
    /// Unless the bounds are finite and in order.
    #[track_caller]
    pub fn uniform(low: f64, high: f64) -> Self {
        assert!(
            low <= high && (high - low).is_finite(),
            "uniform: [{low}, {high}] is not a finite interval"
        );
        Self::new("uniform", move |rng, shape| {
            mapped(rng.uniform(shape), |x| low + (high - low) * x)
        })
    }

    /// Normal, with this mean and standard deviation.
    ///
    /// # Panics
    ///
    /// Unless both are finite and the deviation is not negative.
    #[track_caller]
    pub fn normal(mean: f64, deviation: f64) -> Self {
        check_normal("normal", mean, deviation);
        Self::new("normal", move |rng, shape| mapped(rng.normal(shape), |x| mean + deviation * x))
    }

    /// Normal, conditioned on lying within `[low, high]`. The bounds are values, not multiples of
    /// the deviation, and may be infinite or far out in a tail.
    ///
    /// # Panics
    ///
    /// Unless the mean is finite, the deviation is finite and positive, and `low < high`.
    #[track_caller]
    pub fn truncated_normal(mean: f64, deviation: f64, low: f64, high: f64) -> Self {
        check_normal("truncated_normal", mean, deviation);
        let bounds = [low, high].map(|bound| (bound - mean) / deviation);
        assert!(
            deviation > 0.0 && bounds[0] < bounds[1],
            "truncated_normal: needs a positive deviation and low < high, got {deviation} and [{low}, {high}]"
        );
        Self::new("truncated_normal", move |rng, shape| {
            let standard = in_doubles(rng, shape, move |rng, shape| {
                truncated::standard_normal(rng, shape, bounds)
            });
            mapped(standard, |x| (mean + deviation * x).clamp(low, high))
        })
    }

    /// Uniform with variance gain² · 2 / (fan-in + fan-out) (Glorot and Bengio, 2010).
    pub fn glorot_uniform() -> Self {
        Self::new("glorot_uniform", |rng, shape| uniform_over(rng, shape, mean_fan(shape)))
    }

    /// Normal with variance gain² · 2 / (fan-in + fan-out).
    pub fn glorot_normal() -> Self {
        Self::new("glorot_normal", |rng, shape| normal_over(rng, shape, mean_fan(shape)))
    }

    /// Uniform with variance gain² / fan-in (He, Zhang, Ren and Sun, 2015).
    pub fn kaiming_uniform() -> Self {
        Self::new("kaiming_uniform", |rng, shape| uniform_over(rng, shape, fans(shape)[0]))
            .gain(SQRT_2)
    }

    /// Normal with variance gain² / fan-in.
    pub fn kaiming_normal() -> Self {
        Self::new("kaiming_normal", |rng, shape| normal_over(rng, shape, fans(shape)[0]))
            .gain(SQRT_2)
    }

    /// As a matrix `[out, the rest]`: orthonormal rows or columns, whichever are fewer, drawn
    /// uniformly among all such matrices (Saxe, McClelland and Ganguli, 2014).
    pub fn orthogonal() -> Self {
        Self::new("orthogonal", |rng, shape| in_doubles(rng, shape, orthogonal::sample))
    }

    /// As a matrix `[out, the rest]`: ⌈`sparsity` · out⌉ zeros at random in each column, and normal
    /// values of this deviation elsewhere (Martens, 2010).
    ///
    /// # Panics
    ///
    /// Unless `sparsity` is within [0, 1], and the deviation is finite and not negative.
    #[track_caller]
    pub fn sparse(sparsity: f64, deviation: f64) -> Self {
        check_normal("sparse", 0.0, deviation);
        assert!(
            (0.0..=1.0).contains(&sparsity),
            "sparse: the sparsity must be within [0, 1], got {sparsity}"
        );
        Self::new("sparse", move |rng, shape| {
            structured::sparse_mask(rng, shape, sparsity).select(deviation * rng.normal(shape), 0.0)
        })
    }

    /// Makes a dense layer, or a convolution with `Padding::SAME`, pass its input on: ones on the
    /// diagonal, at the kernel's centre. A vector, being a bias, is zero.
    pub fn identity() -> Self {
        Self::new("identity", |_, shape| structured::identity(shape))
    }
}

impl fmt::Debug for Init {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Init::{} with gain {}", self.name, self.gain)
    }
}

#[track_caller]
fn check_normal(name: &str, mean: f64, deviation: f64) {
    let is_valid = mean.is_finite() && (0.0..f64::INFINITY).contains(&deviation);
    assert!(is_valid, "{name}: no normal distribution has mean {mean} and deviation {deviation}");
}

/// Uniform with mean zero and variance 1 / `fan`.
fn uniform_over(rng: &mut Rng, shape: &[usize], fan: f64) -> Tensor {
    mapped(rng.uniform(shape), |x| 12_f64.sqrt() * (x - 0.5) / fan.sqrt())
}

/// Normal with mean zero and variance 1 / `fan`.
fn normal_over(rng: &mut Rng, shape: &[usize], fan: f64) -> Tensor {
    mapped(rng.normal(shape), |x| x / fan.sqrt())
}

/// Runs a sampler of many steps on a generator of its own, so that a template can put it all off.
fn in_doubles(
    rng: &mut Rng,
    shape: &[usize],
    sampler: impl Fn(&mut Rng, &[usize]) -> Tensor + Send + Sync + 'static,
) -> Tensor {
    let (rng, own_shape) = (doubles(rng), shape.to_vec());
    let key = rng.key();
    let sample = move || sampler(&mut rng.clone(), &own_shape);
    if key.is_traced() {
        return sample();
    }
    defer(Spec { shape: shape.into(), dtype: DType::F64, device: key.device() }, sample)
}

/// The fan-in and the fan-out.
fn fans(shape: &[usize]) -> [f64; 2] {
    let kernel: usize = shape.iter().skip(2).product();
    [1, 0].map(|axis| (shape.get(axis).unwrap_or(&1) * kernel) as f64)
}

fn mean_fan(shape: &[usize]) -> f64 {
    fans(shape).iter().sum::<f64>() / 2.0
}

/// A shape as `[out, the rest]`.
pub(crate) fn as_matrix(shape: &[usize]) -> [usize; 2] {
    [shape.first().copied().unwrap_or(1), shape.iter().skip(1).product()]
}

/// A generator for work that is done in double precision whatever the model's.
pub(crate) fn doubles(rng: &mut Rng) -> Rng {
    rng.split().with_dtype(DType::F64)
}
