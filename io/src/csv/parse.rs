//! From text to a table, in two passes: one to learn the columns' types, one to fill them.

use luxel_core::{Error, Result, ensure};
use unicode_normalization::UnicodeNormalization;

use super::categories::{Coder, look_alike};
use super::census::{Census, decimal_mark};
use super::header::{self, Top};
use super::number::{infinity, is_rounded_integer, plain};
use super::options::{ColumnType, HeaderRow, ReadOptions};
use super::rows::{Row, Rows};
use super::table::{Column, Table, Values};
use super::{at, cell_error, delimiter, quoted};
use crate::file::format_error;

/// How many empty rows a note lists.
const MAX_LISTED: usize = 10;

pub fn table(text: &str, options: &ReadOptions, notes: Vec<String>) -> Result<Table> {
    let (columns, positions, rows, skipped) = Default::default();
    let mut table = Table { columns, positions, rows, skipped, notes };
    let file = Layout::find(text, options, &mut table.notes)?;
    let censuses = file.survey(&mut table)?;
    let (mut fillers, mark) = file.plan(censuses, &mut table)?;
    file.fill(&mut fillers, mark, &mut table.notes)?;
    for Filler { index, store } in fillers {
        let name = file.names[index].clone();
        let values = match store {
            Store::Numbers(numbers) => Values::Numbers(numbers),
            Store::Categories { coder, .. } => coder.finish(),
        };
        if let Values::Categories { codes, names } = &values {
            table.notes.extend(look_alike(&name, names, codes, &table.rows));
        }
        table.positions.insert(name.clone(), table.columns.len());
        table.columns.push(Column { name, values });
    }
    Ok(table)
}

/// Where the table is in the text.
struct Layout<'a> {
    options: &'a ReadOptions,
    /// With any `sep=` line left empty.
    text: &'a str,
    has_sep_line: bool,
    delimiter: char,
    top: Top<'a>,
    names: Vec<String>,
}

/// A column on its way, and its place in a row.
struct Filler<'a> {
    index: usize,
    store: Store<'a>,
}

enum Store<'a> {
    Numbers(Vec<f64>),
    Categories { coder: Coder<'a>, keeps_markers: bool },
}

impl<'a> Layout<'a> {
    fn find(text: &'a str, options: &'a ReadOptions, notes: &mut Vec<String>) -> Result<Self> {
        let declared = delimiter::declared(text);
        let text = declared.map_or(text, |(_, rest)| rest);
        let delimiter = (options.delimiter.or(declared.map(|(delimiter, _)| delimiter)))
            .unwrap_or_else(|| delimiter::detect(text));
        let (sample, fault) = Rows::new(text, delimiter).sample();
        fault?;
        ensure!(!sample.is_empty() && !delimiter::is_blank(text), Format, "the file is empty");
        let mut top = match options.header {
            HeaderRow::Detect => header::detect(&sample, options)?,
            HeaderRow::Absent => Top { row: sample[0].clone(), is_header: false },
            HeaderRow::At(number) => {
                let (mut rows, mut found) = (Rows::new(text, delimiter), Row::default());
                while let Some(row) = rows.next_row()?.filter(|row| row.number <= number) {
                    found.clone_from(row);
                }
                let is_there = found.number == number && found.extent() > 0;
                ensure!(
                    is_there,
                    Config,
                    "row {number} cannot be the header: it is empty or absent"
                );
                Top { row: found, is_header: true }
            }
        };
        if top.is_header
            && let Some(row) = header::uncommented(&top.row, &sample)
        {
            notes.push(format!(
                "row {}: a comment was taken as the header, without its #",
                row.number
            ));
            top.row = row;
        }
        let names = header::names(&top);
        Ok(Self { options, text, has_sep_line: declared.is_some(), delimiter, top, names })
    }

    /// Whether the file has one column for want of a delimiter.
    fn is_undivided(&self) -> bool {
        self.names.len() == 1 && self.options.delimiter.is_none() && !self.has_sep_line
    }

