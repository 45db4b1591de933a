//! Compressed tables.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use luxel_core::ErrorKind;
use luxel_io::csv::ReadOptions;

use crate::shown;

#[test]
fn gzip_is_read_whole_and_within_the_limit() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(b"x\n1\n2\n").unwrap();
    let packed = gzip.finish().unwrap();
    let read = |bytes, limit| ReadOptions::new().decompression_limit(limit).read_from(bytes);
    assert_eq!(shown(&read(&packed[..], 6).unwrap()), "x: 1.0 2.0");
    assert_eq!(read(&packed[..], 5).unwrap_err().kind(), ErrorKind::Memory);
    assert_eq!(read(&packed[..packed.len() - 1], 6).unwrap_err().kind(), ErrorKind::Format);
}
