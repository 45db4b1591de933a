//! Loading a file into a tree of the right shape.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use luxel_core::internal::{TensorInternals, describe_leaf};
use luxel_core::{DType, Error, ErrorKind, Params, Result, State, Tensor, Tree};
use safetensors::Dtype;

use super::contents::{Leaf, Rename, check_distinct, leaves_of, leaves_of_both, renamed};
use super::header::{Header, encoding_of};
use super::origin::Origin;
use super::weights::{Weights, check_tied};
use crate::encoding::convert;

/// The template, with each tensor replaced by the file's tensor of the same name.
///
/// Each takes the type and the device of the one that it replaces: any float loads into `f32` or
/// `f64`, and any integer into `i64`. Ties and freezes are the template's, and one name of a tied
/// parameter is enough. The path may also be that of a [sharded model's index](super#shards).
///
/// # Errors
///
/// If the file cannot be read or is not valid. If it does not fit the template: one error lists
/// every name that is missing, is extra, or has another shape or kind of element, and no tensor is
/// read. If tied names have different values, or a number is too large for the template's type.
pub fn load<T: Tree>(path: impl AsRef<Path>, template: &T) -> Result<T> {
    Ok(LoadOptions::new().load(path, template)?.0)
}

/// Loads parameters and state from one namespace, as PyTorch's `state_dict` has them. The mode is
/// the template's.
///
/// # Errors
///
/// Those of [`load`], and a path that is in both trees.
pub fn load_model(path: impl AsRef<Path>, ps: &Params, st: &State) -> Result<(Params, State)> {
    Ok(LoadOptions::new().load_model(path, ps, st)?.0)
}

/// What a partial load left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The template's paths that are not in the file, and so kept their values.
    pub missing: Vec<String>,
    /// The file's names, after renaming, that are not in the template.
    pub unused: Vec<String>,
}

/// [`load`] and [`load_model`], under other names, for a part of a model, or from bytes.
///
/// ```
/// use luxel_core::{Params, Tensor};
/// use luxel_io::safetensors::{self, LoadOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// safetensors::save(&path, &Params::new().with("module.body", Tensor::from(1.0)))?;
///
/// let new = Params::new().with("body", Tensor::from(0.0)).with("head", Tensor::from(0.0));
/// let options = LoadOptions::new().rename(|name| Some(name.replace("module.", ""))).partial();
/// let (ps, report) = options.load(&path, &new)?;
/// assert_eq!(ps["body"].item()?, 1.0);
/// assert_eq!(report.missing, ["head"]);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Default)]
pub struct LoadOptions<'a> {
    rename: Option<Rename<'a>>,
    is_partial: bool,
    is_exact: bool,
}

impl<'a> LoadOptions<'a> {
    /// The file and the template must have the same names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Converts no type.
    pub(super) fn exact() -> Self {
        Self { is_exact: true, ..Self::default() }
    }

    /// Maps each name in the file to its path in the template, or to `None` to ignore it.
    #[must_use]
    pub fn rename(self, rename: impl Fn(&str) -> Option<String> + 'a) -> Self {
        Self { rename: Some(Box::new(rename)), ..self }
    }

    /// Puts missing and extra names in the [`Report`] instead of an error. A tensor of another
    /// shape is still an error; [`rename`](Self::rename) can ignore it.
    #[must_use]
    pub fn partial(self) -> Self {
        Self { is_partial: true, ..self }
    }

    /// [`load`], with these options.
    ///
    /// # Errors
    ///
    /// Those of [`load`], and two names that are renamed to one.
    pub fn load<T: Tree>(&self, path: impl AsRef<Path>, template: &T) -> Result<(T, Report)> {
        self.tree_from(Origin::Path(path.as_ref()), template)
    }

    /// [`load_model`], with these options.
    ///
    /// # Errors
    ///
    /// Those of [`load_model`], and two names that are renamed to one.
    pub fn load_model(
        &self,
        path: impl AsRef<Path>,
        ps: &Params,
        st: &State,
    ) -> Result<((Params, State), Report)> {
        self.model_from(Origin::Path(path.as_ref()), ps, st)
    }

    /// [`load`](Self::load), from [a file's bytes](super#bytes).
    ///
    /// # Errors
    ///
    /// Those that a file with these bytes would give.
    pub fn load_from_bytes<T: Tree>(&self, bytes: &[u8], template: &T) -> Result<(T, Report)> {
        self.tree_from(Origin::Bytes(bytes), template)
    }

    /// [`load_model`](Self::load_model), from [a file's bytes](super#bytes).
    ///
    /// # Errors
    ///
    /// Those that a file with these bytes would give.
    pub fn load_model_from_bytes(
        &self,
        bytes: &[u8],
        ps: &Params,
        st: &State,
    ) -> Result<((Params, State), Report)> {
        self.model_from(Origin::Bytes(bytes), ps, st)
    }

    fn tree_from<T: Tree>(&self, origin: Origin, template: &T) -> Result<(T, Report)> {
        let (tensors, report) = origin.open(|weights| self.fill(weights, &leaves_of(template)))?;
        Ok((template.with_leaves(tensors), report))
    }

