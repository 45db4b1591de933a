//! The short-time Fourier transform of real signals, and its inverse.

use luxel_core::internal::{TensorInternals, counted};
use luxel_core::{Complex, DType, Error, ErrorKind, PadMode, Result, Tensor, ensure};

use super::{fold, unfold};
use crate::Window;
use crate::leaf::expect_floats;

/// The least sum of squared windows that the inverse divides by, which is PyTorch's.
const LEAST_OVERLAP: f64 = 1e-11;

/// The options of [`stft`] and [`istft`], with PyTorch's defaults.
#[derive(Clone, Debug)]
#[must_use]
pub struct StftOptions {
    size: usize,
    hop: usize,
    window: Option<Tensor>,
    is_centred: bool,
    pad_mode: PadMode,
    is_normalised: bool,
    is_two_sided: bool,
}

impl StftOptions {
    /// Frames of `size` samples, under a window of ones. Frame i is centred on sample i · hop.
    #[doc(alias = "n_fft")]
    pub fn new(size: usize) -> Self {
        Self {
            size,
            hop: size / 4,
            window: None,
            is_centred: true,
            pad_mode: PadMode::Reflect,
            is_normalised: false,
            is_two_sided: false,
        }
    }

    /// Sets the distance between frames. The default is a quarter of their size, rounded down.
    #[doc(alias = "hop_length")]
    pub fn hop(self, hop: usize) -> Self {
        Self { hop, ..self }
    }

    /// Sets the vector that multiplies each frame. A shorter one gets zeros on both sides.
    #[doc(alias = "win_length")]
    pub fn window(self, window: &Tensor) -> Self {
        Self { window: Some(window.clone()), ..self }
    }

    /// Starts frame i at sample i · hop, and so does not pad the signal.
    #[doc(alias = "center")]
    pub fn uncentred(self) -> Self {
        Self { is_centred: false, ..self }
    }

    /// Sets what centred frames see beyond the signal's ends. The default is its reflection.
    pub fn pad_mode(self, pad_mode: PadMode) -> Self {
        Self { pad_mode, ..self }
    }

    /// Divides the spectra by √size.
    #[doc(alias = "normalized")]
    pub fn normalised(self) -> Self {
        Self { is_normalised: true, ..self }
    }

    /// Keeps all `size` frequencies, and not only the first `size / 2 + 1`. The rest mirror those,
    /// so the inverse does not read them.
    #[doc(alias = "onesided")]
    pub fn two_sided(self) -> Self {
        Self { is_two_sided: true, ..self }
    }

    /// The samples that are added at each end of a signal.
    fn margin(&self) -> usize {
        if self.is_centred { self.size / 2 } else { 0 }
    }

    fn frequencies(&self) -> usize {
        if self.is_two_sided { self.size } else { self.size / 2 + 1 }
    }

    fn scale(&self) -> f64 {
        if self.is_normalised { (self.size as f64).sqrt().recip() } else { 1.0 }
    }

    fn framing(&self) -> Window {
        Window::new([self.size]).stride(self.hop)
    }

    fn check(&self, x: &Tensor) -> Result<()> {
        expect_floats(x)?;
        let Self { size, hop, .. } = *self;
        ensure!(
            size > 0 && hop > 0,
            Config,
            "the size and the hop must be at least 1, got {size} and {hop}"
        );
        let Some(window) = &self.window else { return Ok(()) };
        ensure!(
            window.rank() == 1 && (1..=size).contains(&window.len()),
            Shape,
            "the window must be a vector of 1 to {size} elements, got shape {:?}",
            window.shape()
        );
        let (x, window) = (x.spec(), window.spec());
        ensure!(x.dtype == window.dtype, DType, "got {x} but a window of {window}; cast one");
        let (a, b) = (x.device, window.device);
        ensure!(a == b, Device, "the input is on {a} but the window is on {b}");
        Ok(())
    }

    /// The window at a frame's size, with the type and the device of `x`.
    fn whole_window(&self, x: &Tensor) -> Tensor {
        let Some(window) = &self.window else { return x.zeros_shaped([self.size]).ones_like() };
        let spare = self.size - window.len();
        window.pad([(spare / 2, spare.div_ceil(2))], PadMode::Constant(0.0))
    }
}

/// The spectra of the windowed frames of `x` `[.., samples]`, as `[.., frequencies, frames]`. It
/// needs the feature `fft`.
///
/// Each is a transform as [`Tensor::rfft`] gives it. An incomplete last frame is dropped.
///
/// ```
/// # use luxel_core::{DType::F64, Tensor};
/// use luxel_layers::functional::{StftOptions, stft};
/// use std::f64::consts::PI;
///
/// let hann = (PI / 16.0 * Tensor::arange(16).cast(F64)).sin().square();
/// // The tone has three periods in each frame.
/// let tone = (3.0 * 2.0 * PI / 16.0 * Tensor::arange(64).cast(F64)).cos();
/// let spectra = stft(&tone, &StftOptions::new(16).hop(8).window(&hann).uncentred())?;
/// assert_eq!(spectra.shape(), [9, 7]);
/// assert_eq!(spectra.abs().argmax(0).to_vec::<i64>()?, [3; 7]);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// If `x` is not of floats or is too short for one frame, the size or the hop is zero, or the window
/// is not a vector of at most that size with the type and the device of `x`.
#[doc(alias = "spectrogram")]
pub fn stft(x: &Tensor, options: &StftOptions) -> Result<Complex> {
    analyse(x, options).map_err(|error| error.during("stft"))
}

