//! Noticing residuals that are square only because a vector `[n]` met a column `[n, 1]`.
//!
//! Square residuals are often right, as in a matrix factorisation. But if they are every prediction minus every
//! measurement, scaled at most by row or by column, then the best fit is the same average for each prediction.
//! Only that form is refused.

use std::collections::{HashMap, HashSet};

use luxel_core::extend::{Equation, Trace, Value};
use luxel_core::{DType, Tensor};

/// What a square matrix was broadcast from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Vector,
    Column,
    /// A scalar, or a row `[1, n]`, which shows that the user means to broadcast.
    Other,
}

struct Origins<'a> {
    equations: HashMap<usize, Equation<'a>>,
    /// The values that depend on the trace's first input.
    fitted: HashSet<usize>,
}

/// Whether square residuals, traced with the unknowns as the first input, have that form.
pub fn is_crossed(residuals: &Trace) -> bool {
    let fitted = HashSet::from([residuals.inputs()[0].id()]);
    let mut origins = Origins { equations: HashMap::new(), fitted };
    for equation in residuals.equations() {
        let is_fitted = equation.inputs().iter().any(|input| origins.fitted.contains(&input.id()));
        for output in equation.outputs() {
            origins.equations.insert(output.id(), equation);
            origins.fitted.extend(is_fitted.then_some(output.id()));
        }
    }
    origins.is_crossed(residuals.outputs()[0])
}

impl Origins<'_> {
    fn is_crossed(&self, value: Value) -> bool {
        let Some(equation) = self.equations.get(&value.id()) else { return false };
        let is_scaled = |r, scale| self.source(scale).is_some() && self.is_crossed(r);
        match (equation.name().as_str(), &equation.inputs()[..]) {
            ("add" | "sub", &[a, b]) => {
                let sources = [a, b].map(|side| self.source(side));
                sources.contains(&Some(Source::Vector))
                    && sources.contains(&Some(Source::Column))
                    && self.fitted.contains(&a.id()) != self.fitted.contains(&b.id())
            }
            ("mul", &[a, b]) => is_scaled(a, b) || is_scaled(b, a),
            ("div", &[r, scale]) => is_scaled(r, scale),
            ("neg", &[r]) => self.is_crossed(r),
            _ => false,
        }
    }

    fn source(&self, value: Value) -> Option<Source> {
        if let Some(matrix) = value.constant() {
            return source_of_constant(matrix);
        }
        let equation = self.equations.get(&value.id()).filter(|it| it.name() == "broadcast_to")?;
        Some(match *equation.inputs()[0].shape() {
            [len] if len > 1 => Source::Vector,
            [len, 1] if len > 1 => Source::Column,
            _ => Source::Other,
        })
    }
}

/// A captured tensor is broadcast before the trace sees it, so only its values tell.
fn source_of_constant(matrix: &Tensor) -> Option<Source> {
    let (values, n) = (matrix.cast(DType::F64).to_vec::<f64>().ok()?, matrix.shape()[0]);
    let repeats = |first: &dyn Fn(usize) -> usize| {
        (0..values.len()).all(|i| values[i].to_bits() == values[first(i)].to_bits())
    };
    match (repeats(&|i| i % n), repeats(&|i| i - i % n)) {
        (true, true) => Some(Source::Other),
        (true, false) => Some(Source::Vector),
        (false, true) => Some(Source::Column),
        (false, false) => None,
    }
}
