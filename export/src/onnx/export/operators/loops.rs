//! Luxel's loops as `Loop`, and those of at most one step as `If`.

use luxel_core::Result;
use luxel_core::internal::{Feed, Yield, counted};

use super::write_graph;
use crate::onnx::export::graph::{Loop, Steps};
use crate::onnx::export::sizes::Size;
use crate::onnx::export::writer::{Step, Value, Writer};

pub fn write<'w>(
    writer: &'w Writer,
    scan: &Loop,
    arguments: &[Value<'w>],
) -> Result<Vec<Value<'w>>> {
    let translation = LoopTranslation { writer, scan, arguments };
    match &scan.steps {
        Steps::Known(Size::Fixed(0)) => Ok(translation.without_steps(&Size::ZERO)),
        Steps::Known(count) => translation.repeated(Some(writer.size(count))),
        Steps::Counted => translation.repeated(arguments.last().copied()),
        Steps::While(_) => translation.repeated(None),
        Steps::AtMostOnce => translation.at_most_once(),
    }
}

struct LoopTranslation<'w, 'a> {
    writer: &'w Writer,
    scan: &'a Loop,
    arguments: &'a [Value<'w>],
}

impl<'w> LoopTranslation<'w, '_> {
    /// The results of no step, with stacks of so many zeros.
    fn without_steps(&self, stacked: &Size) -> Vec<Value<'w>> {
        let Loop { yields, body, .. } = self.scan;
        let result = |(kind, &id): (&Yield, &usize)| {
            let (dtype, shape) = (body.nodes[id].dtype, &body.nodes[id].shape[..]);
            match *kind {
                Yield::Carry(input) => self.arguments[input],
                Yield::Summed => self.writer.zeros(dtype, shape),
                Yield::Stacked => {
                    self.writer.zeros(dtype, &[std::slice::from_ref(stacked), shape].concat())
                }
            }
        };
        yields.iter().zip(&body.outputs).map(result).collect()
    }

    /// Writes the body for the step at this index. `inputs` are the arguments, with each carry's present value.
    fn step(&self, mut inputs: Vec<Value<'w>>, index: Value<'w>) -> Result<Vec<Value<'w>>> {
        for (input, feed) in inputs.iter_mut().zip(&self.scan.feeds) {
            if *feed == Feed::Stepped && input.is_sequence() {
                *input = self.writer.node("SequenceAt", &[*input, index]).alike();
            } else if *feed == Feed::Stepped {
                *input = input.take(0, index);
            }
        }
        write_graph(self.writer, &self.scan.body, &inputs)
    }

    /// The position of the first carry among the arguments.
    fn condition(&self) -> usize {
        let first = self.scan.feeds.iter().position(|feed| matches!(feed, Feed::Carry { .. }));
        first.expect("a condition is a carry")
    }

    fn at_most_once(&self) -> Result<Vec<Value<'w>>> {
        let once = || {
            let outputs = self.step(self.arguments.to_vec(), self.writer.integer(0))?;
            let result = |(y, kind): (Value<'w>, &Yield)| {
                if *kind == Yield::Stacked { y.unsqueeze(0) } else { y }
            };
            Ok(outputs.into_iter().zip(&self.scan.yields).map(result).collect())
        };
        let is_taken = self.arguments[self.condition()].any();
        self.writer.branch(is_taken, once, || Ok(self.without_steps(&Size::ONE)))
    }

    /// Sums and joined tapes are further carries, and so is a `while_loop`'s count, which is its last result.
    fn repeated(&self, count: Option<Value<'w>>) -> Result<Vec<Value<'w>>> {
        let (writer, Loop { steps, yields, joined, is_reversed, .. }) = (self.writer, self.scan);
        let limit = if let Steps::While(limit) = steps { Some(*limit) } else { None };
        let (carried, stacked): (Vec<_>, Vec<_>) =
            (0..yields.len()).partition(|&i| yields[i] != Yield::Stacked || joined.contains(&i));
        let mut results = self.without_steps(&Size::ONE);
        joined.iter().for_each(|&i| results[i] = writer.sequence(results[i].dtype()));
        let mut first = Vec::from_iter(carried.iter().map(|&i| results[i]));
        first.extend(limit.map(|_| writer.integer(0)));

        let step = |done: Value<'w>, carries: &[Value<'w>]| {
            let mut inputs = self.arguments.to_vec();
            for (&i, &carry) in carried.iter().zip(carries) {
                if let Yield::Carry(input) = yields[i] {
                    inputs[input] = carry;
                }
            }
            let index = count.filter(|_| *is_reversed).map_or(done, |count| count - 1.0 - done);
            let outputs = self.step(inputs, index)?;
            let next = |(&i, &carry): (&usize, &Value<'w>)| match yields[i] {
                Yield::Carry(_) => outputs[i],
                Yield::Summed => carry + outputs[i],
                Yield::Stacked => self.with_tape(carry, outputs[i]),
            };
            let mut carries = Vec::from_iter(carried.iter().zip(carries).map(next));
            carries.extend(limit.map(|_| done + 1.0));
            let goes_on = limit.map(|limit| self.goes_on(&outputs, done, limit));
            Ok::<_, luxel_core::Error>(Step {
                goes_on,
                carries,
                stacked: stacked.iter().map(|&i| outputs[i]).collect(),
            })
        };
        let starts = limit.map(|_| self.arguments[self.condition()].any());
        let all = writer.repeat_while([count, starts], &first, step)?;
        let (last, stacks) = all.split_at(first.len());
        for (&i, &last) in carried.iter().zip(last) {
            results[i] = if joined.contains(&i) { last.into_sequence() } else { last };
        }
        stacked.iter().zip(stacks).for_each(|(&i, &stack)| results[i] = self.in_order(stack));
        results.extend(limit.and(last.last()));
        Ok(results)
    }

    /// Adds an inner loop's tape to those of the earlier steps.
    fn with_tape(&self, tapes: Value<'w>, tape: Value<'w>) -> Value<'w> {
        let front = self.scan.is_reversed.then(|| self.writer.integer(0));
        let inputs = Vec::from_iter([tapes, tape].into_iter().chain(front));
        self.writer.node("SequenceInsert", &inputs).shaped(tape.shape()).into_sequence()
    }

    /// The condition after a step, which makes the run fail if that step was one too many.
    fn goes_on(&self, outputs: &[Value<'w>], done: Value<'w>, limit: usize) -> Value<'w> {
        let next = self.scan.yields.iter().position(|kind| *kind == Yield::Carry(self.condition()));
        let allowed = self.writer.integer(limit.try_into().unwrap_or(i64::MAX));
        let why = format!("a while_loop's condition still holds after {}", counted(limit, "step"));
        outputs[next.expect("a carry has a next value")].any()
            & self.writer.fail_if(!done.less(allowed), &why)
    }

    /// A stack by the steps' indices, and not by the order in which they ran.
    fn in_order(&self, stack: Value<'w>) -> Value<'w> {
        let stack = match &self.scan.steps {
            Steps::Known(count) if count.fixed().is_some() => {
                stack.declared(stack.shape_with(0, count))
            }
            // After no step, a runtime may not know the other lengths.
            Steps::Known(count) => stack.declared(stack.shape_with(0, count)).confirmed(),
            Steps::While(_) | Steps::AtMostOnce | Steps::Counted => stack,
        };
        if self.scan.is_reversed { stack.flip(&[0]) } else { stack }
    }
}
