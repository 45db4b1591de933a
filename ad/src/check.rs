//! Checking derivatives against finite differences.

use luxel_core::internal::{FloatType, TensorInternals};
use luxel_core::{DType, Device, Error, ErrorKind, Result, Rng, Tensor, Tree, ensure};

use crate::forward::jvp;
use crate::reverse::vjp;

type Leaves = Vec<Tensor>;
type Function<'a> = &'a dyn Fn(&Leaves) -> Result<Leaves>;

/// Compares every mix of forward and reverse mode with central differences, up to `order`, along
/// random directions. Use `f64` and stay away from kinks. [`DerivativeCheck`] has the options.
///
/// ```
/// # use luxel_core::Tensor;
/// luxel_ad::check_derivatives(|x| Ok(x.softmax(0)), &Tensor::from([0.3, -1.0]), 3)?;
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of `f`, and the first mismatch, with its mix of modes.
pub fn check_derivatives<X: Tree, Y: Tree>(
    f: impl Fn(&X) -> Result<Y>,
    at: &X,
    order: usize,
) -> Result<()> {
    DerivativeCheck::new(order).run(f, at)
}

/// The options of [`check_derivatives`].
#[derive(Clone, Copy, Debug)]
pub struct DerivativeCheck {
    order: usize,
    skips_forward: bool,
    step: Option<f64>,
    tolerance: Option<f64>,
}

impl DerivativeCheck {
    /// A check of both modes, up to this order.
    pub fn new(order: usize) -> Self {
        Self { order, skips_forward: false, step: None, tolerance: None }
    }

    /// Leaves out forward mode, as a function that uses `custom_vjp` needs.
    #[must_use]
    pub fn reverse_only(self) -> Self {
        Self { skips_forward: true, ..self }
    }

    /// Sets the size of the differences' step, relative to each tensor's largest element. It is
    /// 10⁻⁶ by default, or 2 · 10⁻³ if there is `f32`.
    #[must_use]
    pub fn step(self, step: f64) -> Self {
        Self { step: Some(step), ..self }
    }

    /// Sets the error allowed beyond the differences' own rounding, relative to the derivative's
    /// size. It is 10⁻⁶ by default, or 10⁻² if there is `f32`.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Runs the check.
    ///
    /// # Errors
    ///
    /// Those of [`check_derivatives`].
    pub fn run<X: Tree, Y: Tree>(self, f: impl Fn(&X) -> Result<Y>, at: &X) -> Result<()> {
        ensure!(self.order > 0, Config, "check_derivatives: an order of 0 checks nothing");
        let is_float = |x: &Tensor| x.dtype().is_float();
        let on_floats = |floats: &Leaves| {
            let mut floats = floats.iter();
            let x =
                at.map_leaves(|x| if is_float(x) { floats.next().unwrap_or(x) } else { x }.clone());
            Ok(f(&x)?.leaves().into_iter().filter(is_float).collect::<Leaves>())
        };
        let x: Leaves = at.leaves().into_iter().filter(is_float).collect();
        let y = on_floats(&x)?;
        let narrowest = x.iter().chain(&y).map(|x| FloatType::expect(x.dtype())).min();
        let narrowest = narrowest.unwrap_or(FloatType::F64);
        let epsilon = narrowest.epsilon();
        let [step, tolerance] = match narrowest {
            FloatType::BF16 | FloatType::F16 => {
                let message =
                    "differences are too coarse in half precision; check the gradient in f64";
                return Err(Error::new(ErrorKind::DType, message));
            }
            FloatType::F32 => [2e-3, 1e-2],
            FloatType::F64 => [1e-6, 1e-6],
        };
        let (step, tolerance) = (self.step.unwrap_or(step), self.tolerance.unwrap_or(tolerance));
        let rng = Rng::new(0).with_dtype(DType::F64);
        Checker { skips_forward: self.skips_forward, step, tolerance, epsilon, rng }
            .check(&on_floats, &x, self.order, "f", 0.0)
    }
}

