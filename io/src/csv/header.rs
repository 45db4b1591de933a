//! Finding the row of names, and naming the columns.

use std::collections::{HashMap, HashSet};

use luxel_core::{Error, Result, ensure};
use unicode_normalization::UnicodeNormalization;

use super::delimiter::usual_width;
use super::number::{infinity, is_number};
use super::options::ReadOptions;
use super::quoted;
use super::rows::Row;
use crate::file::format_error;

const ADVICE: &str = "set the header row, or say that there is none";

/// The first row of the table, below any title.
pub struct Top<'a> {
    pub row: Row<'a>,
    pub is_header: bool,
}

/// `sample` is not empty, nor is any of its rows.
pub fn detect<'a>(sample: &[Row<'a>], options: &ReadOptions) -> Result<Top<'a>> {
    let is_text = |cell: &str| !options.is_missing(cell) && !is_number(cell);
    let (comments, rows) = split_comments(sample);
    let width = width_of(rows);
    // A comment is the header only if it has a name for each column and the next row has none.
    if let Some(last) = comments.last() {
        let names = uncommented(last, sample).unwrap_or_else(|| last.clone());
        let is_counter = last.cells[0] == "#" && last.cells.len() == width && width > 1;
        let fits = names.cells.len() == width && names.cells.iter().any(|cell| is_text(cell));
        if fits && (is_counter || has_number(&rows[0])) {
            return Ok(Top { row: last.clone(), is_header: true });
        }
    }
    let usual = rows.iter().filter(|row| row.cells.len() == width);
    let extent = usual.map(Row::extent).max().unwrap_or(1);
    let top = |index: usize, is_header| Ok(Top { row: rows[index].clone(), is_header });

    let first_full = rows.iter().position(|row| row.extent() >= extent).unwrap_or(0);
    let first_numeric = rows.iter().position(|row| row.cells.len() >= extent && has_number(row));
    // A title as wide as the table shows by the empty row between it and the names.
    if let Some(names) = first_numeric.and_then(|index| index.checked_sub(1))
        && names > first_full
        && rows[names].number > rows[names - 1].number + 1
        && rows[names].cells.iter().take_while(|cell| is_text(cell)).count() >= extent
    {
        return top(names, true);
    }

    let is_name = |cell: &str| is_text(cell) && infinity(cell).is_none();
    if !has_number(&rows[first_full]) && rows[first_full].cells.iter().any(|cell| is_name(cell)) {
        check_names(rows, first_full, extent)?;
        return top(first_full, true);
    }

    let start = first_numeric.map_or(first_full, |index| index.min(first_full));
    match start.checked_sub(1).map(|above| &rows[above]) {
        None => check_data(rows, is_name).and_then(|()| top(0, false)),
        Some(above) if above.cells.len() >= extent && is_mostly_filled(above, extent) => {
            top(start - 1, true)
        }
        Some(above) => Err(title_or_header(above, extent)),
    }
}

/// The comments at the top, and the rest, which is never empty.
fn split_comments<'s, 'a>(sample: &'s [Row<'a>]) -> (&'s [Row<'a>], &'s [Row<'a>]) {
    sample.split_at(sample.iter().take_while(|row| row.is_comment()).count().min(sample.len() - 1))
}

fn width_of(rows: &[Row]) -> usize {
    usual_width(rows).map_or(1, |(width, _)| width)
}

/// A header without the `# ` that `numpy.savetxt` puts before it, if it has one.
pub fn uncommented<'a>(header: &Row<'a>, sample: &[Row]) -> Option<Row<'a>> {
    let mut row = header.is_comment().then(|| header.clone())?;
    if let Some(name) = header.cells[0].strip_prefix("# ") {
        row.cells[0] = name.trim_start().to_owned().into();
    } else if row.cells.len() == width_of(split_comments(sample).1) + 1 {
        // Between spaces, the mark is a cell of its own.
        row.cells.remove(0);
        row.quoted.remove(0);
    } else {
        return None;
    }
    Some(row)
}

