//! Runs a formula's code on a few vectors at a time. The bits equal those of the separate
//! primitives.

#![allow(unsafe_code)]

use std::ops::Range;

use super::Broadcasts;
use super::code::{Action, Code};
use super::places::{MAX_VECTORS, Places};
use crate::cpu::gemm::pack::Matrix;
use crate::cpu::lanes::{self, Lanes};
use crate::cpu::prefetch::prefetch;
use crate::cpu::scalar::Real;
use crate::cpu::simd::vector::*;
use crate::cpu::simd::{Cpu, vectorized};
use crate::cpu::tuning::{MAX_LANES, PREFETCH_BYTES};
use crate::ir::ops::Comparison;

/// The most elements in the accumulator.
const WIDTH: usize = MAX_VECTORS * MAX_LANES;

/// The argument and the result of a call.
const CALL_SPACE: usize = 2 * WIDTH;

/// A formula's operands. An input's columns are consecutive or all the same element, and the
/// outputs are row-major.
pub struct Machine<'a, 'b, T> {
    pub cpu: Cpu,
    pub code: &'a Code,
    pub inputs: &'a [Matrix<'a, T>],
    pub outputs: &'a mut [&'b mut [T]],
    pub scratch: &'a mut [T],
    pub size: [usize; 2],
    /// Whether the operands are too large for a core's own caches.
    pub is_streamed: bool,
}

pub fn scratch_len(code: &Code) -> usize {
    CALL_SPACE + code.places * WIDTH
}

impl<T: Real> Machine<'_, '_, T> {
    pub fn run(&mut self) {
        let Self { cpu, code, inputs, size: size @ [rows, columns], is_streamed, .. } = *self;
        if rows == 0 || columns == 0 {
            return;
        }
        let inputs = &inputs[..code.inputs];
        let broadcasts = Broadcasts::new(inputs.iter().map(|input| input.column_stride));
        if let Some(function) = code.native::<T>(cpu, broadcasts, rows * columns, is_streamed)
            && function.run(inputs, self.outputs, size, self.scratch)
        {
            return;
        }
        let (call, slots) = self.scratch.split_at_mut(CALL_SPACE);
        let mut places = Places::new(code, inputs, slots, size);
        places.locate(cpu);
        let mut pass =
            Pass { cpu, code, places: &mut places, outputs: self.outputs, call, size, is_streamed };
        let whole = |vectors: usize| columns & !(vectors * cpu.vector_len::<T>() - 1);
        pass.columns::<MAX_VECTORS>(0..whole(MAX_VECTORS));
        pass.columns::<4>(whole(MAX_VECTORS)..whole(4));
        pass.columns::<2>(whole(4)..whole(2));
        pass.columns::<1>(whole(2)..whole(1));
        if whole(1) < columns {
            pass.places.stage_inputs();
            pass.columns::<1>(whole(1)..columns);
        }
    }
}

struct Pass<'a, 'b, 'c, T> {
    cpu: Cpu,
    code: &'a Code,
    places: &'a mut Places<'c, T>,
    outputs: &'a mut [&'b mut [T]],
    call: &'a mut [T],
    size: [usize; 2],
    is_streamed: bool,
}

