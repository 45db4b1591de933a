//! The names in a layer's parameters, and checks on them.

use luxel_core::{Error, ErrorKind, Result};

/// The dotted path of a name below a path. Either may be empty.
pub fn joined(path: &str, name: &str) -> String {
    [path, name].join(if path.is_empty() || name.is_empty() { "" } else { "." })
}

/// Why a container cannot give a child or a tensor this name, if it cannot.
pub fn name_error<'a>(name: &str, mut taken: impl Iterator<Item = &'a str>) -> Option<Error> {
    (name.is_empty() || name.contains('.') || taken.any(|other| other == name)).then(|| {
        let message = format!("a name must be new, not empty and without dots, got {name:?}");
        Error::new(ErrorKind::Config, message)
    })
}

/// A parameter that nothing uses means that the parameters are another model's.
pub fn refuse_extra(name: Option<&str>) -> Result<()> {
    let refusal = |name| {
        Error::new(ErrorKind::Structure, format!("it has no use for the parameters at {name:?}"))
    };
    name.map(refusal).map_or(Ok(()), Err)
}
