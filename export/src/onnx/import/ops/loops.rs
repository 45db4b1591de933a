//! `Loop` and `Scan`.
//!
//! Under a transform they become Luxel's loops, whose body is traced once. ONNX allows more than those do: a carry
//! may change its shape, and a shape may depend on the step. Such a loop is unrolled, as any is outside a transform.

use std::cell::Cell;

use luxel_ad::{scan, while_loop};
use luxel_core::internal::{Attempt, attempt, counted};

use super::control::{Elements, condition, subgraph};
use super::join::stacked;
use super::prelude::*;
use crate::onnx::import::graph::Graph;
use crate::onnx::import::limits::MAX_LOOP_STEPS;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Loop", 0..=MANY, repeat).outputs(MANY),
    Operator::new("Scan", 1..=MANY, scan_over).since(9).outputs(MANY),
];

/// Runs a loop as one of Luxel's if anything in it is traced and that can be done, and otherwise unrolls it.
/// `rolled` gives `None` if the loop has no such form.
fn rolled_or_unrolled(
    call: &Call,
    body: &Graph,
    rolled: impl FnOnce() -> Result<Option<Vec<Item>>>,
    unrolled: impl Fn() -> Result<Option<Vec<Item>>>,
) -> Result<Vec<Item>> {
    let captures = body.captures.iter().map(|&id| call.frame.get(id));
    let items = call.inputs.iter().flatten().copied().chain(captures);
    let is_traced = !items.flat_map(Item::values).all(Value::is_constant);
    // Without a step, unrolling cannot tell the shapes of the stacked outputs.
    if !is_traced && let Some(results) = unrolled()? {
        return Ok(results);
    }
    if let Ok(Attempt::Traced(Some(results))) = attempt(rolled) {
        return Ok(results);
    }
    unrolled()?.ok_or_else(|| {
        Error::new(ErrorKind::Shape, "a loop of no steps cannot infer its outputs' shapes")
    })
}

fn check_steps(steps: usize) -> Result<()> {
    ensure!(steps <= MAX_LOOP_STEPS, Config, "a loop may take at most {MAX_LOOP_STEPS} steps");
    Ok(())
}

fn items(call: &Call, indices: std::ops::Range<usize>) -> Result<Vec<Item>> {
    indices.map(|index| call.item(index).cloned()).collect()
}

/// The outputs of an unrolled loop, step by step.
struct Stacks(Vec<Vec<Value>>);

impl Stacks {
    fn push(&mut self, call: &Call, outputs: &[Item]) -> Result<()> {
        for (stack, output) in self.0.iter_mut().zip(outputs) {
            let output = output.value()?.moved(call.frame.device)?;
            shapes::element_count(&[&[stack.len() + 1], output.shape()].concat())?;
            stack.push(output);
        }
        Ok(())
    }

    /// The last carries and then the stacks, unless those are empty.
    fn after(self, carries: Vec<Item>) -> Result<Option<Vec<Item>>> {
        if self.0.iter().any(Vec::is_empty) {
            return Ok(None);
        }
        let stacks = self.0.iter().map(|stack| stacked(stack, 0).map(Item::from));
        carries.into_iter().map(Ok).chain(stacks).collect::<Result<_>>().map(Some)
    }
}

/// A scan over the first axes of some tensors. `step` takes the carries and the tensors' slices, and gives the
/// next carries and then its outputs.
fn rolled_scan(
    call: &Call,
    first: &[Item],
    inputs: &[Item],
    step: impl Fn(Vec<Item>, Vec<Item>) -> Result<Vec<Item>>,
) -> Result<Vec<Item>> {
    let [carried, stepped, stacked] = <[Elements; 3]>::default();
    let inputs = stepped.strip(call, inputs)?;
    let body = |carries: &Vec<Tensor>, slices: &Vec<Tensor>| {
        let results = step(carried.restore(carries), stepped.restore(slices))?;
        let (next, outputs) = results.split_at(carries.len());
        let outputs = stacked.strip(call, outputs)?;
        for output in &outputs {
            check_size(&[&inputs[0].shape()[..1], output.shape()].concat())?;
        }
        Ok((carried.strip(call, next)?, outputs))
    };
    let (last, stacks) = scan(body, &carried.strip(call, first)?, &inputs)?;
    Ok([carried.restore(&last), stacked.restore(&stacks)].concat())
}

