//! One direction of one recurrent layer.

use luxel_core::internal::CellKind;

use crate::onnx::export::sizes::Size;
use crate::onnx::export::writer::Value;

/// The inputs and the results are those of `Composite::Recurrent`.
pub fn sweep<'w>(cell: CellKind, is_reversed: bool, inputs: &[Value<'w>]) -> Vec<Value<'w>> {
    let (&[x, weight_ih, weight_hh, bias_ih, bias_hh], carry) =
        inputs.split_first_chunk().expect("a sweep has an input, two weights and two biases");
    let (writer, hidden) = (x.writer, weight_hh.len(1));
    // Luxel has PyTorch's order of gates. This is where each of ONNX's lies in that.
    let (operator, gates): (_, &[usize]) = match cell {
        CellKind::Tanh | CellKind::Relu | CellKind::Sigmoid => ("RNN", &[0]),
        CellKind::Lstm => ("LSTM", &[0, 3, 1, 2]),
        CellKind::Gru => ("GRU", &[1, 0, 2]),
    };
    let reordered = |rows: Value<'w>| {
        let gate = |&gate: &usize| rows.narrow(0, &hidden * gate, &hidden);
        writer.concat(&Vec::from_iter(gates.iter().map(gate)), 0).unsqueeze(0)
    };
    let biases = writer.concat(&[bias_ih, bias_hh].map(reordered), 1);
    let mut arguments =
        vec![x, reordered(weight_ih), reordered(weight_hh), biases, writer.absent()];
    let starts = Vec::from_iter(carry.iter().map(|part| part.unsqueeze(0)));
    arguments.extend(&starts);

    let node = writer
        .node(operator, &arguments)
        .int("hidden_size", hidden.at(0))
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
    let last = results[1..].iter().zip(carry).map(|(last, first)| last.reshape(&first.shape()));
    [results[0].reshape(&x.shape_with(2, hidden))].into_iter().chain(last).collect()
}
