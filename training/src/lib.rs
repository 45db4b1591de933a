//! Losses, optimisers, data loading, and the compiled [`Trainer`] and [`Predictor`].
//!
//! ```
//! use luxel_ad::grad;
//! use luxel_core::Tensor;
//! use luxel_training::{Adam, mse};
//!
//! let (x, y) = (Tensor::from([1.0, 2.0]), Tensor::from([3.0, 6.0]));
//! let mut slope = Tensor::from(0.0);
//! let mut adam = Adam::new(0.1).setup(&slope);
//! for _ in 0..300 {
//!     let gradient = grad(|slope| mse(&(slope * &x), &y), &slope)?;
//!     adam.update(&mut slope, &gradient)?;
//! }
//! assert!((slope.item()? - 3.0).abs() < 1e-5);
//! # Ok::<(), luxel_core::Error>(())
//! ```

#![forbid(unsafe_code)]

mod adam;
mod finite;
mod gradient;
mod loader;
mod loss;
mod minimise;
mod objective;
mod predictor;
mod trainer;

pub use adam::{Adam, Optimiser};
pub use loader::DataLoader;
pub use loss::{
    Loss, Reduction, binary_cross_entropy, cross_entropy, huber, kl_divergence, mae, mse,
    relative_l2,
};
pub use minimise::{Bfgs, Lbfgs, Minimiser, MinimiserReport, QuasiNewton, StopReason};
pub use objective::{Outcome, supervised};
pub use predictor::Predictor;
pub use trainer::Trainer;
