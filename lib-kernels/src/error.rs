//! Why a kernel refused its arguments.

use std::fmt;

/// A kernel's result.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes that do not fit the operation or each other.
    Shape,
    /// An element type that the operation does not take, or a mix of two.
    DType,
    /// Arguments on different devices, or a device that cannot be used.
    Device,
    /// An index out of range.
    Index,
    /// An impossible option, such as a stride of zero.
    Config,
    /// A failed allocation.
    Memory,
    /// A matrix that is singular, indefinite or not finite.
    NotFinite,
}

/// Why a kernel did not run. The message names the operation and the offending values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind, message }
    }

    #[cold]
    pub(crate) fn index(index: i64, axis: usize, len: usize) -> Self {
        Self::new(
            ErrorKind::Index,
            format!("index {index} is out of range for axis {axis}, of length {len}"),
        )
    }

    #[cold]
    pub(crate) fn during(self, operation: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{operation}: {}", self.message))
    }

    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Returns an error of the given kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
