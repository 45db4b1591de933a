//! Reading IDX files, whole and damaged.

use std::io::Read;

use flate2::Compression;
use flate2::read::GzEncoder;
use luxel_core::{ErrorKind, Tensor};
use luxel_io::idx;
use proptest::prelude::*;

fn file(code: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    let lengths = shape.iter().flat_map(|len| len.to_be_bytes());
    [0, 0, code, shape.len() as u8].into_iter().chain(lengths).chain(data.iter().copied()).collect()
}

fn packed(bytes: &[u8]) -> Vec<u8> {
    let mut archive = Vec::new();
    GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut archive).unwrap();
    archive
}

#[test]
fn every_element_type_is_read_plain_and_packed() {
    for (bytes, expected) in [
        (file(0x08, &[2, 1], &[255, 1]), Tensor::from([[255_u8], [1]])),
        (file(0x09, &[2], &[255, 1]), Tensor::from([-1_i64, 1])),
        (file(0x0b, &[1], &[255, 1]), Tensor::from([-255_i64])),
        (file(0x0c, &[], &[0, 1, 0, 2]), Tensor::from(65538_i64)),
        (file(0x0d, &[1], &1.5_f32.to_be_bytes()), Tensor::from([1.5_f32])),
        (file(0x0e, &[1], &0.1_f64.to_be_bytes()), Tensor::from([0.1])),
        (file(0x08, &[0], &[]), Tensor::from([0_u8; 0])),
    ] {
        assert_eq!(idx::read_from(&bytes[..]).unwrap(), expected);
        assert_eq!(idx::read_from(&packed(&bytes)[..]).unwrap(), expected);
    }
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let plain = file(0x08, &[3, 2], &[1, 2, 3, 4, 5, 6]);
    for bytes in [packed(&plain), plain] {
        for len in 0..bytes.len() {
            let message = idx::read_from(&bytes[..len]).unwrap_err().to_string();
            assert!(message.contains("truncated"), "at {len}: {message}");
        }
    }
}

#[test]
fn a_wrong_header_or_checksum_names_its_cause() {
    let mut damaged = packed(&file(0x08, &[1], &[1]));
    *damaged.iter_mut().nth_back(5).unwrap() ^= 1;
    for (bytes, cause) in [
        (b"<html>".to_vec(), "not an IDX file"),
        (file(0x0a, &[1], &[1]), "0x0a is not an element type"),
        (file(0x08, &[1], &[1, 2]), "goes on after the 1 byte that"),
        (file(0x08, &[u32::MAX, 1 << 20], &[1]), "but has only 1"),
        (file(0x0e, &[u32::MAX; 3], &[]), "impossible shape"),
        (damaged, "corrupt"),
    ] {
        let error = idx::read_from(&bytes[..]).unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn the_limit_is_on_packed_files_alone() {
    let plain = file(0x0b, &[2], &[0, 1, 0, 2]);
    let read =
        |bytes: &[u8], limit| idx::ReadOptions::new().decompression_limit(limit).read_from(bytes);
    assert_eq!(read(&packed(&plain), 4).unwrap(), read(&plain, 0).unwrap());
    let huge = packed(&file(0x08, &[(1 << 30) + 1], &[]));
    for error in [read(&packed(&plain), 3).unwrap_err(), idx::read_from(&huge[..]).unwrap_err()] {
        let is_over = error.to_string().contains("over the decompression limit");
        assert!(error.kind() == ErrorKind::Memory && is_over, "{error}");
    }
}

#[test]
fn images_and_labels_are_told_apart_and_errors_name_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let (images, labels) = (folder.path().join("images"), folder.path().join("labels"));
    std::fs::write(&images, file(0x08, &[1, 1, 2], &[0, 9])).unwrap();
    std::fs::write(&labels, file(0x08, &[2], &[0, 9])).unwrap();
    assert_eq!(idx::read_images(&images).unwrap(), Tensor::from([[[0_u8, 9]]]));
    assert_eq!(idx::read_labels(&labels, 10).unwrap(), Tensor::from([0_i64, 9]));
    for (result, cause) in [
        (
            idx::read_images(&labels),
            "labels\": expected images, u8 [count, height, width], but the file holds u8 [2]",
        ),
        (idx::read_labels(&images, 10), "images\": expected labels"),
        (idx::read_labels(&labels, 9), "label 9 at position 1 is out of range for 9 classes"),
        (idx::read(folder.path().join("absent")), "absent\": "),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

proptest! {
    #[test]
    fn any_header_is_read_exactly_or_refused(
        code in 7..16_u8,
        shape in prop::collection::vec(prop_oneof![0..4_u32, any::<u32>()], 0..5),
        data in prop::collection::vec(any::<u8>(), 0..9),
    ) {
        match idx::read_from(&file(code, &shape, &data)[..]) {
            Ok(x) => prop_assert!(x.shape().iter().map(|&len| len as u32).eq(shape) && x.len() <= data.len()),
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Format),
        }
    }
}
