//! PyTorch's models have PyTorch's values and derivatives. `generate.py` makes the files.

use std::collections::BTreeMap;

use luxel::export::OnnxModel;
use luxel::io::npz;
use luxel::prelude::*;

use crate::{device, run};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/onnx_import/models");

/// The files' constants, and the weights that the exporters have folded, are rounded to `f32`.
const TOLERANCE: f64 = 1e-6;

fn load(name: &str, exporter: &str) -> Result<OnnxModel> {
    OnnxModel::load(format!("{FOLDER}/{name}.{exporter}.onnx"))
}

fn arrays(name: &str) -> Result<BTreeMap<String, Tensor>> {
    npz::read(format!("{FOLDER}/{name}.npz"))?.to_device(&device())
}

#[track_caller]
fn assert_close(what: &str, actual: &Tensor, expected: &Tensor) {
    assert_eq!(actual.shape(), expected.shape(), "{what}");
    let [error, size] = [&(actual - expected), expected].map(|x| x.abs().max(..).item().unwrap());
    assert!(error <= TOLERANCE * size.max(1.0), "{what} is off by {error}, in values up to {size}");
}

fn check(name: &str) -> Result<()> {
    let expected = arrays(name)?;
    let (x, direction) = (&expected["x"], &expected["direction"]);
    for exporter in ["torchscript", "dynamo"] {
        let model = load(name, exporter)?;
        let (ps, st) = model.setup(&mut Rng::new(0).with_dtype(F64));
        let all = move |(x, direction, ps): &(Tensor, Tensor, Params)| {
            let output = |x: &Tensor, ps: &Params| Ok(model.apply(x, ps, &st)?.0);
            let loss = |x: &Tensor, ps: &Params| output(x, ps).map(|y| y.sin().sum(..));
            let in_input =
                [output(x, ps)?, grad(|x| loss(x, ps), x)?, hvp(|x| loss(x, ps), x, direction)?];
            Ok((in_input, grad(|ps| loss(x, ps), ps)?))
        };
        let arguments = (x.clone(), direction.clone(), ps.to_device(&device())?);
        for (in_input, in_parameters) in [all(&arguments)?, compile(all).call(&arguments)?] {
            for (what, actual) in ["y", "gradient", "curvature"].into_iter().zip(&in_input) {
                assert_close(&format!("{what} by {exporter}"), actual, &expected[what]);
            }
            // A weight that the exporter has transposed or reordered has lost its name.
            let named = in_parameters.named_leaves().into_iter().filter_map(|(path, actual)| {
                Some((expected.get(&format!("gradient of {path}"))?, actual, path))
            });
            let checked =
                named.map(|(expected, actual, path)| assert_close(&path, &actual, expected));
            assert!(checked.count() > 0);
        }
    }
    Ok(())
}

#[test]
fn a_perceptron() -> Result<()> {
    check("mlp")
}

#[test]
fn a_u_net() -> Result<()> {
    check("unet")
}

#[test]
fn a_stacked_bidirectional_lstm() -> Result<()> {
    check("lstm")
}

#[test]
fn a_stacked_bidirectional_gru() -> Result<()> {
    check("gru")
}

#[test]
fn a_causal_encoder() -> Result<()> {
    check("causal_encoder")
}

#[test]
fn shapes_are_computed_under_vmap() -> Result<()> {
    for name in ["mlp", "unet", "lstm", "causal_encoder"] {
        let (model, expected) = (load(name, "torchscript")?, arrays(name)?);
        let y = vmap(|x| run(&model, x), &expected["x"].unsqueeze(1))?;
        assert_close(name, &y.squeeze(1), &expected["y"]);
    }
    Ok(())
}

#[test]
fn exactly_what_pytorch_trains_is_trained() -> Result<()> {
    for name in ["mlp", "unet", "lstm", "gru", "causal_encoder"] {
        let mut expected = arrays(name)?;
        expected.retain(|name, _| name.starts_with("gradient of"));
        let (ps, _) = load(name, "dynamo")?.setup(&mut Rng::new(0));
        let trained = ps.named_leaves().into_iter().filter(|(path, _)| !ps.is_frozen(path));
        assert_eq!(
            trained.map(|(_, x)| x.len()).sum::<usize>(),
            expected.element_count(),
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn fine_tuning_leaves_running_statistics_alone() -> Result<()> {
    let model = load("mlp", "torchscript")?;
    let (ps, st) = model.setup(&mut Rng::new(0));
    let mut trainer = Trainer::new(model, ps.clone(), st, Adam::new(0.02), supervised(mse));
    let x = Rng::new(1).normal([32, 3]);
    let batch = (x.clone(), x.sum(keep(1)).sin());
    let before = trainer.evaluate(&batch)?.item()?;
    (0..200).try_for_each(|_| trainer.step(&batch).map(drop))?;
    assert!(trainer.evaluate(&batch)?.item()? < before / 20.0);
    for (path, old) in ps.named_leaves() {
        assert_eq!(trainer.params()[&path] == old, path.contains("running"), "{path}");
    }
    assert!(ps.is_frozen("5.running_var"));
    Ok(())
}
