//! Lowers a loop over steps.

use luxel_core::Result;
use luxel_core::internal::{
    Access, Body, Feed, Instruction, Iteration, Joined, Kernel, Layout, Program, Source, Spec,
    Write, Yield, arrange_copy,
};

use super::memory::{ordered, storage_order};
use super::{Enclosure, Lowering, slots};
use crate::dataflow::Id;
use crate::scans::ScanGraph;

fn whole_slot(slot: usize, spec: &Spec) -> Access {
    Access { source: Source::Slot(slot), layout: Layout::row_major(spec.shape.clone()) }
}

impl Lowering<'_> {
    pub(super) fn scan(&mut self, id: Id, scan: &ScanGraph) -> Result<()> {
        let (graph, specs) = (self.graph, scan.result_specs());
        let (mut inputs, mut strides, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        // What the body reads for each argument, and the carries and sums, which are its first slots.
        let (mut accesses, mut shared) = (Vec::new(), Vec::new());
        for ((argument, &feed), &x) in
            self.arguments(id)?.into_iter().zip(&scan.feeds).zip(&graph[id].arguments)
        {
            if let Feed::Carry { .. } = feed {
                let (spec, slot) = (&graph[x].spec, self.slot(&graph[x].spec));
                self.copy_into(
                    argument,
                    slot,
                    &Layout::row_major(spec.shape.clone()),
                    Write::Replace,
                );
                accesses.push(whole_slot(shared.len(), spec));
                shared.push(spec.clone());
                outputs.push(slot);
                continue;
            }
            let (layout, skipped) = (&argument.layout, usize::from(feed == Feed::Stepped));
            strides.push(if feed == Feed::Stepped { layout.strides[0] as usize } else { 0 });
            accesses.push(Access {
                source: Source::Input(inputs.len()),
                layout: layout.only_axes(skipped..layout.shape.len()),
            });
            inputs.push(argument);
        }

        let (carries, mut results) = (outputs.len(), vec![None; specs.len()]);
        let carry_slot = |input: usize| {
            scan.feeds[..input].iter().filter(|feed| matches!(feed, Feed::Carry { .. })).count()
        };
        for ((&kind, spec), result) in scan.yields.iter().zip(&specs).zip(&mut results) {
            match kind {
                Yield::Carry(input) => *result = Some(whole_slot(outputs[carry_slot(input)], spec)),
                Yield::Summed => {
                    shared.push(spec.clone());
                    outputs.push(self.slot(spec));
                    *result = Some(whole_slot(outputs[outputs.len() - 1], spec));
                }
                Yield::Stacked => {}
            }
        }

        let body = scan.body.accumulating(&scan.yields);
        let enclosure = Enclosure {
            inputs: &accesses,
            shared: &shared,
            first_sum: carries,
            is_feature_major: false,
            is_tile: false,
        };
        let lowering = Lowering {
            device: self.device,
            is_in_tile: self.is_in_tile,
            is_portable: self.is_portable,
            ..Lowering::new(&body, self.tables, Some(enclosure))
        };
        let kinds: Vec<_> = scan.yields.iter().filter(|&&kind| kind != Yield::Summed).collect();
        let carry_of = |kind: &&Yield| {
            if let Yield::Carry(input) = **kind { Some(carry_slot(input)) } else { None }
        };
        let (mut program, next) = with_next_slots(
            lowering.unshared()?,
            &shared,
            &Vec::from_iter(kinds.iter().map(carry_of)),
        );

        // Each step keeps the order that its axes have in the body, which saves transposing it.
        let (mut stores, mut stacked) = (Vec::new(), Vec::new());
        let stacks = (0..scan.yields.len()).filter(|&output| scan.yields[output] == Yield::Stacked);
        for (Access { layout, .. }, output) in program.outputs.iter_mut().zip(stacks) {
            let (spec, step) = (&specs[output], ordered(&layout.shape, &storage_order(layout)));
            let strides =
                [step.len() as isize].into_iter().chain(step.strides.iter().copied()).collect();
            outputs.push(self.slot(spec));
            let source = Source::Slot(outputs[outputs.len() - 1]);
            results[output] =
                Some(Access { source, layout: Layout::new(spec.shape.clone(), strides, 0) });
            stacked.push((spec.dtype, step.len()));
            stores.push(arrange_copy(layout, &step));
        }
        if let Some(count) = specs.get(scan.yields.len()) {
            outputs.push(self.slot(count));
            results[scan.yields.len()] = Some(whole_slot(outputs[outputs.len() - 1], count));
        }
        self.results.insert(id, results.into_iter().flatten().collect());
        let (joined_stacks, limits): (_, Vec<_>) = scan.joined_stacks().into_iter().unzip();
        let input = |argument: usize| argument - carry_slot(argument);
        let among_inputs =
            |Joined { tapes, counts }| Joined { tapes: input(tapes), counts: input(counts) };
        let iteration = Iteration {
            trips: scan.trips,
            is_reversed: scan.runs(true),
            strides,
            next,
            sums: shared.len() - carries,
            stacked,
            joined_stacks,
            joined_inputs: scan.joined_inputs().into_iter().map(among_inputs).collect(),
            max_joined_bytes: limits.iter().map(|limits| limits.tape_bytes).max().unwrap_or(0),
            body: Body { program, stores },
        };
        self.emit(Kernel::Iterate(Box::new(iteration)), inputs, outputs);
        Ok(())
    }
}

/// Finishes a body whose outputs are these carries' next values, or else stacked. Gives the slot of each
/// carry's next value, and leaves only the stacked outputs.
fn with_next_slots(
    mut program: Program,
    shared: &[Spec],
    carries: &[Option<usize>],
) -> (Program, Vec<usize>) {
    slots::elide_copies(&mut program);
    let mut taken = Vec::new();
    for (output, carry) in
        carries.iter().enumerate().filter_map(|(output, carry)| Some((output, (*carry)?)))
    {
        let (Access { source, layout }, kind) = (&program.outputs[output], program.slots[carry]);
        let is_usable = |slot: usize| {
            (slot == carry || slot >= shared.len() && !taken.contains(&slot))
                && program.slots[slot] == kind
                && layout.contiguous_range() == Some(0..kind.1)
        };
        match *source {
            Source::Slot(slot) if is_usable(slot) => taken.push(slot),
            _ => {
                let copy = whole_slot(program.slots.len(), &shared[carry]);
                let from = std::mem::replace(&mut program.outputs[output], copy.clone());
                program.instructions.push(Instruction::copy(
                    from,
                    program.slots.len(),
                    &copy.layout,
                    Write::Replace,
                ));
                program.slots.push(kind);
            }
        }
    }
    let mut program = slots::share_slots(program, shared.len());
    let mut next = vec![0; carries.iter().flatten().count()];
    for (output, &carry) in std::mem::take(&mut program.outputs).into_iter().zip(carries) {
        match (carry, output.source) {
            (Some(carry), Source::Slot(slot)) => next[carry] = slot,
            _ => program.outputs.push(output),
        }
    }
    (program, next)
}
