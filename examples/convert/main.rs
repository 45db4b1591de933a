//! Converts any file that `luxel::io` reads to safetensors or NPZ, or prints its values.

#[path = "../common/csv_options.rs"]
mod csv_options;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use luxel::io::csv::ColumnType;
use luxel::io::{idx, mat, npy, npz, safetensors};
use luxel::{DType, ErrorKind, Tensor};

use csv_options::CsvOptions;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Converts safetensors, NPY, NPZ, MAT, IDX or CSV to safetensors or NPZ, or prints the values.
#[derive(Parser)]
struct Options {
    /// The file to read, or the index of a sharded safetensors model
    input: PathBuf,
    /// A .safetensors or .npz file to write [default: print every value]
    output: Option<PathBuf>,
    /// Compress an NPZ output
    #[arg(long)]
    compress: bool,
    /// An array or column to convert, leaving out the others; may be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    #[command(flatten)]
    csv: CsvOptions,
}

struct Array {
    name: String,
    tensor: Tensor,
    /// What to say about a table's column.
    remarks: Vec<String>,
}

fn main() -> ExitCode {
    let mut out = BufWriter::new(io::stdout().lock());
    let Err(error) = run(&Options::parse(), &mut out, &mut |note| eprintln!("note: {note}")) else {
        return ExitCode::SUCCESS;
    };
    // A reader such as `head` has seen enough.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn run(options: &Options, out: &mut impl Write, note: &mut dyn FnMut(String)) -> Result<()> {
    let output = options.output.as_deref().map(|path| (path, extension(path)));
    if let Some((path, format)) = &output
        && !matches!(format.as_str(), "safetensors" | "npz")
    {
        return Err(format!("{path:?}: the output must end in .safetensors or .npz").into());
    }
    // Opening a pipe to compare it would use it up.
    if let Some(path) = &options.output
        && options.input.is_file()
        && path.is_file()
        && same_file::is_same_file(&options.input, path)?
    {
        return Err(format!("{path:?} is the input itself; name another output").into());
    }
    let arrays = read(options, note)?;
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
fn read(options: &Options, note: &mut dyn FnMut(String)) -> Result<Vec<Array>> {
    let (path, limit) = (&options.input, options.csv.decompression_limit);
    let mut format = extension(path);
    if !["safetensors", "npy", "npz", "mat", "csv", "tsv", "txt", "xlsx"].contains(&format.as_str())
    {
        format = stored::format(path).map_err(|error| format!("{path:?}: {error}"))?.into();
    }
    let lone = |tensor| BTreeMap::from([("arr_0".to_owned(), tensor)]);
    let tensors = match format.as_str() {
        "safetensors" | "index" => safetensors::read(path)?,
        "npy" => lone(npy::read(path)?),
        "npz" => read_archive(options)?,
        "mat" => read_matlab(options)?,
        "idx" => lone(idx::ReadOptions::new().decompression_limit(limit).read(path)?),
        _ => return read_table(options, note),
    };
    if format == "index"
        && let Some(output) = &options.output
        && output.is_file()
    {
        for shard in stored::files(path, &format)? {
            if same_file::is_same_file(&shard, output)? {
                return Err(
                    format!("{output:?} is a shard of the input; name another output").into()
                );
            }
        }
    }
    let arrays = tensors.into_iter().map(|(name, tensor)| Array { name, tensor, remarks: vec![] });
    let arrays = chosen(arrays.collect(), &options.only)?;

    let names: Vec<_> = arrays.iter().map(|array| array.name.as_str()).collect();
    let mut widened = BTreeMap::<_, Vec<_>>::new();
    for (array, from) in arrays.iter().zip(stored::types(path, &format, &names)?) {
        let to = array.tensor.dtype().to_string();
        if from != to {
            widened.entry((from, to)).or_default().push(&array.name);
        }
    }
    for ((from, to), names) in widened {
        note(format!("{from} became {to}, with the same values, in {names:?}"));
    }
    if matches!(format.as_str(), "safetensors" | "index") && options.output.is_some() {
        let keys = stored::metadata_keys(path, &format)?;
        if !keys.is_empty() {
            note(format!(
                "the metadata {keys:?} is dropped, with any order, ties, freezes or checkpoint it records"
            ));
        }
    }
    Ok(arrays)
}

fn chosen(mut arrays: Vec<Array>, only: &[String]) -> Result<Vec<Array>> {
    let names: Vec<_> = arrays.iter().map(|array| &array.name).collect();
    if let Some(name) = only.iter().find(|name| !names.contains(name)) {
        return Err(format!("{name:?} is not among {names:?}").into());
    }
    arrays.retain(|array| only.is_empty() || only.contains(&array.name));
    Ok(arrays)
}

fn read_archive(options: &Options) -> Result<BTreeMap<String, Tensor>> {
    let mut npz = npz::ReadOptions::new().decompression_limit(options.csv.decompression_limit);
    if !options.only.is_empty() {
        npz = npz.only(&options.only);
    }
    npz.read(&options.input).map_err(|error| match stored::archive_names(&options.input) {
        Ok(names) if names.len() > 1 && error.kind() != ErrorKind::Structure => {
            format!("{error}; --only NAME picks arrays from {names:?}").into()
        }
        _ => error.into(),
    })
}

fn read_matlab(options: &Options) -> Result<BTreeMap<String, Tensor>> {
    let mut mat = mat::ReadOptions::new().decompression_limit(options.csv.decompression_limit);
    if !options.only.is_empty() {
        mat = mat.only(&options.only);
    }
    mat.read(&options.input).map_err(|error| match error.kind() {
        ErrorKind::DType => format!("{error}; --only NAME picks arrays").into(),
        _ => error.into(),
    })
}

fn read_table(options: &Options, note: &mut dyn FnMut(String)) -> Result<Vec<Array>> {
    let table = options.csv.read(&options.input)?;
    table.notes().iter().cloned().for_each(&mut *note);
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
    let arrays = chosen(arrays, &options.only)?;
    let coded = arrays.iter().filter(|array| array.tensor.dtype() == DType::I64);
    let coded: Vec<_> = coded.map(|array| &array.name).collect();
    if options.output.is_some() && !coded.is_empty() {
        note(format!("{coded:?} are saved as codes; the categories' names are printed, not saved"));
    }
    Ok(arrays)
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
