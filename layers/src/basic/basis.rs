//! Polynomial and trigonometric basis functions.

use luxel_core::{Params, Result, State, Tensor, ensure, stack};

use crate::leaf::{Leaf, expect_floats, forward_in_f32, leaf_layers};

/// The first n functions of a family, at each element.
///
/// The polynomials come from their recurrences, so they and all their derivatives are right at 0,
/// at ±1 and beyond. They grow fast outside [−1, 1], so scale the input, as
/// [`InputScaling::from_ranges`](crate::InputScaling::from_ranges) does.
///
/// - Input floats of any shape; output `[.., n]`. A [`Dense`](crate::Dense) after it learns the
///   coefficients of a series.
/// - No parameters or state.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::*;
/// let layer = Basis::chebyshev(4);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([0.5, 2.0]), &ps, &st)?;
/// assert_eq!(y, Tensor::from([[1.0, 0.5, -0.5, -1.0], [1.0, 2.0, 7.0, 26.0]]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Basis {
    family: Family,
    count: usize,
}

#[derive(Clone, Copy, Debug)]
enum Family {
    Chebyshev,
    Legendre,
    Polynomial,
    Sin,
    Cos,
    Fourier,
}

impl Basis {
    /// T₀(x), …, Tₙ₋₁(x): the Chebyshev polynomials of the first kind.
    pub fn chebyshev(n: usize) -> Self {
        Self { family: Family::Chebyshev, count: n }
    }

    /// P₀(x), …, Pₙ₋₁(x): the Legendre polynomials.
    pub fn legendre(n: usize) -> Self {
        Self { family: Family::Legendre, count: n }
    }

    /// 1, x, …, xⁿ⁻¹.
    pub fn polynomial(n: usize) -> Self {
        Self { family: Family::Polynomial, count: n }
    }

    /// sin x, sin 2x, …, sin nx.
    pub fn sin(n: usize) -> Self {
        Self { family: Family::Sin, count: n }
    }

    /// cos x, cos 2x, …, cos nx.
    pub fn cos(n: usize) -> Self {
        Self { family: Family::Cos, count: n }
    }

    /// sin(x/2), cos x, sin(3x/2), cos 2x, …, as in Boltz.jl. With a constant, these are a basis on
    /// [−π, π] for functions that need not be periodic there: their common period is 4π. For a
    /// period of 2π, use [`sin`](Self::sin) and [`cos`](Self::cos).
    pub fn fourier(n: usize) -> Self {
        Self { family: Family::Fourier, count: n }
    }
}

impl Leaf for Basis {
    fn label(&self) -> String {
        format!("Basis({:?}, {})", self.family, self.count)
    }

    fn forward(&self, x: &Tensor, ps: &Params, st: &mut State) -> Result<Tensor> {
        if x.dtype().is_half() {
            return forward_in_f32(self, x, ps, st);
        }
        ensure!(self.count > 0, Config, "needs at least one function, got 0");
        expect_floats(x)?;
        let mut terms: Vec<Tensor> = Vec::new();
        for i in 0..self.count {
            let k = i as f64;
            terms.push(match self.family {
                Family::Sin => ((k + 1.0) * x).sin(),
                Family::Cos => ((k + 1.0) * x).cos(),
                Family::Fourier if i.is_multiple_of(2) => ((k + 1.0) / 2.0 * x).sin(),
                Family::Fourier => ((k + 1.0) / 2.0 * x).cos(),
                _ if i == 0 => x.ones_like(),
                _ if i == 1 => x.clone(),
                Family::Polynomial => x * &terms[i - 1],
                Family::Chebyshev => 2.0 * x * &terms[i - 1] - &terms[i - 2],
                Family::Legendre => {
                    ((2.0 * k - 1.0) * x * &terms[i - 1] - (k - 1.0) * &terms[i - 2]) / k
                }
            });
        }
        Ok(stack(terms, x.rank()))
    }
}

leaf_layers!(Basis);
