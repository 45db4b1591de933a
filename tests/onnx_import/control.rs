//! Loops and branches, eagerly and under transforms.

use luxel::export::OnnxModel;
use luxel::extend::trace;
use luxel::prelude::*;

use crate::graphs::proto::data_type::FLOAT;
use crate::graphs::{graph, node, proto};
use crate::{assert_refused, device, run};

/// The model gives these values eagerly, compiled and mapped.
#[track_caller]
fn check(model: &OnnxModel, x: impl Into<Tensor>, expected: impl Into<Tensor>) {
    let model = model.clone();
    let [x, expected] = [x.into(), expected.into()].to_device(&device()).unwrap();
    assert_eq!(run(&model, &x).unwrap(), expected);
    assert_eq!(vmap(|x| run(&model, x), &stack([&x, &x], 0)).unwrap().at(0, 1), expected);
    assert_eq!(compile(move |x| run(&model, x)).call(&x).unwrap(), expected);
}

fn operations(model: &OnnxModel, x: &Tensor) -> Result<usize> {
    Ok(trace(|x| run(model, x), x)?.equations().len())
}

/// Multiplies by the input so many times. The body takes a shape from what it captures.
fn powers(count: i64) -> Result<OnnxModel> {
    let nodes = [
        node("Shape", "x", "shape"),
        node("Reshape", "power shape", "same"),
        node("Mul", "same x", "next"),
    ];
    let body = graph("step holds power", nodes, "holds next next");
    graph("x", [node("Loop", "count _ x", "_ y").graph("body", body)], "y")
        .with("count", count)
        .load()
}

#[test]
fn a_counted_loop_stays_a_loop() -> Result<()> {
    let x = Tensor::from([2.0, -1.0]);
    check(&powers(3)?, x.clone(), [[4.0, 1.0], [8.0, -1.0], [16.0, 1.0]]);
    check(&powers(0)?, x.clone(), Tensor::zeros([0, 2], F64));
    assert_eq!(operations(&powers(3)?, &x)?, operations(&powers(300)?, &x)?);
    let model = powers(3)?;
    check_derivatives(|x| run(&model, x), &x, 3)
}

#[test]
fn a_loop_ends_by_its_condition_or_by_its_count() -> Result<()> {
    let nodes = [node("Add", "value value", "twice"), node("Less", "twice limit", "goes_on")];
    let body = graph("step holds value", nodes, "goes_on twice");
    let doubling = graph("x", [node("Loop", "count start x", "y").graph("body", body)], "y");
    let model = doubling.with("count", 5_i64).with("start", true).with("limit", 10.0).load()?;
    check(&model, 3.0, 12.0);
    check(&model, 0.125, 4.0);
    let slopes = vmap(|x| grad(|x| run(&model, x), x), &Tensor::from([3.0, 0.125]))?;
    assert_eq!(slopes, Tensor::from([4.0, 32.0]));
    Ok(())
}

#[test]
fn a_loop_whose_carry_grows_is_unrolled() -> Result<()> {
    let nodes = [
        node("Cast", "step", "factor").int("to", FLOAT.into()),
        node("Mul", "x factor", "term"),
        node("SequenceInsert", "terms term", "more"),
    ];
    let nodes = [
        node("SequenceEmpty", "", "none"),
        node("Loop", "count _ none", "all")
            .graph("body", graph("step holds terms", nodes, "holds more")),
        node("ConcatFromSequence", "all", "y").int("axis", 0),
    ];
    check(&graph("x", nodes, "y").with("count", 3_i64).load()?, [2.0], [0.0, 2.0, 4.0]);
    Ok(())
}

#[test]
fn a_scan_takes_any_axis_and_direction() -> Result<()> {
    let body = graph("total term", [node("Add", "total term", "next")], "next next");
    let scan = node("Scan", "zeros x", "_ y")
        .graph("body", body)
        .int("num_scan_inputs", 1)
        .ints("scan_input_axes", &[-1])
        .ints("scan_input_directions", &[1])
        .ints("scan_output_axes", &[1]);
    let model = graph("x", [scan], "y").with("zeros", [0.0]).load()?;
    check(&model, [[1.0, 2.0, 4.0]], [[4.0, 6.0, 7.0]]);
    let [short, long] = [3, 300].map(|len| operations(&model, &Tensor::ones([1, len], F64)));
    assert_eq!(short?, long?);
    Ok(())
}

fn root_or_negation() -> proto::Graph {
    let branch = |operator| graph("", [node(operator, "x", "result")], "result");
    let choice = node("If", "is_positive", "y")
        .graph("then_branch", branch("Sqrt"))
        .graph("else_branch", branch("Neg"));
    graph("x", [node("Greater", "x zero", "is_positive"), choice], "y").with("zero", 0.0)
}

#[test]
fn the_branch_not_taken_stays_out_of_a_derivative() -> Result<()> {
    let model = root_or_negation().load()?;
    check(&model, 4.0, 2.0);
    check(&model, -4.0, 4.0);
    let slopes = vmap(|x| grad(|x| run(&model, x), x), &Tensor::from([4.0, -4.0]))?;
    assert_eq!(slopes, Tensor::from([0.25, -1.0]));
    Ok(())
}

#[test]
fn a_shape_that_depends_on_values_cannot_be_compiled() -> Result<()> {
    let nodes = [node("Greater", "x zero", "keeps"), node("Compress", "x keeps", "y")];
    let model = graph("x", nodes, "y").with("zero", 0.0).load()?;
    let x = Tensor::from([1.0, -1.0, 2.0]);
    assert_eq!(run(&model, &x)?, Tensor::from([1.0, 2.0]));
    assert_refused(compile(move |x| run(&model, x)).call(&x), "the Compress node that gives \"y\"");
    Ok(())
}
