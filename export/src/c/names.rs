//! Identifiers that are valid in C, C++ and Fortran, made from names that may be any text.

use luxel_core::{Result, ensure};
use rustc_hash::FxHashSet;

/// Fortran allows 63 characters, which must hold a library's name, a function's and `_scratch_bytes`.
pub const MAX_NAME: usize = 24;

/// The most characters of an argument's name that its identifier keeps.
const MAX_ARGUMENT: usize = 48;

pub fn check_name(role: &str, name: &str) -> Result<()> {
    let is_valid = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.len() <= MAX_NAME;
    ensure!(
        is_valid,
        Config,
        "a {role}'s name is up to {MAX_NAME} ASCII letters, digits and underscores, and begins with a letter; got {name:?}"
    );
    Ok(())
}

/// The identifiers of one scope. Fortran ignores their case.
#[derive(Clone, Default)]
pub struct Identifiers(FxHashSet<String>);

impl Identifiers {
    pub fn claim(&mut self, identifier: &str) -> Result<()> {
        let is_new = self.0.insert(identifier.to_ascii_lowercase());
        ensure!(
            is_new,
            Config,
            "the name {identifier} would be defined twice; names that differ only in case are equal in Fortran"
        );
        Ok(())
    }

    /// A new identifier that resembles `name`. The prefix keeps it from being a keyword or a macro.
    pub fn fresh(&mut self, prefix: &str, name: &str) -> String {
        let words =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut stem = words.fold(prefix.to_owned(), |stem, word| format!("{stem}_{word}"));
        stem.truncate(MAX_ARGUMENT);
        if stem == prefix {
            stem += "_value";
        }
        let numbered = (2..).map(|number| format!("{stem}_{number}"));
        let mut candidates = std::iter::once(stem.clone()).chain(numbered);
        candidates.find(|candidate| self.claim(candidate).is_ok()).expect("the numbers do not end")
    }
}

/// Text that cannot end a comment, continue its line or form a trigraph. Other bytes are written as in a URL.
pub fn in_comment(text: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'_' | b'.' | b'-' | b':' | b' ' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escaped).collect()
}
