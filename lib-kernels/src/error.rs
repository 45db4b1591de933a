//! The one error of all Luxel's crates. It is here because devices return it.

use std::fmt;

/// A result whose error is Luxel's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes that do not fit the operation or each other.
    Shape,
    /// An element type that the operation does not take, or a mix of two.
    DType,
    /// Tensors on different devices, or a device that is not available.
    Device,
    /// An index or a label out of range.
    Index,
    /// An impossible option, such as a stride of zero.
    Config,
    /// A failed allocation.
    Memory,
    /// A tree with a missing, extra or misplaced tensor.
    Structure,
    /// Something that cannot be done under a transform.
    Transform,
    /// A derivative that disagrees with finite differences.
    Check,
    /// A loss, a gradient or a weight that is NaN or infinite, a singular or indefinite matrix, or a
    /// differential equation whose solve cannot go on.
    NotFinite,
    /// A file that cannot be read or written.
    Io,
    /// A file or a message whose contents are not valid.
    Format,
}

/// What went wrong, and in which layer.
///
/// ```
/// use luxel_lib_kernels::{Error, ErrorKind};
///
/// let error = Error::new(ErrorKind::Shape, "expected shape [.., 16], got [128, 8]");
/// assert_eq!(
///     error.in_layer("Dense(16 → 1)").within("2").within("head").to_string(),
///     "Dense(16 → 1) at head.2: expected shape [.., 16], got [128, 8]"
/// );
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    layer: Option<String>,
    path: Option<String>,
}

impl Error {
    /// An error with this message, in no layer yet.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), layer: None, path: None }))
    }

    #[cold]
    pub(crate) fn index(index: i64, axis: usize, len: usize) -> Self {
        Self::new(
            ErrorKind::Index,
            format!("index {index} is out of range for axis {axis}, of length {len}"),
        )
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The dotted path of the layer that failed, if it is inside another.
    pub fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// Names the layer that failed, unless the error comes from a layer inside it.
    #[must_use]
    pub fn in_layer(mut self, layer: impl fmt::Display) -> Self {
        if self.0.path.is_none() {
            self.0.layer.get_or_insert_with(|| layer.to_string());
        }
        self
    }

    /// Puts a child's name in front of the path. A container calls it on its child's error.
    #[must_use]
    pub fn within(mut self, child: impl fmt::Display) -> Self {
        let path = self.path().map_or_else(|| child.to_string(), |path| format!("{child}.{path}"));
        self.0.path = Some(path);
        self
    }

    /// Puts the name of an operation or a file in front of the message.
    #[must_use]
    pub fn during(mut self, operation: impl fmt::Display) -> Self {
        self.0.message = format!("{operation}: {}", self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0.layer, &self.0.path) {
            (Some(layer), Some(path)) => write!(f, "{layer} at {path}: ")?,
            (Some(layer), None) => write!(f, "{layer}: ")?,
            (None, Some(path)) => write!(f, "the layer at {path}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.0.message)
    }
}

/// The same as `Display`, since this is what `unwrap` and `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let is_memory = error.kind() == std::io::ErrorKind::OutOfMemory;
        Self::new(if is_memory { ErrorKind::Memory } else { ErrorKind::Io }, error.to_string())
    }
}

/// Returns an error of the given kind unless the condition holds.
#[doc(hidden)]
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)));
        }
    };
}
pub(crate) use crate::ensure;
