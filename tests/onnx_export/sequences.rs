//! Attention and recurrent layers, in both precisions and with a dynamic batch.

use luxel::prelude::*;

use crate::compare::normal;
use crate::layers::{check, check_typed};

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn attention() {
    let tokens = |batch, dtype| normal([batch, 3, 8], dtype);
    // The first query sees no key.
    let mask = |batch| {
        normal([batch, 1, 3, 3], F32).greater(-0.5) & Tensor::arange(3).unsqueeze(1).greater(0.0)
    };
    check(MultiHeadAttention::new(8, 2).dropout(0.1), &[3, 8], &["Attention"]);
    check(MultiHeadAttention::new(8, 4).causal().without_bias(), &[3, 8], &["Attention"]);
    check(TransformerBlock::new(8, 2, 16), &[3, 8], &["Attention", "LayerNormalization", "Gelu"]);
    let block = TransformerBlock::new(8, 2, 16).causal().post_norm().with_mask();
    check_typed(block, |batch, dtype| (tokens(batch, dtype), mask(batch)), &["Attention"]);
    let with_memory = |batch, dtype| {
        let memory = normal([batch, 5, 8], dtype);
        AttentionInput::new(&tokens(batch, dtype)).memory(&memory, &memory.sin())
    };
    let padded =
        |batch, dtype| with_memory(batch, dtype).mask(&normal([batch, 1, 1, 5], F32).greater(0.0));
    check_typed(MultiHeadAttention::new(8, 2).with_inputs(), padded, &["Attention"]);
    check_typed(MultiHeadAttention::new(8, 2).causal().with_inputs(), with_memory, &["Softmax"]);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn recurrent_layers() {
    let steps = &[4, 3];
    for activation in [Tanh, Relu, Sigmoid] {
        check(Recurrent::new(Cell::rnn(3, 2, activation)), steps, &["RNN"]);
    }
    check(Recurrent::new(Cell::rnn(3, 2, Softsign)), steps, &["Loop"]);
    check(
        Recurrent::new(Cell::lstm(3, 5).trained_carry()).layers(2).bidirectional(),
        steps,
        &["LSTM"],
    );
    check(Recurrent::new(Cell::gru(3, 5)).bidirectional().final_only(), steps, &["GRU"]);
    check(Recurrent::new(Cell::gru(3, 2).without_bias()), steps, &["GRU"]);
    let sequence = |batch, dtype| Sequence::new(&normal([batch, 4, 3], dtype));
    let masked = |batch, dtype| sequence(batch, dtype).mask(&normal([batch, 4], F32).greater(-0.3));
    check_typed(Recurrent::new(Cell::lstm(3, 2)).with_carry(), sequence, &["LSTM"]);
    check_typed(Recurrent::new(Cell::lstm(3, 2)).bidirectional().with_carry(), masked, &["Loop"]);
    let step =
        |batch, dtype| (normal([batch, 3], dtype), Some(Carry::new(normal([batch, 2], dtype))));
    check_typed(Cell::gru(3, 2), step, &["Gemm"]);
    check(StatefulCell::new(Cell::lstm(3, 2)), &[3], &["Gemm"]);
    let each = || Recurrence::new(Cell::gru(3, 2));
    check(Bidirectional::new(each(), each()), steps, &["Loop"]);
}
