//! ONNX files with damaged bytes, and graphs of any operators on any arguments. None may cause a panic.

#[path = "../onnx_import/graphs.rs"]
mod graphs;

use std::collections::BTreeMap;

use graphs::proto::data_type::FLOAT;
use graphs::{graph, node, proto, stored};
use luxel::Rng;
use luxel::export::{OnnxDim, OnnxModel, OnnxPort};
use luxel::prelude::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::config;

const FILES: [&[u8]; 4] = [
    include_bytes!("../onnx_import/models/mlp.torchscript.onnx"),
    include_bytes!("../onnx_import/models/unet.torchscript.onnx"),
    include_bytes!("../onnx_import/models/lstm.torchscript.onnx"),
    include_bytes!("../onnx_import/models/causal_encoder.dynamo.onnx"),
];

/// Operators of one signature: their inputs, and then their attributes. A letter is a kind of value, as in
/// `argument` and `attribute`. Inputs after a `|` may be left out.
const SIGNATURES: &[(&str, &str, &str)] = &[
    ("Abs Neg Sign Relu Exp Not IsInf Identity Size NonZero BitwiseNot Mish Selu Shrink", "x", ""),
    ("GlobalAveragePool GlobalMaxPool GlobalLpPool", "x", ""),
    ("Add Sub Div Mod Pow Max Mean Less And PRelu MatMul BitwiseOr SwiGLU CastLike", "xx", ""),
    ("Where", "bxx", ""),
    ("Clip Dropout", "x|ss", ""),
    ("Cast", "x", "to!t"),
    ("Softmax LogSoftmax Hardmax Flatten LpNormalization", "x", "axis:i"),
    ("ArgMax ArgMin", "x", "axis:i keepdims:b select_last_index:b"),
    (
        "ReduceSum ReduceMean ReduceMax ReduceProd ReduceL2 ReduceLogSumExp",
        "x|l",
        "keepdims:b noop_with_empty_axes:b",
    ),
    ("Reshape Squeeze Unsqueeze Expand Tile Trilu", "xl", ""),
    ("CumSum CumProd", "xi", "exclusive:b reverse:b"),
    ("TopK", "xi", "axis:i largest:b"),
    ("Transpose", "x", "perm:l"),
    ("Shape", "x", "start:i end:i"),
    ("EyeLike", "x", "k:i"),
    ("ConstantOfShape", "l", ""),
    ("Range", "sss", ""),
    ("Range", "iii", ""),
    ("OneHot", "nix", "axis:i"),
    ("DepthToSpace SpaceToDepth", "x", "blocksize!i"),
    ("Concat", "x|xx", "axis!i"),
    ("Split SplitToSequence", "x|l", "axis:i"),
    ("Slice", "xll|ll", ""),
    ("Pad", "xl|sl", "mode:edge,reflect,wrap"),
    ("Gather GatherElements", "xn", "axis:i"),
    ("GatherND", "xn", "batch_dims:i"),
    ("Compress", "xb", "axis:i"),
    ("ReverseSequence", "xl", ""),
    ("ScatterElements ScatterND", "xnx", "reduction:add,mul,max"),
    ("Gemm", "xx|x", "transA:b transB:b alpha:f"),
    ("Einsum", "x|x", "equation!ii,i->,...i->i...,ij->jj,->"),
    ("Conv", "xx|x", "group:i strides:l pads:l dilations:l"),
    (
        "ConvTranspose",
        "xx|x",
        "group:i strides:l output_padding:l output_shape:l auto_pad:SAME_UPPER",
    ),
    ("MaxPool AveragePool LpPool", "x", "kernel_shape!l strides:l pads:l dilations:l ceil_mode:b"),
    ("MaxUnpool", "xn|l", "kernel_shape!l strides:l"),
    ("BatchNormalization", "xxxxx", "training_mode:b"),
    ("InstanceNormalization", "xxx", "epsilon:f"),
    ("GroupNormalization", "xxx", "num_groups!i"),
    ("LayerNormalization RMSNormalization", "xx", "axis:i"),
    ("MeanVarianceNormalization", "x", "axes:l"),
    ("LRN", "x", "size!i beta:f"),
    ("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "xn|x", "ignore_index:i"),
    ("Resize", "x_|v", "mode:linear,cubic antialias:b axes:l"),
    ("Resize", "x__l", "mode:linear,cubic keep_aspect_ratio_policy:not_larger axes:l"),
    ("DFT", "x|ii", "inverse:b onesided:b"),
    ("GridSample", "xx", "mode:nearest padding_mode:border,reflection align_corners:b"),
    ("AffineGrid", "xl", "align_corners:b"),
    ("Col2Im", "xll", "strides:l pads:l"),
    ("Attention", "xxx|xxxl", "is_causal:b q_num_heads:i kv_num_heads:i softcap:f"),
    ("RotaryEmbedding", "xxx|n", "num_heads:i interleaved:b"),
    ("RNN GRU LSTM", "xxx|xlx", "hidden_size:i layout:b direction:reverse"),
    ("If", "b", "then_branch!0 else_branch!0"),
    ("Loop", "cbx", "body!3"),
    ("Scan", "xx", "body!2 num_scan_inputs!b scan_input_axes:l scan_output_axes:l"),
];

/// Any size is either small or beyond the limits, so that a case takes little time.
fn integer() -> impl Strategy<Value = i64> {
    prop_oneof![12 => 0..3_i64, 6 => Just(1), 4 => -4..7_i64, 1 => select(&[i64::MIN, i64::MAX, 1 << 40][..])]
}

fn float() -> impl Strategy<Value = f32> {
    select(&[0.0, 0.3, 1.0, 1.0, 2.0, -1.5, 1e-30, 1e30, f32::INFINITY, f32::NAN][..])
}

fn list() -> impl Strategy<Value = Vec<i64>> {
    prop_oneof![1..=2_usize, 0..=6_usize].prop_flat_map(|len| prop::collection::vec(integer(), len))
}

/// Mostly of the shape that a node's tensors share, so that they often fit each other.
fn tensor(shared: Vec<usize>, dtype: DType) -> impl Strategy<Value = Tensor> {
    let tail = shared[shared.len().saturating_sub(1)..].to_vec();
    let shape = prop_oneof![4 => Just(shared), 1 => Just(tail), 1 => shape()];
    (shape, any::<u64>()).prop_map(move |(shape, seed)| Rng::new(seed).normal(shape).cast(dtype))
}

fn shape() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(select(&[0, 1, 1, 1, 1, 2, 2, 2, 3, 4][..]), 0..=4)
}

