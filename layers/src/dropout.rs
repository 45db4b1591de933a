//! Layers that drop random elements in training, and change nothing in testing.

use luxel_core::internal::TensorInternals;
use luxel_core::{Mode, Params, Result, Rng, State, Tensor, ensure};

use crate::activation::{SELU_ALPHA, SELU_SCALE};
use crate::functional::{check_rate, dropout_factors};
use crate::leaf::{Leaf, expect_floats, forward_in_f32, leaf_layers};

pub(crate) fn random_state(rng: &mut Rng) -> State {
    State::new().with("key", rng.split().key())
}

/// Draws with the key in a layer's state, for use with `x`, and advances it.
pub(crate) fn drawing<R>(
    st: &mut State,
    x: &Tensor,
    draw: impl FnOnce(&mut Rng) -> Result<R>,
) -> Result<R> {
    let key = st.get("key")?;
    ensure!(
        key.device() == x.device(),
        Device,
        "the input is on {} but the state is on {}",
        x.device(),
        key.device()
    );
    expect_floats(x)?;
    let mut rng = Rng::from_key(key)?.with_dtype(x.dtype());
    draw(&mut rng).inspect(|_| st.insert("key", rng.key()))
}

/// In training, zeroes each element with the given rate and divides the others by 1 − rate.
///
/// Input and output of any shape. No parameters. State: a random `key`.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Dropout::new(0.5);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([100], F32), &ps, &st)?;
/// assert_eq!([y.min(0).item()?, y.max(0).item()?], [0.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dropout {
    rate: f64,
    axes: Option<Vec<usize>>,
}

impl Dropout {
    /// A layer with this rate, from 0 to 1.
    pub fn new(rate: f64) -> Self {
        Self { rate, axes: None }
    }

    /// Draws only along these axes. `[0, 1]` drops whole channels, as PyTorch's `Dropout2d` does.
    #[must_use]
    pub fn along(self, axes: impl AsRef<[usize]>) -> Self {
        Self { axes: Some(axes.as_ref().to_vec()), ..self }
    }

    fn factors(&self, x: &Tensor, st: &mut State) -> Result<Tensor> {
        let mut axes = self.axes.iter().flatten();
        ensure!(
            axes.all(|&axis| axis < x.rank()),
            Shape,
            "shape {:?} lacks one of the axes {:?}",
            x.shape(),
            self.axes.clone().unwrap_or_default()
        );
        let len = |(axis, &len): (usize, &usize)| {
            if self.axes.as_ref().is_none_or(|axes| axes.contains(&axis)) { len } else { 1 }
        };
        drawing(st, x, |rng| {
            dropout_factors(
                rng,
                &x.shape().iter().enumerate().map(len).collect::<Vec<_>>(),
                self.rate,
            )
        })
    }
}

impl Leaf for Dropout {
    fn label(&self) -> String {
        format!("Dropout({})", self.rate)
    }

    fn state(&self, rng: &mut Rng) -> State {
        random_state(rng)
    }

    fn check_options(&self) -> Result<()> {
        check_rate(self.rate)
    }

    fn forward(&self, x: &Tensor, _: &Params, st: &mut State) -> Result<Tensor> {
        Ok(if st.mode() == Mode::Test || self.rate == 0.0 {
            x.clone()
        } else {
            x * self.factors(x, st)?
        })
    }
}

/// The dropout that keeps the mean and the variance of `Selu`'s outputs (Klambauer et al., 2017).
///
/// In training, an element becomes α = −1.7581 with the rate p, and then y = a(x − αp), where
/// a = 1 / √((1 − p)(1 + pα²)). Input and output of any shape. No parameters. State: a random `key`.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = AlphaDropout::new(0.1);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([3, 4], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [3, 4]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct AlphaDropout {
    rate: f64,
}

impl AlphaDropout {
    /// A layer with this rate, from 0 to 1.
    pub fn new(rate: f64) -> Self {
        Self { rate }
    }
}

impl Leaf for AlphaDropout {
    fn label(&self) -> String {
        format!("AlphaDropout({})", self.rate)
    }

    fn state(&self, rng: &mut Rng) -> State {
        random_state(rng)
    }

    fn forward(&self, x: &Tensor, ps: &Params, st: &mut State) -> Result<Tensor> {
        const ALPHA: f64 = -SELU_SCALE * SELU_ALPHA;
        if x.dtype().is_half() {
            return forward_in_f32(self, x, ps, st);
        }
        let p = check_rate(self.rate).map(|()| self.rate)?;
        if st.mode() == Mode::Test || p == 0.0 {
            return Ok(x.clone());
        }
        let is_dropped = drawing(st, x, |rng| Ok(rng.uniform(x.shape()).less(p)))?;
        let gain =
            if p < 1.0 { ((1.0 - p) * (1.0 + p * ALPHA * ALPHA)).sqrt().recip() } else { 0.0 };
        Ok(gain * (is_dropped.select(ALPHA, x) - ALPHA * p))
    }
}

/// [`Dropout`] that keeps its mask from call to call, for the steps of a sequence (Gal and
/// Ghahramani, 2016).
///
/// Input and output of any shape. No parameters. State: a random `key`, and after a call in training
/// the `mask`. Take that out with `State::without` to draw another, as for a new sequence.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = VariationalDropout::new(0.5);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([100], F32), &ps, &st)?;
/// assert_eq!(y.max(0).item()?, 2.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "VariationalHiddenDropout")]
pub struct VariationalDropout(Dropout);

impl VariationalDropout {
    /// A layer with this rate, from 0 to 1.
    pub fn new(rate: f64) -> Self {
        Self(Dropout::new(rate))
    }

    /// Draws only along these axes.
    #[must_use]
    pub fn along(self, axes: impl AsRef<[usize]>) -> Self {
        Self(self.0.along(axes))
    }
}

impl Leaf for VariationalDropout {
    fn label(&self) -> String {
        format!("Variational{}", self.0.label())
    }

    fn state(&self, rng: &mut Rng) -> State {
        random_state(rng)
    }

    fn forward(&self, x: &Tensor, _: &Params, st: &mut State) -> Result<Tensor> {
        check_rate(self.0.rate)?;
        if st.mode() == Mode::Test {
            return Ok(x.clone());
        }
        let mask = st.get("mask").cloned().or_else(|_| self.0.factors(x, st))?;
        let fits = mask.rank() == x.rank()
            && mask.shape().iter().zip(x.shape()).all(|(a, b)| a == b || *a == 1);
        ensure!(
            fits && (mask.dtype(), mask.device()) == (x.dtype(), x.device()),
            Shape,
            "the kept mask, {}, does not fit {}; take it out of the state",
            mask.spec(),
            x.spec()
        );
        st.insert("mask", mask.clone());
        Ok(x * mask)
    }
}

leaf_layers!(Dropout, AlphaDropout, VariationalDropout);
