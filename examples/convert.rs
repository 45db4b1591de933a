//! Converts any file that `luxel::io` reads to safetensors or NPZ, or prints its values.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use luxel::io::csv::{self, ColumnType};
use luxel::io::{DECOMPRESSION_LIMIT, idx, npy, npz, safetensors};
use luxel::{DType, Tensor};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Converts safetensors, NPY, NPZ, IDX or CSV to safetensors or NPZ, or prints the values.
#[derive(Parser)]
struct Options {
    /// The file to read
    input: PathBuf,
    /// A .safetensors or .npz file to write [default: print every value]
    output: Option<PathBuf>,
    /// Compress an NPZ output
    #[arg(long)]
    compress: bool,
    /// The most bytes that a compressed input may unpack to
    #[arg(long, value_name = "BYTES", default_value_t = DECOMPRESSION_LIMIT)]
    decompression_limit: u64,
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
    /// CSV: a column to read as categories; may be repeated
    #[arg(long, value_name = "COLUMN")]
    categories: Vec<String>,
    /// CSV: a column to read as numbers, even if rounded; may be repeated
    #[arg(long, value_name = "COLUMN")]
    numbers: Vec<String>,
    /// CSV: what marks a missing value, in place of NA and the like; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    missing: Vec<String>,
}

struct Array {
    name: String,
    tensor: Tensor,
    /// What to say about a table's column.
    remarks: Vec<String>,
}

fn main() -> ExitCode {
    let Err(error) = run(&Options::parse(), &mut BufWriter::new(io::stdout().lock())) else {
        return ExitCode::SUCCESS;
    };
    // A reader such as `head` has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let output = options.output.as_deref().map(|path| (path, extension(path)));
    if let Some((path, format)) = &output
        && !matches!(format.as_str(), "safetensors" | "npz")
    {
        return Err(format!("{path:?}: the output must end in .safetensors or .npz").into());
    }
    let arrays = read(options)?;
    if let Some((path, format)) = &output {
        let tree: BTreeMap<_, _> =
            arrays.iter().map(|array| (array.name.clone(), array.tensor.clone())).collect();
        match format.as_str() {
            "npz" if options.compress => npz::save_compressed(path, &tree)?,
            "npz" => npz::save(path, &tree)?,
            _ => safetensors::save(path, &tree)?,
        }
    }
    for Array { name, tensor, remarks } in &arrays {
        // A name from a file may hold line breaks or a terminal's control codes.
        let name = if name.contains(char::is_control) { &format!("{name:?}") } else { name };
        writeln!(out, "{name}: {} {:?}", tensor.dtype(), tensor.shape())?;
        remarks.iter().try_for_each(|remark| writeln!(out, "  {remark}"))?;
        if output.is_none() {
            print_values(tensor, out)?;
        }
    }
    Ok(out.flush()?)
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// A known extension tells the format. Otherwise the first bytes do, as IDX files often have none.
fn read(options: &Options) -> Result<Vec<Array>> {
    let (path, limit) = (&options.input, options.decompression_limit);
    let mut format = extension(path);
    if !["safetensors", "npy", "npz", "csv", "tsv", "txt"].contains(&format.as_str()) {
        format = sniff(path).map_err(|error| format!("{path:?}: {error}"))?.into();
    }
    let lone = |tensor| BTreeMap::from([("arr_0".to_owned(), tensor)]);
    let tensors = match format.as_str() {
        "safetensors" => safetensors::read(path)?,
        "npy" => lone(npy::read(path)?),
        "npz" => npz::ReadOptions::new().decompression_limit(limit).read(path)?,
        "idx" => lone(idx::ReadOptions::new().decompression_limit(limit).read(path)?),
        _ => return read_table(options),
    };
    Ok(tensors.into_iter().map(|(name, tensor)| Array { name, tensor, remarks: vec![] }).collect())
}

fn sniff(path: &Path) -> io::Result<&'static str> {
    let mut start = Vec::new();
    // Looking into a pipe would use up its first bytes.
    if path.metadata()?.is_file() {
        File::open(path)?.take(9).read_to_end(&mut start)?;
    }
    Ok(match start[..] {
        [0x93, b'N', b'U', b'M', ..] => "npy",
        [b'P', b'K', 3, 4, ..] if extension(path) != "xlsx" => "npz",
        [.., 0, 0, 0, 0, b'{'] => "safetensors",
        [0, 0, ..] | [0x1f, 0x8b, ..] => "idx",
        _ => "csv",
    })
}