impl<T: Real> Pass<'_, '_, '_, T> {
    /// The columns are a multiple of `N` vectors, or less than one if the inputs are staged.
    #[inline(always)]
    fn columns<const N: usize>(&mut self, columns: Range<usize>) {
        if columns.is_empty() {
            return;
        }
        vectorized!(self.cpu, |simd| {
            for row in 0..self.size[0] {
                self.places.begin_row::<_, N>(simd, row, columns.clone());
                let mut column = columns.start;
                while column < columns.end {
                    if N == MAX_VECTORS && self.is_streamed {
                        self.prefetch(row, column, N * self.cpu.vector_len::<T>());
                    }
                    column += self.block::<_, N>(simd, row, column);
                }
            }
        });
    }

    /// A formula is too long for the processor to see its next reads and writes coming.
    #[inline(always)]
    fn prefetch(&mut self, row: usize, column: usize, len: usize) {
        let position = row * self.size[1] + column;
        let outputs = self.outputs.iter().map(|output| output.as_ptr().wrapping_add(position));
        outputs.for_each(|start| prefetch_ahead(start, len));
        self.places.runs(row, column).for_each(|start| prefetch_ahead(start, len));
    }

    /// Computes the elements from this one on that fit the accumulator, and gives their number.
    #[inline(always)]
    fn block<S: Simd, const N: usize>(&mut self, simd: S, row: usize, column: usize) -> usize {
        let width = N * Vector::<S, T>::LEN;
        let len = if N == 1 { width.min(self.size[1] - column) } else { width };
        let [zero, one] =
            [Vector::<S, T>::splat(simd, T::ZERO), Vector::<S, T>::splat(simd, T::ONE)];
        let (mut values, mut places) = ([zero; N], self.places.at(row, column));
        macro_rules! fetch {
            ($place:expr) => {
                // SAFETY: the block lies within the size, or the inputs are staged.
                unsafe { places.read($place, width) }
            };
        }
        macro_rules! each {
            (|$a:ident $(, $b:ident in $place:ident)*| $result:expr) => {{
                $(let $place = fetch!($place);)*
                for i in 0..N {
                    let $a = values[i];
                    $(let [$b] = load::<S, T, 1>(simd, &$place[i * Vector::<S, T>::LEN..]);)*
                    values[i] = $result;
                }
            }};
        }
        for action in &self.code.actions {
            match *action {
                Action::Load(place) => values = load(simd, fetch!(place)),
                Action::Keep(place) => store::<S, T, N>(values, places.slot(place, width)),
                Action::Output(index) => {
                    store::<S, T, N>(
                        values,
                        &mut self.outputs[index][row * self.size[1] + column..][..len],
                    );
                }
                Action::Add(p) => each!(|a, b in p| a + b),
                Action::Sub(p) => each!(|a, b in p| a - b),
                Action::SubFrom(p) => each!(|a, b in p| b - a),
                Action::Mul(p) => each!(|a, b in p| a * b),
                Action::AddProduct(p, q) => each!(|sum, a in p, b in q| sum + a * b),
                Action::SubProduct(p, q) => each!(|sum, a in p, b in q| sum - a * b),
                Action::Div(p) => each!(|a, b in p| a / b),
                Action::Maximum(p) => {
                    each!(|a, b in p| (b.simd_lt(a) | !a.simd_eq(a)).select(a, b))
                }
                Action::Minimum(p) => {
                    each!(|a, b in p| (a.simd_lt(b) | !a.simd_eq(a)).select(a, b))
                }
                Action::Compare(op, p) => match op {
                    Comparison::Equal => each!(|a, b in p| a.simd_eq(b).select(one, zero)),
                    Comparison::NotEqual => each!(|a, b in p| a.simd_eq(b).select(zero, one)),
                    Comparison::Less => each!(|a, b in p| a.simd_lt(b).select(one, zero)),
                    Comparison::LessEqual => each!(|a, b in p| a.simd_le(b).select(one, zero)),
                },
                Action::Select(p, q) => {
                    each!(|mask, a in p, b in q| mask.simd_eq(zero).select(b, a))
                }
                Action::Neg => each!(|a| (zero - one) * a),
                Action::Abs => each!(|a| a.abs()),
                Action::Square => each!(|a| a * a),
                Action::Sqrt => each!(|a| a.sqrt()),
                Action::Relu => each!(|a| a.simd_le(zero).select(zero, a)),
                Action::CallUnary(op) => {
                    let (x, result) = self.call.split_at_mut(WIDTH);
                    store::<S, T, N>(values, &mut x[..width]);
                    lanes::unary(self.cpu, op, Lanes::Each(&x[..len]), &mut result[..len]);
                    values = load(simd, &result[..width]);
                }
                Action::CallBinary(op, place) => {
                    let (a, result) = self.call.split_at_mut(WIDTH);
                    store::<S, T, N>(values, &mut a[..width]);
                    let [a, b] = [Lanes::Each(&a[..len]), Lanes::Each(&fetch!(place)[..len])];
                    lanes::binary(self.cpu, op, a, b, &mut result[..len]);
                    values = load(simd, &result[..width]);
                }
            }
        }
        len
    }
}

/// Asks for the `len` elements that lie some way past `start`.
#[inline(always)]
fn prefetch_ahead<T>(start: *const T, len: usize) {
    prefetch(start.wrapping_byte_add(PREFETCH_BYTES), len);
}

/// Reads `N` vectors, or less than one and pads it with zeros.
#[inline(always)]
pub fn load<S: Simd, T: Real, const N: usize>(simd: S, values: &[T]) -> [Vector<S, T>; N] {
    let lanes = Vector::<S, T>::LEN;
    let zero = Vector::<S, T>::splat(simd, T::ZERO);
    let mut vectors = [zero; N];
    if values.len() < lanes {
        let mut padded = zero;
        padded.as_mut_slice()[..values.len()].copy_from_slice(values);
        return [padded; N];
    }
    for (i, vector) in vectors.iter_mut().enumerate() {
        *vector = Vector::<S, T>::from_slice(simd, &values[i * lanes..][..lanes]);
    }
    vectors
}

/// The inverse of `load`.
#[inline(always)]
pub fn store<S: Simd, T: Real, const N: usize>(vectors: [Vector<S, T>; N], out: &mut [T]) {
    let lanes = Vector::<S, T>::LEN;
    if out.len() < lanes {
        let first = vectors[0];
        return out.copy_from_slice(&first.as_slice()[..out.len()]);
    }
    for (i, vector) in vectors.iter().enumerate() {
        vector.store_slice(&mut out[i * lanes..][..lanes]);
    }
}
