//! A model's parameters.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entries::{Entries, Value};
use super::impose::Imposed;
use super::marks::{Marks, below, joined};
use super::named::{Entry, named_tree};
use super::{Tree, TreePath};
use crate::{Error, Result, Tensor, ensure};

/// A model's parameters: an ordered tree of tensors with dotted paths, such as `encoder.0.weight`.
///
/// Cloning it is cheap. Ties and freezes are part of its structure, so they survive mapping,
/// flattening, moving and serde. A path in serde has at most 256 parts.
///
/// ```
/// use luxel_core::{Params, Tensor};
///
/// let head = Params::new().with("weight", Tensor::from([1.0, 2.0]));
/// let mut ps = Params::new().with("head", head);
/// ps.insert("head.bias", Tensor::from(0.5));
/// assert_eq!(ps["head.weight"].shape(), [2]);
/// assert_eq!(ps.child("head").get("bias")?.item()?, 0.5);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Params {
    /// An alias holds a clone of its target.
    entries: Entries,
    marks: Option<Arc<Marks>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    tensors: Entries,
    ties: Vec<(String, String)>,
    frozen: Vec<String>,
}

named_tree!(Params, "parameter");

impl Params {
    fn marks(&self) -> Marks {
        self.marks.as_deref().cloned().unwrap_or_default()
    }

    fn set_marks(&mut self, mut marks: Marks) {
        marks.ties.sort();
        marks.frozen.sort();
        marks.frozen.dedup();
        self.marks = (!marks.is_empty()).then(|| Arc::new(marks));
    }

    /// The tensors below a path, or all of them for `""`. It is empty if there are none, as for an
    /// activation.
    #[must_use]
    pub fn child(&self, path: &str) -> Self {
        let mut child = Self { entries: self.entries.branch(path), marks: None };
        if let Some(marks) = &self.marks {
            child.set_marks(marks.renamed(|leaf| {
                below(leaf, path).filter(|rest| !rest.is_empty()).map(str::to_owned)
            }));
        }
        child
    }

    /// Puts a tensor or a subtree at a path, in place of whatever is there. A tensor that replaces
    /// another stays tied or frozen as that was, and a subtree brings its own ties and freezes.
    pub fn insert(&mut self, path: &str, entry: impl Into<Entry<Self>>) {
        let Entry { value, marks: brought, .. } = entry.into();
        if self.marks.is_none() && brought.is_empty() {
            return self.entries.insert(path, value);
        }
        let (old, replaces_leaf) =
            (self.marks(), matches!(value, Value::Leaf(_)) && self.get(path).is_ok());
        if replaces_leaf {
            self.entries.insert(old.target(path), value);
            return self.update_aliases();
        }
        self.entries.insert(path, value);
        let is_kept = |leaf: &str| below(leaf, path).is_none() && self.get(leaf).is_ok();
        let (mut marks, brought) = (
            old.renamed(|leaf| is_kept(leaf).then(|| leaf.to_owned())),
            brought.renamed(|leaf| Some(joined(path, leaf))),
        );
        marks.ties.extend(brought.ties);
        marks.frozen.extend(brought.frozen);
        self.set_marks(marks);
    }

    /// The paths of the leaves at or below a path.
    fn paths_below(&self, operation: &str, path: &str) -> Result<Vec<String>> {
        let paths = self.entries.named_leaves().into_iter().map(|(leaf, _)| leaf);
        let paths: Vec<_> = paths.filter(|leaf| below(leaf, path).is_some()).collect();
        if paths.is_empty() && !path.is_empty() {
            self.get(path).map_err(|error| error.during(operation))?;
        }
        Ok(paths)
    }

    /// Makes the tensor or the subtree at `alias` the same parameters as that at `target`.
    ///
    /// Layers find them under both paths. As a tree, they are there once, under `target`, so they
    /// get the sum of their gradients and one optimiser state.
    ///
    /// ```
    /// use luxel_core::{Params, Tensor, Tree};
    ///
    /// let mut ps = Params::new().with("a.weight", Tensor::from(2.0)).with("b.weight", Tensor::from(0.0));
    /// ps.tie("a", "b")?;
    /// assert_eq!(ps.leaves().len(), 1);
    /// assert_eq!(ps.map_leaves(|x| x + 1.0)["b.weight"].item()?, 3.0);
    /// # Ok::<(), luxel_core::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a path has nothing, or the two differ in a name, a shape or a type. Nothing changes then.
    pub fn tie(&mut self, target: &str, alias: &str) -> Result<()> {
        let (aliases, mut marks) = (self.paths_below("tie", alias)?, self.marks());
        let counts = [self.paths_below("tie", target)?.len(), aliases.len()];
        ensure!(
            counts[0] == counts[1],
            Structure,
            "tie: {target:?} has {} tensors but {alias:?} has {}",
            counts[0],
            counts[1]
        );
        for path in &aliases {
            let other = joined(target, below(path, alias).unwrap_or_default());
            let [a, b] =
                [self.get(&other).map_err(|error| error.during("tie"))?.spec(), self[path].spec()];
            ensure!(a == b, Shape, "tie: {other:?} is {a} but {path:?} is {b}");
            let [kept, merged] = [&other, path].map(|path| marks.target(path).to_owned());
            if kept != merged {
                marks
                    .ties
                    .iter_mut()
                    .filter(|(_, to)| *to == merged)
                    .for_each(|(_, to)| to.clone_from(&kept));
                marks.frozen.retain(|path| *path != merged);
                marks.ties.push((merged, kept));
            }
        }
        self.set_marks(marks);
        self.update_aliases();
        Ok(())
    }