fn read_table(options: &Options) -> Result<Vec<Array>> {
    let table = csv_options(options).read(&options.input)?;
    table.notes().iter().for_each(|note| eprintln!("note: {note}"));
    let mut arrays = Vec::new();
    for column in table.columns() {
        let (tensor, mut remarks) = (column.to_tensor()?, Vec::new());
        let (marker, missing) = if column.column_type() == ColumnType::Category {
            let names = column.categories().iter().enumerate();
            let names: Vec<_> = names.map(|(code, name)| format!("{code} = {name:?}")).collect();
            remarks.push(format!("categories: {}", names.join(", ")));
            ("-1", tensor.to_vec::<i64>()?.iter().filter(|code| **code < 0).count())
        } else {
            ("NaN", tensor.to_vec::<f64>()?.iter().filter(|x| x.is_nan()).count())
        };
        remarks.extend((missing > 0).then(|| format!("missing: {missing}, as {marker}")));
        arrays.push(Array { name: column.name().into(), tensor, remarks });
    }
    Ok(arrays)
}

fn csv_options(options: &Options) -> csv::ReadOptions {
    let mut csv = match options.header_row {
        None => csv::ReadOptions::new(),
        Some(0) => csv::ReadOptions::new().no_header(),
        Some(row) => csv::ReadOptions::new().header_row(row),
    };
    if let Some(delimiter) = options.delimiter {
        csv = csv.delimiter(delimiter);
    }
    if let Some(mark) = options.decimal_mark {
        csv = csv.decimal_mark(mark);
    }
    if let Some(label) = &options.encoding {
        csv = csv.encoding(label);
    }
    if !options.missing.is_empty() {
        csv = csv.missing(&options.missing);
    }
    for name in &options.categories {
        csv = csv.column_type(name, ColumnType::Category);
    }
    for name in &options.numbers {
        csv = csv.column_type(name, ColumnType::Number);
    }
    csv
}

/// Every value, with the digits that tell it from its neighbours. A line runs along the last axis.
fn print_values(tensor: &Tensor, out: &mut impl Write) -> Result<()> {
    fn lines<T: std::fmt::Debug>(values: &[T], len: usize, out: &mut impl Write) -> Result<()> {
        Ok(values.chunks(len.max(1)).try_for_each(|line| writeln!(out, "  {line:?}"))?)
    }
    let len = tensor.shape().last().copied().unwrap_or(1);
    match tensor.dtype() {
        DType::F32 => lines(&tensor.to_vec::<f32>()?, len, out),
        DType::F64 => lines(&tensor.to_vec::<f64>()?, len, out),
        DType::Bool => lines(&tensor.to_vec::<bool>()?, len, out),
        DType::U8 => lines(&tensor.to_vec::<u8>()?, len, out),
        _ => lines(&tensor.to_vec::<i64>()?, len, out),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(paths: &[&Path]) -> Result<String> {
        let (options, mut out) = (Options::parse_from([&[Path::new("")], paths].concat()), vec![]);
        run(&options, &mut out)?;
        Ok(String::from_utf8(out)?)
    }

    #[test]
    fn a_table_keeps_its_values_through_both_formats() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let [table, archive, weights] =
            ["a.CSV", "b.npz", "c.safetensors"].map(|name| folder.path().join(name));
        std::fs::write(&table, "kind;x\nb;0,30000000000000004\na;NA\n")?;
        assert_eq!(
            convert(&[&table, &archive])?,
            "kind: i64 [2]\n  categories: 0 = \"a\", 1 = \"b\"\nx: f64 [2]\n  missing: 1, as NaN\n"
        );
        convert(&[&archive, &weights])?;
        assert_eq!(
            convert(&[&weights])?,
            "kind: i64 [2]\n  [1, 0]\nx: f64 [2]\n  [0.30000000000000004, NaN]\n"
        );
        Ok(())
    }

    #[test]
    fn idx_needs_no_extension_and_an_output_does() -> Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, [0, 0, 8, 1, 0, 0, 0, 2, 7, 9])?;
        assert_eq!(convert(&[file.path()])?, "arr_0: u8 [2]\n  [7, 9]\n");
        let error = convert(&[file.path(), file.path()]).unwrap_err();
        assert!(error.to_string().contains("must end in"), "{error}");
        Ok(())
    }
}