fn argument(kind: char, shared: &[usize], dtype: DType) -> BoxedStrategy<Option<Tensor>> {
    let given = match kind {
        'x' => tensor(shared.to_vec(), dtype).boxed(),
        'n' => tensor(shared.to_vec(), I64).boxed(),
        'b' => {
            prop_oneof![tensor(shared.to_vec(), DType::Bool), any::<bool>().prop_map(Tensor::from)]
                .boxed()
        }
        'i' => integer().prop_map(Tensor::from).boxed(),
        // A loop without a small count would run up to the limit.
        'c' => return (-1..4_i64).prop_map(|count| Some(count.into())).boxed(),
        'l' => list().prop_map(Tensor::from).boxed(),
        's' => float().prop_map(Tensor::from).boxed(),
        'v' => prop::collection::vec(float(), shared.len()).prop_map(Tensor::from).boxed(),
        _ => return Just(None).boxed(),
    };
    prop_oneof![30 => given.prop_map(Some), 1 => Just(None), 1 => list().prop_map(|x| Some(x.into()))].boxed()
}

/// `name!kind` is required and `name:kind` is not. A digit is a graph of so many inputs, and words are choices.
fn attribute(text: &'static str) -> BoxedStrategy<Vec<proto::Attribute>> {
    let (name, kind) = text.split_once([':', '!']).unwrap();
    let empty = proto::Node::default;
    let holder = match kind {
        "i" => integer().prop_map(move |x| empty().int(name, x)).boxed(),
        "b" => (0..2_i64).prop_map(move |x| empty().int(name, x)).boxed(),
        "t" => (1..13_i64).prop_map(move |x| empty().int(name, x)).boxed(),
        "l" => list().prop_map(move |x| empty().ints(name, &x)).boxed(),
        "f" => float().prop_map(move |x| empty().float(name, x)).boxed(),
        "0" | "2" | "3" => body(kind).prop_map(move |x| empty().graph(name, x)).boxed(),
        words => select(Vec::from_iter(words.split(',')))
            .prop_map(move |x| empty().text(name, x))
            .boxed(),
    };
    let present = holder.prop_map(|node| node.attribute);
    if text.contains('!') {
        present.boxed()
    } else {
        prop_oneof![Just(Vec::new()), present].boxed()
    }
}

/// It gives two results, which may change their shape or their type.
fn body(inputs: &str) -> impl Strategy<Value = proto::Graph> + use<> {
    let (inputs, read, outputs) = match inputs {
        "0" => ("", "x", "next x"),
        "2" => ("carry slice", "carry", "next slice"),
        _ => ("step holds carry", "carry", "holds next carry"),
    };
    select(&["Neg", "Identity", "Shape", "Flatten", "Transpose", "IsNaN", "SequenceConstruct"][..])
        .prop_map(move |operator| graph(inputs, [node(operator, read, "next")], outputs))
}

