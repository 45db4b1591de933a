//! From text to rows of cells.
//!
//! `csv_core` finds where a cell ends. It takes a padded quote for text, passes over empty lines
//! and lets an unclosed quote swallow the file, so it is given one cell at a time.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use luxel_core::{Result, ensure};

use crate::file::format_error;

/// How many rows, other than empty ones, the delimiter and the header are detected from.
const SAMPLE_LEN: usize = 200;

/// A column takes far more memory than its one delimiter in the file.
const MAX_COLUMNS: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Row<'a> {
    pub number: usize,
    /// Without quotes and padding. An empty row has none.
    pub cells: Vec<Cow<'a, str>>,
    /// For each cell, whether it had quotes.
    pub quoted: Vec<bool>,
}

impl Row<'_> {
    /// The number of cells, without the empty ones at the end.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn is_comment(&self) -> bool {
        // "# of items" is a name.
        let is_remark = |cell: &str| cell.starts_with("# ") && !cell.starts_with("# of ");
        self.cells.first().is_some_and(|cell| cell == "#" || is_remark(cell))
    }
}

pub struct Rows<'a> {
    rest: &'a str,
    delimiter: char,
    parser: Reader,
    row: Row<'a>,
}

impl<'a> Rows<'a> {
    /// The delimiter is ASCII.
    pub fn new(text: &'a str, delimiter: char) -> Self {
        let parser = ReaderBuilder::new().delimiter(delimiter as u8).build();
        Self { rest: text, delimiter, parser, row: Row::default() }
    }

    pub fn next_row(&mut self) -> Result<Option<&Row<'a>>> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        self.row.number += 1;
        self.row.cells.clear();
        self.row.quoted.clear();
        self.skip_padding();
        if !self.rest.is_empty() && !self.rest.starts_with(['\r', '\n']) {
            while self.read_cell()? {
                let (row, len) = (self.row.number, self.row.cells.len());
                ensure!(len < MAX_COLUMNS, Format, "row {row} has over {MAX_COLUMNS} cells");
            }
        }
        // Python's `csv` module ends rows with "\r\r\n" on Windows.
        let ends = ["\n", "\r\n", "\r\r\n", "\r"];
        self.rest = ends.iter().find_map(|end| self.rest.strip_prefix(end)).unwrap_or(self.rest);
        // A lone `""` is how programs write a missing value in a file of one column.
        if self.row.cells.len() > 1 && self.row.extent() == 0 {
            self.row.cells.clear();
        }
        Ok(Some(&self.row))
    }

    /// The first rows that are not empty, up to a fault if there is one.
    pub fn sample(mut self) -> (Vec<Row<'a>>, Result<()>) {
        let mut sample = Vec::new();
        while sample.len() < SAMPLE_LEN {
            match self.next_row() {
                Ok(Some(row)) => sample.extend((row.extent() > 0).then(|| row.clone())),
                Ok(None) => break,
                Err(error) => return (sample, Err(error)),
            }
        }
        (sample, Ok(()))
    }

    fn skip_padding(&mut self) {
        let ends_cell = |c| matches!(c, '\r' | '\n') || c == self.delimiter && c != ' ';
        self.rest = self.rest.trim_start_matches(|c| is_padding(c) && !ends_cell(c));
    }

    /// Whether another cell follows in the row.
    fn read_cell(&mut self) -> Result<bool> {
        self.skip_padding();
        let (mut len, mut unused) = (0, [0; 64]);
        let has_more = loop {
            let input = &self.rest.as_bytes()[len..];
            let (outcome, read, _) = self.parser.read_field(input, &mut unused);
            len += read;
            match outcome {
                ReadFieldResult::Field { record_end } => {
                    // The delimiter or the line end is not part of the cell.
                    len -= usize::from(read > 0);
                    break !record_end;
                }
                ReadFieldResult::End => break false,
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
            }
        };
        let cell = unquote(self.rest[..len].trim_end_matches(is_padding)).ok_or_else(|| {
            let (row, column) = (self.row.number, self.row.cells.len() + 1);
            format_error(format!("row {row}, column {column}: a quote is opened and not closed"))
        })?;
        self.row.cells.push(cell);
        self.row.quoted.push(self.rest.starts_with('"'));
        self.rest = &self.rest[len + usize::from(has_more)..];
        if self.delimiter == ' ' {
            self.skip_padding();
            if has_more && (self.rest.is_empty() || self.rest.starts_with(['\r', '\n'])) {
                // Spaces at the end of a row are padding. The parser expects a cell after them.
                self.parser.reset();
                return Ok(false);
            }
        }
        Ok(has_more)
    }
}

/// Old programs pad with NULs and end a file with Ctrl-Z; joined files keep their byte-order marks.
fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\0' | '\x1a' | '\u{200b}' | '\u{feff}')
}

fn unquote(raw: &str) -> Option<Cow<'_, str>> {
    let Some(rest) = raw.strip_prefix('"') else { return Some(raw.into()) };
    match rest.strip_suffix('"').map(|inner| inner.trim_matches(is_padding)) {
        Some(inner) if !inner.contains(['"', '\r']) => Some(inner.into()),
        Some(inner) if inner.split("\"\"").all(|part| !part.contains('"')) => {
            Some(inner.replace("\"\"", "\"").replace("\r\n", "\n").replace('\r', "\n").into())
        }
        // Text that only begins with a quotation stays as it is.
        _ => {
            let is_closed = raw.matches('"').count().is_multiple_of(2);
            (is_closed && !raw.contains(['\r', '\n'])).then_some(raw.into())
        }
    }
}
