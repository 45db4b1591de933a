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
//! allocated for it. The message of every error begins with the file's path.

mod archive;
pub(crate) mod checkpoint;
mod contents;
mod header;
mod load;
mod read;
mod save;

pub use load::{LoadOptions, Report, load, load_model};
pub use read::{read, read_params};
pub use save::{Precision, SaveOptions, save, save_model};
