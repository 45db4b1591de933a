//! An imported model as a layer: its parameters, its inputs and its precision.

use std::collections::BTreeMap;

use luxel::export::{OnnxDim, OnnxType};
use luxel::export::{OnnxFile, OnnxModel};
use luxel::prelude::*;

use crate::graphs::proto::data_type::{FLOAT, INT8};
use crate::graphs::{dims, graph, node, port, proto};
use crate::{assert_refused, run};

fn paths(ps: &Params) -> Vec<String> {
    ps.named_leaves().into_iter().map(|(path, _)| path).collect()
}

fn scaling() -> proto::Graph {
    graph("x", [node("Mul", "x fc.weight", "y")], "y").with("fc.weight", [2.0, 3.0])
}

#[test]
fn any_name_becomes_a_path_of_its_own() -> Result<()> {
    let deep = ["a"; 100_000].join(".");
    let names =
        ["fc", "fc.bias", "b.w", "b", "c..d", "c._.d", ".", "onnx::Mul/1", "\u{1b}[0m", &deep];
    let mut sum = graph("x", [node("Sum", &format!("x {}", names.join(" ")), "y")], "y");
    for (power, name) in names.iter().enumerate() {
        sum = sum.with(name, [f64::from(1 << power)]);
    }
    let model = sum.load()?;
    let (ps, _) = model.setup(&mut Rng::new(0));
    let expected =
        ["fc", "fc_1.bias", "b.w", "b_3", "c._.d", "c._.d_5", "_._", "onnx::Mul/1", "_[0m"];
    assert_eq!(paths(&ps)[..9], expected);
    assert_eq!(run(&model, &Tensor::from([0.0]))?.item()?, 1023.0);
    Ok(())
}

#[test]
fn only_weights_are_parameters() -> Result<()> {
    let nodes = [
        node("Concat", "ones twice", "scales").int("axis", 0),
        node("Resize", "x _ scales", "wide"),
        node("Pow", "wide exponent", "squares"),
        node("Gather", "squares order", "shuffled").int("axis", 1),
        node("Sum", "shuffled mask bias", "y"),
    ];
    let model = graph("x bias", nodes, "y")
        .with("ones", [1.0])
        .with("twice", [2.0])
        .with("exponent", 2.0)
        .with("order", [3_i64, 0])
        .with("mask", [0.0, f64::NEG_INFINITY])
        .with("bias", [0.5])
        .load()?;
    let (ps, st) = model.setup(&mut Rng::new(0));
    assert_eq!(paths(&ps), ["bias"]);
    let compiled = compile(move |(x, ps): &(Tensor, Params)| Ok(model.apply(x, ps, &st)?.0));
    let y = compiled.call(&(Tensor::from([[1.0_f32, -3.0]]), ps))?;
    assert_eq!(y, Tensor::from([[9.5, f32::NEG_INFINITY]]));
    Ok(())
}

#[test]
fn the_generator_decides_the_precision() -> Result<()> {
    let model = scaling().load()?;
    assert_eq!(model.dtype(), F32);
    assert_eq!(run(&model, &Tensor::from([0.1, 1.0]))?, Tensor::from([0.2, 3.0]));
    let (ps, st) = model.setup(&mut Rng::new(0));
    assert_refused(
        model.apply(&Tensor::from([0.1, 1.0]), &ps, &st),
        "expected f32 for the input \"x\", got f64 [2]; cast it, or give the parameters and",
    );
    assert_refused(model.apply(&Tensor::arange(2), &ps, &st), "got i64 [2]; cast it first");
    Ok(())
}

