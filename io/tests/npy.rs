//! NPY files: NumPy's own, round trips, and faults.

use std::fs;

use luxel_core::{DType, ErrorKind, Result, Tensor};
use luxel_io::npy;
use proptest::prelude::*;

fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/fixtures/{name}.npy", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn read(bytes: &[u8]) -> Result<Tensor> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, bytes)?;
    npy::read(&file)
}

fn written(tensor: &Tensor) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    npy::write(&path, tensor).unwrap();
    fs::read(path).unwrap()
}

fn with_header(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn file(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    with_header(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), data)
}

#[track_caller]
fn assert_refused(bytes: &[u8], kind: ErrorKind, message: &str) {
    let error = read(bytes).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(message), "{error}");
}

#[test]
fn numpys_versions_and_orders_are_read() {
    let values = Tensor::arange(24).reshape([2, 3, 4]);
    assert_eq!(read(&fixture("v1_f8")).unwrap(), values.cast(DType::F64));
    assert_eq!(read(&fixture("v2_big_fortran_f2")).unwrap(), values.cast(DType::F32));
    assert_eq!(read(&fixture("v3_big_i4")).unwrap(), values);
}

#[test]
fn a_written_file_is_numpys_byte_for_byte() {
    assert_eq!(written(&Tensor::arange(24).reshape([2, 3, 4]).cast(DType::F64)), fixture("v1_f8"));
}

#[test]
fn integers_keep_their_sign() {
    for (descr, data, value) in [
        ("'|i1'", &[0xfe][..], -2_i64),
        ("'>i2'", &[0xff, 0xfe], -2),
        ("'<u2'", &[0xfe, 0xff], 0xfffe),
        ("'>u4'", &[0xff, 0, 0, 1], 0xff00_0001),
        ("\">u8\"", &[0x7f, 0, 0, 0, 0, 0, 0, 1], 0x7f00_0000_0000_0001),
    ] {
        assert_eq!(read(&file(descr, "(1L,)", data)).unwrap(), Tensor::from([value]), "{descr}");
    }
}

#[test]
fn every_type_and_view_comes_back() {
    for dtype in [DType::F32, DType::F64, DType::I64, DType::U8, DType::Bool] {
        let x = Tensor::arange(6).cast(dtype).reshape([2, 3]);
        let (row, long) = (x.at(0, 1), Tensor::arange(40_000).cast(dtype));
        let views = [x.transpose(), x.flip([1]), row.broadcast_to([4, 3]), x.slice(0, 0..0)];
        for x in views.into_iter().chain([row.at(0, 2), row, long, Tensor::ones([3, 2], dtype)]) {
            assert_eq!(read(&written(&x)).unwrap(), x);
        }
    }
}

#[test]
fn what_no_tensor_can_hold_is_named() {
    for (descr, message) in [
        ("'<c8'", "complex numbers"),
        ("'<U2'", "text"),
        ("'|O'", "Python objects"),
        ("'<M8[ns]'", "dates"),
        ("'<f16'", "floats of this size"),
        ("[('a', '<f8')]", "records"),
        ("'<u8'", "18446744073709551615 is too large for i64"),
    ] {
        assert_refused(&file(descr, "(1,)", &[0xff; 8]), ErrorKind::DType, message);
    }
}

#[test]
fn a_lying_file_is_refused() {
    for (bytes, message) in [
        (file("'<f4'", "(1000000, 1000000)", &[0; 4]), "takes 4000000000000 bytes, but has only 4"),
        (file("'<f4'", "(4294967296, 4294967296)", &[]), "impossible shape"),
        (file("'<f4'", "(0, 4294967296, 4294967296)", &[]), "impossible shape"),
        (file("'<f4'", "(99999999999999999999,)", &[]), "the length of an axis"),
        (file("'<f4'", "(-1,)", &[]), "the length of an axis"),
        (file("'<f4'", "()", &[0; 5]), "goes on for 1 byte after"),
        (file("'|u1'", &format!("({})", "1,".repeat(65)), &[0]), "64 axes, not 65"),
        (file("'|u1'", "(), 'shape': ()", &[0]), "\"shape\" twice"),
        (with_header("{'descr': '<f4', 'shape': ()}", &[0; 4]), "lacks \"fortran_order\""),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "impossible length"),
        (b"\x93NUMPY\x04\x00\x00\x00".to_vec(), "version 4.0"),
        (b"PK\x03\x04 and so on".to_vec(), "NPZ"),
        (b"1.0,2.0,3.0".to_vec(), "not an NPY file"),
    ] {
        assert_refused(&bytes, ErrorKind::Format, message);
    }
}

#[test]
fn every_truncation_is_refused() {
    let whole = fixture("v2_big_fortran_f2");
    (0..whole.len()).for_each(|len| assert_refused(&whole[..len], ErrorKind::Format, "truncated"));
}

proptest! {
    #[test]
    fn a_damaged_header_never_panics(at in 0_usize..80, byte: u8) {
        let mut bytes = fixture("v2_big_fortran_f2");
        bytes[at] = byte;
        let _ = read(&bytes);
    }
}