struct Loop {
    /// From the step's number, the condition and the carries, to the condition, the carries and the outputs.
    body: Graph,
    carries: usize,
    stacks: usize,
}

fn repeat(attributes: &mut Attributes) -> Kernel {
    let carries = attributes.inputs.saturating_sub(2);
    let stacks = attributes.outputs.saturating_sub(carries);
    let own = Loop {
        body: subgraph(attributes, "body", 2 + carries, 1 + carries + stacks),
        carries,
        stacks,
    };
    Box::new(move |call| {
        let first = items(call, 2..2 + carries)?;
        let starts = call.optional(1, |call, index| condition(call.item(index)?))?;
        let starts = starts.unwrap_or_else(|| Value::mask(true.into()));
        let rolled = || match own.as_scan(call, &starts, &first)? {
            None if stacks == 0 => own.as_while_loop(call, &starts, &first).map(Some),
            results => Ok(results),
        };
        rolled_or_unrolled(call, &own.body, rolled, || own.unrolled(call, &starts, &first))
    })
}

impl Loop {
    /// Whether to go on, and the body's other results.
    fn step(&self, call: &Call, number: Item, carries: Vec<Item>) -> Result<(Value, Vec<Item>)> {
        let inputs = [number, Value::mask(true.into()).into()].into_iter().chain(carries);
        let mut results = self.body.run(call.frame, inputs.collect())?;
        Ok((condition(&results.remove(0))?, results))
    }

    fn unrolled(&self, call: &Call, starts: &Value, first: &[Item]) -> Result<Option<Vec<Item>>> {
        let most = call.optional(0, Call::read_int)?.unwrap_or(i64::MAX);
        let (mut goes_on, mut carries) = (starts.clone(), first.to_vec());
        let mut stacks = Stacks(vec![Vec::new(); self.stacks]);
        let mut number = 0;
        while number < most && goes_on.tensor.item()? != 0.0 {
            check_steps(number as usize + 1)?;
            (goes_on, carries) = self.step(call, Value::integers(number.into()).into(), carries)?;
            stacks.push(call, &carries.split_off(self.carries))?;
            number += 1;
        }
        stacks.after(carries)
    }

    /// A scan serves a loop whose count is known, and whose body never ends it early.
    fn as_scan(&self, call: &Call, starts: &Value, first: &[Item]) -> Result<Option<Vec<Item>>> {
        let count = call.optional(0, Call::unmoved)?.filter(|count| count.is_constant());
        let steps = match count {
            _ if !starts.is_constant() => return Ok(None),
            _ if starts.tensor.item()? == 0.0 => 0,
            Some(_) => usize::try_from(call.read_int(0)?).unwrap_or(0),
            None => return Ok(None),
        };
        if check_steps(steps).is_err() {
            return Ok(None);
        }
        let may_end_early = Cell::new(false);
        let numbers = [Value::integers(Tensor::arange(steps)).into()];
        let results = rolled_scan(call, first, &numbers, |carries, mut number| {
            let (goes_on, results) = self.step(call, number.remove(0), carries)?;
            may_end_early
                .set(steps > 1 && !(goes_on.is_constant() && goes_on.tensor.item()? != 0.0));
            // Failing here keeps the scan from running steps that the loop would not take.
            ensure!(!may_end_early.get(), Transform, "the body may end the loop");
            Ok(results)
        });
        if may_end_early.get() { Ok(None) } else { results.map(Some) }
    }

