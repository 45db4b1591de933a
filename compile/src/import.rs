//! From a recording to the compiler's graph.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use luxel_core::internal::{
    self as core, Attempt, Call, Cpu, Decomposition, Formula, Primitive, Recording, Rule, Scan,
    Spec, Step, Subgraph, Switches, TensorInternals, Trips, ValueId, ViewId, Yield, attempt,
    hide_derivatives,
};
use luxel_core::{DType, Result, Tensor};

use rustc_hash::FxHashMap;

use crate::dataflow::{Arguments, Dataflow, Id, Opcode, Tables};
use crate::lanes;
use crate::scans::ScanGraph;

/// Computes a decomposition by other operations, for a format that lacks it.
pub type Decompose = fn(Decomposition, &Tensor) -> Result<Tensor>;

/// The graph of these values of a recording, whose first values are its inputs. What an inlined
/// function has switched off is switched off in `switches`.
pub fn import(
    recorded: &core::Graph,
    inputs: usize,
    outputs: &[ValueId],
    switches: &mut Switches,
    decompose: Option<Decompose>,
) -> Result<(Dataflow, Tables)> {
    let mut importer = Importer { switches: *switches, decompose, ..Importer::default() };
    importer.graph.outputs =
        importer.inline_on_inputs(recorded, &Vec::from_iter(0..inputs), outputs)?;
    *switches = importer.switches;
    Ok((importer.graph, importer.tables))
}

/// Whether the compiler would put the members of this scan along the SIMD lanes.
#[doc(hidden)]
pub fn suits_lanes(members: &Scan) -> Result<bool> {
    let Subgraph { graph, inputs, outputs } = &*members.body;
    let mut importer = Importer::default();
    importer.inline_on_inputs(graph, inputs, outputs)?;
    Ok(importer.switches.tiling
        && matches!(members.trips, Trips::Fixed(count) if lanes::suits(&importer.graph, count)))
}

#[derive(Default)]
struct Importer {
    graph: Dataflow,
    tables: Tables,
    /// The number of each checkpoint's fence, by its address. It holds the call, so that no other gets that.
    fences: FxHashMap<usize, (usize, Arc<Call>)>,
    switches: Switches,
    decompose: Option<Decompose>,
    /// The number of each constant, so that equal ones merge, even from different calls.
    constants: FxHashMap<ViewId, usize>,
    /// Each host function's number, by its address, so that equal calls merge.
    hosts: FxHashMap<usize, usize>,
}

impl Importer {
    fn inline_on_inputs(
        &mut self,
        recorded: &core::Graph,
        inputs: &[ValueId],
        outputs: &[ValueId],
    ) -> Result<Vec<Id>> {
        let input = |(index, &value): (usize, &ValueId)| {
            (value, self.graph.push(Opcode::Input(index), &[], recorded.specs()[value].clone()))
        };
        let inputs: Vec<_> = inputs.iter().enumerate().map(input).collect();
        self.inline(recorded, inputs, outputs)
    }

    fn inline(
        &mut self,
        recorded: &core::Graph,
        inputs: impl IntoIterator<Item = (ValueId, Id)>,
        outputs: &[ValueId],
    ) -> Result<Vec<Id>> {
        let mut ids = vec![0; recorded.specs().len()];
        inputs.into_iter().for_each(|(value, id)| ids[value] = id);
        for (value, id) in ids.iter_mut().enumerate() {
            if let Some(constant) = recorded.known(value) {
                *id = self.constant(constant)?;
            }
        }
        for step in recorded.steps() {
            let arguments: Arguments = step.arguments.iter().map(|&value| ids[value]).collect();
            let spec = || recorded.specs()[step.results.start].clone();
            ids[step.results.start] = match &step.op {
                core::Op::Placeholder | core::Op::Identity | core::Op::StopGradient => arguments[0],
                core::Op::Primitive(primitive) => self.primitive(primitive, &arguments, spec())?,
                core::Op::Pointwise(function) => self.formula(function.formula(), arguments[0]),
                core::Op::Call(call) => {
                    ids[step.results.clone()].copy_from_slice(&self.call(call, &arguments)?);
                    continue;
                }
            };
        }
        Ok(outputs.iter().map(|&value| ids[value]).collect())
    }

    fn primitive(&mut self, primitive: &Primitive, arguments: &[Id], spec: Spec) -> Result<Id> {
        match (primitive, self.decompose) {
            (&Primitive::Decompose(kind), Some(decompose)) if !spec.shape.contains(&0) => {
                let like = [Tensor::like(&self.graph[arguments[0]].spec)];
                let recording = Recording::trace(&like, |a| Ok(vec![decompose(kind, &a[0])?]))?;
                let (recorded, outputs) = core::Graph::new(&recording, false)?;
                Ok(self.inline(&recorded, [(0, arguments[0])], &outputs)?[0])
            }
            _ => Ok(self.graph.apply(primitive.clone(), arguments, spec)),
        }
    }

