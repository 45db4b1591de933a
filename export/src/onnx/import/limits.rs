//! What a file may ask for. The manual's page on importing states each of these.

/// The newest operator set whose definitions are known. A later one may change what an operator means.
pub const MAX_OPSET: i64 = 29;

/// Protocol Buffers' own limit. Larger models keep their weights in external data.
pub const MAX_FILE_BYTES: u64 = 1 << 31;

/// How deep the bodies of `If`, `Loop` and `Scan` may nest.
pub const MAX_NESTING: usize = 16;

pub const MAX_RANK: usize = 32;

/// The most elements of one tensor. An empty axis counts as one here, so no product of lengths overflows.
pub const MAX_ELEMENTS: usize = 1 << 31;

/// The most entries of a sequence, or of a list such as the lengths of a split.
pub const MAX_LIST_LEN: usize = 1 << 16;

pub const MAX_LOOP_STEPS: usize = 1_000_000;

/// How many times over the tensors may read a file of external data, since they may share its bytes.
pub const MAX_EXTERNAL_READS: u64 = 4;

/// The most memory that the messages of a file of this length may decode to, apart from text and raw data.
/// PyTorch's graphs take less than their files do, and one with the shortest names takes ten times as much.
pub fn max_decoded_bytes(file_len: usize) -> usize {
    file_len.saturating_mul(16).saturating_add(16 << 20).min(1 << 30)
}
