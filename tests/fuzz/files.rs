//! Damaged files give an error or a usable result.

use std::sync::LazyLock;

use luxel::Rng;
use luxel::io::safetensors::{LoadOptions, SaveOptions};
use luxel::io::{checkpoint, csv, idx, mat, npy, npz, safetensors};
use luxel::prelude::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::{config, soup};

const WORDS: &[&[u8]] = &[
    b"",
    b"0",
    b"1",
    b"-1",
    b"9",
    b"18446744073709551615",
    b"4294967296",
    b"1e9",
    b",",
    b"[",
    b"]",
    b"(",
    b")",
    b"{}",
    b"\"",
    b"\\\"",
    b".",
    b"null",
    b"F32",
    b"BOOL",
    b"I64",
    b"True",
    b"\0",
    b"\0\0\0\0",
    b"\xff",
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\x08",
    b"\x0e",
];

/// Where to edit, whether to overwrite, and with what.
type Edits = Vec<(Index, bool, Vec<u8>)>;

fn edits() -> impl Strategy<Value = Edits> {
    let word = prop_oneof![3 => select(WORDS).prop_map(Vec::from), 1 => any::<u8>().prop_map(|byte| vec![byte])];
    prop::collection::vec((any::<Index>(), prop::bool::weighted(0.7), word), 1..4)
}

fn edited(bytes: &[u8], edits: &Edits) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (at, overwrites, word) in edits {
        let at = at.index(bytes.len() + 1);
        let end = bytes.len().min(at + if *overwrites { word.len().max(1) } else { 0 });
        bytes.splice(at..end, word.iter().copied());
    }
    bytes
}

/// The header's length is kept true, so that the edits reach its parser.
fn with_edited_header(file: &[u8], edits: &Edits) -> Vec<u8> {
    let (len, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*len) as usize);
    let header = edited(header, edits);
    [&(header.len() as u64).to_le_bytes(), &header[..], data].concat()
}

fn marked() -> Params {
    let mut ps = mlp([2, 2, 2], Tanh).setup(&mut Rng::new(0)).0;
    ps.tie("0.weight", "1.weight").and(ps.freeze("1.bias")).unwrap();
    ps
}

fn written(write: impl FnOnce(&std::path::Path) -> Result<()>) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("file")).unwrap();
    std::fs::read(folder.path().join("file")).unwrap()
}

const SHARD_PATHS: &[&str] = &["0", "1", "1", "./", "../", "..", "/", "model/", "\\", "\n", "\0"];

const CELLS: &[&str] = &[
    ",",
    ",",
    ";",
    "\t",
    "\n",
    "\n",
    "\r\n",
    "\r",
    "\"",
    "\"\"",
    " ",
    "1",
    "2",
    "-",
    ".",
    "e",
    "3,5",
    "1.5",
    "NA",
    "inf",
    "a",
    "b",
    "é",
    "#",
    "% ",
    "D-3",
    "-nan",
    "**",
    "(",
    "\u{feff}",
    "\u{a0}",
    "\u{2212}",
    "\0",
    "sep=",
    "x,y\n",
    "1,2\n",
    "1;2\n",
    "99999999999999999999",
];

