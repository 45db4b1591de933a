//! A walk over a file's bytes that allocates nothing, and refuses what decoding should not be given.
//!
//! An empty message takes two bytes in a file and over a hundred in memory, so a file's length does not bound
//! what prost would allocate for it.

use luxel_core::internal::{check_room, counted};
use luxel_core::{Error, ErrorKind, Result, ensure};
use prost::Message as _;
use prost::bytes::Bytes;

use super::limits::{MAX_FILE_BYTES, MAX_NESTING, max_decoded_bytes};
use crate::onnx::proto;

pub fn check_file_len(len: u64) -> Result<()> {
    ensure!(len <= MAX_FILE_BYTES, Format, "an ONNX file has at most 2 GiB, got {len} bytes");
    Ok(())
}

pub fn decode(bytes: Bytes) -> Result<proto::Model> {
    let decoded = decoded_bytes(Message::Model, &bytes, 0)?;
    let most = max_decoded_bytes(bytes.len());
    ensure!(
        decoded <= most,
        Format,
        "the file's messages would take {decoded} bytes of memory, and the limit for its length is {most}"
    );
    // A vector that grows by doubling holds its old and its new buffer at once.
    check_room(decoded, 3)?;
    proto::Model::decode(bytes).map_err(|error| damaged(&error.to_string()).with_source(error))
}

fn damaged(cause: &str) -> Error {
    Error::new(
        ErrorKind::Format,
        format!("not an ONNX file, or a truncated or damaged one: {cause}"),
    )
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Message {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
    ValueInfo,
    Type,
    TensorType,
    Shape,
}

/// What a field costs each time that it occurs.
enum Field {
    /// A message of this size, with fields that cost more.
    Nested(Message, usize),
    /// A string, or a message of strings and numbers, of this size.
    Flat(usize),
    /// Integers of this size, which a file may pack into a byte each.
    Integers(usize),
    /// A field that is skipped, does not repeat, or is as large in the file as in memory.
    Free,
}

impl Message {
    fn field(self, number: usize) -> Field {
        use Field::{Flat, Free, Integers, Nested};
        match (self, number) {
            (Self::Model, 7) | (Self::Attribute, 6) => {
                Nested(Self::Graph, size_of::<proto::Graph>())
            }
            (Self::Model, 8) => Flat(size_of::<proto::OperatorSet>()),
            (Self::Graph, 1) => Nested(Self::Node, size_of::<proto::Node>()),
            (Self::Graph | Self::Attribute, 5) => Nested(Self::Tensor, size_of::<proto::Tensor>()),
            (Self::Graph, 11..=13) => Nested(Self::ValueInfo, size_of::<proto::ValueInfo>()),
            (Self::Graph, 16) | (Self::Tensor, 13) | (Self::ValueInfo, 4) => {
                Flat(size_of::<proto::Entry>())
            }
            (Self::Node, 1 | 2) | (Self::Attribute, 9) => Flat(size_of::<String>()),
            (Self::Node, 5) => Nested(Self::Attribute, size_of::<proto::Attribute>()),
            (Self::Attribute, 8) | (Self::Tensor, 1 | 7 | 11) => Integers(size_of::<i64>()),
            (Self::Tensor, 5) => Integers(size_of::<i32>()),
            (Self::ValueInfo, 2) => Nested(Self::Type, 0),
            (Self::Type, 1) => Nested(Self::TensorType, 0),
            (Self::TensorType, 2) => Nested(Self::Shape, 0),
            (Self::Shape, 1) => Flat(size_of::<proto::Dimension>()),
            _ => Free,
        }
    }
}

/// The memory that a message's fields decode to. It lies within `graphs` graphs.
fn decoded_bytes(message: Message, mut bytes: &[u8], graphs: usize) -> Result<usize> {
    let graphs = graphs + usize::from(message == Message::Graph);
    ensure!(graphs <= MAX_NESTING + 1, Format, "subgraphs nest more than {MAX_NESTING} deep");
    let mut total = 0_usize;
    while !bytes.is_empty() {
        let (number, payload) = next_field(&mut bytes)?;
        total = total.saturating_add(match message.field(number) {
            Field::Nested(inner, size) => {
                decoded_bytes(inner, payload, graphs)?.saturating_add(size)
            }
            Field::Flat(size) => size,
            Field::Integers(size) => {
                payload.iter().filter(|&&byte| ends_varint(byte)).count().saturating_mul(size)
            }
            Field::Free => 0,
        });
    }
    Ok(total)
}

fn ends_varint(byte: u8) -> bool {
    byte < 0x80
}

/// Takes a field off the front, and gives its number and its payload.
fn next_field<'a>(bytes: &mut &'a [u8]) -> Result<(usize, &'a [u8])> {
    let cut_short = || damaged("a number is cut short");
    let varint = |bytes: &mut &[u8]| prost::decode_length_delimiter(bytes).map_err(|_| cut_short());
    let key = varint(bytes)?;
    let len = match key % 8 {
        0 => 1 + bytes.iter().position(|&byte| ends_varint(byte)).ok_or_else(cut_short)?,
        1 => 8,
        2 => varint(bytes)?,
        5 => 4,
        other => return Err(damaged(&format!("a field has wire type {other}"))),
    };
    let left = bytes.len();
    let payload = bytes.split_off(..len).ok_or_else(|| {
        damaged(&format!("a field takes {}, but the rest has only {left}", counted(len, "byte")))
    })?;
    Ok((key / 8, payload))
}
