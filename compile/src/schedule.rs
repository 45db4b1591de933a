//! Orders a graph's nodes, and joins elementwise ones into formulas.
//!
//! Each node gets a level. The other nodes of a level run first, and then its elementwise ones,
//! which wait for the last level that they can, so that their results stay in registers.

use luxel_core::internal::tuning::BLOCK;
use luxel_core::internal::{Formula, FormulaBuilder, Primitive, Step, StepId};
use rustc_hash::FxHashMap;

use crate::dataflow::{Dataflow, Id, Node, Opcode};

/// A function of one value that takes at most this many additions is computed again wherever it is
/// needed, which is faster than storing it.
const MAX_RECOMPUTED_COST: usize = 6;

pub enum Unit {
    Node(Id),
    Group(Group),
}

pub struct Group {
    pub formula: Formula,
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
}

/// In a tile, independent chains advance together, so that each layer's values meet in cache.
/// Elsewhere, and among checkpoints, that could keep too much alive,
/// so they run in the order in which they were traced.
pub fn schedule(graph: &Dataflow, is_in_tile: bool) -> Vec<Unit> {
    let uses = graph.uses();
    let live: Vec<Id> = (0..graph.nodes.len()).filter(|&id| uses[id] > 0).collect();
    let levels = levels(graph, &live, &uses, is_in_tile);
    let grouping = Grouping::new(graph, &live, &levels);

    let others = live.iter().filter(|&&id| !graph[id].is_pointwise());
    let mut units: Vec<_> = others.map(|&id| (levels[id], Unit::Node(id))).collect();
    units.extend(
        grouping
            .groups
            .iter()
            .map(|members| (levels[members[0]], Unit::Group(grouping.build(members)))),
    );
    units.sort_by_key(|&(level, _)| level);
    units.into_iter().map(|(_, unit)| unit).collect()
}

fn levels(graph: &Dataflow, live: &[Id], uses: &[usize], is_in_tile: bool) -> Vec<usize> {
    let is_in_lockstep =
        is_in_tile && !live.iter().any(|&id| matches!(graph[id].op, Opcode::Fence(_)));
    let count = graph.nodes.len();
    let (mut levels, mut is_urgent, mut last) = (vec![0; count], vec![false; count], 0);
    graph.outputs.iter().for_each(|&id| is_urgent[id] = true);
    for &id in live {
        let node @ Node { arguments, .. } = &graph[id];
        let Some(ready) = arguments.iter().map(|&x| levels[x]).max() else { continue };
        levels[id] = if node.is_pointwise() {
            // Adding up results frees their buffers.
            let is_freed = |&&x: &&Id| {
                uses[x] == 1
                    && !graph[x].arguments.is_empty()
                    && !graph[x].is_broadcast()
                    && (is_urgent[x] || !graph[x].is_pointwise())
            };
            let is_running_sum = |&x: &Id| {
                node.is_addition() && graph[x].is_addition() && uses[x] == 1 && levels[x] < ready
            };
            is_urgent[id] |= arguments.iter().filter(is_freed).count() > 1
                || arguments.iter().any(is_running_sum);
            ready
        } else if node.is_view() {
            ready + usize::from(graph[arguments[0]].is_pointwise())
        } else if is_in_lockstep
            || matches!(node.op, Opcode::Term(..))
            || !is_in_tile && (is_sum(node) || is_small_cast(node))
        {
            ready + 1
        } else {
            last = ready.max(last) + 1;
            last
        };
    }
    let mut latest = vec![usize::MAX; count];
    for &id in live.iter().rev() {
        let is_pointwise = graph[id].is_pointwise();
        if is_pointwise && !is_urgent[id] {
            levels[id] = latest[id];
        }
        let limit = levels[id].saturating_sub(usize::from(!is_pointwise));
        graph[id].arguments.iter().for_each(|&x| latest[x] = latest[x].min(limit));
    }
    delay_final_updates(graph, live, &mut levels);
    levels
}

/// An update that only the outputs read comes last, when nothing needs its buffer's old values.
fn delay_final_updates(graph: &Dataflow, live: &[Id], levels: &mut [usize]) {
    let end = live.iter().map(|&id| levels[id]).max().unwrap_or(0);
    let mut is_read = vec![false; levels.len()];
    for &id in live.iter().rev() {
        if graph[id].is_update() && !is_read[id] {
            levels[id] = end + 1 + id;
        } else {
            graph[id].arguments.iter().for_each(|&x| is_read[x] = true);
        }
    }
}

/// Whether a node sums over a batch, as a weight's gradient does. Running it at once frees its
/// arguments.
fn is_sum(node: &Node) -> bool {
    use Primitive::{ConvWeightGradient, MatMul, Reduce};
    matches!(
        node.op,
        Opcode::Primitive(Reduce { .. } | ConvWeightGradient(_) | MatMul { transposed: [true, _] })
    )
}

/// Small casts, such as an optimiser's coefficients, run early, so that each update stays one pass.
fn is_small_cast(node: &Node) -> bool {
    matches!(node.primitive(), Some(Primitive::Cast(_))) && node.len() <= BLOCK
}

