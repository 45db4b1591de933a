//! Writing columns of numbers as CSV.

use std::path::Path;

use luxel_core::Result;

use crate::file::{naming, replace};

/// Replaces a file with named columns, which are equally long.
pub fn write_columns(path: &Path, columns: &[(&str, &[f64])]) -> Result<()> {
    let header = columns.iter().map(|(name, _)| as_text(name));
    let rows = columns.first().map_or(0, |(_, values)| values.len());
    let write = |file: &mut dyn std::io::Write| -> ::csv::Result<()> {
        let mut writer = ::csv::Writer::from_writer(file);
        if !columns.is_empty() {
            writer.write_record(header)?;
        }
        (0..rows).try_for_each(|row| {
            writer.write_record(columns.iter().map(|(_, values)| exactly(values[row])))
        })?;
        Ok(writer.flush()?)
    };
    naming(path, || replace(path, |file| Ok(write(file).map_err(std::io::Error::from)?)))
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
