//! Reading a whole file, without a template.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use luxel_core::{Params, Result, Tensor, ensure};

use super::header::{Header, Notes};
use super::origin::Origin;
use super::weights::{Weights, check_tied};

/// Walks over a tree are recursive, so a file may not nest its names without limit.
const MAX_DEPTH: usize = 256;

/// Reads every tensor onto the CPU. Half precision becomes `f32`, and every integer type but `u8`
/// becomes `i64`. The path may also be that of a [sharded model's index](super#shards).
///
/// # Errors
///
/// If the file cannot be read, is not valid, or holds what no tensor can, such as 8-bit floats.
pub fn read(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    Origin::Path(path.as_ref()).open(all_tensors)
}

/// [`read`], from [a file's bytes](super#bytes).
///
/// # Errors
///
/// Those that a file with these bytes would give.
pub fn read_from_bytes(bytes: &[u8]) -> Result<BTreeMap<String, Tensor>> {
    Origin::Bytes(bytes).open(all_tensors)
}

/// Like [`read`], as parameters. Those that Luxel saved get back their order, ties and freezes;
/// others are sorted by name.
///
/// # Errors
///
/// Those of [`read`]; a name that is also a prefix, like `a` beside `a.b`, or has over 256 parts;
/// and ties or freezes that do not fit the file's tensors.
pub fn read_params(path: impl AsRef<Path>) -> Result<Params> {
    Origin::Path(path.as_ref()).open(all_params)
}

/// [`read_params`], from [a file's bytes](super#bytes).
///
/// # Errors
///
/// Those that a file with these bytes would give.
pub fn read_params_from_bytes(bytes: &[u8]) -> Result<Params> {
    Origin::Bytes(bytes).open(all_params)
}

fn all_tensors(weights: &dyn Weights) -> Result<BTreeMap<String, Tensor>> {
    let names = weights.header().by_offset().into_iter().map(|(name, _)| name);
    names.map(|name| Ok((name.clone(), weights.tensor(name, None)?))).collect()
}

fn all_params(weights: &dyn Weights) -> Result<Params> {
    let notes = weights.notes()?;
    let mut ps = Params::new();
    for name in paths_in_order(weights.header(), &notes)? {
        ps.insert(name, weights.tensor(name, None)?);
    }
    restore_marks(&mut ps, &notes).map_err(|error| error.during("the metadata"))?;
    Ok(ps)
}

fn paths_in_order<'a>(header: &'a Header, notes: &Notes) -> Result<Vec<&'a String>> {
    let mut names: Vec<_> = header.tensors.keys().collect();
    for name in &names {
        let mut prefixes = name.match_indices('.').map(|(end, _)| &name[..end]);
        let depth = prefixes.clone().count() + 1;
        ensure!(depth <= MAX_DEPTH, Format, "a name has {depth} parts; the limit is {MAX_DEPTH}");
        let leaf = prefixes.find(|prefix| header.tensors.contains_key(*prefix));
        ensure!(
            leaf.is_none(),
            Structure,
            "{:?} is a tensor, so {name:?} cannot be a path in the same tree",
            leaf.unwrap_or_default()
        );
    }
    let positions: HashMap<_, _> = notes.order.iter().zip(0..).collect();
    names.sort_by_key(|name| positions.get(name).copied().unwrap_or(usize::MAX));
    Ok(names)
}

fn restore_marks(ps: &mut Params, notes: &Notes) -> Result<()> {
    for (alias, target) in &notes.ties {
        check_tied((target, ps.get(target)?), (alias, ps.get(alias)?))?;
        ps.tie(target, alias)?;
    }
    notes.frozen.iter().try_for_each(|path| ps.freeze(path))
}
