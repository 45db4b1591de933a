//! Follows a batch forwards through a graph. An axis is never taken for the batch because its
//! length happens to be equal.

use luxel_core::internal::{Binary, Primitive};
use rustc_hash::FxHashMap;

use super::axis::{Flows, RowAxis, Sources};
use super::guess::Guess;
use super::refusal::NotTiled;
use super::steps::{Steps, WHOLE_SCAN};
use crate::dataflow::{Dataflow, Id, Node, Opcode};
use crate::repeats::copies_agree;

/// The most loops that need a network's wide values. Each computes them again from the start.
const MAX_WIDE_LOOPS: u32 = 3;
const MAX_LOOPS: usize = 16;

/// The most elements in a row of a narrow value.
const NARROW: usize = 4;

/// A product's columns are taken for a batch only if they outnumber both sides of its left factor
/// by this much. Otherwise they are more likely a layer's outputs.
const MANY_COLUMNS: usize = 16;

/// Columns that need more loops than this are a recurrent layer's outputs, with a loop for each step.
const MAX_COLUMN_LOOPS: usize = 3;

#[derive(Clone, PartialEq)]
pub enum Class {
    /// It is not computed from the batch's rows, or is no longer so.
    Free,
    /// It has rows, but comes before the first product, so it need not come from a loop.
    Data(RowAxis),
    /// It has rows, and comes from a loop.
    Rows(RowAxis),
    /// A sum over the rows of these arguments.
    Summed(Sources),
    /// An addition or a reshape of such sums.
    Total,
    /// It needs all the rows at once.
    Mixed,
}

pub struct Batch {
    pub rows: usize,
    pub classes: Vec<Class>,
    /// For each node, how many loops must have run before all of it is known.
    pub ready: Vec<usize>,
    pub loops: usize,
    /// How many of the loops run the network from its start.
    pub passes: usize,
    /// The scans that keep the rows apart.
    pub scans: FxHashMap<Id, Steps>,
    /// Whether the user named the axis, so that it is no guess.
    is_named: bool,
}

impl Class {
    pub fn row_axis(&self) -> Option<RowAxis> {
        if let Self::Data(at) | Self::Rows(at) = *self { Some(at) } else { None }
    }
}

impl Batch {
    fn new(nodes: usize, rows: usize, is_named: bool) -> Self {
        let (classes, ready, scans) =
            (vec![Class::Free; nodes], vec![0; nodes], FxHashMap::default());
        Self { rows, classes, ready, loops: 0, passes: 0, scans, is_named }
    }

    /// The classes in a scan's body, whose inputs have these rows.
    pub fn in_body(body: &Dataflow, inputs: &[Option<RowAxis>], rows: usize) -> Self {
        let (mut batch, uses) = (Self::new(body.nodes.len(), rows, false), body.uses());
        for id in (0..uses.len()).filter(|&id| uses[id] > 0) {
            batch.classes[id] = match body[id].op {
                Opcode::Input(input) => inputs[input].map_or(Class::Free, Class::Rows),
                _ => batch.classify(body, &uses, id),
            };
        }
        batch
    }

    pub fn follow(
        graph: &Dataflow,
        uses: &[usize],
        Guess { seed, at, rows }: Guess,
        is_named: bool,
    ) -> Result<Self, NotTiled> {
        let (count, mut wide_loops, mut max_loops) = (graph.nodes.len(), 0_u32, MAX_LOOPS);
        let mut batch = Self::new(count, rows, is_named);
        batch.classes[seed] = Class::Data(at);
        for id in (seed + 1..count).filter(|&id| uses[id] > 0) {
            batch.enter_scan(graph, id);
            let (arguments, class) = (&graph[id].arguments, batch.classify(graph, uses, id));
            let is_in_loop = matches!(class, Class::Rows(_) | Class::Summed(_));
            let wait = |&x: &Id| {
                batch.ready[x]
                    + usize::from(is_in_loop && !matches!(batch.classes[x], Class::Rows(_)))
            };
            batch.ready[id] = arguments.iter().map(wait).max().unwrap_or(0);
            let needs_wide_rows =
                |&x: &Id| matches!(batch.classes[x], Class::Rows(_)) && !batch.is_narrow(&graph[x]);
            if !matches!(class, Class::Rows(_)) && arguments.iter().any(needs_wide_rows) {
                wide_loops |= 1 << batch.ready[id];
            }
            if let (Some(Primitive::MatMul { .. }), Class::Rows(_), &[left, right]) =
                (graph[id].primitive(), &class, &arguments[..])
                && let (None, Class::Data(_)) =
                    (batch.classes[left].row_axis(), &batch.classes[right])
            {
                max_loops = MAX_COLUMN_LOOPS;
            }
            batch.classes[id] = class;
            batch.loops = batch.loops.max(batch.ready[id]);
            if batch.loops > max_loops || wide_loops.count_ones() > MAX_WIDE_LOOPS {
                return Err(NotTiled::ManyPasses { rows });
            }
        }
        let tiled_axis = |id: Id| match batch.classes[id] {
            _ if batch.scans.contains_key(&id) => Some(WHOLE_SCAN),
            Class::Rows(at) => Some(at),
            _ => None,
        };
        if batch.loops == 0 {
            return Err(NotTiled::RowsMix);
        } else if batch.loops > 1 && !batch.scans.is_empty() {
            // Each loop would run the scans again.
            return Err(NotTiled::ManyPasses { rows });
        } else if !copies_agree(graph, tiled_axis) {
            return Err(NotTiled::UnequalRepeats { rows });
        }
        // The last loop is the backward pass, which needs the wide values in any case.
        batch.passes = (wide_loops.count_ones() as usize).max(batch.loops.min(2));
        Ok(batch)
    }