/// A node from `from` to `to`, with its other arguments. `from` takes the place of its first tensor.
fn step(
    from: &'static str,
    to: &'static str,
    shared: Vec<usize>,
    dtype: DType,
) -> impl Strategy<Value = proto::Graph> {
    select(SIGNATURES).prop_flat_map(move |(operators, inputs, attributes)| {
        let kinds = inputs.replace('|', "");
        let arguments = Vec::from_iter(kinds.chars().map(|kind| argument(kind, &shared, dtype)));
        let count = inputs.find('|').unwrap_or(kinds.len())..=kinds.len();
        let attributes = Vec::from_iter(attributes.split_whitespace().map(attribute));
        let operator = select(Vec::from_iter(operators.split(' ')));
        (operator, arguments, count, attributes).prop_map(
            move |(operator, arguments, count, attributes)| {
                let has_two =
                    ["If", "Loop", "Scan", "Split", "TopK", "MaxPool", "LSTM"].contains(&operator);
                let outputs = if has_two { format!("{to} {to}.more") } else { to.into() };
                let mut only =
                    proto::Node { attribute: attributes.concat(), ..node(operator, "", &outputs) };
                let mut whole = proto::Graph::default();
                for (index, argument) in arguments.into_iter().take(count).enumerate() {
                    let name = if kinds.find('x') == Some(index) {
                        from.into()
                    } else {
                        format!("{to}.{index}")
                    };
                    only.input.push(if argument.is_some() { name.clone() } else { String::new() });
                    whole
                        .initializer
                        .extend(argument.filter(|_| name != from).map(|x| stored(&name, &x)));
                }
                proto::Graph { node: vec![only], ..whole }
            },
        )
    })
}

/// A graph that leads through these names, of which the first is `x` and the last is `y`, and its input.
fn chain(names: &'static [&'static str]) -> impl Strategy<Value = (proto::Graph, Tensor)> {
    let dtype = select(&[F32, F32, F32, F32, I64, DType::Bool][..]);
    let parts = (shape(), dtype).prop_flat_map(move |(shared, dtype)| {
        let steps = names.windows(2).map(|pair| step(pair[0], pair[1], shared.clone(), dtype));
        (Vec::from_iter(steps), tensor(shared, dtype))
    });
    parts.prop_map(|(steps, x)| {
        let mut whole = graph("x", [], "floats").typed(stored("", &x).data_type, FLOAT);
        for step in steps {
            whole.node.extend(step.node);
            whole.initializer.extend(step.initializer);
        }
        // The cast gives the output a type that is known beforehand.
        whole.node.push(node("Cast", "y", "floats").int("to", FLOAT.into()));
        (whole, x)
    })
}

/// The output eagerly and compiled, and a gradient, unless the graph is refused.
fn results(
    graph: &proto::Graph,
    opset: i64,
    x: &Tensor,
) -> Option<(Tensor, Tensor, Result<Tensor>)> {
    let model = OnnxModel::from_bytes(&graph.file(opset)).ok()?;
    let (ps, st) = model.setup(&mut Rng::new(0));
    let apply = move |x: &Tensor| Ok(model.apply(x, &ps, &st)?.0);
    let slope = grad(|x| Ok(apply(x)?.sum(..)), x);
    let (eager, compiled) = (apply(x), compile(apply).call(x));
    Some((eager.ok()?, compiled.ok()?, slope))
}

fn zeros_for(port: &OnnxPort) -> Option<(String, Tensor)> {
    let len = |dim: &OnnxDim| {
        if let OnnxDim::Fixed(len) = dim { (*len <= 16).then_some(*len) } else { Some(2) }
    };
    let shape: Vec<_> = port.dims()?.iter().map(len).collect::<Option<_>>()?;
    (shape.len() <= 5)
        .then(|| (port.name().to_owned(), Tensor::zeros(shape, port.element_type().dtype())))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn damaged_files_are_refused_or_run(
        file in select(&FILES[..]),
        changes in prop::collection::vec((any::<Index>(), any::<u8>()), 1..4),
    ) {
        let mut bytes = file.to_vec();
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        let outcome = OnnxModel::from_bytes(&bytes).and_then(|model| {
            let x: BTreeMap<_, _> = model.inputs().iter().filter_map(zeros_for).collect();
            let (ps, st) = model.setup(&mut Rng::new(0));
            // Tracing runs every check, without computing what a changed length has made large.
            luxel::extend::trace(|x| Ok(model.by_name().apply(x, &ps, &st)?.0), &x)
        });
        if let Err(error) = outcome {
            prop_assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n'), "{error:?}");
        }
    }

    #[test]
    fn any_node_is_refused_or_runs_alike_when_compiled((graph, x) in chain(&["x", "y"]), opset in 18..=29_i64) {
        if let Some((eager, compiled, slope)) = results(&graph, opset, &x) {
            prop_assert_eq!(eager.shape(), compiled.shape());
            let differs = (&eager - &compiled).abs().greater(1e-4 * (1.0 + eager.abs()));
            prop_assert_eq!(differs.any(..).item()?, 0.0, "{} and {}", eager, compiled);
            prop_assert_eq!(slope?.shape().to_vec(), x.shape());
        }
    }

    // A later node may magnify a difference in rounding without bound, so only shapes are compared.
    #[test]
    fn any_graph_is_refused_or_runs((graph, x) in chain(&["x", "a", "b", "y"]), opset in 7..=29_i64) {
        if let Some((eager, compiled, _)) = results(&graph, opset, &x) {
            prop_assert_eq!(eager.shape(), compiled.shape());
        }
    }
}
