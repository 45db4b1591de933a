//! Chooses the kernel for each primitive.

use luxel_core::Result;
use luxel_core::internal::tuning::REDUCTION_FAN;
use luxel_core::internal::{
    Access, Formula, Instruction, Kernel, Layout, Primitive, Reduction, Shape, Source, Span, Spec,
    Write, are_a_partition,
};

use super::Lowering;
use super::memory::{ordered, storage_order};
use crate::dataflow::{Id, Opcode};
use crate::products::{Place, is_small_product};

/// The most terms that are summed in one sequence.
const MAX_FOLDED: usize = 8 * REDUCTION_FAN;

/// How many instructions back a product looks for another term of its sum, to merge with it.
const NEARBY: usize = 8;

/// A product with less depth than this spends much of its time loading and storing its accumulator.
/// So it looks further back for a term to merge with: `A_STEP_AWAY`, about one step of a recurrence.
const SHALLOW: usize = 64;
const A_STEP_AWAY: usize = 64;

fn transposed_if(x: &Access, is_transposed: bool) -> Access {
    Access {
        source: x.source,
        layout: x.layout.permuted(if is_transposed { &[1, 0] } else { &[0, 1] }),
    }
}

fn factors(inputs: &[Access], transposed: [bool; 2]) -> Vec<Access> {
    inputs
        .iter()
        .zip(transposed)
        .map(|(x, is_transposed)| transposed_if(x, is_transposed))
        .collect()
}

/// A dense value as `[outer, len, inner]`, with the order of its axes in memory. It is `None` unless
/// the reduced axes are neighbours in memory, and short.
fn as_short_reduction(x: &Access, axes: &[usize]) -> Option<(Access, Shape)> {
    let (shape, order) = (&x.layout.shape, storage_order(&x.layout));
    let range = x.layout.permuted(&order).contiguous_range().filter(|range| !range.is_empty())?;
    #[derive(Clone, Copy)]
    enum Part {
        Outer,
        Reduced,
        Inner,
    }
    let (mut sizes, mut part) = ([1; 3], Part::Outer);
    for &axis in order.iter().filter(|&&axis| shape[axis] > 1) {
        part = match (part, axes.contains(&axis)) {
            (Part::Outer, false) => Part::Outer,
            (Part::Outer | Part::Reduced, true) => Part::Reduced,
            (Part::Reduced | Part::Inner, false) => Part::Inner,
            (Part::Inner, true) => return None,
        };
        sizes[part as usize] *= shape[axis];
    }
    let most = if sizes[2] == 1 { MAX_FOLDED * REDUCTION_FAN } else { MAX_FOLDED };
    let layout = Layout::row_major(sizes[..].into()).with_offset(range.start);
    (sizes[1] <= most).then_some((Access { source: x.source, layout }, order))
}