    fn as_while_loop(&self, call: &Call, starts: &Value, first: &[Item]) -> Result<Vec<Item>> {
        let (device, carried) = (call.frame.device, Elements::default());
        let most = call.optional(0, |call, index| {
            call.check_scalar(index)?;
            call.integers(index)?.tensor.reshape([]).moved(device)
        })?;
        type Carry = (Tensor, Tensor, Vec<Tensor>);
        let holds = |(number, goes_on, _): &Carry| {
            Ok(most.iter().fold(goes_on.clone(), |holds, most| holds & number.less(most)))
        };
        let step = |(number, _, carries): &Carry| {
            let numbered = Value::integers(number.clone()).into();
            let (goes_on, next) = self.step(call, numbered, carried.restore(carries))?;
            Ok((number + 1.0, goes_on.tensor.moved(device)?, carried.strip(call, &next)?))
        };
        let zero = Tensor::from(0_i64).moved(device)?;
        let first = (zero, starts.tensor.moved(device)?, carried.strip(call, first)?);
        Ok(carried.restore(&while_loop(holds, step, &first)?.2))
    }
}

/// The axis that a scan steps along in each of `count` inputs or outputs, and whether it goes backwards.
fn scan_axes(attributes: &mut Attributes, side: &str, count: usize) -> Vec<(i64, bool)> {
    let [axes, directions] = ["axes", "directions"].map(|option| {
        let name = format!("scan_{side}_{option}");
        let values = attributes.ints(&name).unwrap_or_else(|| vec![0; count]);
        if values.len() != count
            || (option == "directions" && values.iter().any(|&x| x != 0 && x != 1))
        {
            attributes.refuse(format_args!("{name} = {values:?}"));
        }
        values
    });
    axes.into_iter().zip(directions.into_iter().map(|direction| direction == 1)).collect()
}

fn scan_over(attributes: &mut Attributes) -> Kernel {
    let (inputs, scanned) =
        (attributes.inputs, attributes.required("num_scan_inputs", Attributes::positive));
    if scanned > inputs {
        attributes
            .refuse(format_args!("num_scan_inputs = {scanned}, but {}", counted(inputs, "input")));
    }
    let carries = inputs.saturating_sub(scanned);
    let stacks = attributes.outputs.saturating_sub(carries);
    let body = subgraph(attributes, "body", inputs, carries + stacks);
    let input_axes = scan_axes(attributes, "input", inputs - carries);
    let output_axes = scan_axes(attributes, "output", stacks);
    let oriented = |x: Tensor, is_reversed: bool| if is_reversed { x.flip([0]) } else { x };
    Box::new(move |call| {
        let mut sequences = Vec::new();
        for (index, &(axis, is_reversed)) in (carries..).zip(&input_axes) {
            let x = call.unmoved(index)?;
            let steps_first = x.tensor.move_axis(shapes::axis(axis, x.rank())?, 0);
            sequences.push(x.with(oriented(steps_first, is_reversed)));
        }
        let mut results = run_scan(call, &body, &items(call, 0..carries)?, &sequences)?;
        for (result, &(axis, is_reversed)) in results[carries..].iter_mut().zip(&output_axes) {
            let y = result.value()?;
            let axis = shapes::axis(axis, y.rank())?;
            *result = y.with(oriented(y.tensor.clone(), is_reversed).move_axis(0, axis)).into();
        }
        Ok(results)
    })
}

/// A scan forwards along the first axes.
fn run_scan(call: &Call, body: &Graph, first: &[Item], sequences: &[Value]) -> Result<Vec<Item>> {
    let lens = Vec::from_iter(sequences.iter().map(|x| x.shape()[0]));
    ensure!(lens.iter().all(|&len| len == lens[0]), Shape, "the inputs have {lens:?} steps");
    check_steps(lens[0])?;
    let step =
        |carries: Vec<Item>, slices: Vec<Item>| body.run(call.frame, [carries, slices].concat());
    let rolled = || {
        let inputs = Vec::from_iter(sequences.iter().cloned().map(Item::from));
        rolled_scan(call, first, &inputs, step).map(Some)
    };
    let unrolled = || {
        let mut carries = first.to_vec();
        let mut stacks = Stacks(vec![Vec::new(); body.outputs.len() - first.len()]);
        for index in 0..lens[0] {
            let slices = sequences.iter().map(|x| x.with(x.tensor.at(0, index)).into());
            carries = step(carries, slices.collect())?;
            stacks.push(call, &carries.split_off(first.len()))?;
        }
        stacks.after(carries)
    };
    rolled_or_unrolled(call, body, rolled, unrolled)
}
