//! Finding what separates the cells.

use std::collections::BTreeMap;

use super::number::is_number;
use super::options::can_delimit;
use super::rows::{Row, Rows};

/// The later wins a tie, since a comma is the likeliest to be inside a cell.
const CANDIDATES: [char; 3] = [',', ';', '\t'];

/// The delimiter of a file with one column, whose cells may have decimal commas.
pub const UNUSED: char = '\t';

/// The delimiter that Excel's first line `sep=;` names, and the text from the end of that line.
pub fn declared(text: &str) -> Option<(char, &str)> {
    let (line, rest) = text.split_at(text.find(['\r', '\n'])?);
    let (key, value) = line.trim_matches('"').split_once('=')?;
    let delimiter = value.chars().next().filter(|&c| can_delimit(c))?;
    // Saving the file again pads this line like any other.
    let is_alone = value.trim_end_matches([delimiter, ' ']).is_empty();
    (key.eq_ignore_ascii_case("sep") && is_alone).then_some((delimiter, rest))
}

/// The delimiter that gives the most rows of one length, and leaves no other in their cells.
pub fn detect(text: &str) -> char {
    let sample = |delimiter| {
        let (mut rows, _) = Rows::new(text, delimiter).sample();
        rows.retain(|row| !row.is_comment());
        rows
    };
    let score = |delimiter| {
        let rows = sample(delimiter);
        let (width, agreeing) = usual_width(&rows)?;
        let is_other = |c| c != delimiter && CANDIDATES.contains(&c);
        let is_split = |row: &&Row| row.cells.iter().all(|x| !x.contains(is_other) || is_number(x));
        let clean = rows.iter().filter(|row| row.cells.len() == width).filter(is_split).count();
        Some(((clean, agreeing), delimiter))
    };
    // Bars also join lists inside cells, so they count only if they split every row alike.
    let barred = sample('|');
    let bar = usual_width(&barred).filter(|&(_, agreeing)| agreeing == barred.len()).map(|_| '|');
    match bar.into_iter().chain(CANDIDATES).filter_map(score).max_by_key(|&(score, _)| score) {
        Some((_, ',')) if is_one_named_column(&sample(UNUSED)) => UNUSED,
        Some((_, delimiter)) => delimiter,
        None if is_spaced_numbers(&sample(' ')) => ' ',
        None => UNUSED,
    }
}

/// A character that may be the delimiter of what was read as one column of text.
pub fn overlooked(text: &str) -> Option<char> {
    ['|', ':', '~', '^', ' '].into_iter().find(|&delimiter| {
        let (rows, _) = Rows::new(text, delimiter).sample();
        usual_width(&rows).is_some_and(|(width, agreeing)| {
            // Times and full names split evenly too, but the name above them does not.
            2 * agreeing > rows.len() && (delimiter == '|' || rows[0].cells.len() == width)
        })
    })
}

/// Whether there is nothing but delimiters and white space, as in an empty sheet.
pub fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || CANDIDATES.contains(&c))
}

/// The commonest length of the rows that have several cells, and how many have it.
pub fn usual_width(rows: &[Row]) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::new();
    for row in rows.iter().filter(|row| row.cells.len() > 1) {
        *counts.entry(row.cells.len()).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count)
}

/// Whether there is one name, and below it every comma is inside a number.
fn is_one_named_column(lines: &[Row]) -> bool {
    let mut lines = lines.iter().map(|line| &line.cells[0]);
    lines.next().is_some_and(|name| !name.contains(',') && !is_number(name))
        && lines.all(|line| !line.contains(',') || is_number(line))
}

/// Whether most rows are several numbers, as `numpy.savetxt` writes them.
fn is_spaced_numbers(rows: &[Row]) -> bool {
    let is_numeric = |row: &&Row| row.cells.iter().filter(|cell| is_number(cell)).count() > 1;
    !rows.is_empty() && 2 * rows.iter().filter(is_numeric).count() >= rows.len()
}
