//! The JSON index of a sharded model, which says in which file each tensor is.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path};

use luxel_core::{Result, ensure};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::file::{Source, format_error};
use crate::foreign::{SHARD_INDEX, START_LEN, begins_like_shard_index, refuse};
use crate::memory;

/// An index may be as long as a header, which lists the same names.
const MAX_LEN: u64 = super::header::MAX_LEN;

/// The most bytes of memory that parsing takes for a byte of JSON, which is when names are short.
const MAX_GROWTH: usize = 16;

/// Whether a file is named or begins like an index.
pub fn is_index(path: &Path) -> Result<bool> {
    let mut source = Source::open(path)?;
    let start = source.take(source.remaining.min(START_LEN as u64), "the start")?;
    // A header's length may begin with the byte of a brace, but it ends in zeros, which JSON lacks.
    let is_text = !start.iter().take(8).any(|&byte| byte == 0);
    let is_named = path.as_os_str().as_encoded_bytes().ends_with(b".index.json");
    Ok(is_text && (is_named || begins_like_shard_index(&start)))
}

/// Each tensor's name, with the path of its shard from the index's folder.
pub fn read_weight_map(path: &Path) -> Result<BTreeMap<String, String>> {
    let mut source = Source::open(path)?;
    let len = source.remaining;
    ensure!(len <= MAX_LEN, Format, "the index takes {len} bytes, and the limit is {MAX_LEN}");
    memory::check(len as usize * MAX_GROWTH)?;
    let json = source.take(len, "the index")?;
    if !json.trim_ascii_start().starts_with(b"{") {
        refuse(&json, SHARD_INDEX)?;
    }
    let Index { weight_map: WeightMap(shards) } =
        serde_json::from_slice(&json).map_err(|error| {
            format_error(format!("the index is not valid: {error}")).with_source(error)
        })?;
    for (name, shard) in &shards {
        ensure!(
            stays_inside(Path::new(shard)),
            Format,
            "the index puts {name:?} in {shard:?}, but a shard's path must be relative, without \
             \"..\", and name a file in the index's folder or below it"
        );
    }
    Ok(shards)
}

/// Only the text is judged, since every file in Hugging Face's cache is a link to another folder.
fn stays_inside(shard: &Path) -> bool {
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    shard.components().all(descends) && shard.file_name().is_some()
}

/// Its `metadata` is skipped, since writers disagree on what `total_size` counts.
#[derive(Deserialize)]
#[serde(expecting = "an object with a weight_map")]
struct Index {
    weight_map: WeightMap,
}

#[derive(Default)]
struct WeightMap(BTreeMap<String, String>);

/// A derived implementation would let the last of two equal names win.
impl<'de> Deserialize<'de> for WeightMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for WeightMap {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map from tensors' names to shards' paths")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, shard)) = map.next_entry::<String, String>()? {
            if self.0.insert(name.clone(), shard).is_some() {
                return Err(de::Error::custom(format!("{name:?} appears twice")));
            }
        }
        Ok(self)
    }
}
