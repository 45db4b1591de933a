//! Numbers as people write them.

use std::borrow::Cow;

/// What separates thousands whatever the decimal mark is.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];

/// Whether the cell is a number in digits, with either decimal mark.
pub fn is_number(cell: &str) -> bool {
    plain(cell, '.').is_some() || plain(cell, ',').is_some()
}

pub fn infinity(cell: &str) -> Option<f64> {
    let (sign, word) = split_sign(cell);
    let is_infinite = word.eq_ignore_ascii_case("inf") || word.eq_ignore_ascii_case("infinity");
    is_infinite.then_some(if sign.is_empty() { f64::INFINITY } else { f64::NEG_INFINITY })
}

/// The cell as Rust writes numbers, if it is one with this decimal mark.
pub fn plain(cell: &str, mark: char) -> Option<Cow<'_, str>> {
    let (sign, unsigned) = split_sign(cell);
    let (whole, rest) = split_digits(unsigned);
    let other_mark = if mark == '.' { ',' } else { '.' };
    let separator = rest.chars().next().filter(|c| *c == other_mark || SPACERS.contains(c));
    let mut rest = rest;
    if let Some(separator) = separator {
        if !(1..=3).contains(&whole.len()) || whole.starts_with('0') {
            return None;
        }
        while let Some(after) = rest.strip_prefix(separator) {
            (_, rest) = Some(split_digits(after)).filter(|(group, _)| group.len() == 3)?;
        }
    }
    let (fraction, rest) = rest.strip_prefix(mark).map_or(("", rest), split_digits);
    let is_exponent = |rest: &str| {
        let power = rest.strip_prefix(['e', 'E']).map(|power| split_digits(split_sign(power).1));
        separator.is_none()
            && power.is_some_and(|(digits, end)| !digits.is_empty() && end.is_empty())
    };
    let has_digits = !whole.is_empty() || !fraction.is_empty();
    if !has_digits || unsigned.ends_with(',') || !(rest.is_empty() || is_exponent(rest)) {
        return None;
    }
    if separator.is_none() && cell.bytes().all(|byte| byte.is_ascii() && byte != b',') {
        return Some(cell.into());
    }
    let respelt = unsigned.chars().filter(|&c| Some(c) != separator).map(|c| match c {
        ',' => '.',
        '−' => '-',
        c => c,
    });
    Some(sign.chars().chain(respelt).collect())
}

/// Whether `plain` is an integer that differs from `value`, the nearest `f64` to it.
pub fn is_rounded_integer(plain: &str, value: f64) -> bool {
    const ALL_EXACT_BELOW: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    value.abs() >= ALL_EXACT_BELOW && {
        let (digits, rest) = split_digits(split_sign(plain).1);
        rest.is_empty() && digits.trim_start_matches('0') != format!("{:.0}", value.abs())
    }
}

fn split_sign(text: &str) -> (&'static str, &str) {
    match text.strip_prefix(['-', '−']) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}
