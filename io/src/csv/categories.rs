//! Giving codes to text.

use std::borrow::Cow;
use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::table::{MISSING_CODE, Values};
use super::{at, quoted};

#[derive(Default)]
pub struct Coder<'a> {
    /// In order of appearance, until `finish` sorts them.
    known: HashMap<Cow<'a, str>, i64>,
    codes: Vec<i64>,
}

impl<'a> Coder<'a> {
    pub fn push(&mut self, cell: Option<Cow<'a, str>>) {
        let next = self.known.len() as i64;
        let code = cell.map_or(MISSING_CODE, |cell| {
            // An accent may be part of its letter or follow it.
            let name = if cell.is_ascii() { cell } else { cell.nfc().collect() };
            *self.known.entry(name).or_insert(next)
        });
        self.codes.push(code);
    }

    /// Sorted, so that the codes do not depend on the order of the rows.
    pub fn finish(self) -> Values {
        let Self { known, mut codes } = self;
        let mut known: Vec<_> = known.into_iter().collect();
        known.sort_unstable();
        let mut sorted = vec![0; known.len()];
        for (new, (_, old)) in (0..).zip(&known) {
            sorted[*old as usize] = new;
        }
        for code in codes.iter_mut().filter(|code| **code != MISSING_CODE) {
            *code = sorted[*code as usize];
        }
        Values::Categories {
            codes,
            names: known.into_iter().map(|(name, _)| name.into()).collect(),
        }
    }
}

/// A note on the first category that looks like another one mistyped. They may well differ, as
/// the genotypes `AA` and `Aa` do, so they are not merged.
pub fn look_alike(column: &str, names: &[String], codes: &[i64], rows: &[usize]) -> Option<String> {
    let fold = |name: &str| name.trim_end_matches('.').nfkc().collect::<String>().to_lowercase();
    let (mut is_seen, mut folded) = (vec![false; names.len()], HashMap::new());
    for (&code, &row) in codes.iter().zip(rows) {
        let Ok(code) = usize::try_from(code) else { continue };
        if !std::mem::replace(&mut is_seen[code], true)
            && let Some(other) = folded.insert(fold(&names[code]), code)
        {
            let (name, other) = (quoted(&names[code]), quoted(&names[other]));
            return Some(at(row, column, format!("{name} and {other} are two categories")));
        }
    }
    None
}
