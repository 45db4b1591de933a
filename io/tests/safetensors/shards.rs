use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use luxel_core::internal::marks;
use luxel_core::{ErrorKind, Params, Result, State, Tensor, Tree};
use luxel_io::safetensors::{LoadOptions, SaveOptions, load, load_model, read, read_params, save};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_refused, scalars};

const INDEX: &str = "model.safetensors.index.json";

/// The folder that huggingface_hub wrote.
fn published() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/sharded")
}

/// A folder in which the shard `one` holds `a` and `b`, and the shard `two` holds `c`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Result<Self> {
        let folder = Self(tempfile::tempdir()?);
        save(folder.path("one"), &scalars([("a", 1.0), ("b", 2.0)]))?;
        save(folder.path("two"), &scalars([("c", 3.0)]))?;
        Ok(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    fn index(&self, weight_map: Value) -> PathBuf {
        self.write(INDEX, &json!({"weight_map": weight_map}).to_string())
    }

    fn true_index(&self) -> PathBuf {
        self.index(json!({"a": "one", "b": "one", "c": "two"}))
    }
}

#[test]
fn what_hugging_face_writes_loads_as_one_model() -> Result<()> {
    let embedding = Tensor::from([[0.0_f32, 1.0, 2.0], [3.0, 4.0, 5.0]]);
    let mut ps = Params::new()
        .with("embed.weight", embedding.clone())
        .with("head.weight", embedding)
        .with("head.bias", Tensor::from([0.5_f32, -0.5]));
    ps.tie("embed.weight", "head.weight")?;
    let st = State::new()
        .with("norm.running_mean", Tensor::from([1.0_f32, 2.0, 3.0]))
        .with("norm.count", Tensor::from(7_i64));
    let (new_ps, new_st) = (ps.clone(), st.clone()).map_leaves(Tensor::zeros_like);
    assert_eq!(load_model(published().join(INDEX), &new_ps, &new_st)?, (ps, st));
    assert_eq!(read(published().join(INDEX))?.len(), 4);
    Ok(())
}

#[cfg(unix)]
#[test]
fn the_links_of_hugging_faces_cache_are_followed() -> Result<()> {
    let cache = tempfile::tempdir()?;
    let [blobs, snapshot] = ["blobs", "snapshots/main"].map(|name| cache.path().join(name));
    fs::create_dir_all(&blobs).and(fs::create_dir_all(&snapshot))?;
    for (blob, file) in fs::read_dir(published())?.enumerate() {
        let file = file?;
        fs::copy(file.path(), blobs.join(blob.to_string()))?;
        std::os::unix::fs::symlink(format!("../../blobs/{blob}"), snapshot.join(file.file_name()))?;
    }
    assert_eq!(read(snapshot.join(INDEX))?, read(published().join(INDEX))?);
    Ok(())
}

#[test]
fn the_options_and_the_fit_span_the_shards() -> Result<()> {
    let folder = Folder::new()?;
    let index = folder.true_index();
    let template = scalars([("A", 0.0), ("C", 0.0), ("D", 9.0)]);
    let options = LoadOptions::new().rename(|name| Some(name.to_uppercase()));
    let message = "does not fit the tree:\n  missing: \"D\"\n  extra: \"B\"";
    assert_refused(options.load(&index, &template), ErrorKind::Structure, message);
    let (ps, report) = options.partial().load(&index, &template)?;
    assert_eq!(ps, scalars([("A", 1.0), ("C", 3.0), ("D", 9.0)]));
    assert_eq!([report.missing, report.unused], [["D"], ["B"]]);

    let mut tied = scalars([("a", 0.0), ("b", 0.0), ("c", 0.0)]);
    tied.tie("a", "c")?;
    assert_refused(load(&index, &tied), ErrorKind::Structure, "different values");
    Ok(())
}

#[test]
fn each_shard_keeps_its_order_ties_and_freezes() -> Result<()> {
    let folder = Folder::new()?;
    let mut ps = scalars([("z", 1.0), ("y", 0.0), ("b", 2.0), ("a", 3.0)]);
    ps.tie("z", "y")?;
    ps.freeze("a")?;
    for (shard, names) in [("one", ["z", "y"]), ("two", ["b", "a"])] {
        let part = SaveOptions::new().rename(|name| names.contains(&name).then(|| name.into()));
        part.save(folder.path(shard), &ps)?;
    }
    let again = read_params(folder.index(json!({"z": "one", "y": "one", "b": "two", "a": "two"})))?;
    assert_eq!(again.named_leaves(), ps.named_leaves());
    assert_eq!(marks(&again).ties, [("y".into(), "z".into())]);
    assert_eq!(marks(&again).frozen, ["a"]);
    Ok(())
}

