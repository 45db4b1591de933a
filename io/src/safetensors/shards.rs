//! The files that an index names, checked against it and read as one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::mem;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use luxel_core::{DType, Result, Tensor, ensure};

use super::archive::{Archive, Data};
use super::header::{Header, Notes};
use super::index::read_weight_map;
use super::weights::Weights;
use crate::file::{Source, format_error};

pub struct Shards {
    /// The tensors of all shards. Each one's offsets are within its own shard.
    header: Header,
    shards: Vec<Shard>,
    /// The position in `shards` of the one that holds each tensor.
    holders: BTreeMap<String, usize>,
}

impl Shards {
    /// Reads the index and every shard's header, so that a fault is found before any tensor is read.
    pub fn open(index: &Path) -> Result<Self> {
        let weight_map = read_weight_map(index)?;
        // Links are not resolved, since in Hugging Face's cache the shards are beside the link.
        let folder = index.parent().unwrap_or(Path::new(""));
        let mut all = Self { header: Header::default(), shards: vec![], holders: BTreeMap::new() };
        for name in weight_map.values().collect::<BTreeSet<_>>() {
            all.add(in_shard(name, || Shard::open(folder, name))?)?;
        }
        all.check_against(&weight_map)?;
        Ok(all)
    }

    fn add(&mut self, mut shard: Shard) -> Result<()> {
        for (name, info) in mem::take(&mut shard.header.tensors) {
            if let Some(other) = self.holders.insert(name.clone(), self.shards.len()) {
                let (first, second) = (&self.shards[other].name, &shard.name);
                return Err(format_error(format!(
                    "{name:?} is in two shards, {first:?} and {second:?}"
                )));
            }
            self.header.tensors.insert(name, info);
        }
        self.shards.push(shard);
        Ok(())
    }

    fn check_against(&self, weight_map: &BTreeMap<String, String>) -> Result<()> {
        for (name, listed) in weight_map {
            let holder = self.holders.get(name).map(|&at| &self.shards[at].name);
            ensure!(
                holder == Some(listed),
                Format,
                "the index puts {name:?} in {listed:?}, but {}",
                holder.map_or("that shard lacks it".into(), |shard| format!("it is in {shard:?}"))
            );
        }
        for (name, &at) in &self.holders {
            ensure!(
                weight_map.contains_key(name),
                Format,
                "the shard {:?} holds {name:?}, which the index does not list",
                self.shards[at].name
            );
        }
        Ok(())
    }
}

impl Weights for Shards {
    fn header(&self) -> &Header {
        &self.header
    }

    fn notes(&self) -> Result<Notes> {
        let mut all = Notes::default();
        for shard in &self.shards {
            let Notes { order, ties, frozen, .. } = in_shard(&shard.name, || shard.header.notes())?;
            all.order.extend(order);
            all.ties.extend(ties);
            all.frozen.extend(frozen);
        }
        Ok(all)
    }

    fn tensor(&self, name: &str, wanted: Option<DType>) -> Result<Tensor> {
        let shard = &self.shards[self.holders[name]];
        in_shard(&shard.name, || shard.reopen()?.tensor(name, &self.header.tensors[name], wanted))
    }
}

/// A shard is closed between reads, since a model may have more of them than a process may open.
struct Shard {
    /// Its path as the index gives it.
    name: String,
    path: PathBuf,
    header: Header,
    data_start: u64,
    stamp: Stamp,
}

impl Shard {
    fn open(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let Archive { header, data } = Archive::open(&path)?;
        let stamp = Stamp::of(&data.file.into_inner())?;
        Ok(Self { name: name.to_owned(), path, header, data_start: data.start, stamp })
    }

    fn reopen(&self) -> Result<Data<File>> {
        let file = Source::open(&self.path)?.file;
        if Stamp::of(&file)? != self.stamp {
            return Err(io::Error::other("the file changed while the model was read").into());
        }
        Ok(Data { file: file.into(), start: self.data_start })
    }
}

/// What shows that a file is no longer the one whose header was checked.
#[derive(PartialEq)]
struct Stamp {
    len: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    fn of(file: &File) -> io::Result<Self> {
        let found = file.metadata()?;
        Ok(Self { len: found.len(), modified: found.modified().ok() })
    }
}

fn in_shard<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.during(format_args!("the shard {name:?}")))
}
