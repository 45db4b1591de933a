//! The command-line options that settle what a CSV file leaves in doubt.

use std::path::Path;

use luxel::io::DECOMPRESSION_LIMIT;
use luxel::io::csv::{self, ColumnType, Table};

#[derive(clap::Args)]
pub struct CsvOptions {
    /// The most bytes that a compressed input may unpack to
    #[arg(long, value_name = "BYTES", default_value_t = DECOMPRESSION_LIMIT)]
    pub decompression_limit: u64,
    /// CSV: the character between cells
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<char>,
    /// CSV: . or ,
    #[arg(long, value_name = "CHAR")]
    decimal_mark: Option<char>,
    /// CSV: the row of names, from 1, or 0 if there is none
    #[arg(long, value_name = "ROW")]
    header_row: Option<usize>,
    /// CSV: an encoding, such as windows-1251
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
    /// CSV: a column to read as categories, with NA as a name; may be repeated
    #[arg(long, value_name = "COLUMN")]
    categories: Vec<String>,
    /// CSV: a column to read as numbers, even if rounded; may be repeated
    #[arg(long, value_name = "COLUMN")]
    numbers: Vec<String>,
    /// CSV: what marks a missing value, in place of NA and the like; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    missing: Vec<String>,
}

impl CsvOptions {
    pub fn read(&self, path: &Path) -> luxel::Result<Table> {
        let mut csv = match self.header_row {
            None => csv::ReadOptions::new(),
            Some(0) => csv::ReadOptions::new().no_header(),
            Some(row) => csv::ReadOptions::new().header_row(row),
        };
        if let Some(delimiter) = self.delimiter {
            csv = csv.delimiter(delimiter);
        }
        if let Some(mark) = self.decimal_mark {
            csv = csv.decimal_mark(mark);
        }
        if let Some(label) = &self.encoding {
            csv = csv.encoding(label);
        }
        if !self.missing.is_empty() {
            csv = csv.missing(&self.missing);
        }
        for name in &self.categories {
            csv = csv.column_type(name, ColumnType::Category);
        }
        for name in &self.numbers {
            csv = csv.column_type(name, ColumnType::Number);
        }
        csv.decompression_limit(self.decompression_limit).read(path)
    }
}
