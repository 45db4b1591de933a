//! Turns a program's instructions into launches.

use super::work::{Data, View, Work};
use crate::backend::Task;
use crate::error::Result;
use crate::ir::fused::Fused;
use crate::ir::layout::Layout;
use crate::ir::program::{Access, Instruction, Kernel, Source, Write};
use crate::memory::array::Array;

/// The buffers that the instructions of a program, or of a loop's body, refer to.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub inputs: &'a [View],
    pub constants: &'a [Array],
    pub slots: &'a [View],
}

/// A view whose layout counts from the first element of `buffer`.
pub fn within(buffer: &View, layout: Layout) -> View {
    let offset = buffer.layout.offset + layout.offset;
    buffer.with_layout(match buffer.data {
        Data::Address(_) => layout.with_offset(offset),
        Data::Value(_) => Layout::splat(layout.shape.clone()),
    })
}

/// The same buffer, from so many elements further on.
pub fn advanced(buffer: &View, elements: usize) -> View {
    within(buffer, Layout::row_major([][..].into()).with_offset(elements))
}

impl Frame<'_> {
    pub fn buffer(&self, source: Source) -> View {
        match source {
            Source::Input(index) => self.inputs[index].clone(),
            Source::Constant(index) => View::of(&self.constants[index]),
            Source::Slot(index) => self.slots[index].clone(),
        }
    }

    pub fn view(&self, Access { source, layout }: &Access) -> View {
        within(&self.buffer(*source), layout.clone())
    }

    fn result(&self, slot: usize, shape: &[usize]) -> View {
        self.slots[slot].with_layout(Layout::row_major(shape.into()))
    }
}

impl Work {
    /// Adds the launches of any instruction but a loop or a call of the host.
    pub fn instruction(&mut self, frame: Frame, instruction: &Instruction) -> Result<()> {
        let Instruction { kernel, inputs, outputs } = instruction;
        let inputs: Vec<_> = inputs.iter().map(|access| frame.view(access)).collect();
        let result = |shape: &[usize]| frame.result(outputs[0], shape);
        match kernel {
            Kernel::Map(formula) => {
                let shape = inputs.first().unwrap_or(&frame.slots[outputs[0]]).shape();
                let results: Vec<_> = outputs.iter().map(|&x| frame.result(x, shape)).collect();
                self.formula(formula, &inputs, &results)
            }
            Kernel::Products(write) => {
                let out = result(&[inputs[0].shape()[0], inputs[1].shape()[1]]);
                self.products(&inputs, &out, *write)
            }
            Kernel::Fold(op) => {
                let shape = inputs[0].shape();
                self.reduce(*op, &inputs[0], &[1], &result(&[shape[0], 1, shape[2]]))
            }
            Kernel::Copy(to, write) => {
                self.copy(&inputs[0], &frame.slots[outputs[0]].with_layout(to.clone()), *write)
            }
            Kernel::Primitive(primitive, spec) => {
                let first_check = self.checks.len();
                self.task(Task::Primitive(primitive), &inputs, &result(&spec.shape))
                    .map(|()| self.name_checks(first_check, primitive))
            }
            Kernel::Affine(options, activation, spec) => {
                let task = Task::Fused(Fused::affine(options.as_ref(), activation));
                self.task(task, &inputs, &result(&spec.shape))
            }
            &Kernel::Scatter { axis, is_trusted, write, ref shape } => {
                self.scatter([&inputs[0], &inputs[1]], axis, is_trusted, write, &result(shape))
            }
            &Kernel::SparseProduct { rows } => {
                self.sparse_product(&inputs, &result(&[rows, inputs[0].shape()[1]]))
            }
            Kernel::Operator(_) => unreachable!("an operator refuses arguments on a GPU"),
            Kernel::Panels { .. } | Kernel::PanelProduct(_) => {
                unreachable!("only a program for the CPU has panels")
            }
            Kernel::Draw(_) | Kernel::Check(_) => unreachable!("these are in generated kernels"),
            Kernel::Loop(_) | Kernel::Iterate(_) | Kernel::Host(_) => {
                unreachable!("these make stages of their own")
            }
        }?;
        self.end_operation();
        Ok(())
    }

    fn products(&mut self, inputs: &[View], out: &View, write: Write) -> Result<()> {
        if write == Write::Replace {
            self.zero(out)?;
        }
        let (pairs, bias) = inputs.as_chunks();
        let term = self.temporary(out.dtype, out.shape())?;
        for [a, b] in pairs {
            self.matmul(a, b, [false; 2], &term)?;
            self.copy(&term, out, Write::Add)?;
        }
        bias.iter().try_for_each(|bias| self.copy(bias, out, Write::Add))
    }
}
