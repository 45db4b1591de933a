//! Weights in files beside the model.

use std::fs;
use std::path::Path;

use luxel::export::OnnxModel;
use luxel::prelude::*;
use tempfile::TempDir;

use crate::graphs::{graph, node, proto};
use crate::{assert_refused, run};

/// A model that adds two floats, which these entries point to.
fn pointing(entries: &[(&str, &str)]) -> proto::Graph {
    let mut adding = graph("x", [node("Add", "x w", "y")], "y").with("w", [0.0; 2]);
    let entry =
        |&(key, value): &(&str, &str)| proto::Entry { key: key.into(), value: value.into() };
    let weight = &mut adding.initializer[0];
    weight.float_data.clear();
    weight.data_location = 1;
    weight.external_data = entries.iter().map(entry).collect();
    adding
}

/// A folder with the floats 1, 2 and 3 in `model/weights/data`, and the last two in `outside`.
fn folder() -> Result<TempDir> {
    let root = tempfile::tempdir()?;
    let data = [1.0, 2.0, 3.0].map(f32::to_le_bytes).concat();
    fs::create_dir_all(root.path().join("model/weights"))?;
    fs::write(root.path().join("model/weights/data"), &data)?;
    fs::write(root.path().join("outside"), &data[4..])?;
    Ok(root)
}

fn weights_at(model: &Path) -> Result<Vec<f32>> {
    run(&OnnxModel::load(model)?, &0.0_f32.into())?.to_vec()
}

fn weights(root: &TempDir, graph: &proto::Graph) -> Result<Vec<f32>> {
    let path = root.path().join("model/model.onnx");
    fs::write(&path, graph.file(21))?;
    weights_at(&path)
}

#[test]
fn a_range_of_a_file_is_read_if_it_is_there() -> Result<()> {
    let root = folder()?;
    let range = |offset, length| {
        weights(
            &root,
            &pointing(&[("location", "./weights/data"), ("offset", offset), ("length", length)]),
        )
    };
    assert_eq!(range("4", "8")?, [2.0, 3.0]);
    assert_refused(range("8", "8"), "8 bytes from offset 8 do not fit a file of 12");
    assert_refused(range("18446744073709551615", "8"), "do not fit");
    assert_refused(range("0", "12"), "the shape needs 8 bytes, got 12");
    assert_refused(range("-4", "8"), "the offset cannot be \"-4\"");
    assert_refused(weights(&root, &pointing(&[("location", "weights")])), "not a regular file");
    assert_refused(
        pointing(&[("location", "weights/data")]).load(),
        "load the model from its path",
    );
    Ok(())
}

#[test]
fn the_same_bytes_cannot_be_claimed_without_end() -> Result<()> {
    let mut greedy = pointing(&[("location", "weights/data"), ("length", "8")]);
    let copies = (0..9)
        .map(|index| proto::Tensor { name: index.to_string(), ..greedy.initializer[0].clone() });
    greedy.initializer.extend(Vec::from_iter(copies));
    assert_refused(weights(&folder()?, &greedy), "more than 4 times the file's length");
    Ok(())
}

#[test]
fn a_path_cannot_leave_the_folder() -> Result<()> {
    let root = folder()?;
    for location in
        ["../outside", "weights/../../outside", root.path().join("outside").to_str().unwrap()]
    {
        assert_refused(
            weights(&root, &pointing(&[("location", location)])),
            "inside the model's folder",
        );
    }
    Ok(())
}

#[cfg(unix)]
mod links {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_cannot_leave_the_folder() -> Result<()> {
        let root = folder()?;
        symlink("../outside", root.path().join("model/file"))?;
        symlink("..", root.path().join("model/up"))?;
        symlink("weights/data", root.path().join("model/inside"))?;
        let through =
            |location| weights(&root, &pointing(&[("location", location), ("length", "8")]));
        assert_eq!(through("inside")?, [1.0, 2.0]);
        assert_refused(through("file"), "a symbolic link leads outside");
        assert_refused(through("up/outside"), "a symbolic link leads outside");
        Ok(())
    }

    #[test]
    fn only_a_cache_of_blobs_may_hold_both_files() -> Result<()> {
        let linked_into = |store: &str| {
            let root = folder()?;
            let at = |path: &str| root.path().join(path);
            fs::create_dir(at(store))?;
            fs::write(at(store).join("a1"), pointing(&[("location", "data")]).file(21))?;
            fs::rename(at("outside"), at(store).join("b2"))?;
            symlink(at(store).join("a1"), at("model/model.onnx"))?;
            symlink(at(store).join("b2"), at("model/data"))?;
            weights_at(&at("model/model.onnx"))
        };
        assert_eq!(linked_into("blobs")?, [2.0, 3.0]);
        assert_refused(linked_into("documents"), "a symbolic link leads outside");
        Ok(())
    }
}
