//! Loops, branches and failures.

use std::convert::Infallible;

use luxel_core::{DType, Tensor};
use rustc_hash::FxHashSet;

use super::{Scope, Source, Value, Writer};
use crate::onnx::export::sizes::Size;
use crate::onnx::export::storage::element_type;
use crate::onnx::proto;

/// What a step of a loop gives.
pub struct Step<'w> {
    /// Whether there is another step, if the count allows.
    pub goes_on: Option<Value<'w>>,
    pub carries: Vec<Value<'w>>,
    pub stacked: Vec<Value<'w>>,
}

impl Writer {
    /// Gives true, or makes the run fail if any of the mask is true.
    ///
    /// ONNX has no assertion, but an index out of range is an error, and runtimes name the node that has it.
    pub fn fail_if<'w>(&'w self, mask: Value<'w>, why: &str) -> Value<'w> {
        let inputs = [self.constant(&Tensor::from([true])), mask.any().cast(DType::I64)];
        self.node("Gather", &inputs).label(&format!("Failure: {why}, node")).shaped(Vec::new())
    }

    /// Gives true, or makes the run fail if a variable is outside its range. It is `None` if none can be.
    pub fn check_ranges(&self) -> Option<Value<'_>> {
        let ranges = self.probes.names.iter().zip(&self.probes.ranges).enumerate();
        let checks =
            ranges.filter(|(_, (_, range))| range.is_limited()).map(|(variable, (name, range))| {
                let len = self.size(&self.probes.variable(variable));
                let mut is_outside = len.less(self.integer(range.least));
                let mut why = format!("this file was exported for {name} from {}", range.least);
                if let Some(most) = range.limit() {
                    is_outside = is_outside | len.greater(self.integer(most));
                    why += &format!(" to {most}");
                }
                self.fail_if(is_outside, &why)
            });
        checks.reduce(|a, b| a & b)
    }

    /// A loop of at most `count` steps, which starts if `starts` holds. Gives the last carries and then the
    /// stacks, whose shapes show one step.
    pub fn repeat_while<'w, E>(
        &'w self,
        [count, starts]: [Option<Value<'w>>; 2],
        carries: &[Value<'w>],
        step: impl FnOnce(Value<'w>, &[Value<'w>]) -> Result<Step<'w>, E>,
    ) -> Result<Vec<Value<'w>>, E> {
        let input =
            |stem, dtype, shape| self.add(self.fresh_name(stem), dtype, shape, Source::BodyInput);
        let mut inputs =
            vec![input("step", DType::I64, Vec::new()), input("goes_on", DType::Bool, Vec::new())];
        for carry in carries {
            let inner = input("carry", carry.dtype(), carry.shape());
            inputs.push(if carry.is_sequence() { inner.into_sequence() } else { inner });
        }
        let (body, outputs) = self.body(&inputs, || {
            let Step { goes_on, carries, stacked } = step(inputs[0], &inputs[2..])?;
            Ok([vec![goes_on.unwrap_or(inputs[1])], carries, stacked].concat())
        })?;
        let mut results = specs(&outputs[1..]);
        results[carries.len()..].iter_mut().for_each(|(_, shape)| shape.insert(0, Size::ONE));
        let bounds = [
            count.unwrap_or_else(|| self.absent()),
            starts.unwrap_or_else(|| self.number(1.0, DType::Bool)),
        ];
        Ok(self.node("Loop", &[&bounds, carries].concat()).graph("body", body).gives_all(results))
    }

    /// Applies a step so many times. It gets the number of steps before it.
    pub fn repeat<'w, const N: usize>(
        &'w self,
        count: &Size,
        carries: [Value<'w>; N],
        step: impl FnOnce(Value<'w>, [Value<'w>; N]) -> [Value<'w>; N],
    ) -> [Value<'w>; N] {
        let Ok(last) =
            self.repeat_while([Some(self.size(count)), None], &carries, |done, carries| {
                let carries = step(done, std::array::from_fn(|index| carries[index])).to_vec();
                Ok::<_, Infallible>(Step { goes_on: None, carries, stacked: Vec::new() })
            });
        std::array::from_fn(|index| last[index])
    }

    pub fn branch<'w, E>(
        &'w self,
        condition: Value<'w>,
        if_true: impl FnOnce() -> Result<Vec<Value<'w>>, E>,
        if_false: impl FnOnce() -> Result<Vec<Value<'w>>, E>,
    ) -> Result<Vec<Value<'w>>, E> {
        let (then_branch, outputs) = self.body(&[], if_true)?;
        let (else_branch, _) = self.body(&[], if_false)?;
        let node = self.node("If", &[condition]).graph("then_branch", then_branch);
        Ok(node.graph("else_branch", else_branch).gives_all(specs(&outputs)))
    }

    /// A list of tensors that may differ in shape, so far empty.
    pub fn sequence(&self, dtype: DType) -> Value<'_> {
        let empty = self.node("SequenceEmpty", &[]).int("dtype", element_type(dtype));
        empty.gives(dtype, Vec::new()).into_sequence()
    }

    fn body<'w, E>(
        &'w self,
        inputs: &[Value<'w>],
        write: impl FnOnce() -> Result<Vec<Value<'w>>, E>,
    ) -> Result<(proto::Graph, Vec<Value<'w>>), E> {
        self.scopes.borrow_mut().push(Scope::default());
        let outputs = write().map(|outputs| self.own_outputs(&outputs));
        let node = self.scopes.borrow_mut().pop().unwrap_or_default().nodes;
        let outputs = outputs?;
        let [input, output] =
            [inputs, &outputs].map(|all| all.iter().map(|x| x.info(|_| None)).collect());
        let name = self.fresh_name("body");
        Ok((proto::Graph { name, node, input, output, ..Default::default() }, outputs))
    }

    /// Each output of a graph must come from one of its own nodes, and have a name of its own.
    pub(super) fn own_outputs<'w>(&'w self, outputs: &[Value<'w>]) -> Vec<Value<'w>> {
        let (mut own, mut taken) = (Vec::new(), FxHashSet::default());
        for &output in outputs {
            let is_own = |x: Value| {
                let scopes = self.scopes.borrow();
                let depth = x.read(|entry| match entry.source {
                    Source::Node { depth, .. } => Some(depth),
                    _ => None,
                });
                depth == Some(scopes.len() - 1)
            };
            let mut copy = output;
            while !(is_own(copy) && taken.insert(copy.index)) {
                copy = copy.unary("Identity");
            }
            own.push(if output.is_sequence() { copy.into_sequence() } else { copy });
        }
        own
    }
}

impl Value<'_> {
    /// The same value, which a runtime computes only after a check that gives true.
    pub fn after(self, check: Self) -> Self {
        let rank = vec![self.rank().into()];
        let shape =
            self.writer.node("Shape", &[self]).gives(DType::I64, rank) * check.cast(DType::I64);
        self.writer.node("Reshape", &[self, shape]).alike()
    }

    pub fn is_sequence(self) -> bool {
        self.read(|entry| entry.is_sequence)
    }

    /// Notes that it is a list of tensors.
    pub fn into_sequence(self) -> Self {
        self.writer.entries.borrow_mut()[self.index].is_sequence = true;
        self
    }
}

fn specs(values: &[Value]) -> Vec<(DType, Vec<Size>)> {
    values.iter().map(|x| (x.dtype(), x.shape())).collect()
}
