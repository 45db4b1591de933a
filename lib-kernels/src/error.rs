//! The one error of all Luxel's crates. It is here because devices return it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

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
    /// differential equation whose solve cannot go on. [`Error::numerical_fault`] tells which.
    NotFinite,
    /// A file that cannot be read or written. [`Error::io_kind`] tells why.
    Io,
    /// A file or a message whose contents are not valid.
    Format,
}

/// What lies behind an error of kind [`NotFinite`](ErrorKind::NotFinite).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NumericalFault {
    /// A number is NaN or infinite, or too large for its type.
    NotFinite,
    /// A matrix is singular.
    Singular,
    /// A matrix is not positive definite.
    Indefinite,
    /// A differential equation needs more steps than its solver allows.
    StepLimit,
    /// A solver's step has become too short to move the time, as it does near a blow-up. If the
    /// last step that it tried gave an error, that is the source.
    StepTooSmall,
}

/// What went wrong, and in which layer.
///
/// The message is complete without the [source](std::error::Error::source), which is there for
/// programs to inspect. Two errors are equal if their kinds, messages, layers and paths are.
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

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    layer: Option<String>,
    path: Option<String>,
    numerical_fault: Option<NumericalFault>,
    source: Option<Source>,
}

/// Luxel only lends it out, so it cannot be left half changed by a panic here.
#[derive(Clone)]
struct Source(Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>);

impl PartialEq for Details {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, &self.message, &self.layer, &self.path)
            == (other.kind, &other.message, &other.layer, &other.path)
    }
}

impl Eq for Details {}

impl Error {
    /// An error with this message, in no layer yet.
    #[cold]
    #[inline(never)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            layer: None,
            path: None,
            numerical_fault: (kind == ErrorKind::NotFinite).then_some(NumericalFault::NotFinite),
            source: None,
        }))
    }

    /// An error of kind `NotFinite`.
    #[cold]
    pub fn numerical(fault: NumericalFault, message: impl Into<String>) -> Self {
        let mut error = Self::new(ErrorKind::NotFinite, message);
        error.0.numerical_fault = Some(fault);
        error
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

    /// What lies behind an error of kind [`NotFinite`](ErrorKind::NotFinite). It is `None` for any
    /// other kind.
    pub fn numerical_fault(&self) -> Option<NumericalFault> {
        self.0.numerical_fault
    }

    /// The kind of the first [`io::Error`] in the chain of sources, if there is one.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        std::iter::successors(std::error::Error::source(self), |error| error.source())
            .find_map(|error| error.downcast_ref().map(io::Error::kind))
    }

    /// Sets the error that caused this one. The message stays as it is.
    ///
    /// ```
    /// use std::io;
    ///
    /// use luxel_lib_kernels::{Error, ErrorKind};
    ///
    /// let cause = io::Error::from(io::ErrorKind::TimedOut);
    /// let error = Error::new(ErrorKind::Io, "sample 7 did not arrive").with_source(cause);
    /// assert_eq!(error.io_kind(), Some(io::ErrorKind::TimedOut));
    /// ```
    #[must_use]
    pub fn with_source(
        mut self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.0.source = Some(Source(Arc::new(AssertUnwindSafe(source.into()))));
        self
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

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let AssertUnwindSafe(source) = &*self.0.source.as_ref()?.0;
        Some(source.as_ref())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let is_memory = error.kind() == io::ErrorKind::OutOfMemory;
        Self::new(if is_memory { ErrorKind::Memory } else { ErrorKind::Io }, error.to_string())
            .with_source(error)
    }
}

/// Returns an error of the given kind unless the condition holds. It is written
/// `ensure!(len > 0, Shape, "got {len}")`.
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
