//! Writing trees.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::path::Path;

use luxel_core::internal::{TensorInternals, describe_leaf};
use luxel_core::{Error, ErrorKind, Params, Result, State, Tensor, Tree};
use safetensors::tensor::TensorInfo;

use super::contents::{Leaf, Rename, check_distinct, leaves_of, leaves_of_both, renamed};
use super::header::{Header, Notes, dtype_of};
use crate::encoding::Encoding;
use crate::file::{naming, replace};
use crate::memory;

/// Saves a tree's tensors, from any device, each under its path and in its own type.
///
/// The file is replaced all at once: after an error or a crash, the old one is still whole. A view
/// is saved as its values, and a tied parameter under each of its names.
///
/// # Errors
///
/// If the file cannot be written, two tensors have the same path, or one has no values, as while
/// it is being compiled.
pub fn save(path: impl AsRef<Path>, tree: &(impl Tree + 'static)) -> Result<()> {
    SaveOptions::new().save(path, tree)
}

/// Saves parameters and state under one namespace, as PyTorch's `state_dict` has them.
///
/// # Errors
///
/// Those of [`save`], which include a path that is in both trees.
pub fn save_model(path: impl AsRef<Path>, ps: &Params, st: &State) -> Result<()> {
    SaveOptions::new().save_model(path, ps, st)
}

/// The type in which floats are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Half precision: 11 significant bits, and magnitudes up to 65504.
    F16,
    /// Brain floats: 8 significant bits, and the range of `f32`.
    BF16,
    /// Single precision.
    F32,
    /// Double precision.
    F64,
}

/// [`save`] and [`save_model`], in another precision, under other names, or to bytes.
///
/// ```
/// use luxel_core::{Params, Tensor};
/// use luxel_io::safetensors::{self, Precision, SaveOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// let ps = Params::new().with("weight", Tensor::from([1.001_f32]));
/// let options = SaveOptions::new().rename(|path| Some(format!("fc.{path}")));
/// options.precision(Precision::BF16).save(&path, &ps)?;
/// assert_eq!(safetensors::read(&path)?["fc.weight"].item()?, 1.0);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Default)]
pub struct SaveOptions<'a> {
    precision: Option<Precision>,
    rename: Option<Rename<'a>>,
}

impl<'a> SaveOptions<'a> {
    /// Every tensor under its own path and in its own type.
    pub fn new() -> Self {
        Self::default()
    }

    /// Rounds all floats to the nearest in this precision. Other types stay as they are.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Maps each path in the tree to its name in the file, or to `None` to leave it out.
    #[must_use]
    pub fn rename(self, rename: impl Fn(&str) -> Option<String> + 'a) -> Self {
        Self { rename: Some(Box::new(rename)), ..self }
    }

