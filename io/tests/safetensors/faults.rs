use std::fs;

use luxel_core::{ErrorKind, Params, Result};
use luxel_io::safetensors::{LoadOptions, read_params, read_params_from_bytes};
use proptest::prelude::*;
use serde_json::json;

use crate::{PYTORCH, assert_refused, scratch};

/// Reads a file of these bytes, and checks that the bytes themselves give the same error.
fn read(bytes: &[u8]) -> Result<Params> {
    let (_folder, path) = scratch();
    fs::write(&path, bytes)?;
    let outcome = read_params(&path);
    assert_eq!(
        outcome.as_ref().err().map(|error| (error.kind(), error.to_string())),
        read_params_from_bytes(bytes)
            .err()
            .map(|error| (error.kind(), format!("{path:?}: {error}")))
    );
    outcome
}

/// A file whose data is the bytes 0, 1, 2 and so on.
fn file(entries: &[String], data_len: u8) -> Vec<u8> {
    let header = format!("{{{}}}", entries.join(","));
    let len = (header.len() as u64).to_le_bytes();
    len.into_iter().chain(header.bytes()).chain(0..data_len).collect()
}

fn entry(name: &str, dtype: &str, shape: &[u64], offsets: [u64; 2]) -> String {
    format!("{name:?}:{}", json!({"dtype": dtype, "shape": shape, "data_offsets": offsets}))
}

fn byte(name: &str, at: u64) -> String {
    entry(name, "U8", &[], [at, at + 1])
}

#[test]
fn a_lying_file_is_refused() {
    let one = |dtype, shape: &[u64], offsets| file(&[entry("a", dtype, shape, offsets)], 4);
    for (bytes, message) in [
        (u64::MAX.to_le_bytes().to_vec(), "its header would take 18446744073709551615 bytes"),
        (99_999_999_u64.to_le_bytes().to_vec(), "the header takes 99999999 bytes, but has only 0"),
        (one("U8", &[1 << 40], [0, 1 << 40]), "takes 1099511627776 bytes, but has only 4"),
        (one("F32", &[1 << 40], [0, 4]), "takes 4398046511104 bytes, but is at 0..4"),
        (one("F32", &[1 << 32, 1 << 32], [0, 0]), "\"a\": the header declares an impossible shape"),
        (one("F32", &[1 << 62], [0, 0]), "impossible shape"),
        (one("F32", &[0, 1 << 62, 1 << 62], [0, 0]), "impossible shape"),
        (one("F32", &[], [4, 0]), "is at 4..0"),
        (one("F33", &[], [0, 4]), "the header is not valid"),
        (one("F16", &[], [0, 2]), "goes on for 2 bytes"),
        (file(&[byte("a", 0), byte("b", 0)], 1), "\"b\" starts at byte 0, and so overlaps"),
        (file(&[byte("a", 0), byte("b", 2)], 3), "leaves a gap"),
        (file(&[byte("a", 0), byte("a", 0)], 1), "\"a\" appears twice"),
        (file(&[byte(&["a"; 257].join("."), 0)], 1), "257 parts"),
        (b"PK\x03\x04\x00\x00\x08\x08".to_vec(), "torch.save"),
        (b"version https://git-lfs".to_vec(), "Git LFS"),
    ] {
        assert_refused(read(&bytes), ErrorKind::Format, message);
    }
}

#[test]
fn every_truncation_is_refused() {
    let whole = fs::read(PYTORCH).unwrap();
    for len in 0..whole.len() {
        assert_refused(read(&whole[..len]), ErrorKind::Format, "truncated");
    }
}

#[test]
fn lying_metadata_is_refused() {
    let with_notes = |notes: serde_json::Value| {
        let metadata = format!("\"__metadata__\":{}", json!({"luxel": notes.to_string()}));
        read(&file(&[metadata, byte("a", 0), byte("b", 1)], 2))
    };
    assert_refused(with_notes(json!({"ties": 1})), ErrorKind::Format, "metadata");
    assert_refused(with_notes(json!({"ties": [["a", "b"]]})), ErrorKind::Structure, "different");
    assert_refused(with_notes(json!({"ties": [["a", "c"]]})), ErrorKind::Structure, "\"c\"");
    assert_refused(with_notes(json!({"frozen": ["c"]})), ErrorKind::Structure, "\"c\"");
}

#[test]
fn a_name_cannot_be_both_a_leaf_and_a_branch() {
    let bytes = file(&[byte("a.b", 0), byte("a", 1)], 2);
    assert_refused(read(&bytes), ErrorKind::Structure, r#""a" is a tensor, so "a.b" cannot"#);
}

#[test]
fn an_unknown_type_matters_only_if_it_is_read() -> Result<()> {
    let (_folder, path) = scratch();
    fs::write(&path, file(&[entry("a", "F8_E4M3", &[], [0, 1])], 1))?;
    assert_refused(read_params(&path), ErrorKind::DType, "\"a\": no tensor can hold F8_E4M3");
    assert_eq!(LoadOptions::new().partial().load(&path, &())?.1.unused, ["a"]);
    Ok(())
}

#[test]
fn an_absent_file_is_named() {
    let (folder, path) = scratch();
    assert_refused(read_params(&path), ErrorKind::Io, "model.safetensors");
    assert_refused(read_params(&folder), ErrorKind::Io, "not a regular file");
}

proptest! {
    #[test]
    fn a_damaged_file_never_panics(at: prop::sample::Index, byte in b' '..=b'~') {
        let mut bytes = fs::read(PYTORCH).unwrap();
        *at.get_mut(&mut bytes) = byte;
        let _ = read(&bytes);
    }
}
