//! From bytes to text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use luxel_core::{Error, ErrorKind, Result, ensure};

use crate::file::format_error;

/// How much of a file's start tells what kind of file it is.
const SNIFFED: usize = 4096;

pub fn decode<'a>(
    bytes: &'a [u8],
    label: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<Cow<'a, str>> {
    ensure!(
        !bytes.starts_with(b"PK\x03\x04") && !bytes.starts_with(b"\x1f\x8b"),
        Format,
        "not a text file but a workbook or an archive; save it as CSV, or unpack it"
    );
    let encoding = match label {
        Some(label) => Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("{label:?} is not a known encoding"))
        })?,
        None => detect(bytes),
    };
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    let is_binary = |c: char| matches!(c, '\x01'..='\x08' | '\x0e'..='\x19');
    ensure!(
        !text.starts_with('\0') && !text.chars().take(SNIFFED).any(is_binary),
        Format,
        "not a text file: it has control characters when read as {}",
        encoding.name()
    );
    if is_malformed {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let line = 1 + before.matches('\n').count().max(before.matches('\r').count());
        let character = 1 + before.chars().rev().take_while(|c| !"\r\n".contains(*c)).count();
        return Err(format_error(format!(
            "line {line}, character {character}: not valid {}; set the encoding, or save the file \
             as UTF-8",
            encoding.name()
        )));
    }
    if label.is_none() && encoding == WINDOWS_1252 {
        notes.push("the file is not UTF-8, and was read as Latin-1 (Windows-1252)".into());
    }
    Ok(text)
}

/// The encoding of a file without a byte-order mark.
fn detect(bytes: &[u8]) -> &'static Encoding {
    // Delimiters and digits are ASCII, so in UTF-16 many of the high bytes are zero.
    let pairs = bytes[..bytes.len().min(SNIFFED)].as_chunks::<2>().0;
    let zeros = |side: usize| pairs.iter().filter(|pair| pair[side] == 0).count();
    for (encoding, high) in [(UTF_16LE, 1), (UTF_16BE, 0)] {
        if zeros(high) > pairs.len() / 4 + 4 * zeros(1 - high) {
            return encoding;
        }
    }
    // Latin-1 hardly ever looks like UTF-8, so a file with some of both is damaged or mixed.
    let has_utf8 = || bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
    if str::from_utf8(bytes).is_ok() || has_utf8() { UTF_8 } else { WINDOWS_1252 }
}
