//! The crate's modules import each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// A module may import those of earlier rows.
const LAYERS: [&[&str]; 6] = [
    &["error", "sync", "wording"],
    &["ir"],
    &["memory"],
    &["backend"],
    &["cpu", "cuda"],
    &["runtime"],
];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn name(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().to_owned()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// The lower-case names that follow a prefix in the code of a file, or of a folder's files.
fn imports(path: &Path, prefix: &str) -> BTreeSet<String> {
    if path.is_dir() {
        return entries(path).flat_map(|entry| imports(&entry, prefix)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split(prefix).skip(1));
    let module =
        |rest: &str| rest.split(|c: char| !c.is_lowercase() && c != '_').next().map(String::from);
    paths.filter_map(module).filter(|module| !module.is_empty()).collect()
}

#[test]
fn each_module_imports_only_earlier_layers() {
    let layer = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    for path in entries(&source()).filter(|path| name(path) != "lib") {
        let own = layer(&name(&path)).unwrap_or_else(|| panic!("{path:?} is in no layer"));
        for import in imports(&path, "crate::").into_iter().filter(|x| *x != name(&path)) {
            assert!(layer(&import).is_none_or(|other| other < own), "{path:?} imports {import}");
        }
    }
}

#[test]
fn the_ir_has_no_import_cycle() {
    let of_file = |path: PathBuf| {
        let mut all = &imports(&path, "crate::ir::") | &imports(&path, "super::");
        all.remove(&name(&path));
        (name(&path), all)
    };
    let mut left: BTreeMap<_, _> = entries(&source().join("ir")).map(of_file).collect();
    assert!(left["infer"].contains("primitive"));
    while !left.is_empty() {
        let before = left.clone();
        left.retain(|_, imports| imports.iter().any(|import| before.contains_key(import)));
        assert!(left.len() < before.len(), "there is a cycle among {left:?}");
    }
}
