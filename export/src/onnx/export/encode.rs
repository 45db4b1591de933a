//! From a written graph to the bytes of a file.

use std::path::Path;

use luxel_core::{Error, ErrorKind, Result};
use luxel_io::internal::{naming, replace};
use prost::Message;

use super::storage;
use super::writer::Written;
use crate::onnx::proto;

/// A protobuf message must be smaller than 2 GiB.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

pub fn fits_in_one_file(written: &Written) -> bool {
    // A tensor's shape and tags take less than this.
    const HEADER_BYTES: usize = 256;
    let tensors = written.constants.iter();
    let bytes =
        tensors.map(|(name, x)| storage::byte_count(x).saturating_add(name.len() + HEADER_BYTES));
    bytes.fold(written.graph.encoded_len() + HEADER_BYTES, usize::saturating_add)
        <= MAX_MESSAGE_BYTES
}

pub fn in_one_file(written: &Written) -> Result<Vec<u8>> {
    let tensors = written.constants.iter().map(|(name, x)| storage::embedded(name, x));
    let initializer = tensors.collect::<Result<_>>()?;
    Ok(encoded(written, initializer))
}

/// Writes the data's file, and gives the contents of the model's.
pub fn beside_its_data(written: &Written, path: &Path) -> Result<Vec<u8>> {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else {
        let message = format!("{}: external data needs a file name in UTF-8", path.display());
        return Err(Error::new(ErrorKind::Config, message));
    };
    let (location, mut initializer) = (format!("{name}.data"), Vec::new());
    let data = path.with_file_name(&location);
    naming(&data, || {
        replace(&data, |file| {
            initializer = storage::external(&written.constants, &location, file)?;
            Ok(())
        })
    })?;
    Ok(encoded(written, initializer))
}

fn encoded(Written { graph, opset, .. }: &Written, initializer: Vec<proto::Tensor>) -> Vec<u8> {
    // Each opset needs at least the version of the format that was released with it.
    let ir_version = match opset {
        ..=18 => 8,
        19..=20 => 9,
        21..=22 => 10,
        23.. => 11,
    };
    let model = proto::Model {
        ir_version,
        producer_name: "luxel".to_owned(),
        producer_version: env!("CARGO_PKG_VERSION").to_owned(),
        graph: Some(proto::Graph { initializer, ..graph.clone() }),
        opset_import: vec![proto::OperatorSet { domain: String::new(), version: *opset }],
    };
    model.encode_to_vec()
}
