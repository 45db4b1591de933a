//! Well-formed files that ask for what is not supported, not valid or too large.

use luxel::export::OnnxModel;
use luxel::prelude::*;

use crate::graphs::{graph, node, proto};
use crate::{assert_refused, run};

#[test]
fn one_error_lists_all_that_is_not_supported() {
    let branch = |node| graph("", [node], "result");
    let nodes = [
        node("Det", "x", "a"),
        node("Det", "a", "b"),
        node("Relu", "b", "c").float("leak", 0.1),
        node("Pad", "c c", "d").text("mode", "mirror\n").int("value", 1),
        node("Cast", "d", "e").int("to", 16),
        proto::Node { domain: "com.example".into(), ..node("Relu", "e", "f") },
        node("If", "f", "y")
            .graph("then_branch", branch(node("\u{1b}[2J", "x", "result")))
            .graph("else_branch", branch(node("Softmax", "x", "result").float("axis", 1.0))),
    ];
    let expected = r#"the model uses what is not supported:
  Pad with mode = "mirror\n"
  Pad with the attribute "value"
  Relu with the attribute "leak"
  Softmax with an attribute "axis" that is not an integer
  the element type bfloat16
  the operator "Det" (2 times)
  the operator "Relu" of domain "com.example"
  the operator "\u{1b}[2J""#;
    assert_eq!(graph("x", nodes, "y").load().unwrap_err().to_string(), expected);
}

#[test]
fn an_opset_that_may_mean_something_else_is_refused() {
    let dropout = graph("x", [node("Dropout", "x", "y")], "y");
    assert_refused(OnnxModel::from_bytes(&dropout.file(6)), "\"Dropout\" of opset 6");
    assert_refused(OnnxModel::from_bytes(&dropout.file(1000)), "opset 1000");
}

#[test]
fn each_name_is_defined_once_and_before_it_is_read() {
    let cycle = [node("Neg", "y", "a"), node("Neg", "a", "y")];
    assert_refused(graph("x", cycle, "y").load(), "\"y\" is read before it is defined");
    assert_refused(graph("x", [node("Neg", "x", "x")], "x").load(), "\"x\" is defined twice");
}

#[test]
fn a_bad_argument_is_an_error_that_names_the_node() -> Result<()> {
    let cases = [
        (node("Add", "x three", "y"), "shapes [[2, 2], [3]] do not broadcast"),
        (node("Add", "x five", "y"), "input 1 must hold float, got int64 [1]"),
        (node("MatMul", "x three", "y"), "cannot multiply shape [2, 2] by shape [3]"),
        (node("Softmax", "x", "y").int("axis", 2), "there is no axis 2 among 2"),
        (node("Reshape", "x five", "y"), "cannot reshape float [2, 2] to [5]"),
        (node("Gather", "x five", "y"), "index_select: index 5 is out of range"),
    ];
    for (node, cause) in cases {
        let message = format!("the {} node \"a\\tb\": {cause}", node.op_type);
        let named = proto::Node { name: "a\tb".into(), ..node };
        let model =
            graph("x", [named], "y").with("three", [0.0; 3]).with("five", [5_i64]).load()?;
        assert_refused(run(&model, &Tensor::ones([2, 2], F32)), &message);
    }
    Ok(())
}

#[test]
fn a_tiny_file_cannot_ask_for_a_huge_tensor() -> Result<()> {
    const HUGE: i64 = 1 << 40;
    let nodes = [
        node("ConstantOfShape", "lens", "y"),
        node("Expand", "x lens", "y"),
        node("Tile", "x lens", "y"),
        node("Range", "one far one", "y"),
        node("Pad", "x pads", "y"),
        node("OneHot", "x far pair", "y"),
        node("Resize", "x _ _ lens", "y"),
        node("Add", "row column", "y"),
        node("MatMul", "column row", "y"),
        node("Einsum", "row row", "y").text("equation", "ai,aj->ij"),
        node("Gather", "row places", "y"),
        node("Conv", "x x", "y").ints("pads", &[1 << 30; 2]),
        node("ConvTranspose", "wide x", "y").ints("strides", &[1 << 30]),
    ];
    for asking in nodes {
        let nodes = [
            node("Expand", "one row_shape", "row"),
            node("Transpose", "row", "column"),
            node("Cast", "column", "places").int("to", 7),
            node("Concat", "x x x", "wide").int("axis", 2),
            asking,
        ];
        let model = graph("x", nodes, "y")
            .with("one", 1.0)
            .with("far", HUGE as f64)
            .with("pair", [0.0, 1.0])
            .with("lens", [HUGE; 3])
            .with("pads", [HUGE; 6])
            .with("row_shape", [1_i64, 1 << 20])
            .load()?;
        assert_refused(
            run(&model, &Tensor::ones([1, 1, 1], F32)),
            "beyond the limit of 2147483648 elements",
        );
    }
    Ok(())
}

#[test]
fn an_endless_loop_is_stopped() -> Result<()> {
    let body = graph("step holds value", [], "holds value");
    let model = graph("x", [node("Loop", "_ _ x", "y").graph("body", body)], "y").load()?;
    assert_refused(run(&model, &1.0.into()), "at most 1000000 steps");
    Ok(())
}
