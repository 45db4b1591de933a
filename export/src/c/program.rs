//! From a program's instructions to calls of kernels.

use std::sync::Arc;

use luxel_compile::internal::Tables;
use luxel_core::Result;
use luxel_core::internal::{
    Access, Call, Instruction, Kernel, Layout, Meaning, Primitive, Program, Source, Trips, Write,
};
use rustc_hash::FxHashMap;

use super::routine::Routine;
use super::syntax::Scalar;
use super::view::{Pointer, View};

/// Where the buffers of one program are.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub inputs: &'a [Pointer],
    pub slots: &'a [Pointer],
    pub constants: &'a FxHashMap<usize, Pointer>,
    pub hosts: &'a [Arc<Call>],
}

impl Frame<'_> {
    pub fn buffer(&self, source: Source) -> &Pointer {
        match source {
            Source::Input(index) => &self.inputs[index],
            Source::Constant(index) => &self.constants[&index],
            Source::Slot(index) => &self.slots[index],
        }
    }

    pub fn view(&self, access: &Access) -> View {
        self.buffer(access.source).view(access.layout.clone())
    }
}

impl Routine<'_> {
    /// Writes a whole program, and gives its outputs.
    pub fn program(
        &mut self,
        program: &Program,
        inputs: &[Pointer],
        Tables { constants: arrays, hosts, .. }: &Tables,
    ) -> Result<Vec<View>> {
        let mut constants = FxHashMap::default();
        for body in program.with_bodies() {
            let read = body.instructions.iter().flat_map(|x| &x.inputs).chain(&body.outputs);
            for access in read.filter(|access| !access.layout.is_empty()) {
                if let Source::Constant(index) = access.source
                    && !constants.contains_key(&index)
                {
                    constants.insert(index, self.constant(&arrays[index])?);
                }
            }
        }
        // An empty view is never read, so any address serves, and an array of its own would go unused.
        for (index, array) in arrays.iter().enumerate() {
            let scalar = Scalar::of(array.spec().dtype);
            constants.entry(index).or_insert_with(|| Pointer::new("NULL", scalar));
        }
        let slots = self.slots(program, &[]);
        let frame = Frame { inputs, slots: &slots, constants: &constants, hosts };
        self.instructions(program, frame);
        Ok(program.outputs.iter().map(|output| frame.view(output)).collect())
    }

    /// A buffer for each slot after those that are `given`. A slot that holds a tape gets room for all its steps.
    pub fn slots(&mut self, program: &Program, given: &[Pointer]) -> Vec<Pointer> {
        let mut lens: Vec<_> = program.slots.iter().map(|&(_, len)| len).collect();
        for Instruction { kernel, outputs, .. } in &program.instructions {
            let Kernel::Iterate(iteration) = kernel else { continue };
            let is_taped = matches!(iteration.trips, Trips::While(_) | Trips::Counted);
            let steps = match iteration.trips {
                Trips::While(limits) => self.unit.tape_steps.min(limits.steps),
                _ => self.unit.tape_steps,
            };
            let stacks = outputs[iteration.shared_slots()..].iter().zip(&iteration.stacked);
            for (index, (&slot, &(_, step))) in stacks.enumerate() {
                if is_taped || iteration.joined_stacks.iter().any(|joined| joined.tapes == index) {
                    lens[slot] = lens[slot].max(step.saturating_mul(steps));
                }
            }
        }
        let own = program.slots.iter().zip(lens).skip(given.len());
        let own: Vec<_> =
            own.map(|(&(dtype, _), len)| self.allocate(Scalar::of(dtype), len)).collect();
        [given, &own].concat()
    }

    pub fn instructions(&mut self, program: &Program, frame: Frame) {
        for instruction in &program.instructions {
            self.scoped(|this| this.instruction(instruction, program, frame));
        }
    }

    fn instruction(&mut self, instruction: &Instruction, program: &Program, frame: Frame) {
        let Instruction { kernel, inputs, outputs } = instruction;
        let inputs: Vec<_> = inputs.iter().map(|input| frame.view(input)).collect();
        let output = |index: usize, shape: &[usize]| frame.slots[outputs[index]].row_major(shape);
        match kernel {
            Kernel::Map(formula) => {
                let flat = [program.slots[outputs[0]].1];
                let shape = inputs.first().map_or(&flat[..], View::shape);
                let outputs: Vec<_> =
                    (0..outputs.len()).map(|index| output(index, shape)).collect();
                self.formula(formula, &inputs, &outputs);
            }
            Kernel::Copy(to, write) => {
                self.copy(&inputs[0], &frame.slots[outputs[0]].view(to.clone()), *write);
            }
            Kernel::Primitive(primitive, spec) => {
                self.primitive(primitive, &inputs, &output(0, &spec.shape));
            }
            Kernel::Affine(options, activation, spec) => {
                let y = output(0, &spec.shape);
                match options {
                    Some(options) => self.conv(options, &inputs[0], &inputs[1], &y),
                    None => self.matmul([false, true], &inputs[0], &inputs[1], &y),
                }
                let along_channels = |bias: &View| {
                    let mut strides = vec![0; spec.shape.len()];
                    strides[1] = bias.layout.strides[0];
                    bias.with_layout(Layout::new(
                        spec.shape.clone(),
                        strides.into(),
                        bias.layout.offset,
                    ))
                };
                self.epilogue(activation, inputs.get(2).map(along_channels), &y);
            }
            Kernel::Scatter { axis, write, shape, .. } => {
                self.scatter(*axis, &inputs[0], &inputs[1], &output(0, shape), *write);
            }
            Kernel::Iterate(iteration) => self.iteration(instruction, iteration, frame),
            Kernel::Host(index) => {
                if frame.hosts[*index].meaning == Some(Meaning::Check) {
                    self.check(&inputs[0]);
                }
                for (index, x) in inputs.iter().enumerate().take(outputs.len()) {
                    self.copy(x, &output(index, x.shape()), Write::Replace);
                }
            }
            Kernel::Products(_)
            | Kernel::Fold(_)
            | Kernel::SparseProduct { .. }
            | Kernel::Panels { .. }
            | Kernel::PanelProduct(_)
            | Kernel::Operator(_)
            | Kernel::Check(_)
            | Kernel::Draw(_)
            | Kernel::Loop(_) => {
                unreachable!("a portable program has none of a back end's own kernels")
            }
        }
    }

    fn primitive(&mut self, primitive: &Primitive, inputs: &[View], y: &View) {
        use Primitive as P;
        let x = &inputs[0];
        match *primitive {
            P::Unary(_) | P::Binary(_) | P::Compare(_) | P::Select | P::Cast(_) => {
                self.elementwise(primitive, inputs, y);
            }
            P::Reshape(_) => self.copy(x, &y.buffer.row_major(x.shape()), Write::Replace),
            P::Reduce { op, ref axes } => self.reduce(op, axes, x, y),
            P::ArgMax { axis } => self.argmax(axis, x, y),
            P::ArgSort { axis, descending } => self.argsort(axis, descending, x, y),
            P::TopK { axis, .. } => self.argsort(axis, true, x, y),
            P::CumSum { axis } => self.cumsum(axis, x, y),
            P::Gather { axis, .. } => self.gather(axis, x, &inputs[1], y),
            P::ScatterAdd { axis, .. } => self.scatter_add(axis, x, &inputs[1], y),
            P::MatMul { transposed } => self.matmul(transposed, x, &inputs[1], y),
            P::Conv(ref options) => self.conv(options, x, &inputs[1], y),
            P::ConvInputGradient { ref options, .. } => {
                self.conv_input_gradient(options, x, &inputs[1], y);
            }
            P::ConvWeightGradient(ref options) => {
                self.conv_weight_gradient(options, x, &inputs[1], y)
            }
            P::MaxPoolIndex(ref window) => self.max_pool_index(window, x, y),
            P::SumPool(ref window) => self.sum_pool(window, x, y),
            P::SumUnpool { ref window, .. } => self.sum_unpool(window, x, y),
            P::Lu { is_checked } => self.lu(is_checked, x, y),
            P::Cholesky { is_checked } => self.cholesky(is_checked, x, y),
            P::Decompose(kind) => self.decompose(kind, x, y),
            P::Solve { system, transposed } => self.solve(system, transposed, inputs, y),
            P::Fft(transform) => self.fourier(transform, x, y),
            P::Random { distribution, .. } => self.random(distribution, x, y),
            P::Broadcast(_) | P::Permute(_) | P::Flip(_) | P::Slice(_) => {
                unreachable!("a view is only a layout")
            }
            P::Assemble { .. } | P::Concat { .. } | P::Scatter { .. } => {
                unreachable!("these are lowered to copies")
            }
        }
    }
}