#[test]
fn it_goes_in_a_chain_and_checks_its_parameters() -> Result<()> {
    let model = chain![scaling().load()?, Relu];
    let (ps, st) = model.setup(&mut Rng::new(0));
    let x = Tensor::from([1.0_f32, -1.0]);
    assert_eq!(model.apply(&x, &ps, &st)?.0, Tensor::from([2.0_f32, 0.0]));
    let misshapen = ps.clone().with("0.fc.weight", Tensor::ones([3], F32));
    let message =
        "OnnxModel(\"x\" → \"y\") at 0: expected the parameter \"fc.weight\" to have shape [2]";
    assert_refused(model.apply(&x, &misshapen, &st), message);
    assert_refused(model.apply(&x, &ps.clone().without("0.fc"), &st), "no parameter \"fc.weight\"");
    assert_refused(
        model.apply(&x, &ps.with("0.extra", x.clone()), &st),
        "expected 1 parameter, got 2",
    );
    Ok(())
}

#[test]
fn inputs_are_checked_by_name() -> Result<()> {
    let mut pair = graph("", [node("Add", "a b", "sum"), node("Sub", "a b", "gap")], "sum gap");
    pair.input = vec![port("a", FLOAT, dims("batch 2")), port("b", FLOAT, dims("batch -1"))];
    let model = pair.load()?;
    let b = &model.inputs()[1];
    assert_eq!((b.name(), b.element_type()), ("b", OnnxType::F32));
    assert_eq!(b.dims(), Some(&[OnnxDim::Named("batch".into()), OnnxDim::Unknown][..]));
    assert_refused(
        run(&model, &Tensor::from(1.0)),
        "2 inputs and 2 outputs, so use it through by_name()",
    );

    let model = model.by_name();
    let (ps, st) = model.setup(&mut Rng::new(0));
    let apply = |shapes: &[(&str, [usize; 2])]| {
        let ones = shapes.iter().map(|&(name, shape)| (name.to_owned(), Tensor::ones(shape, F32)));
        model.apply(&BTreeMap::from_iter(ones), &ps, &st)
    };
    let (y, _) = apply(&[("a", [1, 2]), ("b", [1, 1])])?;
    assert_eq!((&y["sum"], &y["gap"]), (&[[2.0_f32; 2]].into(), &[[0.0_f32; 2]].into()));
    assert_refused(
        apply(&[("a", [1, 3]), ("b", [1, 1])]),
        "\"a\": float [\"batch\", 2], got shape [1, 3]",
    );
    assert_refused(apply(&[("a", [4, 2]), ("b", [1, 1])]), "an earlier axis made \"batch\" 4");
    assert_refused(
        apply(&[("a", [1, 2]), ("c", [1, 1])]),
        "expected the inputs [\"a\", \"b\"], got [\"a\", \"c\"]",
    );
    Ok(())
}

#[test]
fn an_input_must_fit_its_narrow_type() -> Result<()> {
    let model = graph("x", [node("Identity", "x", "y")], "y").typed(INT8, INT8).load()?;
    assert_refused(run(&model, &Tensor::from([5_i64, 128])), "holds 128, which is no int8");
    Ok(())
}

#[test]
fn a_model_is_exported_again_for_batches_that_would_not_fit_in_memory() -> Result<()> {
    let model = OnnxModel::load("tests/onnx_import/models/mlp.torchscript.onnx")?;
    let (ps, st) = model.setup(&mut Rng::new(0));
    let x = Rng::new(1).normal([5, 3]);
    let file = OnnxFile::new(model.function(&ps, std::slice::from_ref(&x))).dynamic_batch();
    let bytes = file.lengths("batch", ..=1 << 36).to_bytes()?;
    assert!(String::from_utf8_lossy(&bytes).contains("from 1 to 68719476736"));

    let copy = OnnxModel::from_bytes(&bytes)?;
    assert_eq!(copy.inputs(), model.inputs());
    let (own, _) = copy.setup(&mut Rng::new(0));
    let difference = copy.apply(&x, &own, &st)?.0 - model.apply(&x, &ps, &st)?.0;
    assert!(difference.abs().max(..).item()? < 1e-6);
    Ok(())
}
