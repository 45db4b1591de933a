//! RNN, LSTM and GRU. The forms that PyTorch has run as a [`Recurrent`] layer, and the others as a scan.

use luxel_ad::{LoopOptions, scan_with};
use luxel_core::{Layer, Params, State, Tree, concat, stack};
use luxel_layers::functional::dense;
use luxel_layers::{Activation, Carry, Cell, Recurrent, Sequence};

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("RNN", 3..=6, |attributes| recurrent(attributes, Kind::Rnn)).since(7).outputs(2),
    Operator::new("GRU", 3..=6, |attributes| recurrent(attributes, Kind::Gru)).since(7).outputs(2),
    Operator::new("LSTM", 3..=8, |attributes| recurrent(attributes, Kind::Lstm))
        .since(7)
        .outputs(3),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Rnn,
    Gru,
    Lstm,
}

impl Kind {
    /// For each of Luxel's gates, its place among ONNX's.
    fn gate_order(self) -> &'static [usize] {
        match self {
            Self::Rnn => &[0],
            Self::Gru => &[1, 0, 2],
            Self::Lstm => &[0, 2, 3, 1],
        }
    }

    fn usual_activations(self) -> &'static [&'static str] {
        match self {
            Self::Rnn => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

struct Options {
    kind: Kind,
    hidden: Option<usize>,
    /// For each direction, whether it runs backwards.
    directions: &'static [bool],
    is_batch_first: bool,
    /// Those of each direction in turn.
    activations: Vec<Activation>,
    /// Whether a GRU's reset gate scales the product with the weights, as PyTorch's does, or the state.
    resets_product: bool,
    /// Whether a [`Cell`] has these activations and this reset gate.
    fits_cell: bool,
}

fn recurrent(attributes: &mut Attributes, kind: Kind) -> Kernel {
    let choices: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = attributes.choice("direction", &choices);
    let usual = kind.usual_activations().repeat(directions.len());
    let names = attributes.texts("activations");
    let names =
        names.as_ref().map_or(usual.clone(), |names| names.iter().map(String::as_str).collect());
    // An RNN's default has two entries, whatever its directions.
    if names.len() != usual.len() && (kind, names.len()) != (Kind::Rnn, 2) {
        attributes.refuse(format_args!("activations = {names:?}"));
    }
    if kind == Kind::Lstm {
        attributes.int_among("input_forget", &[0]);
    }
    let resets_product = kind != Kind::Gru || attributes.flag("linear_before_reset", false);
    let options = Options {
        kind,
        hidden: attributes.positive("hidden_size"),
        directions,
        is_batch_first: attributes.flag("layout", false),
        activations: names.iter().map(|name| activation(attributes, name)).collect(),
        resets_product,
        fits_cell: resets_product
            && (names == usual || (kind == Kind::Rnn && names.first() == names.last())),
    };
    several(move |call| options.run(call))
}

fn activation(attributes: &mut Attributes, name: &str) -> Activation {
    match name {
        "Relu" => Activation::Relu,
        "Sigmoid" => Activation::Sigmoid,
        "Softplus" => Activation::Softplus,
        "Softsign" => Activation::Softsign,
        "Tanh" => Activation::Tanh,
        _ => {
            attributes.refuse(format_args!("the activation {name:?}"));
            Activation::Identity
        }
    }
}

/// A node's checked inputs. All but `x` and `mask` have the directions on their first axis.
struct Arguments {
    /// `[steps, batch, in]`.
    x: Tensor,
    /// `[steps, batch]`: whether a step is within its sequence.
    mask: Option<Tensor>,
    /// For the input and then for the state, with the gates in Luxel's order.
    weights: [Tensor; 2],
    biases: [Tensor; 2],
    peepholes: Option<Tensor>,
    first: Carry,
}

impl Options {
    /// Converts between the node's layout and the one with the batch second.
    fn relaid(&self, x: &Tensor) -> Tensor {
        if self.is_batch_first && x.rank() > 1 { x.swap_axes(0, 1) } else { x.clone() }
    }

    fn arguments(&self, call: &Call, input: &Value) -> Result<Arguments> {
        let x = self.relaid(&input.tensor);
        let [steps, batch, features] = shapes::unpack(x.shape(), "an input of three axes")?;
        let [_, _, own] = shapes::unpack(call.unmoved(2)?.shape(), "weights of three axes")?;
        let (hidden, directions) = (self.hidden.unwrap_or(own), self.directions.len());
        ensure!(hidden > 0 && features > 0, Shape, "the input or the state has no features");
        let order = self.kind.gate_order();
        let rows = hidden.saturating_mul(order.len());
        check_size(&[steps, directions, batch, rows])?;

        let read = |index: usize, role: &str, shape: &[usize], relay: bool| {
            let Some(given) = call.optional_like(index, input)? else {
                return Ok(x.zeros_shaped(shape));
            };
            let given = if relay { self.relaid(&given) } else { given };
            check_shape(role, given.shape(), shape).and(Ok(given))
        };
        let reordered = |x: Tensor| {
            concat(order.iter().map(|gate| x.slice(1, gate * hidden..(gate + 1) * hidden)), 1)
        };
        let state = |index| read(index, "a first state", &[directions, batch, hidden], true);
        // `read` takes a missing input for zeros, which the weights may not be.
        call.item(1)?;
        let weights = [
            reordered(read(1, "input weights", &[directions, rows, features], false)?),
            reordered(read(2, "recurrent weights", &[directions, rows, hidden], false)?),
        ];
        let biases =
            read(3, "biases", &[directions, 2 * rows], false)?.split(1, [rows; 2]).map(reordered);
        let mask = call.optional(4, |call, index| {
            let lens = call.integers(index)?.tensor;
            check_shape("lengths", lens.shape(), &[batch])?;
            // Looking the lengths up refuses one that is negative or too long.
            Ok(call.arange(steps)?.unsqueeze(1).less(call.arange(steps + 1)?.gather(0, &lens)?))
        })?;
        let peepholes = call
            .optional(7, |_, index| read(index, "peepholes", &[directions, 3 * hidden], false))?;
        let first = Carry::new(state(5)?);
        let first = if self.kind == Kind::Lstm { first.with_memory(state(6)?) } else { first };
        Ok(Arguments { x, mask, weights, biases, peepholes, first })
    }

    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let input = call.floats(0)?;
        let arguments = self.arguments(call, &input)?;
        let is_layer = self.fits_cell && arguments.peepholes.is_none() && self.directions != [true];
        let (y, mut last) =
            if is_layer { self.as_layer(&arguments) } else { self.as_scans(&arguments) }?;
        if let Some(mask) = &arguments.mask {
            // ONNX Runtime gives zeros for an empty sequence, where ONNX's text says nothing.
            last = last.map_leaves(|state| mask.any(0).unsqueeze(1).select(state, 0.0));
        }
        let y = if self.is_batch_first { y.move_axis(2, 0) } else { y };
        let states = [last.hidden].into_iter().chain(last.memory).map(|state| self.relaid(&state));
        Ok([y].into_iter().chain(states).map(|y| input.rounding(y)).collect())
    }

    /// The outputs, as `[steps, directions, batch, hidden]`, and the last carry.
    fn as_layer(
        &self,
        Arguments { x, mask, weights, biases, first, .. }: &Arguments,
    ) -> Result<(Tensor, Carry)> {
        let [steps, batch, features] = shapes::unpack(x.shape(), "three axes")?;
        let (directions, hidden) = (self.directions.len(), first.hidden.shape()[2]);
        let layer = Recurrent::new(match self.kind {
            Kind::Rnn => Cell::rnn(features, hidden, self.activations[0].clone()),
            Kind::Gru => Cell::gru(features, hidden),
            Kind::Lstm => Cell::lstm(features, hidden),
        });
        let layer = if directions == 2 { layer.bidirectional() } else { layer };
        let mut ps = Params::new();
        for (direction, suffix) in ["_l0", "_l0_reverse"][..directions].iter().enumerate() {
            for (name, all) in ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
                .iter()
                .zip(weights.iter().chain(biases))
            {
                ps.insert(&format!("{name}{suffix}"), all.at(0, direction));
            }
        }
        let sequence = Sequence::new(&x.swap_axes(0, 1)).carry(first.clone());
        let sequence =
            mask.iter().fold(sequence, |sequence, mask| sequence.mask(&mask.transpose()));
        let ((y, last), _) = layer.with_carry().apply(&sequence, &ps, &State::new())?;
        Ok((y.reshape([batch, steps, directions, hidden]).permute([1, 2, 0, 3]), last))
    }

    /// Like `as_layer`, for any options.
    fn as_scans(&self, arguments: &Arguments) -> Result<(Tensor, Carry)> {
        let Arguments { x, mask, weights, biases, first, .. } = arguments;
        let mask = mask.as_ref().map(|mask| mask.unsqueeze(2));
        let x = mask.iter().fold(x.clone(), |x, mask| mask.select(x, 0.0));
        let (mut outputs, mut carries) = (Vec::new(), Vec::new());
        for (direction, &is_reversed) in self.directions.iter().enumerate() {
            let own = |all: &Tensor| all.at(0, direction);
            let projected =
                dense(&x, &own(&weights[0]), Some(&own(&biases[0])), &Activation::Identity)?;
            let step = |carry: &Carry, (input, mask): &(Tensor, Option<Tensor>)| {
                let next = self.step(arguments, direction, input, carry)?;
                let Some(mask) = mask else { return Ok((next.clone(), next.hidden)) };
                Ok((
                    next.zip_leaves(carry, |new, old| mask.select(new, old))?,
                    mask.select(&next.hidden, 0.0),
                ))
            };
            let options =
                if is_reversed { LoopOptions::new().reversed() } else { LoopOptions::new() };
            let (last, y) =
                scan_with(step, &first.map_leaves(own), &(projected, mask.clone()), options)?;
            outputs.push(y);
            carries.push(last);
        }
        Ok((stack(outputs, 1), Carry::stack_trees(&carries)?))
    }

    /// One step, from an input that has been multiplied by its weights.
    fn step(
        &self,
        arguments: &Arguments,
        direction: usize,
        input: &Tensor,
        carry: &Carry,
    ) -> Result<Carry> {
        let (state, hidden) = (&carry.hidden, carry.hidden.shape()[1]);
        let count = self.kind.usual_activations().len();
        let activate =
            |index: usize, x: Tensor| self.activations[direction * count + index].call(&x);
        let [weight, bias] =
            [&arguments.weights[1], &arguments.biases[1]].map(|all| all.at(0, direction));
        let recur = |state: &Tensor| dense(state, &weight, Some(&bias), &Activation::Identity);
        if let Some(memory) = &carry.memory {
            let [enter, forget, new, leave] = (input + recur(state)?).split(1, [hidden; 4]);
            let peek = |gate: Tensor, index: usize, memory: &Tensor| {
                let own = |all: &Tensor| {
                    all.at(0, direction).slice(0, index * hidden..(index + 1) * hidden)
                };
                activate(
                    0,
                    arguments.peepholes.iter().fold(gate, |gate, all| gate + own(all) * memory),
                )
            };
            let memory =
                peek(forget, 2, memory) * memory + peek(enter, 0, memory) * activate(1, new);
            return Ok(Carry::new(peek(leave, 1, &memory) * activate(2, memory.clone()))
                .with_memory(memory));
        } else if self.kind == Kind::Rnn {
            return Ok(Carry::new(activate(0, input + recur(state)?)));
        }
        let [reset, update, new] = input.split(1, [hidden; 3]);
        let [own_reset, own_update, own_new] = recur(state)?.split(1, [hidden; 3]);
        let (reset, update) = (activate(0, reset + own_reset), activate(0, update + own_update));
        let recalled = if self.resets_product {
            reset * own_new
        } else {
            recur(&(reset * state))?.slice(1, 2 * hidden..)
        };
        Ok(Carry::new((1.0 - &update) * activate(1, new + recalled) + update * state))
    }
}