    /// Keeps what a constant repeats as a broadcast.
    fn constant(&mut self, x: &Tensor) -> Result<Id> {
        let (array, spec) = (x.array()?, x.spec().owned());
        // An `f64` cannot tell large integers apart.
        let is_exact = |value: &f64| spec.dtype != DType::I64 || value.abs() < (1_u64 << 53) as f64;
        if let Some(value) = array.splat_value().filter(is_exact).or(x.is_empty().then_some(0.0)) {
            return Ok(self.graph.fill(value, spec));
        }
        let distinct = array.without_repeats().interned();
        let index = match self.constants.entry(distinct.view_id()) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                self.tables.constants.push(distinct.contiguous_constant(Cpu::new())?);
                self.tables.captured.push(distinct);
                *entry.insert(self.tables.constants.len() - 1)
            }
        };
        let id = self.graph.push(
            Opcode::Constant(index),
            &[],
            self.tables.constants[index].spec().owned(),
        );
        Ok(self.graph.broadcast(id, &spec.shape))
    }

    /// Expands an activation, so that it shares its work with its slope.
    fn formula(&mut self, formula: &Formula, x: Id) -> Id {
        let (dtype, x) = (self.graph[x].spec.dtype, self.graph.widened(x));
        let (spec, mut ids) = (self.graph[x].spec.clone(), Vec::<Id>::new());
        for &step in formula.steps() {
            let mut apply = |primitive, arguments: &[usize]| {
                let arguments: Arguments = arguments.iter().map(|&step| ids[step]).collect();
                self.graph.apply(primitive, &arguments, spec.clone())
            };
            ids.push(match step {
                Step::Unary(op, x) => apply(Primitive::Unary(op), &[x]),
                Step::Binary(op, pair) => apply(Primitive::Binary(op), &pair),
                Step::Compare(op, pair) => apply(Primitive::Compare(op), &pair),
                Step::Select(triple) => apply(Primitive::Select, &triple),
                Step::Input(_) => x,
                Step::Copy(step) => ids[step],
                Step::Constant(bits) => self.graph.fill(f64::from_bits(bits), spec.clone()),
            });
        }
        self.graph.cast(ids[formula.outputs()[0]], dtype)
    }

    /// Gives `None` for members that are to run as a whole batch.
    fn scan(&mut self, scan: &Scan, arguments: &[Id]) -> Result<Option<Vec<Id>>> {
        let Subgraph { graph: recorded, inputs, outputs } = &*scan.body;
        let outer = std::mem::take(&mut self.graph);
        let mut ends = self.inline_on_inputs(recorded, inputs, outputs)?;
        let dtypes: Vec<_> = ends.iter().map(|&id| self.graph[id].spec.dtype).collect();
        for (end, _) in
            ends.iter_mut().zip(&scan.yields).filter(|(_, kind)| **kind == Yield::Summed)
        {
            *end = self.graph.widened(*end);
        }
        self.graph.outputs = ends;
        let body = std::mem::replace(&mut self.graph, outer);
        let Scan { trips, is_over_members, .. } = *scan;
        if let (Trips::Fixed(count), true) = (trips, is_over_members)
            && !(self.switches.tiling && lanes::suits(&body, count))
        {
            return Ok(None);
        }
        let (feeds, yields) = (scan.feeds.clone(), scan.yields.clone());
        let results =
            self.graph.scan(ScanGraph { trips, is_over_members, feeds, yields, body }, arguments);
        Ok(Some(
            results.into_iter().zip(dtypes).map(|(y, dtype)| self.graph.cast(y, dtype)).collect(),
        ))
    }

    /// Inlines a call, unless it is a loop, names a composite, or has a body that reads values.
    fn call(&mut self, call: &Arc<Call>, arguments: &[Id]) -> Result<Vec<Id>> {
        if let Rule::Scan(scan) = &call.rule
            && let Some(results) = self.scan(scan, arguments)?
        {
            return Ok(results);
        }
        let like: Vec<_> = arguments.iter().map(|&id| Tensor::like(&self.graph[id].spec)).collect();
        let trace = || hide_derivatives(|| attempt(|| Recording::trace(&like, &*call.body)));
        let is_kept = call.is_opaque || call.composite.is_some();
        match if is_kept { Attempt::NeedsValues } else { trace()? } {
            Attempt::Traced(recording) => {
                call.check_shapes(recording.outputs())?;
                self.switches = self.switches.and(call.switches);
                let (recorded, outputs) = core::Graph::new(&recording, false)?;
                let mut arguments = arguments.to_vec();
                if matches!(call.rule, Rule::Recompute(None)) {
                    let new = (self.fences.len() + 1, call.clone());
                    let fence = self.fences.entry(Arc::as_ptr(call).addr()).or_insert(new).0;
                    for id in &mut arguments {
                        if !self.graph[*id].is_fill() {
                            *id = self.graph.push(
                                Opcode::Fence(fence),
                                &[*id],
                                self.graph[*id].spec.clone(),
                            );
                        }
                    }
                }
                self.inline(&recorded, arguments.into_iter().enumerate(), &outputs)
            }
            Attempt::NeedsValues => {
                let index = *self.hosts.entry(Arc::as_ptr(call).addr()).or_insert_with(|| {
                    let hosts = &mut self.tables.hosts;
                    let is_equal =
                        |x: &Arc<Call>| x.operator == call.operator && x.outputs == call.outputs;
                    let equal =
                        call.operator.as_ref().and_then(|_| hosts.iter().position(is_equal));
                    equal.unwrap_or_else(|| {
                        hosts.push(call.clone());
                        hosts.len() - 1
                    })
                });
                let host = self.graph.push(Opcode::Host(index), arguments, call.outputs[0].clone());
                let result = |(index, spec): (usize, &Spec)| {
                    self.graph.push(Opcode::Result(index), &[host], spec.clone())
                };
                Ok(call.outputs.iter().enumerate().map(result).collect())
            }
        }
    }
}
