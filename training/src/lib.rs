//! Losses, optimisers, data loading, and the compiled [`Trainer`] and [`Predictor`].
//!
//! ```
//! use luxel_ad::grad;
//! use luxel_core::Tensor;
//! use luxel_training::{Adam, IntoRecipe, mse};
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

mod data;
mod distributed;
mod finite;
mod fit;
mod gradient;
mod labels;
mod loss;
mod metrics;
mod minimise;
mod objective;
mod optimiser;
mod predictor;
mod runner;
mod trainer;

pub use data::{
    DataLoader, Dataset, Padded, Sequences, SlidingWindows, k_folds, map_chunks, mean_over_chunks,
    select_samples, shuffle_samples, split_samples,
};
pub use distributed::World;
pub use fit::{Fit, FitEvent, History, Plateau};
pub use loss::{
    CtcOptions, Loss, Reduction, binary_cross_entropy, cross_entropy, ctc_loss, huber,
    kl_divergence, mae, mse, relative_l2,
};
pub use metrics::accuracy;
pub use minimise::{Bfgs, Lbfgs, Minimiser, MinimiserReport, QuasiNewton, StopReason};
pub use objective::{Outcome, supervised};
pub use optimiser::{
    AdaBelief, AdaDelta, AdaGrad, AdaMax, Adam, AdamW, AmsGrad, ClipGrad, ClipNorm, Descent,
    IntoRecipe, Lion, Momentum, NAdam, Nesterov, OAdam, Optimiser, RAdam, Recipe, RmsProp, Rprop,
    Schedule, SignDecay, UpdateRule, UpdateStep, WeightDecay,
};
pub use predictor::Predictor;
pub use trainer::Trainer;