    fn model_from(
        &self,
        origin: Origin,
        ps: &Params,
        st: &State,
    ) -> Result<((Params, State), Report)> {
        let (tensors, report) =
            origin.open(|weights| self.fill(weights, &leaves_of_both(ps, st)))?;
        Ok(((ps.clone(), st.clone()).with_leaves(tensors), report))
    }

    /// A tensor for each leaf.
    pub(super) fn fill(
        &self,
        weights: &dyn Weights,
        leaves: &[Leaf],
    ) -> Result<(Vec<Tensor>, Report)> {
        check_distinct(leaves)?;
        let mut unused = self.names_by_path(weights.header())?;
        let mut claim = |path: &String| unused.remove(path);
        let matches: Vec<_> = (leaves.iter())
            .map(|leaf| Match { leaf, names: leaf.names.iter().filter_map(&mut claim).collect() })
            .collect();
        let missing = matches.iter().filter(|found| found.names.is_empty());
        let report = Report {
            missing: missing.map(|found| found.leaf.names[0].clone()).collect(),
            unused: unused.into_keys().collect(),
        };
        self.check_fit(weights.header(), &matches, &report)?;
        let tensors = matches.iter().map(|found| found.read(weights));
        Ok((tensors.collect::<Result<_>>()?, report))
    }

    fn names_by_path<'h>(&self, header: &'h Header) -> Result<BTreeMap<String, &'h str>> {
        let mut names = BTreeMap::new();
        for name in header.tensors.keys() {
            let Some(path) = renamed(self.rename.as_ref(), name) else { continue };
            if let Some(other) = names.insert(path.clone(), name.as_str()) {
                let message = format!("{other:?} and {name:?} are both renamed to {path:?}");
                return Err(Error::new(ErrorKind::Structure, message));
            }
        }
        Ok(names)
    }

    fn check_fit(&self, header: &Header, matches: &[Match], report: &Report) -> Result<()> {
        let mut faults = Vec::new();
        if !self.is_partial {
            for (label, names) in [("missing", &report.missing), ("extra", &report.unused)] {
                let fault = |name| (ErrorKind::Structure, format!("{label}: {name:?}"));
                faults.extend(names.iter().map(fault));
            }
        }
        for found in matches {
            faults.extend(
                found.names.iter().filter_map(|name| found.misfit(header, name, self.is_exact)),
            );
        }
        let Some(&(kind, _)) = faults.first() else { return Ok(()) };
        let mut lines: Vec<_> = faults.into_iter().map(|(_, line)| line).collect();
        if !self.is_exact
            && self.rename.is_none()
            && header.metadata.contains_key(super::checkpoint::VERSION_KEY)
        {
            lines.insert(
                0,
                "it is a checkpoint: use checkpoint::load, or LoadOptions::rename for a part"
                    .to_owned(),
            );
        }
        Err(Error::new(kind, format!("the file does not fit the tree:\n  {}", lines.join("\n  "))))
    }
}

impl fmt::Debug for LoadOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadOptions").field("is_partial", &self.is_partial).finish_non_exhaustive()
    }
}

/// A leaf of the template, and the names that the file has for it.
struct Match<'a> {
    leaf: &'a Leaf,
    names: Vec<&'a str>,
}

impl Match<'_> {
    fn misfit(&self, header: &Header, name: &str, is_exact: bool) -> Option<(ErrorKind, String)> {
        let (info, template) = (&header.tensors[name], &self.leaf.tensor);
        let (kind, label) = if info.shape != template.shape() {
            (ErrorKind::Shape, "wrong shape")
        } else if !converts(info.dtype, template.dtype(), is_exact) {
            (ErrorKind::DType, "wrong type")
        } else {
            return None;
        };
        let stored = format!("{} {:?}", info.dtype, info.shape).to_lowercase();
        let wanted = template.spec();
        Some((kind, format!("{label}: {name:?} is {stored} in the file but {wanted} in the tree")))
    }

    fn read(&self, weights: &dyn Weights) -> Result<Tensor> {
        let template = &self.leaf.tensor;
        let Some((&name, others)) = self.names.split_first() else { return Ok(template.clone()) };
        let read = |name| {
            convert(&weights.tensor(name, Some(template.dtype()))?, template.dtype())
                .map_err(|error| error.during(describe_leaf(name)))
        };
        let tensor = read(name)?;
        for &other in others {
            check_tied((name, &tensor), (other, &read(other)?))?;
        }
        tensor.moved(template.device())
    }
}

fn converts(stored: Dtype, wanted: DType, is_exact: bool) -> bool {
    encoding_of(stored).is_some_and(|encoding| match encoding.dtype() {
        own if is_exact => own == wanted || encoding.stored_dtype() == wanted,
        DType::F32 | DType::F64 => wanted.is_float(),
        DType::U8 => matches!(wanted, DType::U8 | DType::I64),
        own => own == wanted,
    })
}
