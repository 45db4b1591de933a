//! A model's parameters.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entries::{Entries, Value};
use super::impose::Imposed;
use super::mark_index::{MarkIndex, Role};
use super::named::{Entry, named_tree};
use super::path::{below, joined};
use super::{Tree, TreePath};
use crate::internals::TensorInternals;
use crate::{Error, Result, Tensor, ensure};
use luxel_lib_kernels::internal::counted;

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
    marks: Option<Arc<MarkIndex>>,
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
    /// Every change to the marks, and to the paths of a tree that has any, goes through here.
    fn edit(&mut self, change: impl FnOnce(&mut MarkIndex, &mut Entries)) {
        let marks = Arc::make_mut(self.marks.get_or_insert_default());
        marks.forget_roles();
        change(marks, &mut self.entries);
        self.marks.take_if(|marks| marks.is_empty());
    }

    /// The tensors below a path, or all of them for `""`. It is empty if there are none, as for an
    /// activation.
    #[must_use]
    pub fn child(&self, path: &str) -> Self {
        if path.is_empty() {
            return self.clone();
        }
        let marks = self.marks.as_ref().map(|marks| marks.child(path));
        let marks = marks.filter(|marks| !marks.is_empty()).map(Arc::new);
        Self { entries: self.entries.branch(path), marks }
    }

    /// Puts a tensor or a subtree at a path, in place of whatever is there. A tensor that replaces
    /// another stays tied or frozen as that was, and a subtree brings its own ties and freezes.
    pub fn insert(&mut self, path: &str, entry: impl Into<Entry<Self>>) {
        let Entry { value, marks: brought, .. } = entry.into();
        if self.marks.is_none() && brought.is_none() {
            return self.entries.insert(path, value);
        }
        if let Some(marks) = &self.marks
            && matches!(value, Value::Leaf(_))
            && self.entries.has_leaf(path)
        {
            let target = marks.target(path);
            for name in marks.aliases(target).map(String::as_str).chain([target]) {
                self.entries.insert(name, value.clone());
            }
            return;
        }
        self.edit(|marks, entries| {
            let mut replaced = entries.paths_below(path);
            entries.insert(path, value);
            // A leaf that was in the way has become a branch.
            let prefixes = path.match_indices('.').map(|(end, _)| &path[..end]);
            replaced.extend(prefixes.filter(|prefix| !entries.has_leaf(prefix)).map(str::to_owned));
            marks.remove(&replaced);
            brought.iter().for_each(|brought| marks.graft(path, brought));
        });
    }

    /// The paths of the leaves at or below a path.
    fn paths_below(&self, operation: &str, path: &str) -> Result<Vec<String>> {
        let paths = self.entries.paths_below(path);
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
        let aliases = self.paths_below("tie", alias)?;
        let counts = [self.paths_below("tie", target)?.len(), aliases.len()];
        ensure!(
            counts[0] == counts[1],
            Structure,
            "tie: {target:?} has {} but {alias:?} has {}",
            counted(counts[0], "tensor"),
            counts[1]
        );
        let mut pairs = Vec::new();
        for path in &aliases {
            let other = joined(target, below(path, alias).unwrap_or_default());
            let [a, b] =
                [self.get(&other).map_err(|error| error.during("tie"))?.spec(), self[path].spec()];
            ensure!(a == b, Shape, "tie: {other:?} is {a} but {path:?} is {b}");
            pairs.push((other, path));
        }
        self.edit(|marks, entries| {
            for (target, alias) in &pairs {
                let tensor = entries.leaf(target, "parameter").expect("it was found above").clone();
                for moved in marks.tie(target, alias) {
                    entries.insert(&moved, Value::Leaf(tensor.clone()));
                }
            }
        });
        Ok(())
    }

    /// The same values, with each path a parameter of its own.
    #[must_use]
    pub fn untied(&self) -> Self {
        let mut untied = Self { entries: self.entries.clone(), marks: None };
        if let Some(marks) = &self.marks {
            let frozen = marks.frozen().flat_map(|path| marks.aliases(path).chain([path]));
            untied.edit(|own, _| frozen.for_each(|path| own.set_frozen(path, true)));
        }
        untied
    }

    /// Stops the tensors at or below a path from being trained. Their derivatives are zero, and
    /// optimisers leave them alone. The empty path is the whole tree.
    ///
    /// # Errors
    ///
    /// If there is nothing at the path.
    pub fn freeze(&mut self, path: &str) -> Result<()> {
        self.set_frozen("freeze", path, true)
    }

    /// The inverse of [`freeze`](Self::freeze).
    ///
    /// # Errors
    ///
    /// If there is nothing at the path.
    pub fn unfreeze(&mut self, path: &str) -> Result<()> {
        self.set_frozen("unfreeze", path, false)
    }

    fn set_frozen(&mut self, operation: &str, path: &str, is_frozen: bool) -> Result<()> {
        let leaves = self.paths_below(operation, path)?;
        self.edit(|marks, _| leaves.iter().for_each(|leaf| marks.set_frozen(leaf, is_frozen)));
        Ok(())
    }

    /// Whether the tensor at a path is frozen.
    pub fn is_frozen(&self, path: &str) -> bool {
        self.marks.as_ref().is_some_and(|marks| marks.is_frozen(path))
    }
}

