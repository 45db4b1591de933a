//! What the cells of a column say about its type, and those of a file about its decimal mark.

use std::borrow::Cow;
use std::collections::HashSet;

use luxel_core::Result;

use super::number::{infinity, plain};
use super::options::ColumnType;
use super::{at, cell_error, quoted};

const THOUSANDS: &str = " was read as thousands, since other cells have the other decimal mark";

/// The first cell of some kind, and its row.
type Example<'a> = Option<(usize, Cow<'a, str>)>;

#[derive(Default)]
pub struct Census<'a> {
    /// Whether any cell is not empty, even if it only marks a missing value.
    pub is_used: bool,
    numbers: usize,
    texts: HashSet<Cow<'a, str>>,
    text: Example<'a>,
    number: Example<'a>,
    leading_zero: Example<'a>,
    /// `NA` or the like.
    marker: Example<'a>,
    quoted_marker: Example<'a>,
    /// A number only if the decimal mark is a point.
    needs_point: Example<'a>,
    needs_comma: Example<'a>,
    /// Like `1.234`, which is a number with either mark.
    doubtful_point: Example<'a>,
    doubtful_comma: Example<'a>,
}

impl<'a> Census<'a> {
    /// Counts a cell that is not missing.
    pub fn add(&mut self, row: usize, cell: Cow<'a, str>) {
        let note = |example: &mut Example<'a>| {
            example.get_or_insert_with(|| (row, cell.clone()));
        };
        match (plain(&cell, '.'), plain(&cell, ',')) {
            (None, None) => {
                if infinity(&cell).is_none() {
                    note(&mut self.text);
                    self.texts.insert(cell.clone());
                }
                return;
            }
            (Some(_), None) => note(&mut self.needs_point),
            (None, Some(_)) => note(&mut self.needs_comma),
            (Some(a), Some(b)) if a != b && cell.contains('.') => note(&mut self.doubtful_point),
            (Some(a), Some(b)) if a != b => note(&mut self.doubtful_comma),
            _ if cell.len() > 1 && cell.starts_with('0') => note(&mut self.leading_zero),
            _ => {}
        }
        note(&mut self.number);
        self.numbers += 1;
    }

    /// Counts `NA` or the like.
    pub fn add_marker(&mut self, row: usize, cell: Cow<'a, str>, is_quoted: bool) {
        if is_quoted {
            self.quoted_marker.get_or_insert_with(|| (row, cell.clone()));
        }
        self.marker.get_or_insert((row, cell));
    }

    pub fn is_numeric(&self) -> bool {
        self.numbers >= self.texts.len().max(1)
    }

    /// For a column of categories, a note on a marker that may have been misread.
    pub fn doubtful_marker(&self, name: &str, is_kept: bool) -> Option<String> {
        if is_kept {
            let (row, cell) = self.marker.as_ref()?;
            let remark = " was read as a category; set the missing values if it marks a gap";
            return Some(at(*row, name, quoted(cell) + remark));
        }
        // Beside ZA and US, NA is Namibia.
        let is_code =
            |text: &Cow<str>| text.len() == 2 && text.bytes().all(|c| c.is_ascii_uppercase());
        let among_codes = self
            .marker
            .as_ref()
            .filter(|(_, cell)| is_code(cell) && self.texts.iter().any(is_code));
        let (row, cell) = self.quoted_marker.as_ref().or(among_codes)?;
        let remark = " was read as missing; if it is a name, read the column as categories";
        Some(at(*row, name, quoted(cell) + remark))
    }

    /// Different words are counted, so that a stray one never wins, however often it comes.
    pub fn column_type(&self, name: &str, notes: &mut Vec<String>) -> Result<ColumnType> {
        let mut note = |example: &Example, remark: &str| {
            let remark = |(row, cell): &(_, Cow<str>)| at(*row, name, quoted(cell) + remark);
            notes.extend(example.as_ref().map(remark));
        };
        let Some((row, text)) = &self.text else {
            note(&self.leading_zero, " was read as a number, without its leading zero");
            return Ok(ColumnType::Number);
        };
        if self.texts.len() > self.numbers {
            note(&self.number, " was read as a category, like the text in its column");
            return Ok(ColumnType::Category);
        }
        let may_be_name = self.number.as_ref().is_some_and(|(first, _)| row < first);
        let advice = if may_be_name { "set the header row" } else { "mend it" };
        let cause = format!(
            "{} is text in a column of numbers; {advice}, mark it as missing, or read the column \
             as categories",
            quoted(text)
        );
        Err(cell_error(*row, name, cause))
    }
}

/// One mark for all the columns of numbers. `may_be_two` is for a file with no delimiter in sight.
pub fn decimal_mark(
    columns: &[(&str, &Census)],
    delimiter: char,
    may_be_two: bool,
    notes: &mut Vec<String>,
) -> Result<char> {
    let first = |pick: for<'c, 'a> fn(&'c Census<'a>) -> &'c Example<'a>| {
        let examples = columns.iter().filter_map(|&(name, census)| {
            pick(census).as_ref().map(|(row, cell)| (*row, name, quoted(cell)))
        });
        examples.min_by_key(|&(row, ..)| row)
    };
    let mut note = |example: Option<(usize, &str, String)>, remark: &str| {
        notes.extend(example.map(|(row, name, cell)| at(row, name, cell + remark)));
    };
    match (first(|census| &census.needs_point), first(|census| &census.needs_comma)) {
        (Some(_), None) => {
            note(first(|census| &census.doubtful_comma), THOUSANDS);
            Ok('.')
        }
        (None, Some(comma)) => {
            note(first(|census| &census.doubtful_point), THOUSANDS);
            note(may_be_two.then_some(comma), " was read as one number, with a decimal comma");
            Ok(',')
        }
        (Some(point), Some(comma)) => {
            let ((row, name, cell), (first_row, _, first)) =
                if point.0 > comma.0 { (point, comma) } else { (comma, point) };
            let cause = format!("{cell} has another decimal mark than {first} in row {first_row}");
            Err(cell_error(row, name, cause))
        }
        (None, None) => {
            // Only semicolons hint at a country where a point separates thousands.
            let point = first(|census| &census.doubtful_point).filter(|_| delimiter == ';');
            let Some((row, name, cell)) = first(|census| &census.doubtful_comma).or(point) else {
                return Ok('.');
            };
            let cause = format!("{cell} could have decimals or thousands; set the decimal mark");
            Err(cell_error(row, name, cause))
        }
    }
}
