//! Fourier transforms of real signals, composed from transforms of one axis.

use luxel_lib_kernels::internal::{Fourier, Primitive, try_vec};

use crate::complex::Complex;
use crate::error::OrPanic;
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use crate::trace::apply;
use luxel_lib_kernels::internal::counted;

/// Fourier transforms, with the feature `fft`. Complex numbers are a last axis, `[re, im]`.
impl Tensor {
    /// The discrete Fourier transform of the last `axes` axes, as NumPy's `rfftn`: unscaled, with
    /// exponent −2πi. Any lengths will do. The last of them, n, becomes `n / 2 + 1`.
    ///
    /// ```
    /// use luxel_core::Tensor;
    ///
    /// let x = Tensor::from([1.0, 2.0, 3.0, 4.0]);
    /// assert_eq!(x.rfft(1), Tensor::from([[10.0, 0.0], [-2.0, 2.0], [-2.0, 0.0]]));
    /// assert_eq!(x.rfft(1).irfft([4]), x);
    /// ```
    ///
    /// # Panics
    ///
    /// If `axes` is zero or more than the rank, one of those axes is empty, or the elements are
    /// not floats.
    #[track_caller]
    pub fn rfft(&self, axes: usize) -> Self {
        if self.dtype().is_half() {
            return self.widened().rfft(axes).cast(self.dtype());
        }
        let (shape, rank) = (self.shape(), self.rank());
        assert!(
            (1..=rank).contains(&axes) && !shape[rank - axes..].contains(&0),
            "rfft: cannot transform the last {} of shape {shape:?}",
            counted(axes, "axis")
        );
        self.fourier(Fourier::Real).complex_fourier(axes - 1, 1, false)
    }

    /// The inverse of [`rfft`](Self::rfft), to signals whose last axes have this `shape`.
    ///
    /// The last axis is inverted last, and the imaginary parts of its zero and Nyquist frequencies
    /// are then ignored.
    ///
    /// # Panics
    ///
    /// If `self` does not have the shape that `rfft` gives such signals, or is not of floats.
    #[track_caller]
    pub fn irfft(&self, shape: impl AsRef<[usize]>) -> Self {
        if self.dtype().is_half() {
            return self.widened().irfft(shape).cast(self.dtype());
        }
        let (shape, spec) = (shape.as_ref(), self.spec());
        let Some((&len, others)) = shape.split_last().filter(|_| !shape.contains(&0)) else {
            panic!("irfft: a signal needs at least one axis and one sample, got shape {shape:?}");
        };
        let ending = [others, &[len / 2 + 1, 2]].concat();
        assert!(
            spec.shape.ends_with(&ending) && spec.dtype.is_float(),
            "irfft: signals of shape {shape:?} need floats whose shape ends in {ending:?}, got {spec}"
        );
        // Most frequencies stand for their mirror images too.
        let samples = shape.iter().product::<usize>() as f64;
        let weight = |k: usize| if k == 0 || 2 * k == len { 1.0 } else { 2.0 } / samples;
        let mut weights = try_vec(len + 2).map_err(|error| error.during("irfft")).or_panic();
        weights.extend((0..=len / 2).flat_map(|k| [weight(k); 2]));
        let weights =
            Self::from(weights).reshape([len / 2 + 1, 2]).cast(spec.dtype).on(spec.device);
        (self.complex_fourier(others.len(), 1, true) * weights)
            .fourier(Fourier::RealAdjoint { len })
    }

    #[track_caller]
    fn fourier(&self, transform: Fourier) -> Self {
        apply(Primitive::Fft(transform), &[self]).or_panic()
    }

    /// Transforms so many of the axes in front of the `skipped` last ones.
    #[track_caller]
    fn complex_fourier(&self, axes: usize, skipped: usize, is_inverse: bool) -> Self {
        let (last, mut z) = (self.rank() - 2, self.clone());
        for axis in last + 1 - skipped - axes..last + 1 - skipped {
            z = z
                .swap_axes(axis, last)
                .fourier(Fourier::Complex { is_inverse })
                .swap_axes(axis, last);
        }
        z
    }
}

/// Fourier transforms, with the feature `fft`.
impl Complex {
    /// The discrete Fourier transform of the last `axes` axes, as NumPy's `fftn`: unscaled, with exponent −2πi.
    ///
    /// # Panics
    ///
    /// If `axes` is zero or more than the rank, or one of those axes is empty.
    #[must_use]
    #[track_caller]
    pub fn fft(&self, axes: usize) -> Self {
        self.transformed("fft", axes, false)
    }

    /// The inverse of [`fft`](Self::fft), which panics as that does.
    #[must_use]
    #[track_caller]
    pub fn ifft(&self, axes: usize) -> Self {
        self.transformed("ifft", axes, true)
    }

    #[track_caller]
    fn transformed(&self, name: &str, axes: usize, is_inverse: bool) -> Self {
        let (shape, rank) = (self.shape(), self.shape().len());
        assert!(
            (1..=rank).contains(&axes) && !shape[rank - axes..].contains(&0),
            "{name}: cannot transform the last {} of shape {shape:?}",
            counted(axes, "axis")
        );
        let pairs = self.to_pairs();
        let mut result = pairs.widened().complex_fourier(axes, 0, is_inverse);
        if is_inverse {
            result /= shape[rank - axes..].iter().product::<usize>() as f64;
        }
        Self::from_pairs(&result.cast(pairs.dtype()))
    }
}
