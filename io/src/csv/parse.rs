//! From text to a table: the rows are split into columns, and then each column is converted.

use luxel_core::internal::counted;
use luxel_core::{Result, ensure};

use super::draft::{Draft, decimal_mark};
use super::header::{COLUMN_BYTES, Top};
use super::options::{ColumnType, ReadOptions};
use super::rows::{Rows, SAMPLE_LEN, Span};
use super::table::{Table, is_same_but_for_mark};
use super::{cell_error, delimiter, position_error, quoted};
use crate::memory;

/// How many empty rows a note lists.
const MAX_LISTED: usize = 10;

/// The number and the text of each row of data, and where each column's cells are in those.
type Grid<'a> = (Vec<(usize, &'a str)>, Vec<Vec<Span>>);

pub fn table(text: &str, options: &ReadOptions, mut notes: Vec<String>) -> Result<Table> {
    let given = options.delimiter.or(delimiter::declared(text));
    let delimiter = given.map_or_else(|| delimiter::detect(text, options), Ok)?;
    let top = Top::find(text, delimiter, options, &mut notes)?;
    let (names, mut skipped) = (top.names()?, Vec::new());
    let (rows, spans) = split(text, &top, &names, &mut skipped, &mut notes)?;

    memory::check(names.len() * COLUMN_BYTES)?;
    let mut chosen = vec![None; names.len()];
    for (name, &kind) in &options.types {
        let index = names.iter().position(|known| known == name);
        let is_there = index.is_some() || is_same_but_for_mark(&names[0], name);
        ensure!(is_there, Config, "{name:?} is not among the columns {names:?}");
        chosen[index.unwrap_or(0)] = Some(kind);
    }
    let may_be_two = names.len() == 1 && given.is_none();
    let mut drafts = Vec::with_capacity(names.len());
    let last_used = spans.iter().rposition(|spans| !spans.iter().all(Span::is_empty));
    for (index, (name, spans)) in names.into_iter().zip(spans).enumerate() {
        let (given, column) = (top.row.cells[index].to_name(), index + 1);
        let is_nameless = if top.is_header { given.is_empty() } else { Some(index) > last_used };
        if is_nameless && spans.iter().all(Span::is_empty) {
            notes.push(format!("column {column}: skipped, as it has no name and no values"));
            continue;
        } else if top.is_header && given != name {
            let cause = if is_nameless { "it has no name" } else { "its name is taken" };
            notes.push(format!("column {column}: named {}, as {cause}", quoted(&name)));
        }
        let draft = Draft { name, chosen_type: chosen[index], spans, rows: &rows, options };
        drafts.push((draft.column_type(&mut notes)?, draft));
    }
    notes.extend(drafts.first().and_then(|(_, first)| first.total()));
    let numeric = drafts.iter().filter(|(kind, _)| *kind == ColumnType::Number);
    let numeric: Vec<_> = numeric.map(|(_, draft)| draft).collect();
    let detect = || decimal_mark(&numeric, delimiter, may_be_two, &mut notes);
    let mark = options.decimal_mark.map_or_else(detect, Ok)?;

    memory::reserve(&mut notes, 2 * drafts.len())?;
    let (mut columns, mut positions) = (Vec::new(), Default::default());
    for (kind, draft) in drafts {
        memory::check(draft.name.len())?;
        memory::insert(&mut positions, draft.name.clone(), columns.len())?;
        let is_numeric = kind == ColumnType::Number;
        let column = if is_numeric { draft.numbers(mark) } else { draft.categories(&mut notes) }?;
        memory::push(&mut columns, column)?;
    }
    let rows = memory::collect(rows.iter().map(|&(number, _)| number))?;
    Ok(Table { columns, positions, rows, skipped, notes })
}

/// Finds the cells of the rows of data, and accounts for all the other rows.
fn split<'a>(
    text: &'a str,
    top: &Top,
    names: &[String],
    skipped: &mut Vec<usize>,
    notes: &mut Vec<String>,
) -> Result<Grid<'a>> {
    let (mut lines, mut spans) = (Vec::new(), vec![Vec::new(); names.len()]);
    let (mut rows, mut empty, mut next_table) = (Rows::new(text, top.delimiter), Vec::new(), None);
    // Rows may differ only by empty cells at their ends.
    let (mut shortest, mut width) = ((usize::MAX, 0, ""), top.row.extent());
    while let Some(row) = rows.next_row()? {
        let (number, extent, len) = (row.number, row.extent(), names.len());
        if top.is_data(row) {
            shortest = shortest.min((row.cells.len(), number, row.line));
            width = width.max(extent);
            if let Some(comment) = next_table {
                let cause = "a comment after an empty row begins another table; split the file";
                return Err(position_error(comment, 1, cause));
            } else if extent > len {
                let last = quoted(row.cells[extent - 1].text);
                let cause = format!(
                    "{last} is beyond the {} of a row; mend or quote it",
                    counted(len, "cell")
                );
                return Err(position_error(number, extent, cause));
            } else if shortest.0 < width {
                let (len, number, line) = shortest;
                let cause =
                    format!("the row ends after {len} of the {width} cells: {}", quoted(line));
                return Err(cell_error(number, &names[len], cause));
            }
            memory::push(&mut lines, (number, row.line))?;
            for (spans, &cell) in spans.iter_mut().zip(&row.cells) {
                memory::push(spans, Span::new(cell, row.line))?;
            }
        } else if number != top.row.number {
            memory::push(skipped, number)?;
            if row.cells.is_empty() {
                memory::push(&mut empty, number)?;
                continue;
            }
            let (line, place) = (quoted(row.line), if lines.is_empty() { "above" } else { "in" });
            let note = format!("row {number}: skipped {line} {place} the table");
            notes.extend((notes.len() < SAMPLE_LEN).then_some(note));
            // So gnuplot and Octave separate the tables of one file.
            let is_apart = !lines.is_empty() && empty.last() == Some(&(number - 1));
            next_table = next_table.or(is_apart.then_some(number));
        }
    }
    if !empty.is_empty() {
        let listed: Vec<_> = empty.iter().take(MAX_LISTED).map(usize::to_string).collect();
        let more = if empty.len() > MAX_LISTED { " and more" } else { "" };
        notes.push(format!("skipped empty rows: {}{more}", listed.join(", ")));
    }
    Ok((lines, spans))
}
