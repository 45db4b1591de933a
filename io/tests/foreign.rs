//! Every reader names a file of another format, and says what to do with it.

use std::io::{Cursor, Write};

use luxel_core::ErrorKind;
use luxel_io::{csv, idx, mat, npy, npz, safetensors};
use zip::{ZipWriter, write::SimpleFileOptions};

fn archive(member: &str) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(member, SimpleFileOptions::default()).unwrap();
    archive.write_all(b"contents").unwrap();
    archive.finish().unwrap().into_inner()
}

/// Checks the error of each reader, but for one that the advice names.
#[track_caller]
fn assert_named(bytes: &[u8], format: &str, advice: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    for (reader, error) in [
        ("io::csv", csv::read(&file).err()),
        ("io::idx", idx::read(&file).err()),
        ("io::mat", mat::read(&file).err()),
        ("io::npy", npy::read(&file).err()),
        ("io::npz", npz::read(&file).err()),
        ("io::safetensors", safetensors::read(&file).err()),
    ] {
        if reader != advice {
            let error = error.unwrap_or_else(|| panic!("{reader} read {format}"));
            let message = error.to_string();
            let is_named = message.contains(&format!(" but {format}")) && message.contains(advice);
            assert!(error.kind() == ErrorKind::Format && is_named, "{reader}: {message}");
        }
    }
}

#[test]
fn a_file_for_another_reader_names_that_one() {
    assert_named(include_bytes!("fixtures/v1_f8.npy"), "an NPY file", "io::npy");
    assert_named(include_bytes!("fixtures/stored.npz"), "an NPZ file", "io::npz");
    assert_named(include_bytes!("fixtures/plain.mat"), "a MAT-file of version 5", "io::mat");
    assert_named(include_bytes!("fixtures/pytorch.safetensors"), "a safet", "io::safetensors");
    let index = include_bytes!("fixtures/sharded/model.safetensors.index.json");
    assert_named(index, "the JSON index of a sharded", "io::safetensors");
    assert_named(b"\0\0\x08\x01\0\0\0\x01a", "an IDX file", "io::idx");
    assert_named(b"x,y\n1,2\n", "a table in text", "io::csv");
}

#[test]
fn a_binary_format_is_named_with_its_conversion() {
    let legacy = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02";
    let hdf5 = b"\x89HDF\r\n\x1a\n\0\0\0\0";
    let mut new_mat = format!("{:124}\0\x02IM", "MATLAB 7.3 MAT-file").into_bytes();
    new_mat.resize(512, 0);
    new_mat.extend(hdf5);
    assert_named(&archive("model/data.pkl"), "a PyTorch file", "torch.load(path");
    assert_named(legacy, "a PyTorch file", "torch.load(path");
    assert_named(b"\x80\x04\x95\x10\0\0\0\0\0\0\0", "a Python pickle", "pickle.load");
    assert_named(&new_mat, "a MAT-file of version 7.3", "'-v7'");
    assert_named(hdf5, "an HDF5 file", "h5py");
    assert_named(b"GGUF\x03\0\0\0\x01\0\0\0", "a GGUF file", "GGUFReader");
    assert_named(b"PAR1\x15\x04\x15\x10", "a Parquet file", "read_parquet");
    assert_named(&archive("[Content_Types].xml"), "a workbook", "read_excel");
    assert_named(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "a workbook", "read_excel");
}

#[test]
fn a_format_in_text_is_named_with_its_conversion() {
    for json in ["{\"a\": [1, NaN]}", "[[1, 2],\n [3, 4]]\n", "{\"a\": 1}\n{\"a\": 2}\n"] {
        assert_named(json.as_bytes(), "JSON", "read_json");
    }
    // However the part that is looked at ends.
    let records = "{\"a\": -1.5e-3, \"é\": null, \"c\": NaN},\n".repeat(200);
    for spaces in 0..40 {
        assert_named(format!("[{:spaces$}{records}0]", "").as_bytes(), "JSON", "read_json");
    }
    assert_named(b"<!DOCTYPE html>\n<title>404</title>", "an HTML page", "read_html");
    assert_named(b"<?xml version=\"1.0\"?>\n<rows>", "XML", "read_xml");
    assert_named(b"<rows>\n<row x=\"1\"/>\n", "XML", "read_xml");
    assert_named(b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS", "git lfs pull");
}

#[test]
fn names_that_look_like_another_format_are_still_a_header() {
    for names in [["PAR1", "PAR2"], ["GGUF", "x"], ["[m]", "[s]"], ["[1]", "[2]"], ["<a>", "<b>"]] {
        let table = csv::read_from(format!("{}\n1,2\n", names.join(",")).as_bytes()).unwrap();
        assert_eq!(table.tensor(&names).unwrap().to_vec::<f64>().unwrap(), [1.0, 2.0]);
    }
    assert_eq!(csv::read_from(&b"[1]\n2\n"[..]).unwrap().columns()[0].name(), "[1]");
}
