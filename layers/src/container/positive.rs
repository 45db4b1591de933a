//! A network that is positive except at one point.

use std::fmt;
use std::sync::Arc;

use luxel_core::internal::{TensorInternals, counted};
use luxel_core::{Description, Layer, Params, Result, Rng, State, Tensor, ensure};

use crate::leaf::expect_features;

type Psi = Arc<dyn Fn(&Tensor) -> Tensor + Send + Sync>;
type Distance = Arc<dyn Fn(&Tensor, &Tensor) -> Tensor + Send + Sync>;

/// y = ψ(f(x) − f(x₀)) + r(x, x₀), which is zero at x₀ and positive elsewhere, as a Lyapunov
/// function must be (Gaby et al., 2022). By default ψ(d) = ‖d‖² and r(x, x₀) = ‖x − x₀‖².
///
/// - Input `[.., features]`; output `[.., 1]`. f gets `[samples, features]`, and gives
///   `[samples, ..]`.
/// - The parameters and the state are those of f, which is applied to x₀ and then to x.
///
/// y is zero at x₀, up to rounding, only if both calls compute the same function. Dropout in
/// training mode does not.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = PositiveDefinite::new(mlp([2, 8, 4], Tanh), [1.0, 0.0]);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[1_f32, 0.0], [0.0, 0.0]]), &ps, &st)?;
/// assert!(y.at(0, 0).item()? < 1e-10 && y.at(0, 1).item()? >= 1.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[doc(alias = "Lyapunov")]
pub struct PositiveDefinite<L> {
    layer: L,
    x0: Vec<f64>,
    psi: Psi,
    distance: Distance,
}

impl<L> PositiveDefinite<L> {
    /// Makes this layer positive definite about `x0`, which has a number for each feature.
    pub fn new(layer: L, x0: impl AsRef<[f64]>) -> Self {
        Self {
            layer,
            x0: x0.as_ref().into(),
            psi: Arc::new(|d| d.square().sum(1)),
            distance: Arc::new(|x, x0| (x - x0).square().sum(1)),
        }
    }

    /// Sets ψ, from `[samples, outputs]` to `[samples]`. It must be zero at zero, and never negative.
    #[must_use]
    pub fn psi(self, psi: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static) -> Self {
        Self { psi: Arc::new(psi), ..self }
    }

    /// Sets r, from x `[samples, features]` and x₀ `[1, features]` to `[samples]`. It must be zero
    /// where they are equal, and positive elsewhere.
    #[must_use]
    pub fn distance(self, r: impl Fn(&Tensor, &Tensor) -> Tensor + Send + Sync + 'static) -> Self {
        Self { distance: Arc::new(r), ..self }
    }
}

impl<L: Layer> PositiveDefinite<L> {
    fn forward(&self, x: &Tensor, ps: &Params, st: &State) -> Result<(Tensor, State)> {
        ensure!(
            !self.x0.is_empty() && self.x0.iter().all(|value| value.is_finite()),
            Config,
            "x0 must be finite and not empty, got {:?}",
            self.x0
        );
        let features = self.x0.len();
        expect_features(x, &[features])?;
        let samples = x.len() / features;
        let rows = x.reshape([samples, features]);
        let x0 = Tensor::from(&self.x0[..]).cast(x.dtype()).on(x.device()).unsqueeze(0);

        // In one batch, every sample would seem to depend on another, and `gradient` would be slow.
        let (at_x0, st) = self.layer.apply(&x0, ps, st)?;
        let (at_x, st) = self.layer.apply(&rows, ps, &st)?;
        ensure!(
            matches!((at_x0.shape(), at_x.shape()), ([1, a @ ..], [n, b @ ..]) if *n == samples && a == b),
            Shape,
            "expected an output for each sample, got {:?} for x0 and {:?} for {}",
            at_x0.shape(),
            at_x.shape(),
            counted(samples, "sample")
        );
        let psi = (self.psi)(&(at_x - &at_x0).reshape([samples, at_x0.len()]));
        let distance = (self.distance)(&rows, &x0);
        for (name, term) in [("psi", psi.spec()), ("the distance", distance.spec())] {
            let dtype = x.dtype();
            ensure!(term.shape == [samples], Shape, "{name} must give [{samples}], got {term}");
            ensure!(term.dtype == dtype, DType, "{name} must give {dtype}, got {term}");
        }
        Ok(((psi + distance).reshape([&x.shape()[..x.rank() - 1], &[1]].concat()), st))
    }
}

impl<L: Layer> Layer for PositiveDefinite<L> {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        self.layer.setup(rng)
    }

    fn apply(&self, x: &Tensor, ps: &Params, st: &State) -> Result<(Tensor, State)> {
        self.forward(x, ps, st).map_err(|error| error.in_layer("PositiveDefinite"))
    }

    fn describe(&self) -> Description {
        Description::new("PositiveDefinite").child("", self.layer.describe())
    }
}

impl<L: fmt::Debug> fmt::Debug for PositiveDefinite<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PositiveDefinite")
            .field("layer", &self.layer)
            .field("x0", &self.x0)
            .finish_non_exhaustive()
    }
}