    /// Notes what only numbers would have confirmed: the header and the delimiter.
    fn note_guesses(&self, notes: &mut Vec<String>) {
        if self.top.is_header && self.options.header == HeaderRow::Detect {
            let row = &self.top.row;
            let names = quoted(&row.cells[..row.extent()].join(&self.delimiter.to_string()));
            notes.push(format!(
                "row {}: {names} was taken as the header of a table of text; if it is a title or \
                 data, set the header row",
                row.number
            ));
        }
        if self.is_undivided()
            && let Some(other) = delimiter::overlooked(self.text)
        {
            notes.push(format!(
                "read as one column; if {other:?} separates cells, set the delimiter"
            ));
        }
    }

    fn is_data(&self, row: &Row) -> bool {
        !row.cells.is_empty() && row.number >= self.top.row.number + usize::from(self.top.is_header)
    }

    /// The first pass. It also numbers the table's rows, and accounts for all the others.
    fn survey(&self, table: &mut Table) -> Result<Vec<Census<'a>>> {
        let mut censuses: Vec<_> = self.names.iter().map(|_| Census::default()).collect();
        let (mut rows, mut empty) = (Rows::new(self.text, self.delimiter), Vec::new());
        let least = self.top.row.extent();
        while let Some(row) = rows.next_row()? {
            if self.is_data(row) {
                if row.cells.len() < least || row.extent() > self.names.len() {
                    return Err(self.ragged(row, least));
                }
                table.rows.push(row.number);
                for ((census, cell), &is_quoted) in
                    censuses.iter_mut().zip(&row.cells).zip(&row.quoted)
                {
                    census.is_used |= !cell.is_empty();
                    if !self.options.is_missing(cell) {
                        census.add(row.number, cell.clone());
                    } else if !cell.is_empty() && self.options.has_default_markers() {
                        census.add_marker(row.number, cell.clone(), is_quoted);
                    }
                }
            } else if row.number != self.top.row.number {
                table.skipped.push(row.number);
                if row.number == 1 && self.has_sep_line {
                    table.notes.push("row 1: skipped the line that names the delimiter".into());
                } else if row.cells.is_empty() {
                    empty.push(row.number);
                } else {
                    let title = row.cells[..row.extent()].join(&self.delimiter.to_string());
                    let (number, title) = (row.number, quoted(&title));
                    table.notes.push(format!("row {number}: skipped {title} above the table"));
                }
            }
        }
        if !empty.is_empty() {
            let listed: Vec<_> = empty.iter().take(MAX_LISTED).map(usize::to_string).collect();
            let more = empty.len() - listed.len();
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            table.notes.push(format!("skipped empty rows: {}{more}", listed.join(", ")));
        }
        Ok(censuses)
    }

    /// The columns to keep, each with its type, and the decimal mark.
    fn plan(&self, censuses: Vec<Census>, table: &mut Table) -> Result<(Vec<Filler<'a>>, char)> {
        let (Top { row: top, is_header }, notes) = (&self.top, &mut table.notes);
        for name in self.options.types.keys() {
            let names = &self.names;
            ensure!(names.contains(name), Config, "{name:?} is not among the columns {names:?}");
        }
        if !is_header && self.options.header == HeaderRow::Detect {
            notes.push(format!("row {}: read as data, so there is no header", top.number));
        }
        if !table.rows.is_empty() && !censuses.iter().any(Census::is_numeric) {
            self.note_guesses(notes);
        }
        let last_used = censuses.iter().rposition(|census| census.is_used);
        let (mut fillers, mut numeric) = (Vec::new(), Vec::new());
        for (index, (name, census)) in self.names.iter().zip(&censuses).enumerate() {
            let (given, column) = (&top.cells[index], index + 1);
            let is_nameless = if *is_header { given.is_empty() } else { Some(index) > last_used };
            if is_nameless && !census.is_used {
                notes.push(format!("column {column}: skipped, as it has no name and no values"));
                continue;
            }
            if *is_header && !given.nfc().eq(name.chars()) {
                let cause = if is_nameless { "it has no name" } else { "its name is taken" };
                notes.push(format!("column {column}: named {}, as {cause}", quoted(name)));
            }
            let chosen = self.options.types.get(name).copied();
            let store = match chosen.map_or_else(|| census.column_type(name, notes), Ok)? {
                ColumnType::Category => {
                    let keeps_markers = self.options.keeps_markers(name);
                    notes.extend(census.doubtful_marker(name, keeps_markers));
                    Store::Categories { coder: Coder::default(), keeps_markers }
                }
                ColumnType::Number => {
                    numeric.push((name.as_str(), census));
                    Store::Numbers(Vec::new())
                }
            };
            fillers.push(Filler { index, store });
        }
        let detect = || decimal_mark(&numeric, self.delimiter, self.is_undivided(), notes);
        Ok((fillers, self.options.decimal_mark.map_or_else(detect, Ok)?))
    }

    /// The second pass.
    fn fill(&self, fillers: &mut [Filler<'a>], mark: char, notes: &mut Vec<String>) -> Result<()> {
        let width = fillers.last().map_or(0, |filler| filler.index + 1);
        let (mut rows, mut total) = (Rows::new(self.text, self.delimiter), None);
        while let Some(row) = rows.next_row()? {
            if !self.is_data(row) {
                continue;
            } else if row.cells.len() < width {
                return Err(self.ragged(row, width));
            }
            for Filler { index, store } in fillers.iter_mut() {
                let cell = &row.cells[*index];
                let is_kept = matches!(store, Store::Categories { keeps_markers: true, .. });
                let is_missing =
                    if is_kept { cell.is_empty() } else { self.options.is_missing(cell) };
                match (store, (!is_missing).then_some(cell)) {
                    (Store::Categories { coder, .. }, cell) => coder.push(cell.cloned()),
                    (Store::Numbers(numbers), None) => numbers.push(f64::NAN),
                    (Store::Numbers(numbers), Some(cell)) => {
                        numbers.push(self.number(cell, mark, row.number, &self.names[*index])?);
                    }
                }
            }
            let first = &row.cells[0];
            let is_total = |word: &&str| first.eq_ignore_ascii_case(word);
            if total.is_none() && ["total", "totals", "sum"].iter().any(is_total) {
                let remark = format!("{} was read as data, but may be a total", quoted(first));
                total = Some(at(row.number, &self.names[0], remark));
            }
        }
        notes.extend(total);
        Ok(())
    }

    fn number(&self, cell: &str, mark: char, row: usize, name: &str) -> Result<f64> {
        let fault = |cause: &str| cell_error(row, name, format!("{} {cause}", quoted(cell)));
        let parsed = plain(cell, mark).and_then(|plain| Some((plain.parse::<f64>().ok()?, plain)));
        let Some((value, plain)) = parsed else {
            let cause = || format!("is not a number with the decimal mark {mark:?}");
            return infinity(cell).ok_or_else(|| fault(&cause()));
        };
        if value.is_infinite() {
            Err(fault("is too large for f64"))
        } else if is_rounded_integer(&plain, value) && !self.options.types.contains_key(name) {
            Err(fault("would be rounded in f64; read the column as categories, or as numbers"))
        } else {
            Ok(value)
        }
    }

    fn ragged(&self, row: &Row, width: usize) -> Error {
        let (number, top) = (row.number, self.top.row.number);
        let len = row.cells.len();
        if len < width {
            let last = quoted(&row.cells[len - 1]);
            let cause =
                format!("the row ends after {len} of the {width} cells of row {top}, at {last}");
            return cell_error(number, &self.names[len], cause);
        }
        let column = row.extent();
        format_error(format!(
            "row {number}, column {column}: {} is beyond the {} cells of row {top}; a cell with \
             {:?} in it needs quotes",
            quoted(&row.cells[column - 1]),
            self.names.len(),
            self.delimiter
        ))
    }
}
