//! From a file's names, which may be any text, to paths in a tree of parameters.

use rustc_hash::FxHashSet;

/// Trees are walked by recursion, so dots after this many parts do not nest further.
const MAX_PARTS: usize = 32;

/// The paths that are taken.
#[derive(Default)]
pub struct Paths {
    leaves: FxHashSet<String>,
    branches: FxHashSet<String>,
}

impl Paths {
    /// The name itself, if it is a free path. Otherwise `_` stands for a part that is empty and for a control
    /// character, and a part that is in the way gets a number.
    pub fn claim(&mut self, name: &str) -> String {
        let mut path = String::new();
        let mut parts = name.splitn(MAX_PARTS, '.').peekable();
        while let Some(part) = parts.next() {
            let part = if part.is_empty() { "_" } else { part };
            path += &part.replace(|c: char| c == '.' || c.is_control(), "_");
            let is_leaf = parts.peek().is_none();
            while self.leaves.contains(&path) || (is_leaf && self.branches.contains(&path)) {
                path += &format!("_{}", self.leaves.len());
            }
            if !is_leaf {
                self.branches.insert(path.clone());
                path.push('.');
            }
        }
        self.leaves.insert(path.clone());
        path
    }
}
