//! The ordered, nested map behind [`Params`](super::Params) and [`State`](super::State).

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Tree, TreePath};
use crate::internals::TensorInternals;
use crate::{Error, ErrorKind, Result, Tensor};
use luxel_lib_kernels::internal::counted;

/// The deepest path that is read from a file. Walks over a tree are recursive.
const MAX_STORED_DEPTH: usize = 256;

type Map = IndexMap<Arc<str>, Value, FxBuildHasher>;

/// Clones share their contents until one changes. No branch is empty, so the leaves' paths say all.
#[derive(Clone, Default)]
pub struct Entries(Option<Arc<Map>>);

#[derive(Clone, Debug)]
pub enum Value {
    Leaf(Tensor),
    Branch(Entries),
}

impl Entries {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|map| map.keys()).map(|name| &**name)
    }

    fn find(&self, path: &str) -> Option<&Value> {
        let (name, rest) =
            path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
        match (self.0.as_ref()?.get(name)?, rest) {
            (value, None) => Some(value),
            (Value::Branch(branch), Some(rest)) => branch.find(rest),
            (Value::Leaf(_), Some(_)) => None,
        }
    }

    pub fn has_leaf(&self, path: &str) -> bool {
        matches!(self.find(path), Some(Value::Leaf(_)))
    }

    /// The paths of the leaves at or below a path, in order.
    pub fn paths_below(&self, path: &str) -> Vec<String> {
        if !path.is_empty() && self.has_leaf(path) {
            return vec![path.to_owned()];
        }
        let root = TreePath::ROOT;
        let at = if path.is_empty() { root } else { root.join(&path) };
        let mut paths = Vec::new();
        self.branch(path).visit(&at, &mut |leaf, _| paths.push(leaf.to_string()));
        paths
    }

    /// `noun` is what a message calls a leaf.
    pub fn leaf(&self, path: &str, noun: &str) -> Result<&Tensor> {
        if let Some(Value::Leaf(leaf)) = self.find(path) {
            return Ok(leaf);
        }
        let mut paths: Vec<_> =
            self.named_leaves().into_iter().map(|(path, _)| format!("{path:?}")).collect();
        if paths.len() > 8 {
            paths.splice(8.., ["...".to_owned()]);
        }
        let message = format!("there is no {noun} {path:?} among [{}]", paths.join(", "));
        Err(Error::new(ErrorKind::Structure, message))
    }

    pub fn branch(&self, path: &str) -> Self {
        if path.is_empty() {
            self.clone()
        } else if let Some(Value::Branch(branch)) = self.find(path) {
            branch.clone()
        } else {
            Self::default()
        }
    }

    /// Replaces whatever is at the path or in its way. An empty branch removes the entry.
    pub fn insert(&mut self, path: &str, value: Value) {
        match value {
            Value::Branch(whole) if path.is_empty() => *self = whole,
            value => self.insert_below(path, value),
        }
    }

    fn insert_below(&mut self, path: &str, mut value: Value) {
        let mut name = path;
        if let Some((first, rest)) = path.split_once('.') {
            if is_empty(&value) && self.find(path).is_none() {
                return;
            }
            let slot = self.0.as_mut().and_then(|map| Arc::make_mut(map).get_mut(first));
            let mut branch = if let Some(Value::Branch(branch)) = slot {
                std::mem::take(branch)
            } else {
                Self::default()
            };
            branch.insert_below(rest, value);
            (name, value) = (first, Value::Branch(branch));
        }
        if !is_empty(&value) {
            Arc::make_mut(self.0.get_or_insert_default()).insert(name.into(), value);
        } else if let Some(map) = self.0.as_mut().filter(|map| map.contains_key(name)) {
            Arc::make_mut(map).shift_remove(name);
            self.0.take_if(|map| map.is_empty());
        }
    }
}

/// One line for each leaf: its path, type and shape.
pub fn summarize(tree: &impl Tree, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let leaves = tree.named_leaves();
    let width = leaves.iter().map(|(path, _)| path.chars().count()).max().unwrap_or(0);
    for (path, leaf) in &leaves {
        writeln!(f, "{:width$}  {}", path.escape_debug().to_string(), leaf.spec())?;
    }
    write!(f, "{} in {}", counted(tree.element_count(), "element"), counted(leaves.len(), "tensor"))
}

fn is_empty(value: &Value) -> bool {
    matches!(value, Value::Branch(branch) if branch.is_empty())
}

impl Tree for Entries {
    fn same_structure(&self, other: &Self) -> bool {
        let (Some(mine), Some(theirs)) = (&self.0, &other.0) else {
            return self.is_empty() == other.is_empty();
        };
        let are_alike = |values: (&Value, &Value)| match values {
            (Value::Branch(a), Value::Branch(b)) => a.same_structure(b),
            values => matches!(values, (Value::Leaf(_), Value::Leaf(_))),
        };
        Arc::ptr_eq(mine, theirs)
            || mine.keys().eq(theirs.keys()) && mine.values().zip(theirs.values()).all(are_alike)
    }

    fn visit(&self, at: &TreePath<'_>, f: &mut dyn FnMut(&TreePath<'_>, &Tensor)) {
        for (name, value) in self.0.iter().flat_map(|map| map.iter()) {
            match value {
                Value::Leaf(leaf) => f(&at.join(name), leaf),
                Value::Branch(branch) => branch.visit(&at.join(name), f),
            }
        }
    }

    fn visit_mut(&mut self, at: &TreePath<'_>, f: &mut dyn FnMut(&TreePath<'_>, &mut Tensor)) {
        for (name, value) in self.0.iter_mut().flat_map(|map| Arc::make_mut(map).iter_mut()) {
            match value {
                Value::Leaf(leaf) => f(&at.join(name), leaf),
                Value::Branch(branch) => branch.visit_mut(&at.join(name), f),
            }
        }
    }
}

impl PartialEq for Entries {
    fn eq(&self, other: &Self) -> bool {
        self.named_leaves() == other.named_leaves()
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.named_leaves()).finish()
    }
}

impl Serialize for Entries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // A list, since tools reorder the keys of a map, and the order decides `to_flat`.
        self.named_leaves().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut entries = Self::default();
        for (path, leaf) in Vec::<(String, Tensor)>::deserialize(deserializer)? {
            let mut prefixes = path.match_indices('.').map(|(end, _)| &path[..end]);
            if prefixes.clone().count() >= MAX_STORED_DEPTH {
                return Err(de::Error::custom(format!("a path has over {MAX_STORED_DEPTH} parts")));
            }
            if entries.find(&path).is_some() || prefixes.any(|prefix| entries.has_leaf(prefix)) {
                return Err(de::Error::custom(format!(
                    "the path {path:?} clashes with an earlier one"
                )));
            }
            entries.insert(&path, Value::Leaf(leaf));
        }
        Ok(entries)
    }
}
