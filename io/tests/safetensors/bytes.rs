use std::fs;

use luxel_core::internal::marks;
use luxel_core::{ErrorKind, Result, State, Tensor, Tree};
use luxel_io::safetensors::{
    LoadOptions, Precision, SaveOptions, read, read_from_bytes, read_params_from_bytes,
};

use crate::{PYTORCH, assert_refused, scalars, scratch};

#[test]
fn bytes_at_any_address_give_the_files_tensors() -> Result<()> {
    let included = include_bytes!("../fixtures/pytorch.safetensors");
    for shift in 0..8 {
        let shifted = [&vec![0; shift][..], included].concat();
        assert_eq!(read_from_bytes(&shifted[shift..])?, read(PYTORCH)?);
    }
    Ok(())
}

#[test]
fn saved_bytes_are_the_saved_file() -> Result<()> {
    let (_folder, path) = scratch();
    let ps = scalars([("b", 1.001), ("a", 2.0)]);
    let st = State::new().with("count", Tensor::from(3_i64));
    let options =
        SaveOptions::new().precision(Precision::BF16).rename(|x| Some(format!("net.{x}")));
    options.save(&path, &ps)?;
    assert_eq!(options.save_to_bytes(&ps)?, fs::read(&path)?);
    options.save_model(&path, &ps, &st)?;
    assert_eq!(options.save_model_to_bytes(&ps, &st)?, fs::read(&path)?);
    assert!(read_from_bytes(&options.save_to_bytes(&())?)?.is_empty());

    let too_large =
        SaveOptions::new().precision(Precision::F16).save_to_bytes(&scalars([("a", 1e9)]));
    assert_refused(too_large, ErrorKind::NotFinite, "too large for f16");
    Ok(())
}

#[test]
fn order_ties_and_freezes_come_back() -> Result<()> {
    let mut ps = scalars([("z", 1.0), ("m", 5.0), ("a", 0.0)]);
    ps.tie("z", "a")?;
    ps.freeze("m")?;
    let again = read_params_from_bytes(&SaveOptions::new().save_to_bytes(&ps)?)?;
    assert_eq!(again.named_leaves(), ps.named_leaves());
    assert_eq!(marks(&again).ties, [("a".into(), "z".into())]);
    assert_eq!(marks(&again).frozen, ["m"]);
    Ok(())
}

#[test]
fn a_model_loads_into_its_template() -> Result<()> {
    let model = (scalars([("w", 2.0)]), State::new().with("mean", Tensor::from(3.0)));
    let bytes = SaveOptions::new().save_model_to_bytes(&model.0, &model.1)?;
    let (ps, st) = model.map_leaves(Tensor::zeros_like);
    assert_eq!(LoadOptions::new().load_model_from_bytes(&bytes, &ps, &st)?.0, model);
    Ok(())
}

#[test]
fn the_options_apply() -> Result<()> {
    let bytes = SaveOptions::new().save_to_bytes(&scalars([("net.body", 1.0), ("fc", 2.0)]))?;
    let template = scalars([("body", 0.0), ("head", 9.0)]);
    let options = LoadOptions::new().rename(|name| Some(name.replace("net.", "")));
    assert_eq!(
        options.load_from_bytes(&bytes, &template).unwrap_err().to_string(),
        "the file does not fit the tree:\n  missing: \"head\"\n  extra: \"fc\""
    );
    let (ps, report) = options.partial().load_from_bytes(&bytes, &template)?;
    assert_eq!(ps, scalars([("body", 1.0), ("head", 9.0)]));
    assert_eq!([report.missing, report.unused], [["head"], ["fc"]]);
    Ok(())
}

#[test]
fn an_index_needs_its_path() {
    let index = include_bytes!("../fixtures/sharded/model.safetensors.index.json");
    assert_refused(read_from_bytes(index), ErrorKind::Format, "give its path to io::safetensors");
}
