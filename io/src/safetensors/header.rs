//! The start of a file: eight bytes of length, and then JSON that says where each tensor is.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;

use luxel_core::internal::counted;
use luxel_core::{Result, ensure};
use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::encoding::{Encoding, byte_len};
use crate::file::{Source, format_error};

/// The one key that is not a tensor's name.
const METADATA: &str = "__metadata__";

/// The key of the metadata that holds [`Notes`].
const NOTES: &str = "luxel";

/// The format's own limit.
pub const MAX_LEN: u64 = 100_000_000;

const TYPES: [(Dtype, Encoding); 13] = [
    (Dtype::BOOL, Encoding::Bool),
    (Dtype::U8, Encoding::U8),
    (Dtype::U16, Encoding::U16),
    (Dtype::U32, Encoding::U32),
    (Dtype::U64, Encoding::U64),
    (Dtype::I8, Encoding::I8),
    (Dtype::I16, Encoding::I16),
    (Dtype::I32, Encoding::I32),
    (Dtype::I64, Encoding::I64),
    (Dtype::F16, Encoding::F16),
    (Dtype::BF16, Encoding::BF16),
    (Dtype::F32, Encoding::F32),
    (Dtype::F64, Encoding::F64),
];

pub fn encoding_of(dtype: Dtype) -> Option<Encoding> {
    TYPES.into_iter().find(|pair| pair.0 == dtype).map(|pair| pair.1)
}

pub fn dtype_of(encoding: Encoding) -> Dtype {
    TYPES.into_iter().find(|pair| pair.1 == encoding).expect("every encoding is listed").0
}

/// What the format has no place for.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// The names in the tree's order, which decides `to_flat`.
    pub order: Vec<String>,
    /// Each alias, with its target.
    pub ties: Vec<(String, String)>,
    pub frozen: Vec<String>,
    /// In a checkpoint, the method that made each optimiser's or minimiser's state, by its path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub methods: BTreeMap<String, String>,
}

#[derive(Default, Serialize)]
pub struct Header {
    #[serde(rename = "__metadata__")]
    pub metadata: BTreeMap<String, String>,
    #[serde(flatten)]
    pub tensors: BTreeMap<String, TensorInfo>,
}

impl Header {
    pub fn new(tensors: BTreeMap<String, TensorInfo>, notes: &Notes) -> Result<Self> {
        ensure!(!tensors.contains_key(METADATA), Structure, "the name {METADATA:?} is reserved");
        let notes = serde_json::to_string(notes).expect("lists of strings are valid JSON");
        // Hugging Face's loaders ask for the format, which tells them that the layouts are PyTorch's.
        let metadata = [("format".to_owned(), "pt".to_owned()), (NOTES.to_owned(), notes)].into();
        Ok(Self { metadata, tensors })
    }

    pub fn notes_text(&self) -> &str {
        self.metadata.get(NOTES).map_or("{}", String::as_str)
    }

    pub fn notes(&self) -> Result<Notes> {
        serde_json::from_str(self.notes_text()).map_err(|error| {
            format_error(format!("the metadata {NOTES:?} is not valid: {error}")).with_source(error)
        })
    }

    /// With the length in front, and spaces behind that align the data.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut json = serde_json::to_vec(self).expect("the keys are strings");
        json.resize(json.len().next_multiple_of(8), b' ');
        let len = json.len() as u64;
        ensure!(len <= MAX_LEN, Format, "the header takes {len} bytes, and the limit is {MAX_LEN}");
        Ok([&len.to_le_bytes(), &json[..]].concat())
    }

    /// Reads a header, and checks that its tensors cover the rest of the file exactly once.
    pub fn read(source: &mut Source<impl Read>) -> Result<Self> {
        let start = source.take(8, "the header's length")?;
        let len = u64::from_le_bytes(start[..].try_into().expect("there are eight bytes"));
        ensure!(
            len <= MAX_LEN,
            Format,
            "not a safetensors file: its header would take {len} bytes, and the limit is {MAX_LEN}"
        );
        let header: Self =
            serde_json::from_slice(&source.take(len, "the header")?).map_err(|error| {
                format_error(format!("the header is not valid: {error}")).with_source(error)
            })?;
        source.expect_data(header.data_len()?)?;
        Ok(header)
    }

    /// The names and places of the tensors, in the order of their data.
    pub fn by_offset(&self) -> Vec<(&String, &TensorInfo)> {
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|(_, info)| info.data_offsets);
        tensors
    }

    fn data_len(&self) -> Result<u64> {
        let mut covered = 0;
        for (name, info) in self.by_offset() {
            let TensorInfo { dtype, shape, data_offsets: (start, end) } = info;
            let len = byte_len(shape, dtype.bitsize())
                .map_err(|error| error.during(format_args!("{name:?}")))?;
            ensure!(
                end.checked_sub(*start).is_some_and(|span| span as u64 == len),
                Format,
                "{name:?} is {dtype} {shape:?}, which takes {}, but is at {start}..{end}",
                counted(len, "byte")
            );
            ensure!(
                *start == covered,
                Format,
                "{name:?} starts at byte {start}, and so {} the data before it, which ends at {covered}",
                if *start < covered { "overlaps" } else { "leaves a gap after" }
            );
            covered = *end;
        }
        Ok(covered as u64)
    }
}

/// A derived implementation would let the last of two equal names win.
impl<'de> Deserialize<'de> for Header {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Header {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from names to tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == METADATA {
                self.metadata = map.next_value::<Option<_>>()?.unwrap_or_default();
            } else if self.tensors.insert(name.clone(), map.next_value()?).is_some() {
                return Err(de::Error::custom(format!("{name:?} appears twice")));
            }
        }
        Ok(self)
    }
}