/// Gives each alias the tensor of its target.
fn update_aliases(entries: &mut Entries, roles: &[Role]) {
    let (leaves, mut roles) = (entries.leaves(), roles.iter());
    entries.visit_mut(&TreePath::ROOT, &mut |_, leaf| {
        if let Some(&Role::Alias { target }) = roles.next() {
            *leaf = leaves[target].clone();
        }
    });
}

impl Tree for Params {
    fn same_structure(&self, other: &Self) -> bool {
        self.marks == other.marks && self.entries.same_structure(&other.entries)
    }

    fn visit(&self, at: &TreePath<'_>, f: &mut dyn FnMut(&TreePath<'_>, &Tensor)) {
        let Some(marks) = &self.marks else { return self.entries.visit(at, f) };
        let mut roles = marks.roles(&self.entries).iter();
        self.entries.visit(at, &mut |path, leaf| {
            if let Some(Role::Parameter { is_frozen, aliases }) = roles.next() {
                f(&path.marked(*is_frozen, (at, aliases)), leaf);
            }
        });
    }

    fn visit_mut(&mut self, at: &TreePath<'_>, f: &mut dyn FnMut(&TreePath<'_>, &mut Tensor)) {
        if let Some(Imposed::Frozen(paths)) = at.imposed {
            self.edit(|marks, entries| {
                for leaf in entries.paths_below("") {
                    if marks.target(&leaf) == leaf {
                        marks.set_frozen(&leaf, paths.contains(&*at.join(&leaf).to_string()));
                    }
                }
            });
        }
        let Some(marks) = &self.marks else { return self.entries.visit_mut(at, f) };
        let roles = marks.roles(&self.entries);
        let mut remaining = roles.iter();
        self.entries.visit_mut(at, &mut |path, leaf| {
            if let Some(Role::Parameter { is_frozen, aliases }) = remaining.next() {
                f(&path.marked(*is_frozen, (at, aliases)), leaf);
                // Every transform puts its inputs in place through here.
                if *is_frozen && leaf.is_differentiated() {
                    *leaf = leaf.stop_gradient();
                }
            }
        });
        if marks.ties().next().is_some() {
            update_aliases(&mut self.entries, roles);
        }
    }
}

impl From<Params> for Entry<Params> {
    fn from(tree: Params) -> Self {
        Self { marks: tree.marks, value: Value::Branch(tree.entries), tree: PhantomData }
    }
}

impl From<Params> for Stored {
    fn from(ps: Params) -> Self {
        let marks = ps.marks.unwrap_or_default();
        let ties = marks.ties().map(|(alias, target)| (alias.clone(), target.clone())).collect();
        Self { tensors: ps.entries, ties, frozen: marks.frozen().cloned().collect() }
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
