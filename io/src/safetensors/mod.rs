//! Safetensors, the format in which PyTorch and model hubs exchange weights.
//!
//! A tensor's name in the file is its dotted path in the tree. [`save`] and [`load`] take any tree;
//! [`save_model`] and [`load_model`] put parameters and state under one namespace, like PyTorch's
//! `state_dict`. [`SaveOptions`] and [`LoadOptions`] do the same with other names, half precision
//! or a part of a model. [`read`] and [`read_params`] need no template.
//!
//! ```
//! use luxel_core::{Params, State, Tensor, Tree};
//! use luxel_io::safetensors;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.safetensors");
//! let ps = Params::new().with("norm.weight", Tensor::from([1.0, 2.0]));
//! let st = State::new().with("norm.running_mean", Tensor::from([0.5, 0.0]));
//! safetensors::save_model(&path, &ps, &st)?;
//! assert!(safetensors::read(&path)?.keys().eq(["norm.running_mean", "norm.weight"]));
//!
//! let (new_ps, new_st) = (ps.clone(), st.clone()).map_leaves(Tensor::zeros_like);
//! assert_eq!(safetensors::load_model(&path, &new_ps, &new_st)?, (ps, st));
//! # Ok::<(), luxel_core::Error>(())
//! ```
//!
//! Every size and offset that a file declares is checked against its length before anything is
//! allocated for it. The message of every error begins with the file's path, if there is one.
//!
//! # Bytes
//!
//! [`LoadOptions::load_from_bytes`], [`LoadOptions::load_model_from_bytes`], [`read_from_bytes`] and
//! [`read_params_from_bytes`] take a file's contents, such as `include_bytes!` gives. The bytes need
//! no alignment, and are copied. [`SaveOptions`] makes such bytes.
//!
//! ```
//! use luxel_core::{Params, Tensor};
//! use luxel_io::safetensors::{SaveOptions, read_params_from_bytes};
//!
//! let ps = Params::new().with("weight", Tensor::from([1.0, 2.0]));
//! let bytes = SaveOptions::new().save_to_bytes(&ps)?;
//! assert_eq!(read_params_from_bytes(&bytes)?, ps);
//! # Ok::<(), luxel_core::Error>(())
//! ```
//!
//! # Shards
//!
//! Whatever reads a path here also takes that of an index, such as `model.safetensors.index.json`,
//! and reads the files in its `weight_map` as one. Their paths must be relative and without `..`,
//! and each must hold just the tensors that the index gives it. Symbolic links are followed.

mod archive;
pub(crate) mod checkpoint;
mod contents;
mod header;
mod index;
mod load;
mod origin;
mod read;
mod save;
mod shards;
mod weights;

pub use load::{LoadOptions, Report, load, load_model};
pub use read::{read, read_from_bytes, read_params, read_params_from_bytes};
pub use save::{Precision, SaveOptions, save, save_model};
