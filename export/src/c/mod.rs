//! C source.
