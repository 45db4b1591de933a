//! Checkpoints: any tree, restored exactly or not at all.
//!
//! A checkpoint is a safetensors file with a format version and a checksum. A trainer, a loader and
//! a generator are trees, so a tuple or a derived struct of them is a whole run.
//!
//! ```
//! use luxel_core::{Params, Rng, Tensor};
//! use luxel_io::checkpoint;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("run.safetensors");
//! let start = (Params::new().with("w", Tensor::from(1.0)), Rng::new(0));
//! let (mut ps, mut rng) = start.clone();
//! ps.freeze("w")?;
//! rng.uniform([5]);
//! checkpoint::save(&path, &(ps, rng.clone()))?;
//!
//! let (ps, mut resumed) = checkpoint::load(&path, &start)?;
//! assert!(ps.is_frozen("w") && resumed.uniform([5]) == rng.uniform([5]));
//! # Ok::<(), luxel_core::Error>(())
//! ```

pub use crate::safetensors::checkpoint::{load, save};
