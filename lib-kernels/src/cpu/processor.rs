//! The sizes of this processor's caches and vectors, for the compiler's cost model.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use super::simd::{Cpu, InstructionSet};
use super::tuning::{LOW_ROWS, MAX_PANEL_BYTES};

/// Always the first core's, so that a processor with two kinds of core gives one answer.
const CACHE_FOLDER: &str = "/sys/devices/system/cpu/cpu0/cache";

/// What is assumed where the system does not tell, which is everywhere but on Linux.
const USUAL_CACHES: [usize; 3] = [32 << 10, 1 << 20, 16 << 20];

/// The facts about a kind of processor that do not depend on its number of cores.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Processor {
    /// The bytes of the L1 data cache, the L2 cache and the last-level cache.
    pub caches: [usize; 3],
    pub vector_bytes: usize,
    /// Whether its products gain from a weight in panels. A library does the large ones elsewhere.
    pub reads_panels: bool,
    tile_bytes: usize,
}

impl Processor {
    pub fn detect() -> Self {
        static CACHES: LazyLock<[usize; 3]> =
            LazyLock::new(|| read_caches(Path::new(CACHE_FOLDER)).unwrap_or(USUAL_CACHES));
        let cpu = Cpu::new();
        let vector_bytes = cpu.vector_len::<u8>();
        let reads_panels = cpu.instruction_set() != InstructionSet::Portable;
        Self {
            caches: *CACHES,
            vector_bytes,
            reads_panels,
            tile_bytes: cpu.max_vectors() * vector_bytes,
        }
    }

    /// The width of the panels that a product of so many rows reads.
    pub fn panel_bytes(self, rows: usize) -> usize {
        if rows <= LOW_ROWS { 4 * self.vector_bytes } else { self.tile_bytes.min(MAX_PANEL_BYTES) }
    }
}

fn read_caches(folder: &Path) -> Option<[usize; 3]> {
    let read = |index: usize, name: &str| {
        fs::read_to_string(folder.join(format!("index{index}")).join(name)).ok()
    };
    let data_caches = (0..).map_while(|index| Some((read(index, "type")?, read(index, "size")?)));
    let sizes = data_caches.filter(|(kind, _)| kind.trim() != "Instruction").map(|(_, size)| {
        Some(size.trim().strip_suffix('K')?.parse::<usize>().ok().filter(|&size| size > 0)? << 10)
    });
    match sizes.collect::<Option<Vec<_>>>()?[..] {
        [l1, l2] => Some([l1, l2, l2]),
        [l1, l2, l3, ..] => Some([l1, l2, l3.max(l2)]),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sizes_are_those_of_the_data_caches() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(read_caches(folder.path()), None);
        let caches = [("Data", 48), ("Instruction", 32), ("Unified", 2048), ("Unified", 30720)];
        for (index, (kind, size)) in caches.into_iter().enumerate() {
            let cache = folder.path().join(format!("index{index}"));
            fs::create_dir(&cache).unwrap();
            fs::write(cache.join("type"), format!("{kind}\n")).unwrap();
            fs::write(cache.join("size"), format!("{size}K\n")).unwrap();
        }
        assert_eq!(read_caches(folder.path()), Some([48 << 10, 2 << 20, 30 << 20]));
    }
}