    /// The same values, with each path a parameter of its own.
    #[must_use]
    pub fn untied(&self) -> Self {
        let (marks, mut untied) = (self.marks(), self.clone());
        let aliases =
            marks.ties.iter().map(|(alias, _)| alias).filter(|alias| marks.is_frozen(alias));
        untied.set_marks(Marks {
            ties: Vec::new(),
            frozen: aliases.chain(&marks.frozen).cloned().collect(),
        });
        untied
    }

    /// Stops the tensors at or below a path from being trained. Their derivatives are zero, and
    /// optimisers leave them alone. The empty path is the whole tree.
    ///
    /// # Errors
    ///
    /// If there is nothing at the path.
    pub fn freeze(&mut self, path: &str) -> Result<()> {
        let (old, mut marks) = (self.marks(), self.marks());
        marks.frozen.extend(
            self.paths_below("freeze", path)?.iter().map(|leaf| old.target(leaf).to_owned()),
        );
        self.set_marks(marks);
        Ok(())
    }

    /// The inverse of [`freeze`](Self::freeze).
    ///
    /// # Errors
    ///
    /// If there is nothing at the path.
    pub fn unfreeze(&mut self, path: &str) -> Result<()> {
        let (old, mut marks, paths) =
            (self.marks(), self.marks(), self.paths_below("unfreeze", path)?);
        marks.frozen.retain(|frozen| paths.iter().all(|leaf| old.target(leaf) != frozen));
        self.set_marks(marks);
        Ok(())
    }

    /// Whether the tensor at a path is frozen.
    pub fn is_frozen(&self, path: &str) -> bool {
        self.marks.as_ref().is_some_and(|marks| marks.is_frozen(path))
    }

    fn update_aliases(&mut self) {
        for (alias, target) in self.marks.iter().flat_map(|marks| &marks.ties) {
            let tensor = self.entries.leaf(target, "parameter").expect("a target exists").clone();
            self.entries.insert(alias, Value::Leaf(tensor));
        }
    }
}

/// Calls `f` with a leaf's path and its marks, unless the leaf is an alias.
fn unless_alias(
    marks: &Marks,
    at: &TreePath<'_>,
    within: &TreePath<'_>,
    f: impl FnOnce(&TreePath<'_>),
) {
    let path = within.to_string();
    if marks.target(&path) == path {
        let aliases = marks.ties.iter().filter(|(_, target)| *target == path);
        let aliases: Vec<_> = aliases.map(|(alias, _)| at.join(alias).to_string()).collect();
        f(&at.join(&path).marked(marks.is_frozen(&path), &aliases));
    }
}

impl Tree for Params {
    fn same_structure(&self, other: &Self) -> bool {
        self.marks == other.marks && self.entries.same_structure(&other.entries)
    }

    fn visit(&self, at: &TreePath<'_>, f: &mut dyn FnMut(&TreePath<'_>, &Tensor)) {
        let Some(marks) = &self.marks else { return self.entries.visit(at, f) };
        self.entries.visit(&TreePath::ROOT, &mut |within, leaf| {
            unless_alias(marks, at, within, |path| f(path, leaf))
        });
    }

    fn visit_mut(&mut self, at: &TreePath<'_>, f: &mut dyn FnMut(&TreePath<'_>, &mut Tensor)) {
        if let Some(Imposed::Frozen(paths)) = at.imposed {
            let own = self.entries.named_leaves().into_iter().map(|(path, _)| path);
            let frozen = own.filter(|path| paths.contains(&at.join(path).to_string())).collect();
            self.set_marks(Marks { frozen, ..self.marks() });
        }
        let Some(marks) = &self.marks else { return self.entries.visit_mut(at, f) };
        self.entries.visit_mut(&TreePath::ROOT, &mut |within, leaf| {
            unless_alias(marks, at, within, |path| {
                f(path, leaf);
                // Every transform puts its inputs in place through here.
                if path.is_frozen() && leaf.is_differentiated() {
                    *leaf = leaf.stop_gradient();
                }
            });
        });
        self.update_aliases();
    }
}

impl From<Params> for Entry<Params> {
    fn from(tree: Params) -> Self {
        Self { marks: tree.marks(), value: Value::Branch(tree.entries), tree: PhantomData }
    }
}

impl From<Params> for Stored {
    fn from(ps: Params) -> Self {
        let Marks { ties, frozen } = ps.marks();
        Self { tensors: ps.entries, ties, frozen }
    }
}

impl TryFrom<Stored> for Params {
    type Error = Error;

    fn try_from(Stored { tensors, ties, frozen }: Stored) -> Result<Self> {
        let mut ps = Self { entries: tensors, marks: None };
        ties.iter().try_for_each(|(alias, target)| ps.tie(target, alias))?;
        frozen.iter().try_for_each(|path| ps.freeze(path))?;
        Ok(ps)
    }
}
