//! NPZ archives: NumPy's own, round trips, limits and faults.

use std::collections::BTreeMap;
use std::fs;

use luxel_core::{DType, ErrorKind, Params, Result, Tensor, Tree};
use luxel_io::npz::{self, ReadOptions};
use proptest::prelude::*;
use tempfile::NamedTempFile;

const STORED: &[u8] = include_bytes!("fixtures/stored.npz");
const DEFLATED: &[u8] = include_bytes!("fixtures/deflated.npz");

fn read(bytes: &[u8], options: ReadOptions) -> Result<BTreeMap<String, Tensor>> {
    let file = NamedTempFile::new()?;
    fs::write(&file, bytes)?;
    options.read(&file)
}

fn numeric() -> ReadOptions {
    ReadOptions::new().only(["values", "net.flag"])
}

fn expected() -> BTreeMap<String, Tensor> {
    let values = Tensor::arange(24).reshape([2, 3, 4]).cast(DType::F32);
    [("values".into(), values), ("net.flag".into(), Tensor::from(true))].into()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(message), "{error}");
}

#[test]
fn numpys_archives_are_read() {
    assert_eq!(read(STORED, ReadOptions::new()).unwrap(), expected());
    assert_eq!(read(DEFLATED, numeric()).unwrap(), expected());
    let text = "\"names\": no tensor can hold text";
    assert_refused(read(DEFLATED, ReadOptions::new()), ErrorKind::DType, text);
    let absent = ReadOptions::new().only(["x"]);
    assert_refused(read(STORED, absent), ErrorKind::Structure, "\"x\" is not among [\"net.flag\"");
}

#[test]
fn a_tree_comes_back_in_the_templates_types_and_ties() -> Result<()> {
    let file = NamedTempFile::new()?;
    let w = Tensor::from([[1.0, 2.0], [3.0, 4.0]]).transpose();
    let mut ps = Params::new().with("z/é.w", w.clone()).with("a", w);
    ps.tie("z/é.w", "a")?;
    let narrow = ps.map_leaves(|x| x.cast(DType::F32));
    for save in [npz::save, npz::save_compressed] {
        save(file.path(), &ps)?;
        assert_eq!(npz::load(&file, &narrow.map_leaves(Tensor::zeros_like))?, narrow);
    }
    npz::save(&file, &Tensor::from(7_i64))?;
    assert!(npz::read(&file)?.keys().eq(["arr_0"]));
    assert_eq!(npz::load(&file, &Tensor::from(0_i64))?, Tensor::from(7_i64));
    npz::save(&file, &())?;
    assert!(npz::read(&file)?.is_empty());
    Ok(())
}

#[test]
fn a_file_that_does_not_fit_the_tree_is_refused() -> Result<()> {
    let (file, x) = (NamedTempFile::new()?, Tensor::from([1.0]));
    npz::save(&file, &Params::new().with("a", x.clone()))?;
    for (template, kind, message) in [
        (Params::new(), ErrorKind::Structure, "\"a\" is in the file but not in the tree"),
        (Params::new().with("b", x.clone()), ErrorKind::Structure, "\"b\" is in the tree"),
        (Params::new().with("a", x.unsqueeze(0)), ErrorKind::Shape, "in the file"),
        (Params::new().with("a", x.cast(DType::I64)), ErrorKind::DType, "in the file"),
    ] {
        assert_refused(npz::load(&file, &template), kind, message);
    }
    Ok(())
}

#[test]
fn the_limit_is_on_the_sum_of_the_compressed_arrays() -> Result<()> {
    let (file, zeros) = (NamedTempFile::new()?, Tensor::zeros([1_000_000], DType::U8));
    let (tree, len) = (vec![zeros; 2], 2 * (128 + 1_000_000));
    let limited = |bytes| ReadOptions::new().decompression_limit(bytes).load(&file, &tree);
    npz::save_compressed(&file, &tree)?;
    assert_eq!(limited(len)?, tree);
    assert_refused(limited(len - 1), ErrorKind::Memory, "unpacks to 2000256 bytes, over the");
    npz::save(&file, &tree)?;
    assert_eq!(limited(0)?, tree);
    Ok(())
}

#[test]
fn a_lying_or_damaged_archive_is_refused() {
    let find = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).position(|w| w == part);
    for whole in [STORED, DEFLATED] {
        let mut lying = whole.to_vec();
        // The highest byte of the unpacked size in the directory's first entry.
        lying[find(whole, b"PK\x01\x02").unwrap() + 27] = 0x20;
        assert_refused(read(&lying, numeric()), ErrorKind::Format, "more than the file can hold");
        assert_refused(read(&whole[..whole.len() / 2], numeric()), ErrorKind::Format, "truncated");
    }
    let mut damaged = STORED.to_vec();
    damaged[find(STORED, b"\x93NUMPY").unwrap() + 130] ^= 1;
    assert_refused(read(&damaged, numeric()), ErrorKind::Format, "\"values\": the file is corrupt");
}

proptest! {
    #[test]
    fn a_changed_byte_never_changes_a_value(packed: bool, at: prop::sample::Index, byte: u8) {
        let mut bytes = if packed { DEFLATED } else { STORED }.to_vec();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(arrays) = read(&bytes, numeric()) {
            prop_assert_eq!(arrays, expected());
        }
    }
}
