//! Laplace's approximation, and the bands that it gives a prediction.

use std::f64::consts::TAU;

use luxel_ad::extend::{checked, ensure};
use luxel_ad::{grad, hessian, jacobian};
use luxel_core::{DType, Error, NumericalFault, Result, Rng, Tensor, Tree, Triangle};
use luxel_device_utils::Transfer;
use luxel_solve::{Covariance, to_unknowns, with_unknowns};

use crate::support::Support;

/// The farthest that the centre may be from the mode, in standard deviations.
const MAX_OFFSET: f64 = 0.05;

/// How many deviations from the mode the density is compared with the approximation.
const PROBE: f64 = 0.1;

/// A normal distribution of a tree's unknowns, or of their free forms if they have bounds.
#[derive(Clone, Debug, Tree)]
pub struct Laplace<X> {
    mode: X,
    centre: Tensor,
    /// Its product with its transpose is the covariance.
    root: Tensor,
    support: Support,
    log_evidence: Option<Tensor>,
}

/// A prediction with its uncertainty.
#[derive(Clone, Debug, Tree)]
#[non_exhaustive]
pub struct Band {
    /// The prediction at the mode.
    pub mean: Tensor,
    /// Its standard deviation, to first order. It holds the parameters' uncertainty, and not a new measurement's noise.
    pub deviation: Tensor,
}

impl Band {
    /// The lower and the upper edge, so many deviations from the mean. 1.96 of them cover 95%.
    pub fn edges(&self, deviations: f64) -> [Tensor; 2] {
        [-deviations, deviations].map(|count| &self.mean + count * &self.deviation)
    }
}

impl<X: Tree> Laplace<X> {
    /// From a mode and a covariance in the order of its [unknowns](to_unknowns).
    ///
    /// # Errors
    ///
    /// A matrix that does not fit, or is not finite and positive definite.
    pub fn new(mode: &X, covariance: &Tensor) -> Result<Self> {
        Self::with_root(
            mode,
            covariance.cholesky().map_err(|error| error.during("factoring the covariance"))?,
        )
    }

    /// From the parameters of a least-squares fit, and their covariance.
    ///
    /// # Errors
    ///
    /// A covariance that does not fit, or is not finite because the data do not determine every parameter.
    pub fn from_fit(fitted: &X, covariance: &Covariance<X>) -> Result<Self> {
        let message = "the fit's covariance is not finite; if the data leave parameters open, add a prior as further residuals";
        let (root, open) = (&covariance.root, move |(): &()| {
            Ok(Error::numerical(NumericalFault::Singular, message))
        });
        Self::with_root(fitted, checked(root, &root.is_finite().all(..), &(), open)?)
    }

    fn with_root(mode: &X, root: Tensor) -> Result<Self> {
        let centre = to_unknowns(mode)?;
        let (n, shape, dtype) = (centre.len(), root.shape(), root.dtype());
        ensure!(
            shape == [n, n],
            Shape,
            "expected a covariance of shape [{n}, {n}], with a row for each unknown, got {shape:?}"
        );
        ensure!(
            dtype == centre.dtype(),
            DType,
            "the covariance is {dtype} but the mode is {}",
            centre.dtype()
        );
        Ok(Self {
            mode: mode.clone(),
            centre,
            root,
            support: Support::default(),
            log_evidence: None,
        })
    }