    /// Notes the node if it is a scan with rows that a tile can run.
    fn enter_scan(&mut self, graph: &Dataflow, id: Id) {
        let Some(scan) = graph[id].scan() else { return };
        let given: Vec<_> =
            graph[id].arguments.iter().map(|&x| self.classes[x].row_axis()).collect();
        if given.iter().any(Option::is_some) {
            self.scans.extend(Steps::follow(scan, &given, self.rows).map(|steps| (id, steps)));
        }
    }

    /// What some rows of a node need, if a tile can compute them.
    pub fn sources(&self, graph: &Dataflow, id: Id, at: RowAxis) -> Option<Sources> {
        match (self.scans.get(&id), self.scan_result(&graph[id])) {
            (Some(steps), _) => Some(steps.sources.clone()),
            (_, Some(_)) => Some([Some(WHOLE_SCAN)].into_iter().collect()),
            _ => self.flows(graph, id).sources(at),
        }
    }

    /// The class of a result of a scan that a tile can run.
    pub fn scan_result(&self, node: &Node) -> Option<&Class> {
        let Opcode::Result(index) = node.op else { return None };
        Some(&self.scans.get(&node.arguments[0])?.results[index])
    }

    pub fn is_narrow(&self, node: &Node) -> bool {
        node.len() / self.rows <= NARROW
    }

    pub fn flows<'a>(&self, graph: &'a Dataflow, id: Id) -> Flows<'a> {
        Flows { graph, node: &graph[id], rows: self.rows }
    }

    fn classify(&self, graph: &Dataflow, uses: &[usize], id: Id) -> Class {
        let (node, flows) = (&graph[id], self.flows(graph, id));
        if self.scans.contains_key(&id) {
            return Class::Rows(WHOLE_SCAN);
        } else if let Some(class) = self.scan_result(node) {
            return class.clone();
        }
        let classes = || node.arguments.iter().map(|&x| &self.classes[x]);
        let Some((argument, at)) =
            classes().enumerate().find_map(|(i, class)| Some((i, class.row_axis()?)))
        else {
            let is_sum = |&x: &Id| {
                uses[x] == 1 && matches!(self.classes[x], Class::Summed(_) | Class::Total)
            };
            let is_additive = matches!(
                node.primitive(),
                Some(Primitive::Binary(Binary::Add) | Primitive::Reshape(_))
            );
            return if is_additive && node.arguments.iter().any(is_sum) {
                Class::Total
            } else {
                Class::Free
            };
        };
        let agree = |sources: &Sources| {
            classes()
                .zip(sources)
                .all(|(class, &source)| class.row_axis().is_none_or(|at| source == Some(at)))
        };
        let follows_product = classes().any(|class| matches!(class, Class::Rows(_)));
        if let Some(to) =
            flows.forward(argument, at).filter(|&to| flows.sources(to).is_some_and(|s| agree(&s)))
        {
            let is_layer = match (node.primitive(), node.shape()) {
                (Some(Primitive::MatMul { transposed: [false, _] }), _) if argument == 0 => true,
                (Some(Primitive::Conv(_) | Primitive::ConvInputGradient { .. }), _) => true,
                (Some(Primitive::MatMul { .. }), &[.., columns]) => {
                    let mut sides = graph[node.arguments[0]].shape().iter().rev().take(2);
                    argument == 1
                        && (self.is_named || sides.all(|&side| columns / MANY_COLUMNS >= side))
                }
                _ => false,
            };
            return if follows_product || is_layer { Class::Rows(to) } else { Class::Data(to) };
        }
        match flows.summed_sources(argument, at).filter(agree) {
            // Each loop adds up its tiles in an order of its own.
            Some(sources) if follows_product && node.repeat.is_none() => Class::Summed(sources),
            _ => Class::Mixed,
        }
    }
}