fn has_number(row: &Row) -> bool {
    row.cells.iter().any(|cell| is_number(cell))
}

fn is_mostly_filled(row: &Row, extent: usize) -> bool {
    2 * row.cells.iter().filter(|cell| !cell.is_empty()).count() > extent
}

fn recurs(cell: &str, column: usize, below: &[Row]) -> bool {
    below.iter().any(|row| row.cells.get(column).is_some_and(|other| other == cell))
}

/// Checks that a row of text is the header, and that the rows above it are not part of the table.
fn check_names(rows: &[Row], index: usize, extent: usize) -> Result<()> {
    let (row, below) = (&rows[index], &rows[index + 1..]);
    if let Some(above) = rows[..index].last() {
        let is_attached = above.number + 1 == row.number;
        // Numbers below text show that it is a header. Without them, only a sparse row is a title.
        let is_in_doubt = is_attached && !below.iter().any(has_number);
        if is_in_doubt && (below.is_empty() || is_mostly_filled(above, extent)) {
            return Err(title_or_header(above, extent));
        }
    }
    let is_data = !below.iter().any(has_number)
        && row.cells[..row.extent()].iter().enumerate().all(|(at, cell)| recurs(cell, at, below));
    let number = row.number;
    if let [first, second, ..] = below {
        let stands_apart = first.number > number + 1 && second.number == first.number + 1;
        ensure!(
            extent > 1 || !stands_apart || has_number(first) || has_number(second),
            Format,
            "row {number}, column 1: the row could be a title or the column's name; {ADVICE}"
        );
    }
    ensure!(!is_data, Format, "row {number} could be names or data, as its cells recur; {ADVICE}");
    Ok(())
}

/// Checks that a first row with numbers is data, not names such as `country,2019,2020`.
fn check_data(rows: &[Row], is_name: impl Fn(&str) -> bool) -> Result<()> {
    let (row, below) = (&rows[0], &rows[1..]);
    let doubt = |column: usize, cause: &str| {
        let (number, column) = (row.number, column + 1);
        Err(format_error(format!(
            "row {number}, column {column}: the row could be names or data, as {cause}; {ADVICE}"
        )))
    };
    for (column, cell) in row.cells.iter().enumerate() {
        if is_name(cell) && !recurs(cell, column, below) {
            return doubt(column, &format!("it has {} beside numbers", quoted(cell)));
        }
    }
    if row.cells[0].is_empty() && !recurs("", 0, below) {
        return doubt(0, "it has an empty corner beside numbers");
    }
    // These are the names that pandas gives by default.
    let counts = row.cells.iter().enumerate().all(|(column, cell)| *cell == column.to_string());
    let has_fractions = |row: &Row| row.cells.iter().all(|cell| cell.contains(['.', ',']));
    if counts && row.cells.len() > 1 && below.first().is_some_and(has_fractions) {
        return doubt(0, "it counts from 0 above fractions");
    }
    Ok(())
}

fn title_or_header(row: &Row, extent: usize) -> Error {
    format_error(format!(
        "row {}, column {}: the row ends before the {extent} columns below it, so it could be a \
         title or a header that lacks a name; mend it, or set the header row",
        row.number,
        row.extent() + 1
    ))
}

/// A distinct name for each cell of the top row. Those that the header gives once are kept.
pub fn names(top: &Top) -> Vec<String> {
    let given = |cell: &str| if top.is_header { cell.nfc().collect() } else { String::new() };
    let mut names: Vec<String> = top.row.cells.iter().map(|cell| given(cell)).collect();
    let mut taken: HashSet<_> = names.iter().cloned().collect();
    let mut counts = HashMap::new();
    for (column, name) in names.iter_mut().enumerate() {
        let count = counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1_usize);
        if name.is_empty() {
            *name = format!("column_{}", column + 1);
        } else if *count > 1 {
            *name = format!("{name}_{count}");
        } else {
            continue;
        }
        while !taken.insert(name.clone()) {
            name.push('_');
        }
    }
    names
}
