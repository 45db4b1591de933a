//! The entry points of blocked attention, which only the CPU has a kernel for.

use crate::cpu::Cpu;
use crate::cpu::attention::{Attention, backward, forward};
use crate::error::Result;
use crate::ir::dtype::with_float;
use crate::ir::layout::{Layout, Shape};
use crate::memory::array::Array;
use crate::memory::buffer::Buffer;
use crate::memory::element::Element;

/// The arguments of attention. They are on the host, none is empty, and the caller has checked their shapes.
#[doc(hidden)]
pub struct BlockedAttention<'a> {
    /// The queries, the keys and the values.
    pub operands: [&'a Array; 3],
    /// It broadcasts to the scores.
    pub mask: Option<&'a Array>,
    pub scale: f64,
    pub is_causal: bool,
}

/// Evaluates the body with `$attention` standing for the kernel's form of the arguments.
macro_rules! with_attention {
    ($self:ident, $cpu:ident, $T:ident, $attention:ident => $body:expr) => {{
        let scores = $self.rows_of($self.operands[1].layout.shape[$self.rank() - 2]);
        let mask = $self.mask.map(|mask| mask.with_layout(mask.layout.broadcast(&scores)));
        with_float!($self.operands[0].spec().dtype, $T => {
            let operands = $self.operands.map(|x| x.operand().typed::<$T>());
            let mask = mask.as_ref().map(|mask| mask.operand().typed());
            let $attention = Attention::new($cpu, operands, mask, $self.scale, $self.is_causal)?;
            $body
        })
    }};
}

#[doc(hidden)]
impl BlockedAttention<'_> {
    fn rank(&self) -> usize {
        self.operands[0].layout.shape.len()
    }

    /// The shape with so many elements for each query.
    fn rows_of(&self, len: usize) -> Shape {
        self.operands[0].layout.shape[..self.rank() - 1].iter().copied().chain([len]).collect()
    }

    /// The output, and two statistics of each query for `backward`.
    pub fn forward(&self, cpu: Cpu) -> Result<[Array; 2]> {
        let shapes =
            [self.operands[2].layout.shape[self.rank() - 1], 2].map(|len| self.rows_of(len));
        with_attention!(self, cpu, T, attention => Ok(arrays(forward(&attention)?, shapes)))
    }

    /// The operands' gradients, from the results of `forward` and the output's gradient.
    pub fn backward(&self, cpu: Cpu, results: [&Array; 3]) -> Result<[Array; 3]> {
        let shapes = self.operands.map(|x| x.layout.shape.clone());
        with_attention!(self, cpu, T, attention => {
            Ok(arrays(backward(&attention, results.map(|x| x.operand().typed::<T>()))?, shapes))
        })
    }
}

fn arrays<T: Element, const N: usize>(buffers: [Buffer<T>; N], shapes: [Shape; N]) -> [Array; N] {
    let mut shapes = shapes.into_iter();
    buffers.map(|buffer| {
        Array::new(buffer.into(), Layout::row_major(shapes.next().expect("each has a shape")))
    })
}
