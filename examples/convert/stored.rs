//! What a file's header says and its tensors do not: the format, the element types, the metadata.
//!
//! `luxel::io` has checked a file before its types or metadata are looked up here.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use serde_json::{Map, Value, json};
use zip::ZipArchive;

use crate::Result;

/// The format that the first bytes suggest.
pub fn format(path: &Path) -> io::Result<&'static str> {
    // Looking into a pipe would use up its first bytes.
    let start = if path.metadata()?.is_file() { start(path)? } else { Vec::new() };
    Ok(match start[..] {
        [0x93, b'N', b'U', b'M', ..] => "npy",
        [b'P', b'K', 3, 4, ..] => "npz",
        [b'M', b'A', b'T', b'L', b'A', b'B', b' ', b'5', b'.'] => "mat",
        [.., 0, 0, 0, 0, b'{'] => "safetensors",
        [0, 0, ..] => "idx",
        _ if is_index(path)? => "index",
        _ => "csv",
    })
}

/// The element type of each of these arrays in the file, such as `f16`.
pub fn types(path: &Path, format: &str, names: &[&str]) -> Result<Vec<String>> {
    match format {
        "safetensors" | "index" => {
            let mut header = json!({});
            for file in files(path, format)? {
                safetensors_header(&file)?.into_iter().for_each(|(name, info)| header[name] = info);
            }
            let dtype = |name: &&str| header[name]["dtype"].as_str().unwrap_or("?").to_lowercase();
            Ok(names.iter().map(dtype).collect())
        }
        "npz" => {
            let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
            let dtype = |name: &&str| {
                let index = archive.index_for_name(&format!("{name}.npy"));
                let index = index.or(archive.index_for_name(name)).ok_or("the file has changed")?;
                npy_type(archive.by_index(index)?)
            };
            names.iter().map(dtype).collect()
        }
        // A variable's class may be inside compressed data, which only the reader unpacks.
        "mat" => Ok(Vec::new()),
        "npy" => Ok(vec![npy_type(File::open(path)?)?]),
        _ => {
            let dtype = match start(path)?.get(2) {
                Some(0x09) => "i8",
                Some(0x0b) => "i16",
                Some(0x0c) => "i32",
                Some(0x0d) => "f32",
                Some(0x0e) => "f64",
                _ => "u8",
            };
            Ok(vec![dtype.into()])
        }
    }
}

/// The keys of the metadata of a safetensors file, or of an index and its shards. Left out are
/// `format = pt`, which Luxel always writes, and an index's `total_size`, which the tensors imply.
pub fn metadata_keys(path: &Path, format: &str) -> Result<Vec<String>> {
    let mut maps = Vec::new();
    for file in files(path, format)? {
        maps.extend(safetensors_header(&file)?.remove("__metadata__"));
    }
    if format == "index" {
        let mut metadata = index(path)?["metadata"].take();
        if let Some(entries) = metadata.as_object_mut() {
            entries.remove("total_size");
        }
        maps.push(metadata);
    }
    let entries = maps.iter().filter_map(Value::as_object).flatten();
    let lost = entries.filter(|&(key, value)| key != "format" || value != "pt");
    Ok(lost.map(|(key, _)| key.clone()).collect::<BTreeSet<_>>().into_iter().collect())
}

/// The files that hold the tensors: the shards of an index, or else the file itself.
pub fn files(path: &Path, format: &str) -> Result<BTreeSet<PathBuf>> {
    if format != "index" {
        return Ok([path.to_owned()].into());
    }
    let shards: BTreeMap<String, PathBuf> =
        serde_json::from_value(index(path)?["weight_map"].take())?;
    let folder = path.parent().unwrap_or(Path::new(""));
    Ok(shards.values().map(|shard| folder.join(shard)).collect())
}

fn index(path: &Path) -> Result<Value> {
    Ok(Value::Object(serde_json::from_slice(&fs::read(path)?)?))
}

pub fn archive_names(path: &Path) -> Result<Vec<String>> {
    if !path.is_file() {
        return Ok(Vec::new());
    }
    let archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
    archive.file_names().map(|name| Ok(name?.trim_end_matches(".npy").to_owned())).collect()
}

fn is_index(path: &Path) -> io::Result<bool> {
    if !path.is_file() {
        return Ok(false);
    }
    let start = read_up_to(File::open(path)?, 4096)?;
    let start = String::from_utf8_lossy(&start);
    let is_named = path.to_string_lossy().ends_with(".index.json");
    Ok(is_named || start.trim_start().starts_with('{') && start.contains("\"weight_map\""))
}

/// The first nine bytes, from inside the gzip if there is one.
fn start(path: &Path) -> io::Result<Vec<u8>> {
    let start = read_up_to(File::open(path)?, 9)?;
    if start.starts_with(&[0x1f, 0x8b]) && !start.ends_with(b"\0\0\0\0{") {
        return read_up_to(MultiGzDecoder::new(File::open(path)?), 9);
    }
    Ok(start)
}

fn safetensors_header(path: &Path) -> Result<Map<String, Value>> {
    let mut file = File::open(path)?;
    let len = read_len(&mut file, 8)?;
    Ok(serde_json::from_slice(&read_up_to(file, len)?)?)
}

fn npy_type(mut file: impl Read) -> Result<String> {
    let is_first_version = read_up_to(&mut file, 8)?.get(6) == Some(&1);
    let len = read_len(&mut file, if is_first_version { 2 } else { 4 })?;
    let header = String::from_utf8(read_up_to(file, len)?)?;
    let descr = header.split(['\'', '"']).skip_while(|part| *part != "descr").nth(2);
    let code = descr.unwrap_or_default().trim_start_matches(['<', '>', '|', '=']);
    match code.split_at_checked(1).ok_or("the file has changed")? {
        ("b", _) => Ok("bool".into()),
        (kind, bytes) => Ok(format!("{kind}{}", 8 * bytes.parse::<usize>()?)),
    }
}

/// A little-endian length of this many bytes.
fn read_len(file: impl Read, size: u64) -> io::Result<u64> {
    Ok(read_up_to(file, size)?.iter().rev().fold(0, |len, &byte| len << 8 | u64::from(byte)))
}

fn read_up_to(file: impl Read, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(len).read_to_end(&mut bytes)?;
    Ok(bytes)
}