#[test]
fn an_index_is_known_by_its_name_or_by_its_start() -> Result<()> {
    let folder = Folder::new()?;
    let map = r#""weight_map": {"c": "two"}"#;
    let late = format!(r#"{{"metadata": {{"note": "{}"}}, {map}}}"#, "x".repeat(5000));
    for (name, text) in [(INDEX, late), ("blob", format!("\n {{{map}}}"))] {
        assert_eq!(read_params(folder.write(name, &text))?, scalars([("c", 3.0)]));
    }
    Ok(())
}

#[test]
fn a_file_of_tensors_is_never_taken_for_an_index() -> Result<()> {
    // The length of this header is the code of an opening brace.
    let header =
        format!("{:123}", r#"{"weight_map":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}"#);
    let folder = Folder::new()?;
    let path = folder.write(INDEX, &format!("{{\0\0\0\0\0\0\0{header}\x07"));
    assert_eq!(read(path)?["weight_map"], Tensor::from(7_u8));
    Ok(())
}

#[test]
fn shards_may_be_in_a_folder_below_and_outnumber_open_files() -> Result<()> {
    let folder = Folder::new()?;
    fs::create_dir(folder.path("parts"))?;
    let mut weight_map = json!({});
    for part in 0..1100 {
        let (name, shard) = (format!("w{part}"), format!("./parts/{part}"));
        let bytes = SaveOptions::new().save_to_bytes(&scalars([(&name, f64::from(part))]))?;
        fs::write(folder.path(&shard), bytes)?;
        weight_map[name] = shard.into();
    }
    let tensors = read(folder.index(weight_map))?;
    assert_eq!(tensors.len(), 1100);
    assert!((0..1100).all(|part| tensors[&format!("w{part}")] == Tensor::from(f64::from(part))));
    Ok(())
}

#[test]
fn a_missing_or_damaged_shard_is_named() -> Result<()> {
    let folder = Folder::new()?;
    let index = folder.true_index();
    let whole = fs::read(folder.path("two"))?;
    for (bytes, message) in [
        (&whole[..whole.len() - 1], "the file is truncated"),
        (b"version https://git-lfs", "not a safetensors file but a Git LFS pointer"),
        (&fs::read(&index)?, "not a safetensors file but the JSON index"),
    ] {
        fs::write(folder.path("two"), bytes)?;
        assert_refused(read(&index), ErrorKind::Format, &format!("the shard \"two\": {message}"));
    }
    fs::remove_file(folder.path("two"))?;
    let error = read(&index).unwrap_err();
    assert_eq!(error.io_kind(), Some(io::ErrorKind::NotFound));
    assert!(error.to_string().starts_with(&format!("{index:?}: the shard \"two\": ")), "{error}");
    Ok(())
}

#[test]
fn the_index_and_the_shards_must_agree() -> Result<()> {
    let folder = Folder::new()?;
    save(folder.path("again"), &scalars([("a", 1.0), ("d", 4.0)]))?;
    for (weight_map, message) in [
        (json!({"c": "two", "d": "two"}), r#"puts "d" in "two", but that shard lacks it"#),
        (json!({"a": "one"}), r#"the shard "one" holds "b", which the index does not list"#),
        (json!({"a": "one", "b": "two", "c": "two"}), r#"puts "b" in "two", but it is in "one""#),
        (
            json!({"a": "one", "b": "one", "d": "again"}),
            r#""a" is in two shards, "again" and "one""#,
        ),
    ] {
        assert_refused(read(folder.index(weight_map)), ErrorKind::Format, message);
    }
    Ok(())
}

#[test]
fn a_shard_outside_the_folder_is_refused() -> Result<()> {
    let folder = Folder::new()?;
    fs::create_dir_all(folder.path("inner/below"))?;
    let absolute = folder.path("two");
    for shard in [absolute.to_str().unwrap(), "../two", "below/../../two", "..", ".", ""] {
        let text = json!({"weight_map": {"c": shard}}).to_string();
        let index = folder.write(&format!("inner/{INDEX}"), &text);
        assert_refused(read(index), ErrorKind::Format, "a shard's path must be relative");
    }
    Ok(())
}

#[test]
fn a_malformed_index_is_refused() -> Result<()> {
    let folder = Folder::new()?;
    for (text, message) in [
        ("", "the index is not valid: EOF"),
        (r#"{"weight_map": {"c": "tw"#, "the index is not valid: EOF"),
        (r#"{"metadata": {}}"#, "missing field `weight_map`"),
        (r#"{"weight_map": ["two"]}"#, "expected a map from tensors' names to shards' paths"),
        (r#"{"weight_map": {"c": 2}}"#, "expected a string at line 1 column 22"),
        (r#"{"weight_map": {"c": "one", "c": "two"}}"#, r#""c" appears twice"#),
        (r#"{"weight_map": {}, "weight_map": {}}"#, "duplicate field"),
        (r#"{"weight_map": {}} {}"#, "trailing characters"),
        (&format!(r#"{{"metadata": {}"#, "[".repeat(100_000)), "the index is not valid"),
        ("<!DOCTYPE html><title>404</title>", "but an HTML page"),
    ] {
        assert_refused(read(folder.write(INDEX, text)), ErrorKind::Format, message);
    }
    let index = folder.true_index();
    File::options().write(true).open(&index)?.set_len(100_000_001)?;
    assert_refused(read(index), ErrorKind::Format, "takes 100000001 bytes, and the limit is");
    Ok(())
}

#[test]
fn a_shard_that_is_replaced_during_a_load_is_refused() -> Result<()> {
    let folder = Folder::new()?;
    // Names are mapped after the headers are read, and before the tensors are.
    let options = LoadOptions::new().rename(|name| {
        save(folder.path("two"), &scalars([("other", 8.0), ("c", 9.0)])).unwrap();
        Some(name.into())
    });
    let outcome = options.load(folder.true_index(), &scalars([("a", 0.0), ("b", 0.0), ("c", 0.0)]));
    assert_refused(outcome, ErrorKind::Io, "the shard \"two\": the file changed");
    Ok(())
}