fn step(node: &Node, x: &[StepId]) -> Step {
    match node.primitive() {
        Some(&Primitive::Unary(op)) => Step::Unary(op, x[0]),
        Some(&Primitive::Binary(op)) => Step::Binary(op, [x[0], x[1]]),
        Some(&Primitive::Compare(op)) => Step::Compare(op, [x[0], x[1]]),
        _ => Step::Select([x[0], x[1], x[2]]),
    }
}

struct Grouping<'a> {
    graph: &'a Dataflow,
    /// For a node that is computed wherever it is needed, the value that it is a function of.
    origins: Vec<Option<Id>>,
    /// The members of each group, in order.
    groups: Vec<Vec<Id>>,
    is_stored: Vec<bool>,
}

impl<'a> Grouping<'a> {
    fn new(graph: &'a Dataflow, live: &[Id], levels: &[usize]) -> Self {
        let mut is_stored = vec![false; graph.nodes.len()];
        let others = live.iter().map(|&id| &graph[id]).filter(|node| !node.is_pointwise());
        others
            .flat_map(|node| &node.arguments)
            .chain(&graph.outputs)
            .for_each(|&id| is_stored[id] = true);
        let origins = origins(graph, live, &is_stored);
        let members: Vec<_> = live
            .iter()
            .copied()
            .filter(|&id| graph[id].is_pointwise() && origins[id].is_none())
            .collect();

        // Members of one level share a group if they share a value.
        let (mut leaders, mut first_readers): (Vec<Id>, _) =
            ((0..graph.nodes.len()).collect(), FxHashMap::default());
        for &id in &members {
            first_readers.insert((id, levels[id]), id);
            for x in graph[id].arguments.iter().map(|&x| origins[x].unwrap_or(x)) {
                is_stored[x] |= levels[x] != levels[id];
                if !graph[x].is_fill() && !graph[x].is_broadcast() {
                    let other = *first_readers.entry((x, levels[id])).or_insert(id);
                    let [a, b] = [id, other].map(|member| leader(&mut leaders, member));
                    leaders[a.max(b)] = a.min(b);
                }
            }
        }
        let (mut groups, mut positions) = (Vec::<Vec<Id>>::new(), FxHashMap::default());
        for id in members {
            let position = *positions.entry(leader(&mut leaders, id)).or_insert(groups.len());
            groups.resize(groups.len().max(position + 1), Vec::new());
            groups[position].push(id);
        }
        Self { graph, origins, groups, is_stored }
    }

    fn build(&self, members: &[Id]) -> Group {
        let mut writer = Writer {
            builder: FormulaBuilder::new(0),
            steps: FxHashMap::default(),
            inputs: Vec::new(),
        };
        for &id in members {
            let step = writer.compute(self, id);
            writer.steps.insert(id, step);
        }
        let outputs: Vec<_> = members.iter().copied().filter(|&id| self.is_stored[id]).collect();
        let results: Vec<_> = outputs.iter().map(|id| writer.steps[id]).collect();
        Group { formula: writer.builder.finish(&results), inputs: writer.inputs, outputs }
    }
}

fn origins(graph: &Dataflow, live: &[Id], is_stored: &[bool]) -> Vec<Option<Id>> {
    let (mut origins, mut costs) = (vec![None; graph.nodes.len()], vec![0; graph.nodes.len()]);
    for &id in live.iter().filter(|&&id| graph[id].is_pointwise() && !is_stored[id]) {
        let arguments = &graph[id].arguments;
        let mut sources =
            arguments.iter().filter(|&&x| !graph[x].is_fill()).map(|&x| origins[x].unwrap_or(x));
        let origin = sources.next().filter(|&first| sources.all(|other| other == first));
        let before: usize = arguments.iter().map(|&x| costs[x]).sum();
        if origin.is_some() && graph[id].is_cheap() && before < MAX_RECOMPUTED_COST {
            (origins[id], costs[id]) = (origin, before + 1);
        }
    }
    origins
}

/// The representative of a set, in a union-find forest.
fn leader(leaders: &mut [Id], mut id: Id) -> Id {
    while leaders[id] != id {
        leaders[id] = leaders[leaders[id]];
        id = leaders[id];
    }
    id
}

struct Writer {
    builder: FormulaBuilder,
    steps: FxHashMap<Id, StepId>,
    inputs: Vec<Id>,
}

impl Writer {
    fn compute(&mut self, grouping: &Grouping, id: Id) -> StepId {
        let node = &grouping.graph[id];
        let arguments: Vec<_> = node.arguments.iter().map(|&x| self.value(grouping, x)).collect();
        self.builder.push(step(node, &arguments))
    }

    fn value(&mut self, grouping: &Grouping, id: Id) -> StepId {
        if let Some(&step) = self.steps.get(&id) {
            return step;
        }
        let step = match grouping.graph[id].op {
            Opcode::Fill(bits) => self.builder.push(Step::Constant(bits)),
            _ if grouping.origins[id].is_some() => self.compute(grouping, id),
            _ => {
                self.inputs.push(id);
                self.builder.input()
            }
        };
        self.steps.insert(id, step);
        step
    }
}
