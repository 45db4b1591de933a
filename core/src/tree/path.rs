//! Where a leaf is in a tree.

use std::fmt;

use super::impose::Imposed;

/// The way from a tree's root to a leaf, which prints as `encoder.0.weight`.
///
/// It lives on the stack and costs nothing until it is printed.
#[derive(Clone, Copy)]
pub struct TreePath<'a> {
    last: Option<(&'a Self, &'a dyn fmt::Display)>,
    is_frozen: bool,
    aliases: &'a [String],
    pub(super) imposed: Option<&'a Imposed<'a>>,
}

impl TreePath<'_> {
    /// The empty path.
    pub const ROOT: TreePath<'static> =
        TreePath { last: None, is_frozen: false, aliases: &[], imposed: None };

    /// This path, continued by a name or an index.
    pub fn join<'b>(&'b self, name: &'b dyn fmt::Display) -> TreePath<'b> {
        TreePath { last: Some((self, name)), imposed: self.imposed, ..TreePath::ROOT }
    }

    pub(super) fn imposing<'b>(imposed: &'b Imposed<'b>) -> TreePath<'b> {
        TreePath { imposed: Some(imposed), ..TreePath::ROOT }
    }

    /// Whether the leaf is a [frozen](crate::Params::freeze) parameter, which an optimiser leaves alone.
    pub fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    /// Whether the walk puts a checkpoint's values in place, from which a tree may rebuild its structure.
    #[doc(hidden)]
    pub fn is_restoring(&self) -> bool {
        matches!(self.imposed, Some(Imposed::Restoring))
    }

    /// The other paths of a tied leaf.
    pub(super) fn aliases(&self) -> &[String] {
        self.aliases
    }

    pub(super) fn marked<'b>(&'b self, is_frozen: bool, aliases: &'b [String]) -> TreePath<'b> {
        TreePath { is_frozen, aliases, ..*self }
    }
}

impl fmt::Display for TreePath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last {
            None => Ok(()),
            Some((Self { last: None, .. }, name)) => write!(f, "{name}"),
            Some((parent, name)) => write!(f, "{parent}.{name}"),
        }
    }
}

impl fmt::Debug for TreePath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}
