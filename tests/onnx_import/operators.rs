//! Operators whose values or derivatives have a trap in them.

use luxel::export::OnnxModel;
use luxel::prelude::*;

use crate::graphs::proto::data_type::{FLOAT16, INT8, INT64};
use crate::graphs::{graph, node, proto};
use crate::{assert_refused, device, run};

/// A graph gives these values, eagerly and compiled.
#[track_caller]
fn check(graph: proto::Graph, opset: i64, x: impl Into<Tensor>, expected: impl Into<Tensor>) {
    let model = OnnxModel::from_bytes(&graph.file(opset)).unwrap();
    let [x, expected] = [x.into(), expected.into()].to_device(&device()).unwrap();
    assert_eq!(run(&model, &x).unwrap(), expected);
    assert_eq!(compile(move |x| run(&model, x)).call(&x).unwrap(), expected);
}

#[test]
fn narrow_types_wrap_and_round() {
    let square = graph("x", [node("Mul", "x x", "y")], "y");
    check(square.clone().typed(INT8, INT8), 21, [12_i64, -128], [-112_i64, 0]);
    check(square.typed(FLOAT16, FLOAT16), 21, [47.0_f32, 256.0], [2208.0, f32::INFINITY]);
}

#[test]
fn integers_divide_exactly_towards_zero() -> Result<()> {
    let by = |operator, divisor: i64| {
        graph("x", [node(operator, "x divisor", "y")], "y")
            .typed(INT64, INT64)
            .with("divisor", divisor)
    };
    check(by("Div", 3), 21, [-7, i64::MAX], [-2, i64::MAX / 3]);
    check(by("Mod", 3), 21, [-7, i64::MAX], [2_i64, 1]);
    assert_refused(run(&by("Div", 0).load()?, &1_i64.into()), "divided by zero");
    Ok(())
}

#[test]
fn an_old_softmax_merges_the_last_axes() {
    let softmax = graph("x", [node("Softmax", "x", "y").int("axis", 1)], "y");
    check(softmax.clone(), 12, [[[0.0; 2]; 2]], [[[0.25; 2]; 2]]);
    check(softmax, 13, [[[0.0; 2]; 2]], [[[0.5; 2]; 2]]);
}

#[test]
fn repeated_indices_are_reduced_or_leave_the_last_update() {
    for (reduction, first) in
        [("none", 4.0), ("add", 14.0), ("mul", 120.0), ("max", 5.0), ("min", 2.0)]
    {
        let scatter = node("ScatterElements", "target at x", "y").text("reduction", reduction);
        let scatter =
            graph("x", [scatter], "y").with("target", [2.0, 7.0]).with("at", [0_i64, -2, 0]);
        check(scatter, 21, [3.0, 5.0, 4.0], [first, 7.0]);
    }
}

#[test]
fn a_spelt_out_log_sum_exp_does_not_overflow() {
    let nodes = [
        node("Exp", "x", "e"),
        node("ReduceSum", "e axes", "s").int("keepdims", 0),
        node("Log", "s", "y"),
    ];
    let x = [[1000.0, 0.0], [f64::NEG_INFINITY; 2]];
    check(graph("x", nodes, "y").with("axes", [1_i64]), 13, x, [1000.0, f64::NEG_INFINITY]);
}

#[test]
fn log_softmax_keeps_a_small_logarithm_and_its_derivatives_at_ties() -> Result<()> {
    let model = graph("x", [node("LogSoftmax", "x", "y")], "y").load()?;
    let y = run(&model, &Tensor::from([0.0, -50.0]))?.at(0, 0).item()?;
    assert!((y / -(-50.0_f64).exp() - 1.0).abs() < 1e-14);
    check_derivatives(|x| run(&model, x), &Tensor::from([1.0, 1.0, -0.5]), 3)
}

#[test]
fn a_square_has_derivatives_at_zero_and_below() -> Result<()> {
    let model = graph("x", [node("Pow", "x two", "y")], "y").with("two", 2.0).load()?;
    let curvature = hessian(|x| Ok(run(&model, x)?.sum(..)), &Tensor::from([0.0, -1.0]))?;
    assert_eq!(curvature, Tensor::from([[2.0, 0.0], [0.0, 2.0]]));
    Ok(())
}

#[test]
fn what_pytorch_does_not_write_has_derivatives_too() -> Result<()> {
    let mut rng = Rng::new(0);
    let nodes = [
        node("GRU", "x w r _ lens", "y").text("direction", "reverse"),
        node("ScatterND", "x at update", "y").text("reduction", "mul"),
        node("LRN", "x", "y").int("size", 2).float("alpha", 1.0),
        node("Resize", "x _ scales", "y").text("mode", "cubic").int("antialias", 1),
        node("CumProd", "x one", "y").int("exclusive", 1),
        node("Mod", "x half", "y"),
    ];
    for node in nodes {
        let model = graph("x", [node], "y")
            .with("w", rng.normal([1, 6, 4]))
            .with("r", rng.normal([1, 6, 2]))
            .with("lens", [3_i64, 2])
            .with("at", [[1_i64], [1]])
            .with("update", rng.normal([2, 2, 4]))
            .with("scales", [1.0, 2.0, 0.5])
            .with("one", 1_i64)
            .with("half", 0.5)
            .load()?;
        let x = rng.normal([3, 2, 4]).cast(F64);
        check_derivatives(|x| run(&model, x), &x, 2)?;
    }
    Ok(())
}