fn analyse(x: &Tensor, options: &StftOptions) -> Result<Complex> {
    options.check(x)?;
    let (margin, shape) = (options.margin(), x.shape());
    let least = (options.size - 2 * margin).max(1);
    ensure!(
        shape.last().is_some_and(|&len| len >= least),
        Shape,
        "expected a last axis of at least {}, got shape {shape:?}",
        counted(least, "sample")
    );
    let (batch, len) = (&shape[..x.rank() - 1], shape[x.rank() - 1]);
    let signals = x
        .reshape([batch.iter().product(), 1, len])
        .pad([(0, 0), (0, 0), (margin, margin)], options.pad_mode);
    let window = options.whole_window(x) * options.scale();
    let frames = unfold(&signals, &options.framing())?.transpose() * window;
    let shape = [batch, &[options.frequencies(), frames.shape()[1]]].concat();
    let spectra = if options.is_two_sided {
        Complex::new(frames, 0.0).fft(1)
    } else {
        Complex::from_pairs(&frames.rfft(1))
    };
    let [re, im] = [spectra.re, spectra.im].map(|part| part.transpose().reshape(&shape));
    Ok(Complex { re, im })
}

/// The inverse of [`stft`], from `[.., frequencies, frames]` to `[.., samples]`. It needs the feature
/// `fft`.
///
/// It windows the frames again, adds them up, and divides by the sum of the squared windows. Without
/// a `length`, it gives the shortest signal that has so many frames.
///
/// ```
/// # use luxel_core::{DType::F64, Tensor};
/// use luxel_layers::functional::{StftOptions, istft, stft};
///
/// let x = Tensor::linspace(0.0, 9.0, 50, F64).sin();
/// let options = StftOptions::new(4).hop(2).window(&Tensor::from([0.0, 0.5, 1.0, 0.5]));
/// let again = istft(&stft(&x, &options)?, Some(50), &options)?;
/// assert!((again - x).abs().max(..).item()? < 1e-12);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// If the options are wrong as for `stft`, or the spectra do not have the shape that it gives.
///
/// Also if a sample cannot be recovered, because it lies beyond the last frame or its squared windows
/// add up to less than 10⁻¹¹. Uncentred frames under Hann's window lose the first sample so. A
/// compiled function whose window is traced reports that as an index out of range.
pub fn istft(spectra: &Complex, length: Option<usize>, options: &StftOptions) -> Result<Tensor> {
    synthesise(spectra, length, options).map_err(|error| error.during("istft"))
}

fn synthesise(spectra: &Complex, length: Option<usize>, options: &StftOptions) -> Result<Tensor> {
    check_spectra(spectra, options)?;
    let (shape, size, margin) = (spectra.shape(), options.size, options.margin());
    let (batch, count) = (&shape[..shape.len() - 2], shape[shape.len() - 1]);
    ensure!(
        count == 1 || options.hop <= size,
        Config,
        "a hop of {} skips samples between frames of {size}, so they cannot be recovered",
        options.hop
    );
    let covered = size + options.hop * (count - 1);
    let length = length.unwrap_or(covered - 2 * margin);
    ensure!(
        length <= covered - margin,
        Shape,
        "{count} frames cover only {} samples, but the length is {length}",
        covered - margin
    );
    let overlap_add = |frames: &Tensor| -> Result<Tensor> {
        Ok(fold(frames, [covered], &options.framing())?.slice(2, margin..margin + length))
    };

    let window = options.whole_window(&spectra.re);
    let overlap = overlap_add(&window.square().along(1, 3).broadcast_to([1, size, count]))?;
    let overlap = invertible(&overlap.flatten_from(0))?;
    let pairs =
        spectra.to_pairs().reshape([batch.iter().product(), options.frequencies(), count, 2]);
    let frames = pairs.slice(1, ..size / 2 + 1).swap_axes(1, 2).irfft([size]);
    let sums = overlap_add(&(frames * (window / options.scale())).transpose())?;
    Ok((sums / overlap).reshape([batch, &[length]].concat()))
}

fn check_spectra(spectra: &Complex, options: &StftOptions) -> Result<()> {
    options.check(&spectra.re)?;
    let (re, im) = (spectra.re.spec(), spectra.im.spec());
    ensure!(re == im, Shape, "the real parts are {re} but the imaginary ones are {im}");
    let frequencies = options.frequencies();
    ensure!(
        matches!(*re.shape, [.., rows, 1..=usize::MAX] if rows == frequencies),
        Shape,
        "expected shape [.., {frequencies}, frames] with at least one frame, got {:?}",
        re.shape
    );
    Ok(())
}

/// The same sums of squared windows, unless one is too small to divide by.
fn invertible(overlap: &Tensor) -> Result<Tensor> {
    let is_lost = overlap.stop_gradient().less(LEAST_OVERLAP);
    // A compiled function cannot branch on its data, but it does refuse an index out of range.
    let one = overlap.zeros_shaped([1]).ones_like();
    let ones = one.gather(0, &is_lost.cast(DType::I64)).map_err(|error| {
        let first = is_lost.to_vec::<bool>().ok().and_then(|all| all.iter().position(|&is| is));
        first.map_or(error, |sample| {
            let cause = format!(
                "the window cannot be inverted, since it all but vanishes at sample {sample} in \
                 every frame; use a shorter hop, centred frames or another window"
            );
            Error::new(ErrorKind::Config, cause)
        })
    })?;
    Ok(overlap * ones)
}
