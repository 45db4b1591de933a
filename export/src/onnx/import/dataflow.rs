//! What the values of a model are used for, which tells its weights from its other initializers.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::graph::ValueId;
use super::ops::Operator;

#[derive(Default)]
pub struct Dataflow {
    /// For each value, those whose elements it is computed from, or `None` if they include an input's.
    sources: Vec<Option<Rc<[ValueId]>>>,
    settings: Vec<ValueId>,
    statistics: Vec<ValueId>,
}

impl Dataflow {
    pub fn add_value(&mut self, sources: Option<Rc<[ValueId]>>) -> ValueId {
        self.sources.push(sources);
        self.sources.len() - 1
    }

    /// Notes what a node uses its inputs for, and gives the sources of its outputs.
    pub fn add_node(
        &mut self,
        operator: &Operator,
        inputs: &[Option<ValueId>],
    ) -> Option<Rc<[ValueId]>> {
        let at = |index: &usize| inputs.get(*index).copied().flatten();
        self.settings.extend(operator.settings.iter().filter_map(at));
        self.statistics.extend(operator.statistics.iter().filter_map(at));
        let read = (0..inputs.len()).filter(|&index| operator.template != Some(index));
        read.filter_map(|index| at(&index))
            .map(|id| self.sources[id].as_ref().map(|_| id))
            .collect()
    }

    /// The values that go into a shape or an option, whatever the model's inputs hold.
    pub fn settings(&self) -> FxHashSet<ValueId> {
        self.upstream(&self.settings)
    }

    /// The values that go into running statistics.
    pub fn statistics(&self) -> FxHashSet<ValueId> {
        self.upstream(&self.statistics)
    }

    fn upstream(&self, ends: &[ValueId]) -> FxHashSet<ValueId> {
        let (mut found, mut pending) = (FxHashSet::default(), ends.to_vec());
        // A node's outputs share their sources, so visiting each in turn would take quadratic time.
        let mut visited = FxHashSet::default();
        while let Some(id) = pending.pop() {
            found.insert(id);
            let new =
                self.sources[id].iter().filter(|&sources| visited.insert(Rc::as_ptr(sources)));
            pending.extend(new.flat_map(|sources| sources.iter()));
        }
        found
    }
}
