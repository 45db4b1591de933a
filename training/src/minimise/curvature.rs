//! What a minimiser has learnt of the curvature, and the steps that it proposes.

use luxel_core::internal::counted;
use luxel_core::{DType, Result, Tensor, Tree, ensure};

use super::dense::Dense;
use super::limited;
use super::method::Method;
use super::pair::Pair;
use super::vector::{dot, norm, scaled};

const USE_LBFGS: &str = "use L-BFGS (`Lbfgs`), whose memory is linear in the parameters";

/// The inverse Hessian H. It is held in tensors, so that it can be saved like any tree.
#[derive(Clone, Tree)]
pub struct Curvature {
    #[tree(skip)]
    method: Method,
    /// A ring of pairs for L-BFGS, and otherwise the parts of a `Dense`.
    values: Tensor,
    /// How many pairs have been learnt since H was a multiple of the identity.
    pairs: Tensor,
    /// y·s / y·y for the last pair: the multiple of the identity that fits it best.
    scale: Tensor,
    /// How much the last step lowered the loss.
    decrease: Tensor,
}

/// A direction, and the multiple of it to try first.
pub struct Proposal {
    pub direction: Vec<f64>,
    pub length: f64,
}

impl Curvature {
    /// The identity, for `n` parameters.
    pub fn new(method: Method, n: usize) -> Result<Self> {
        let advice = match method {
            Method::Limited { history } => {
                ensure!(history > 0, Config, "L-BFGS needs a history of at least one step, got 0");
                "shorten the history"
            }
            Method::Dense { memory_limit, .. } => {
                let bytes = 8 * Dense::triangle_len(n);
                ensure!(
                    bytes <= memory_limit as u128,
                    Memory,
                    "dense BFGS needs {bytes} bytes for {n} parameters, over its memory_limit of {memory_limit}; {USE_LBFGS}"
                );
                USE_LBFGS
            }
        };
        let (len, mut values) = (stored_len(method, n), Vec::new());
        ensure!(
            usize::try_from(len).is_ok_and(|len| values.try_reserve_exact(len).is_ok()),
            Memory,
            "cannot allocate {} bytes for the curvature of {n} parameters; {advice}",
            len.saturating_mul(8)
        );
        values.resize(len as usize, 0.0);
        clear(method, &mut values, n, 1.0);
        let (pairs, scale, decrease) = (0_i64.into(), 1.0.into(), 0.0.into());
        Ok(Self { method, values: values.into(), pairs, scale, decrease })
    }

    pub fn method(&self) -> Method {
        self.method
    }

    /// The quasi-Newton step −Hg, unless H has learnt nothing.
    pub fn propose(&mut self, gradient: &[f64]) -> Result<Option<Proposal>> {
        let (pairs, n) = (self.pairs()?, gradient.len());
        if pairs == 0 {
            return Ok(None);
        }
        let downhill = scaled(-1.0, gradient);
        Ok(Some(match self.method {
            Method::Limited { history } => {
                let scale = self.scale.item()?;
                let product =
                    |ring: &mut _| limited::product(ring, pairs % history, scale, &downhill);
                Proposal { direction: self.edit(n, product)?, length: 1.0 }
            }
            Method::Dense { update, .. } => {
                let direction =
                    self.edit(n, |values| Dense::new(values, n).product(update, &downhill))?;
                // Expect the last decrease again (Nocedal and Wright, equation 3.60).
                let length = 2.02 * self.decrease.item()? / dot(&downhill, &direction);
                Proposal { direction, length: if length > 0.0 { length.min(1.0) } else { 1.0 } }
            }
        }))
    }

    /// The step that H would propose after a `restart`. Nothing gives its size, so it has length one.
    pub fn propose_downhill(&self, gradient: &[f64]) -> Result<Proposal> {
        let direction = scaled(-self.scale.item()?, gradient);
        Ok(Proposal { length: norm(&direction).recip(), direction })
    }

    /// Makes H a multiple of the identity.
    pub fn restart(&mut self, n: usize) -> Result<()> {
        let (method, scale) = (self.method, self.scale.item()?);
        self.pairs = 0_i64.into();
        self.edit(n, |values| clear(method, values, n, scale))
    }

    /// Takes in a step that lowered the loss by `decrease`.
    pub fn learn(&mut self, pair: &Pair, decrease: f64) -> Result<()> {
        self.decrease = decrease.into();
        let (squares, size) = (dot(pair.y, pair.y), || norm(pair.y));
        let scale =
            if squares.is_normal() { pair.met / squares } else { pair.met / size() / size() };
        // After a step that met no positive curvature, H would not be positive definite.
        if ![scale, pair.expected].iter().all(|x| *x > 0.0 && x.is_finite()) {
            return Ok(());
        }
        let (pairs, n) = (self.pairs()?, pair.s.len());
        let (method, slot_len) = (self.method, Pair::stored_len(n));
        self.edit(n, |values| match method {
            Method::Limited { history } => {
                pair.write(&mut values[pairs % history * slot_len..][..slot_len])
            }
            Method::Dense { .. } => Dense::new(values, n).update(pair),
        })?;
        (self.pairs, self.scale) = ((pairs as i64).saturating_add(1).into(), scale.into());
        Ok(())
    }

    fn pairs(&self) -> Result<usize> {
        Ok(self.pairs.item()? as usize)
    }

    /// Lends the values, which are copied only if they are shared, or were moved or cast. If that
    /// fails they become zeros, which propose no descent and so lead to a restart.
    fn edit<T>(&mut self, n: usize, f: impl FnOnce(&mut [f64]) -> T) -> Result<T> {
        let len = self.values.len();
        ensure!(
            len as u128 == stored_len(self.method, n),
            Shape,
            "a curvature of {} does not fit {}; make a new minimiser",
            counted(len, "number"),
            counted(n, "parameter")
        );
        let zeros = Tensor::zeros([len], DType::F64);
        let values = std::mem::replace(&mut self.values, zeros).cast(DType::F64);
        let mut array = values.into_ndarray::<f64>()?;
        let result = f(array.as_slice_mut().expect("into_ndarray gives row-major order"));
        self.values = array.into();
        Ok(result)
    }
}

fn stored_len(method: Method, n: usize) -> u128 {
    match method {
        Method::Limited { history } => history as u128 * Pair::stored_len(n) as u128,
        Method::Dense { .. } => Dense::stored_len(n),
    }
}

fn clear(method: Method, values: &mut [f64], n: usize, scale: f64) {
    values.fill(0.0);
    if let Method::Dense { .. } = method {
        Dense::new(values, n).set_diagonal(n, scale);
    }
}