    pub(crate) fn at_mode(
        log_density: &dyn Fn(&Tensor) -> Result<Tensor>,
        centre: &Tensor,
        like: &X,
        support: &Support,
    ) -> Result<Self> {
        let curvature = -hessian(log_density, centre)?;
        let factor = curvature.cholesky_or_nan()?;
        // Rounding can leave a flat direction a slight curvature.
        let epsilon = if centre.dtype() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let is_peak =
            factor.diagonal(0).square().greater(epsilon.powf(0.75) * curvature.diagonal(0)).all(..);
        let eye = Tensor::eye(centre.len(), centre.dtype()).to_device(&centre.device())?;
        let factor = is_peak.select(factor, &eye);
        let root = factor.transpose().solve_triangular(&eye, Triangle::Upper)?;
        let offset = grad(log_density, centre)?.matmul(&root).norm(..);
        let peak = log_density(centre)?;
        let log_evidence =
            &peak + 0.5 * TAU.ln() * centre.len() as f64 - factor.diagonal(0).log().sum(..);
        // A kink at the mode does not show in the Hessian.
        let aside = is_peak.select(PROBE / (centre.len() as f64).sqrt() * root.sum(1), 0.0);
        let fall =
            peak - 0.5 * (log_density(&(centre + &aside))? + log_density(&(centre - &aside))?);

        let verdicts = [is_peak, offset.less(MAX_OFFSET), fall.less(10.0 * PROBE * PROBE)];
        let (is_found, parts) =
            (&verdicts[0] & &verdicts[1] & &verdicts[2], [centre.clone(), root, log_evidence]);
        let [centre, root, log_evidence] =
            checked(&parts, &is_found, &verdicts, |[is_peak, is_near, _]| {
                Ok(refusal(is_peak.item()? != 0.0, is_near.item()? != 0.0))
            })?;
        let mode = with_unknowns(like, &support.constrained(&centre))?;
        Ok(Self { mode, centre, root, support: support.clone(), log_evidence: Some(log_evidence) })
    }

    /// The parameters at the centre.
    pub fn mode(&self) -> &X {
        &self.mode
    }

    /// The logarithm of the density's integral, if this came from a density. With every constant in that, it is the
    /// model's marginal likelihood.
    pub fn log_evidence(&self) -> Option<&Tensor> {
        self.log_evidence.as_ref()
    }

    /// The covariance of the [unknowns](to_unknowns). For bounded ones it holds to first order.
    ///
    /// # Errors
    ///
    /// If this holds the members of a `vmap`, outside it. So do the methods below.
    pub fn covariance(&self) -> Result<Tensor> {
        self.check_single()?;
        let slopes = grad(|free| Ok(self.support.constrained(free).sum(..)), &self.centre)?;
        let root = slopes.unsqueeze(1) * &self.root;
        Ok(root.matmul(&root.transpose()))
    }

    /// The roots of the covariance's diagonal. They are zero for what is frozen.
    ///
    /// # Errors
    ///
    /// Those of [`covariance`](Self::covariance).
    pub fn standard_errors(&self) -> Result<X> {
        with_unknowns(
            &self.mode.map_leaves(Tensor::zeros_like),
            &self.covariance()?.diagonal(0).sqrt(),
        )
    }

    /// So many draws, along a new first axis of each leaf. They keep to the bounds.
    ///
    /// # Errors
    ///
    /// Those of [`covariance`](Self::covariance).
    pub fn sample(&self, count: usize, rng: &mut Rng) -> Result<X> {
        self.check_single()?;
        let noise = rng
            .normal([count, self.centre.len()])
            .cast(self.centre.dtype())
            .to_device(&self.centre.device())?;
        with_unknowns(
            &self.mode,
            &self.support.constrained(&(&self.centre + noise.matmul(&self.root.transpose()))),
        )
    }

    /// A function of the parameters, linearised at the mode.
    ///
    /// # Errors
    ///
    /// Those of the function and of [`covariance`](Self::covariance).
    pub fn predict(&self, f: impl Fn(&X) -> Result<Tensor>) -> Result<Band> {
        self.check_single()?;
        let slopes = jacobian(
            |free| f(&with_unknowns(&self.mode, &self.support.constrained(free))?),
            &self.centre,
        )?;
        Ok(Band {
            mean: f(&self.mode)?,
            deviation: slopes.matmul(&self.root).norm(slopes.rank() - 1),
        })
    }

    fn check_single(&self) -> Result<()> {
        let members = &self.centre.shape()[..self.centre.rank() - 1];
        ensure!(
            members.is_empty(),
            Shape,
            "these are approximations of shape {members:?}; use each under vmap"
        );
        Ok(())
    }
}

fn refusal(is_peak: bool, is_near: bool) -> Error {
    const FLAT: &str = "ended where the density is flat or curves upwards; give each parameter a prior, or start nearer";
    const KINK: &str = "does not hold, since the density has a kink or an edge at its mode";
    let (fault, cause) = match (is_peak, is_near) {
        (false, _) => (NumericalFault::Indefinite, FLAT),
        (_, false) => (NumericalFault::StepTooSmall, "found no mode; start nearer, or set bounds"),
        _ => (NumericalFault::StepTooSmall, KINK),
    };
    Error::numerical(fault, format!("Laplace's approximation {cause}"))
}