    /// [`save`], with these options.
    ///
    /// # Errors
    ///
    /// Those of [`save`], and a finite number that is too large for the precision.
    pub fn save(&self, path: impl AsRef<Path>, tree: &(impl Tree + 'static)) -> Result<()> {
        let path = path.as_ref();
        naming(path, || self.write_tree(tree, |draft| draft.write(path)))
    }

    /// [`save_model`], with these options.
    ///
    /// # Errors
    ///
    /// Those of [`save_model`], and a finite number that is too large for the precision.
    pub fn save_model(&self, path: impl AsRef<Path>, ps: &Params, st: &State) -> Result<()> {
        let path = path.as_ref();
        naming(path, || self.write_model(ps, st, |draft| draft.write(path)))
    }

    /// The bytes of the file that [`save`](Self::save) would write.
    ///
    /// # Errors
    ///
    /// Those of [`save`](Self::save) that are not the disk's, and too little memory.
    pub fn save_to_bytes(&self, tree: &(impl Tree + 'static)) -> Result<Vec<u8>> {
        self.write_tree(tree, |draft| draft.to_bytes())
    }

    /// The bytes of the file that [`save_model`](Self::save_model) would write.
    ///
    /// # Errors
    ///
    /// Those of [`save_model`](Self::save_model) that are not the disk's, and too little memory.
    pub fn save_model_to_bytes(&self, ps: &Params, st: &State) -> Result<Vec<u8>> {
        self.write_model(ps, st, |draft| draft.to_bytes())
    }

    fn write_tree<T>(
        &self,
        tree: &(impl Tree + 'static),
        output: impl FnOnce(&Draft) -> Result<T>,
    ) -> Result<T> {
        self.write(leaves_of(tree), paths_of(tree), output)
    }

    fn write_model<T>(
        &self,
        ps: &Params,
        st: &State,
        output: impl FnOnce(&Draft) -> Result<T>,
    ) -> Result<T> {
        self.write(leaves_of_both(ps, st), [paths_of(ps), paths_of(st)].concat(), output)
    }

    fn write<T>(
        &self,
        mut leaves: Vec<Leaf>,
        paths: Vec<String>,
        output: impl FnOnce(&Draft) -> Result<T>,
    ) -> Result<T> {
        let rename = |name: &String| renamed(self.rename.as_ref(), name);
        for leaf in &mut leaves {
            leaf.names = leaf.names.iter().filter_map(rename).collect();
        }
        let order = paths.iter().filter_map(rename).collect();
        check_distinct(&leaves)?;
        output(&self.draft(&leaves, Notes { order, ..Notes::default() })?)
    }

    pub(super) fn draft<'l>(&self, leaves: &'l [Leaf], notes: Notes) -> Result<Draft<'l>> {
        let entries = self.entries(leaves)?;
        Ok(Draft { header: Header::new(lay_out(&entries)?, &with_marks(notes, leaves))?, entries })
    }

    /// The widest types come first, which aligns every tensor for readers that map the file.
    fn entries<'l>(&self, leaves: &'l [Leaf]) -> Result<Vec<Entry<'l>>> {
        let mut entries = Vec::new();
        for Leaf { names, tensor, .. } in leaves {
            let encoding = match self.precision.filter(|_| tensor.dtype().is_float()) {
                Some(Precision::F16) => Encoding::F16,
                Some(Precision::BF16) => Encoding::BF16,
                Some(Precision::F32) => Encoding::F32,
                Some(Precision::F64) => Encoding::F64,
                None => Encoding::of(tensor.dtype())?,
            };
            entries.extend(names.iter().map(|name| Entry { name, tensor, encoding }));
        }
        entries.sort_by_key(|entry| Reverse(entry.encoding.size()));
        Ok(entries)
    }
}

impl fmt::Debug for SaveOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SaveOptions").field("precision", &self.precision).finish_non_exhaustive()
    }
}

/// A file that is laid out but not yet written.
pub(super) struct Draft<'a> {
    pub header: Header,
    entries: Vec<Entry<'a>>,
}

impl Draft<'_> {
    pub fn write_data(&self, writer: &mut dyn Write) -> Result<()> {
        self.entries.iter().try_for_each(|Entry { name, tensor, encoding }| {
            encoding.write(writer, tensor).map_err(|error| error.during(describe_leaf(name)))
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let header = self.header.to_bytes()?;
        replace(path, |writer| {
            writer.write_all(&header)?;
            self.write_data(writer)
        })
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = self.header.to_bytes()?;
        let data_len = self.header.tensors.values().map(|info| info.data_offsets.1).max();
        memory::reserve(&mut bytes, data_len.unwrap_or(0))?;
        self.write_data(&mut bytes)?;
        Ok(bytes)
    }
}

struct Entry<'a> {
    name: &'a str,
    tensor: &'a Tensor,
    encoding: Encoding,
}

fn lay_out(entries: &[Entry]) -> Result<BTreeMap<String, TensorInfo>> {
    let (mut tensors, mut start) = (BTreeMap::new(), 0);
    for &Entry { name, tensor, encoding } in entries {
        let end = tensor.len().checked_mul(encoding.size()).and_then(|len| len.checked_add(start));
        let end = end.ok_or_else(|| {
            let message = format!("{} is too large: {}", describe_leaf(name), tensor.spec());
            Error::new(ErrorKind::Memory, message)
        })?;
        let (dtype, shape) = (dtype_of(encoding), tensor.shape().to_vec());
        tensors.insert(name.to_owned(), TensorInfo { dtype, shape, data_offsets: (start, end) });
        start = end;
    }
    Ok(tensors)
}

/// A tree's paths in order. A walk skips aliases, so only a lone `Params` can tell their places.
fn paths_of(tree: &(impl Tree + 'static)) -> Vec<String> {
    let ps = (tree as &dyn Any).downcast_ref::<Params>();
    let leaves = ps.map_or_else(|| tree.named_leaves(), |ps| ps.untied().named_leaves());
    leaves.into_iter().map(|(path, _)| path).collect()
}

fn with_marks(mut notes: Notes, leaves: &[Leaf]) -> Notes {
    for leaf in leaves {
        if let Some((name, aliases)) = leaf.names.split_first() {
            notes.ties.extend(aliases.iter().map(|alias| (alias.clone(), name.clone())));
            notes.frozen.extend(leaf.is_frozen.then(|| name.clone()));
        }
    }
    notes
}
