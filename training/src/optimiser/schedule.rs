//! Learning rates that depend on the number of updates.

use std::f64::consts::PI;
use std::fmt;
use std::sync::Arc;

use luxel_core::{DType, Result, Tensor, Tree, TreePath, ensure};

use super::options::Domain;

type Curve = dyn Fn(&Tensor, &[Tensor]) -> Tensor + Send + Sync;

/// A factor on the learning rate, as a function of k, the number of updates already made.
///
/// It is evaluated inside the compiled step. Its numbers are leaves of the optimiser, so a
/// checkpoint restores them. [`Plateau`](crate::Plateau) follows a metric instead.
///
/// ```
/// use luxel_training::Schedule;
///
/// let schedule = Schedule::cosine(100, 0.0).warm_up(10);
/// assert_eq!([0, 9, 10, 110].map(|k| schedule.factor(k).unwrap()), [0.1, 1.0, 1.0, 0.0]);
/// ```
#[derive(Clone)]
pub struct Schedule {
    name: &'static str,
    curve: Arc<Curve>,
    numbers: Tensor,
    warm_up: Tensor,
    validity: Result<()>,
}

impl Schedule {
    fn new<const N: usize>(
        name: &'static str,
        numbers: [(&str, f64, Domain); N],
        curve: impl Fn(&Tensor, [&Tensor; N]) -> Tensor + Send + Sync + 'static,
    ) -> Self {
        let validity =
            numbers.iter().try_for_each(|&(name, value, domain)| domain.check(name, value));
        Self {
            name,
            curve: Arc::new(move |k, numbers| curve(k, std::array::from_fn(|i| &numbers[i]))),
            numbers: Tensor::from(numbers.map(|(_, value, _)| value)),
            warm_up: Tensor::from(0_i64),
            validity: validity.map_err(|error| error.during(format_args!("Schedule::{name}"))),
        }
    }

    /// Always 1, for a [warm-up](Self::warm_up) alone.
    pub fn constant() -> Self {
        Self::new("constant", [], |k, []| k.ones_like())
    }

    /// Multiplies by `factor` after every `period` updates.
    pub fn step(period: usize, factor: f64) -> Self {
        Self::new("step", period_and_factor(period, factor), |k, [period, factor]| {
            factor.pow((k / period).floor())
        })
    }

    /// Multiplies by `factor` smoothly, once in `period` updates.
    pub fn exponential(period: usize, factor: f64) -> Self {
        Self::new("exponential", period_and_factor(period, factor), |k, [period, factor]| {
            factor.pow(k / period)
        })
    }

    /// Half a cosine from 1 to `last` in so many updates, and then `last`.
    pub fn cosine(updates: usize, last: f64) -> Self {
        let numbers = [length(updates), ("the last factor", last, Domain::NotNegative)];
        Self::new("cosine", numbers, |k, [updates, last]| {
            glide(&k.ones_like(), last, &(k / updates))
        })
    }

    /// Smith's one-cycle policy with PyTorch's constants: a cosine from 1/25 up to 1 in the first
    /// 30% of the updates, and another down to 1/250,000 at the last.
    pub fn one_cycle(updates: usize) -> Self {
        Self::new("one_cycle", [length(updates)], |k, [updates]| {
            let [first, top, last] = [0.04, 1.0, 4e-6].map(|factor| k.full_like(factor));
            let peak = (0.3 * updates - 1.0).at_least(0.0);
            let rising = glide(&first, &top, &(k / peak.at_least(f64::EPSILON)));
            let falling =
                glide(&top, &last, &((k - &peak) / (updates - 1.0 - &peak).at_least(1.0)));
            k.less(&peak).select(rising, falling)
        })
    }

    /// Your own curve, in tensor operations on k as an `f64` scalar.
    pub fn custom(curve: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static) -> Self {
        Self::new("custom", [], move |k, []| curve(k))
    }

    /// Puts so many updates in front of the curve, in which the factor rises evenly to its first value.
    #[must_use]
    pub fn warm_up(self, updates: usize) -> Self {
        Self { warm_up: Tensor::from(updates as i64), ..self }
    }

    /// The factor after so many updates.
    ///
    /// # Errors
    ///
    /// If an option is impossible, or a custom curve gives no `f64` scalar.
    pub fn factor(&self, updates: usize) -> Result<f64> {
        self.check()?;
        self.at(&Tensor::from(updates as f64).on(self.warm_up.device()))?.item()
    }

    pub(super) fn check(&self) -> Result<()> {
        self.validity.clone()
    }

    pub(super) fn at(&self, k: &Tensor) -> Result<Tensor> {
        let warm_up = self.warm_up.cast(DType::F64);
        let factor =
            (self.curve)(&(k - &warm_up).at_least(0.0), &self.numbers.cast(DType::F64).unstack(0));
        ensure!(
            factor.spec() == k.spec(),
            Shape,
            "a schedule must give an f64 scalar, got {}",
            factor.spec()
        );
        Ok(factor * ((k + 1.0) / warm_up.at_least(1.0)).at_most(1.0))
    }
}

fn length(updates: usize) -> (&'static str, f64, Domain) {
    ("the number of updates", updates as f64, Domain::Positive)
}

fn period_and_factor(period: usize, factor: f64) -> [(&'static str, f64, Domain); 2] {
    [("the period", period as f64, Domain::Positive), ("the factor", factor, Domain::Positive)]
}

/// Half a cosine, as `progress` goes from 0 to 1.
fn glide(from: &Tensor, to: &Tensor, progress: &Tensor) -> Tensor {
    to + (from - to) * 0.5 * (1.0 + (PI * progress.at_most(1.0)).cos())
}

impl Tree for Schedule {
    fn same_structure(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.curve, &other.curve)
    }

    fn visit(&self, at: &TreePath<'_>, f: &mut dyn FnMut(&TreePath<'_>, &Tensor)) {
        f(&at.join(&self.name), &self.numbers);
        f(&at.join(&"warm_up"), &self.warm_up);
    }

    fn visit_mut(&mut self, at: &TreePath<'_>, f: &mut dyn FnMut(&TreePath<'_>, &mut Tensor)) {
        f(&at.join(&self.name), &mut self.numbers);
        f(&at.join(&"warm_up"), &mut self.warm_up);
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Schedule::{}({:?}).warm_up({:?})", self.name, self.numbers, self.warm_up)
    }
}
