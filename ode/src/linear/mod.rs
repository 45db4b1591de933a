//! The linear systems of implicit steps. A singular one gives results that are not finite, so that the
//! step is tried again.

mod banded;
mod pattern;
mod small;

use std::sync::Arc;

use banded::Banded;
use luxel_ad::extend::sparsity;
use luxel_ad::{jvp, vmap};
use luxel_core::extend::{has_values, is_exporting};
use luxel_core::{Result, Tensor};
use luxel_device_utils::Transfer;
use pattern::Pattern;
use small::Small;

/// A system up to this size is solved element by element, which runs along the SIMD lanes.
const MAX_SMALL: usize = 6;

pub enum Factors {
    Small(Small),
    Banded(Banded),
    /// The compiler factors it once for all its solves.
    #[cfg(feature = "linalg")]
    Dense(Tensor),
}

impl Factors {
    /// Of A − hJ, where A is the matrix of a linear function, and J the Jacobian of `f` at a vector. An element of
    /// J that is not finite counts as zero, which the method's error estimate makes up for.
    pub fn new(
        linear: impl Fn(&Tensor) -> Result<Tensor>,
        (h, f): (&Tensor, impl Fn(&Tensor) -> Result<Tensor>),
        y: &Tensor,
    ) -> Result<Self> {
        let size = y.len();
        // Where there are values, the function may branch on them.
        // A band is factored in plain Rust, which cannot be exported.
        let rows = (size > MAX_SMALL && !has_values(y) && !is_exporting())
            .then(|| sparsity(|y| Ok(linear(y)? + f(y)?), y));
        let pattern = rows.transpose()?.flatten().and_then(Pattern::banded);
        let seeds =
            pattern.as_ref().map_or_else(|| Ok(Tensor::eye(size, y.dtype())), Pattern::seeds)?;
        let seeds = seeds.cast(y.dtype()).to_device(&y.device())?;
        let pushforward = luxel_ad::linearize(f, y)?.1;
        let column = |seed: &Tensor| {
            let slope = pushforward.call(seed)?;
            Ok(jvp(&linear, y, seed)?.1 - h * slope.is_finite().select(&slope, 0.0))
        };
        if size <= MAX_SMALL {
            return Ok(Self::Small(Small::new(
                &seeds.unstack(0).iter().map(column).collect::<Result<Vec<_>>>()?,
            )));
        }
        let columns = vmap(column, &seeds)?;
        match pattern {
            #[cfg(feature = "linalg")]
            None => Ok(Self::Dense(columns.transpose())),
            pattern => {
                Banded::new(Arc::new(pattern.unwrap_or_else(|| Pattern::full(size))), columns)
                    .map(Self::Banded)
            }
        }
    }

    pub fn solve(&self, side: &Tensor) -> Result<Tensor> {
        match self {
            Self::Small(factors) => Ok(factors.solve(side)),
            Self::Banded(factors) => factors.solve(side),
            #[cfg(feature = "linalg")]
            Self::Dense(matrix) => Ok(matrix.solve(&side.unsqueeze(1))?.squeeze(1)),
        }
    }
}