struct Checker {
    skips_forward: bool,
    step: f64,
    tolerance: f64,
    epsilon: f64,
    rng: Rng,
}

/// Roundings that a function may suffer, in units of its type's epsilon.
const ROUNDINGS: f64 = 16.0;

impl Checker {
    fn random_like(&mut self, like: &Leaves) -> Leaves {
        like.map_leaves(|x| self.rng.normal(x.shape()).cast(x.dtype()).on(x.device()))
    }

    /// Checks the first derivatives of `f`, and then each of those as a function in turn.
    /// `scale` is the size of the lower orders, whose rounding remains where `f` cancels.
    fn check(
        &mut self,
        f: Function,
        x: &Leaves,
        order: usize,
        name: &str,
        scale: f64,
    ) -> Result<()> {
        if order == 0 {
            return Ok(());
        }
        let (y, pullback) = vjp(f, x)?;
        let dx = x.try_map_leaves(|_, x| {
            let size = Some(largest(&x.cast(DType::F64))?).filter(|size| size.is_normal());
            Ok((size.unwrap_or(1.0) * self.rng.normal(x.shape())).cast(x.dtype()).on(x.device()))
        })?;
        let dy = self.random_like(&y);
        let moved = |by: f64| f(&x.zip_leaves(&dx, |x, dx| x + by * dx)?).map(|y| doubles(&y));
        let difference = (moved(self.step)? - moved(-self.step)?) / (2.0 * self.step);
        let scale = scale.max(largest(&doubles(&y))?).max(largest(&difference)?);
        let rounding = ROUNDINGS * self.epsilon * scale / self.step;
        let allowed = self.tolerance * (difference.abs() + largest(&difference)?) / 2.0 + rounding;

        let (forward, reverse) = (format!("jvp({name})"), format!("vjp({name})"));
        if !self.skips_forward {
            compare(&forward, &doubles(&jvp(f, x, &dx)?.1), &difference, &allowed)?;
        }
        let [seed, projected] = [doubles(&dy), doubles(&pullback.call(&dy)?) * doubles(&dx)];
        compare(
            &reverse,
            &projected.sum(..),
            &(&seed * difference).sum(..),
            &(seed * allowed).norm(..),
        )?;

        // The seeds vary too, so that the next order checks the rules' linear parts.
        if !self.skips_forward {
            let pushed =
                |both: &Leaves| Ok(jvp(f, &both[..x.len()].to_vec(), &both[x.len()..].to_vec())?.1);
            self.check(&pushed, &[&x[..], &dx].concat(), order - 1, &forward, scale)?;
        }
        let pulled =
            |both: &Leaves| vjp(f, &both[..x.len()].to_vec())?.1.call(&both[x.len()..].to_vec());
        self.check(&pulled, &[&x[..], &dy].concat(), order - 1, &reverse, scale)
    }
}

/// All the elements, as one vector of `f64`.
fn doubles(leaves: &Leaves) -> Tensor {
    let vectors = leaves.iter().map(|x| x.on(Device::Cpu).cast(DType::F64).flatten_from(0));
    luxel_core::concat(vectors.chain([Tensor::zeros([0], DType::F64)]), 0)
}

fn largest(x: &Tensor) -> Result<f64> {
    Ok(x.to_vec::<f64>()?.into_iter().fold(0.0, |largest, x| x.abs().max(largest)))
}

fn compare(name: &str, got: &Tensor, expected: &Tensor, allowed: &Tensor) -> Result<()> {
    for ((got, expected), allowed) in got
        .to_vec::<f64>()?
        .into_iter()
        .zip(expected.to_vec::<f64>()?)
        .zip(allowed.to_vec::<f64>()?)
    {
        ensure!(
            (got - expected).abs() <= allowed,
            Check,
            "check_derivatives: {name} gives {got:e} where finite differences give {expected:e}, within {allowed:.1e}"
        );
    }
    Ok(())
}