proptest! {
    #![proptest_config(config())]

    #[test]
    fn idx_files(start in 0..2_usize, edits in edits()) {
        let starts: [&[u8]; 2] = [b"\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x03abcdef", b"\0\0\x0d\x01\0\0\0\x02abcdefgh"];
        let bytes = edited(starts[start], &edits);
        if let Ok(tensor) = idx::ReadOptions::new().read_from(&bytes[..]) {
            prop_assert!(tensor.cast(F64).to_vec::<f64>().unwrap().len() <= bytes.len());
        }
    }

    #[test]
    fn checkpoints(edits in edits()) {
        static GOOD: LazyLock<Vec<u8>> = LazyLock::new(|| written(|path| checkpoint::save(path, &marked())));
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, with_edited_header(&GOOD, &edits))?;
        prop_assert!(checkpoint::load(&file, &marked()).ok().is_none_or(|loaded| loaded == marked()));
        if let Ok(ps) = safetensors::read_params(&file) {
            prop_assert!(ps.untied().named_leaves().iter().all(|(path, _)| ps.get(path).is_ok()));
        }
    }

    #[test]
    fn safetensors_bytes(edits in edits(), keeps_length: bool) {
        static GOOD: LazyLock<Vec<u8>> = LazyLock::new(|| SaveOptions::new().save_to_bytes(&marked()).unwrap());
        let bytes = if keeps_length { with_edited_header(&GOOD, &edits) } else { edited(&GOOD, &edits) };
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, &bytes)?;
        let (options, path) = (LoadOptions::new().partial(), format!("{:?}: ", file.path()));
        // Saved again, values compare by their bits, and with their ties and freezes.
        let outcome = |ps: Result<Params>| match ps {
            Ok(ps) => Ok(SaveOptions::new().save_to_bytes(&ps).unwrap()),
            Err(error) => Err((error.kind(), error.to_string().replace(&path, ""))),
        };
        prop_assert_eq!(outcome(safetensors::read_params_from_bytes(&bytes)), outcome(safetensors::read_params(&file)));
        prop_assert_eq!(
            outcome(options.load_from_bytes(&bytes, &marked()).map(|loaded| loaded.0)),
            outcome(options.load(&file, &marked()).map(|loaded| loaded.0))
        );
    }

    #[test]
    fn shard_indexes(edits in edits(), shard in soup(SHARD_PATHS, 3), edits_text: bool) {
        let folder = tempfile::tempdir()?;
        let model = folder.path().join("model");
        std::fs::create_dir(&model)?;
        let scalar = |name, value: f64| Params::new().with(name, Tensor::from(value));
        for (path, ps) in [("model/0", scalar("a", 1.0)), ("model/1", scalar("b", 2.0)), ("1", scalar("b", -1.0))] {
            std::fs::write(folder.path().join(path), SaveOptions::new().save_to_bytes(&ps).unwrap())?;
        }
        let text = |shard: &str| serde_json::json!({"metadata": {"total_size": 16}, "weight_map": {"a": "0", "b": shard}}).to_string();
        let index = model.join("model.index.json");
        std::fs::write(&index, if edits_text { edited(text("1").as_bytes(), &edits) } else { text(&shard).into() })?;
        // The file outside the model's folder has another value for `b`.
        let inside = [("a", 1.0), ("b", 2.0)];
        match safetensors::read(&index) {
            Ok(found) => prop_assert!(found.iter().all(|(name, x)| inside.contains(&(name, x.item().unwrap())))),
            Err(error) => prop_assert!(!error.to_string().contains(['\n', '\r', '\0']), "{:?}", error),
        }
    }

    #[test]
    fn numpy_files(start in 0..3_usize, edits in edits()) {
        static GOOD: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| [
            written(|path| npy::write(path, &marked()["0.weight"])),
            written(|path| npz::save(path, &marked()["0.bias"].unstack(0))),
            written(|path| npz::save_compressed(path, &marked())),
        ]);
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, edited(&GOOD[start], &edits))?;
        let tensors = (npy::read(&file).ok(), npz::read(&file).ok()).leaves();
        prop_assert!(tensors.iter().all(|x| x.cast(F64).to_vec::<f64>().unwrap().len() < 100));
    }

    #[test]
    fn mat_files(start in 0..2_usize, edits in edits()) {
        let starts: [&[u8]; 2] = [include_bytes!("../../io/tests/fixtures/plain.mat"), include_bytes!("../../io/tests/fixtures/compressed.mat")];
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, edited(starts[start], &edits))?;
        let tensors = mat::read(&file).ok().leaves();
        prop_assert!(tensors.iter().all(|x| x.cast(F64).to_vec::<f64>().unwrap().len() < 200));
    }

    #[test]
    fn csv_files(text in soup(CELLS, 24), encoding in 0..3) {
        let bytes: Vec<u8> = match encoding {
            0 => text.bytes().collect(),
            1 => text.chars().map(|c| c as u8).collect(),
            _ => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        };
        match csv::ReadOptions::new().read_from(&bytes[..]) {
            Err(error) => prop_assert!(!error.to_string().contains(['\n', '\r', '\0']), "{:?}", error),
            Ok(table) => {
                prop_assert!(table.row_numbers().len() == table.len() && table.row_numbers().is_sorted());
                for column in table.columns() {
                    prop_assert!(column.to_tensor().ok().is_none_or(|values| values.shape() == [table.len()]));
                }
            }
        }
    }
}