impl Lowering<'_> {
    pub(super) fn primitive(&mut self, id: Id, primitive: &Primitive) -> Result<Access> {
        let (mut inputs, spec) = (self.arguments(id)?, &self.graph[id].spec);
        match *primitive {
            Primitive::Flip(ref axes) => {
                return Ok(self.flipped_copy(inputs.remove(0), axes, spec));
            }
            Primitive::Reshape(_)
            | Primitive::Broadcast(_)
            | Primitive::Permute(_)
            | Primitive::Slice(_) => {
                let x = inputs.remove(0);
                return Ok(match primitive.view(&x.layout) {
                    Some(layout) => Access { layout, ..x },
                    None => self.reshaped_copy(x, spec),
                });
            }
            Primitive::Assemble { ref regions, .. } => {
                let write =
                    if are_a_partition(regions, &spec.shape) { Write::Replace } else { Write::Add };
                return self.joined(inputs, regions, spec, write);
            }
            Primitive::Concat { axis } => {
                let regions = Span::end_to_end(
                    &spec.shape,
                    axis,
                    inputs.iter().map(|part| part.layout.shape[axis]),
                );
                return self.joined(inputs, &regions, spec, Write::Replace);
            }
            Primitive::Scatter { axis } => {
                return Ok(self.updated(inputs, spec, (axis, false), Write::Replace));
            }
            Primitive::Reduce { op, ref axes } => {
                if let Some(result) = self.fold(op, &inputs[0], axes, spec) {
                    return Ok(result);
                }
            }
            Primitive::MatMul { transposed }
                if is_small_product(self.graph, &self.graph[id], self.place()) =>
            {
                let mut factors = factors(&inputs, transposed);
                factors.extend(inputs.drain(2..));
                return Ok(self.result_of(Kernel::Products(Write::Replace), factors, spec));
            }
            _ => {}
        }
        Ok(self.result_of(Kernel::Primitive(primitive.clone(), spec.clone()), inputs, spec))
    }

    pub(super) fn result_of(&mut self, kernel: Kernel, inputs: Vec<Access>, spec: &Spec) -> Access {
        let slot = self.slot(spec);
        self.emit(kernel, inputs, vec![slot]);
        Access { source: Source::Slot(slot), layout: Layout::row_major(spec.shape.clone()) }
    }

    fn fold(&mut self, op: Reduction, x: &Access, axes: &[usize], spec: &Spec) -> Option<Access> {
        let (folded, order) = as_short_reduction(x, axes).filter(|_| {
            spec.dtype.is_float() && self.place() != Place::Gpu && !self.is_large(&x.layout)
        })?;
        let result = self.result_of(Kernel::Fold(op), vec![folded], spec);
        Some(Access { layout: ordered(&spec.shape, &order), ..result })
    }

    /// A sum over the first or the last axes as a product with ones, which can add to its result.
    fn sum_as_factors(
        &mut self,
        x: &Access,
        axes: &[usize],
        spec: &Spec,
    ) -> Result<Option<Vec<Access>>> {
        let is_row_major =
            |(_, order): &(_, Shape)| ordered(&spec.shape, order).contiguous_range().is_some();
        let Some((folded, _)) =
            as_short_reduction(x, axes).filter(is_row_major).filter(|_| spec.dtype.is_float())
        else {
            return Ok(None);
        };
        let matrix = |shape: [usize; 2]| Access {
            layout: folded.layout.reshaped(&shape).expect("it is dense"),
            ..folded
        };
        Ok(match folded.layout.shape[..] {
            [outer, len, 1] => Some(vec![matrix([outer, len]), self.ones([len, 1], spec.dtype)?]),
            [1, len, inner] => Some(vec![self.ones([1, len], spec.dtype)?, matrix([len, inner])]),
            _ => None,
        })
    }

    /// Whether a node is a product or a convolution whose kernel takes an epilogue.
    pub(super) fn is_large_affine(&self, id: Id) -> bool {
        let node = &self.graph[id];
        let is_affine = match &node.op {
            Opcode::Biased(_) | Opcode::PanelProduct | Opcode::Primitive(Primitive::Conv(_)) => {
                true
            }
            Opcode::Primitive(Primitive::MatMul { .. }) => node.shape().len() == 2,
            _ => false,
        };
        is_affine && !is_small_product(self.graph, node, self.place())
    }

    pub(super) fn large_affine(&mut self, id: Id, activation: Formula) -> Result<Access> {
        let (node, mut inputs) = (&self.graph[id], self.arguments(id)?);
        if let Some(Access { layout, .. }) = inputs.get_mut(2) {
            *layout = layout.only_axes(1..2);
        }
        let options = match &node.op {
            Opcode::PanelProduct => {
                return Ok(self.result_of(Kernel::PanelProduct(activation), inputs, &node.spec));
            }
            Opcode::Primitive(Primitive::Conv(options))
            | Opcode::Biased(Primitive::Conv(options)) => Some(options.clone()),
            Opcode::Primitive(Primitive::MatMul { transposed })
            | Opcode::Biased(Primitive::MatMul { transposed }) => {
                (inputs[0], inputs[1]) = (
                    transposed_if(&inputs[0], transposed[0]),
                    transposed_if(&inputs[1], !transposed[1]),
                );
                None
            }
            _ => unreachable!("the node is affine"),
        };
        Ok(self.result_of(
            Kernel::Affine(options, activation, node.spec.clone()),
            inputs,
            &node.spec,
        ))
    }

    /// Adds a term to the sum in this slot.
    pub(super) fn term(&mut self, id: Id, sum: usize, primitive: &Primitive) -> Result<()> {
        let spec = &self.graph[id].spec;
        let inputs = self.arguments(id)?;
        let factors = match *primitive {
            Primitive::MatMul { transposed }
                if is_small_product(self.graph, &self.graph[id], self.place())
                    || self.is_in_tile && spec.shape.len() == 2 =>
            {
                Some(factors(&inputs, transposed))
            }
            Primitive::Reduce { op: Reduction::Sum, ref axes }
                if self.place() != Place::Gpu && !self.is_large(&inputs[0].layout) =>
            {
                self.sum_as_factors(&inputs[0], axes, spec)?
            }
            Primitive::ScatterAdd { axis, is_trusted, .. }
                if inputs[0].layout.shape[axis] <= REDUCTION_FAN =>
            {
                let (write, shape) = (Write::Add, spec.shape.clone());
                self.emit(Kernel::Scatter { axis, is_trusted, write, shape }, inputs, vec![sum]);
                return Ok(());
            }
            _ => None,
        };
        let Some(mut factors) = factors else {
            let term = self.primitive(id, primitive)?;
            self.copy_into(term, sum, &Layout::row_major(spec.shape.clone()), Write::Add);
            return Ok(());
        };
        // An earlier term can wait for this one, and the two then share their loads and stores.
        let instructions = &mut self.program.instructions;
        let is_alike = |other: &Instruction| {
            matches!(other.kernel, Kernel::Products(_))
                && other.outputs == [sum]
                && other.inputs[0].layout.shape[0] == factors[0].layout.shape[0]
        };
        let has_room = |&back: &usize| {
            let pairs = &instructions[instructions.len() - 1 - back].inputs;
            let depth: usize = pairs.iter().step_by(2).map(|a| a.layout.shape[1]).sum();
            pairs.len() < 2 * NEARBY && (back < NEARBY || depth < SHALLOW)
        };
        if let Some(back) =
            instructions.iter().rev().take(A_STEP_AWAY).position(is_alike).filter(has_room)
        {
            factors.extend(instructions.remove(instructions.len() - 1 - back).inputs);
        }
        self.emit(Kernel::Products(Write::Add), factors, vec![sum]);
        Ok(())
    }
}
