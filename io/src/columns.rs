//! Writing columns of numbers as CSV.

use std::path::Path;

use luxel_core::Result;

use crate::file::{naming, replace};

/// Replaces a file with named columns, which are equally long.
#[doc(hidden)]
pub fn write_columns(path: &Path, columns: &[(&str, &[f64])]) -> Result<()> {
    let header: Vec<_> = columns.iter().map(|(name, _)| quoted(as_text(name))).collect();
    let rows = columns.first().map_or(0, |(_, values)| values.len());
    let row =
        |row: usize| columns.iter().map(|(_, values)| exactly(values[row])).collect::<Vec<_>>();
    let mut lines = [header].into_iter().chain((0..rows).map(row));
    naming(path, || {
        replace(path, |file| Ok(lines.try_for_each(|cells| writeln!(file, "{}", cells.join(",")))?))
    })
}

fn quoted(cell: String) -> String {
    if cell.contains([',', ';', '\t', '"', '\r', '\n']) {
        format!("\"{}\"", cell.replace('"', "\"\""))
    } else {
        cell
    }
}

/// A spreadsheet runs a cell that begins like a formula, even a quoted one.
fn as_text(name: &str) -> String {
    let is_formula =
        name.starts_with(['\t', '\r']) || name.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{name}") } else { name.to_owned() }
}

fn exactly(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e15 {
        format!("{value}")
    } else {
        format!("{value:?}")
    }
}
