//! One direction of one recurrent layer.

use luxel_core::Tensor;
use luxel_core::internal::CellKind;

use crate::onnx::export::sizes::Size;
use crate::onnx::export::writer::Value;

/// The inputs and the results are those of `Composite::Recurrent`.
pub fn sweep<'w>(cell: CellKind, is_reversed: bool, inputs: &[Value<'w>]) -> Vec<Value<'w>> {
    let (&[x, weight_ih, weight_hh, bias_ih, bias_hh], carry) =
        inputs.split_first_chunk().expect("a sweep has an input, two weights and two biases");
    let (writer, hidden) = (x.writer, weight_hh.len(1));
    // Luxel has PyTorch's order of gates. This is where each of ONNX's lies in that.
    let (operator, gates): (_, &[i64]) = match cell {
        CellKind::Tanh | CellKind::Relu | CellKind::Sigmoid => ("RNN", &[0]),
        CellKind::Lstm => ("LSTM", &[0, 3, 1, 2]),
        CellKind::Gru => ("GRU", &[1, 0, 2]),
    };
    let units = hidden.at(0);
    let order = Vec::from_iter(gates.iter().flat_map(|gate| gate * units..(gate + 1) * units));
    let order = writer.constant(&Tensor::from(order).unsqueeze(0));
    let reordered = |rows: Value<'w>| rows.take(0, order);
    let biases = writer.concat(&[bias_ih, bias_hh].map(reordered), 1);
    let mut arguments =
        vec![x, reordered(weight_ih), reordered(weight_hh), biases, writer.absent()];
    let starts = Vec::from_iter(carry.iter().map(|part| part.unsqueeze(0)));
    arguments.extend(&starts);

    let node = writer
        .node(operator, &arguments)
        .int("hidden_size", units)
        .text("direction", if is_reversed { "reverse" } else { "forward" });
    let node = match cell {
        CellKind::Tanh | CellKind::Lstm => node,
        CellKind::Relu => node.texts("activations", &["Relu"]),
        CellKind::Sigmoid => node.texts("activations", &["Sigmoid"]),
        CellKind::Gru => node.int("linear_before_reset", 1),
    };
    let outputs = vec![x.len(0), Size::ONE, x.len(1), hidden.clone()];
    let shapes = [outputs].into_iter().chain(starts.iter().map(|start| start.shape()));
    let results = node.gives_all(shapes.map(|shape| (x.dtype(), shape)).collect());
    let [is_lost, ends_lost] = after_nan(x, carry, is_reversed);
    let last = |(last, first): (&Value<'w>, &Value<'w>)| {
        ends_lost.select(f64::NAN, last.reshape(&first.shape()))
    };
    let y = is_lost.select(f64::NAN, results[0].reshape(&x.shape_with(2, hidden)));
    [y].into_iter().chain(results[1..].iter().zip(carry).map(last)).collect()
}

/// Whether a sequence has met NaN by each step, and by its end. ONNX Runtime's gates would make that a number.
fn after_nan<'w>(x: Value<'w>, carry: &[Value<'w>], is_reversed: bool) -> [Value<'w>; 2] {
    let count = |x: Value<'w>| x.is_nan().cast(x.dtype()).sum(x.rank() - 1);
    let is_given = |part: &&Value| {
        let source = part.producer(&["Expand"]).map_or(**part, |expand| expand.inputs[0]);
        source.as_constant().is_none()
    };
    let counts = carry.iter().filter(is_given).fold(count(x), |all, &part| all + count(part));
    let so_far =
        x.writer.node("CumSum", &[counts, x.writer.integer(0)]).int("reverse", is_reversed);
    [so_far.alike(), counts.sum(0).reshape(&counts.shape()[1..])].map(|count| count.greater(0.0))
}
