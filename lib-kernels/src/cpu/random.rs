//! Counter-based random numbers: Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel
//! random numbers: as easy as 1, 2, 3" (SC 2011).

use std::f64::consts::TAU;
use std::sync::LazyLock;

use super::copy::RowMajor;
use super::gemm::pack::Matrix;
use super::lanes::{Lanes, cast};
use super::map::machine::Machine;
use super::parallel::for_each_chunk;
use super::scalar::Scalar;
use super::simd::{Cpu, vectorized};
use super::tuning::GRAIN_ELEMENTS;
use crate::error::Result;
use crate::ir::dtype::{DType, with_float};
use crate::ir::formula::{Formula, FormulaBuilder, Step};
use crate::ir::ops::{Binary, Unary};
use crate::ir::primitive::Distribution;
use crate::memory::buffer::Buffer;
use crate::memory::storage::{Storage, View};

/// The elements that are made together, so that a draw needs no memory but its result.
const BLOCK: usize = 512;

/// A draw of fewer elements is made together with those of other keys, which then fill the vectors.
const MIN_ALONE: usize = 32;

/// How many counters one vectorised loop takes.
const COUNTERS: usize = 64;

/// The working memory of `BOX_MULLER`.
const SCRATCH: usize = 1024;

const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_INCREMENTS: [u64; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// 128 random bits for a key and a 128-bit counter, low word first.
///
/// Each 32-bit word is the low half of a `u64`, whose high half may hold anything. A vector of them
/// then multiplies without shuffles.
#[inline(always)]
fn philox(key: u64, counter: [u64; 2]) -> [u64; 2] {
    let low = |word: u64| word & u64::from(u32::MAX);
    let mut key = [key, key >> 32];
    let [mut a, mut b, mut c, mut d] = [counter[0], counter[0] >> 32, counter[1], counter[1] >> 32];
    for _ in 0..10 {
        let [of_a, of_c] =
            [MULTIPLIERS[0].wrapping_mul(low(a)), MULTIPLIERS[1].wrapping_mul(low(c))];
        (a, b, c, d) = (of_c >> 32 ^ b ^ key[0], of_c, of_a >> 32 ^ d ^ key[1], of_a);
        key = [key[0].wrapping_add(KEY_INCREMENTS[0]), key[1].wrapping_add(KEY_INCREMENTS[1])];
    }
    [b << 32 | low(a), d << 32 | low(c)]
}

/// At most `BLOCK` elements, each made from 64 bits: a part of one draw, or several whole ones.
#[derive(Clone, Copy)]
struct Stretch<'a> {
    cpu: Cpu,
    /// The key and the number of each draw.
    draws: &'a [[i64; 2]],
    /// It is even, since one counter gives two elements.
    first: usize,
}

/// The two words of each counter. LLVM vectorises a loop only if they go to different arrays.
type Words = [[u64; COUNTERS]; 2];

#[inline(always)]
fn fill_part<T>([key, draw]: [u64; 2], first: usize, out: &mut [T], convert: impl Fn(u64) -> T) {
    let [mut evens, mut odds]: Words = [[0; COUNTERS]; 2];
    for (run, out) in out.chunks_mut(2 * COUNTERS).enumerate() {
        let (start, count) = ((first / 2 + run * COUNTERS) as u64, out.len().div_ceil(2));
        for (pair, (even, odd)) in evens[..count].iter_mut().zip(&mut odds).enumerate() {
            [*even, *odd] = philox(key, [start.wrapping_add(pair as u64), draw]);
        }
        let (pairs, last) = out.as_chunks_mut();
        for ((pair, &even), &odd) in pairs.iter_mut().zip(&evens).zip(&odds) {
            *pair = [convert(even), convert(odd)];
        }
        last.iter_mut().for_each(|last| *last = convert(evens[count - 1]));
    }
}

#[inline(always)]
fn fill_draws<T>(draws: &[[i64; 2]], later: u64, out: &mut [T], convert: impl Fn(u64) -> T) {
    let ([mut evens, mut odds], count): (Words, _) = ([[0; COUNTERS]; 2], out.len() / draws.len());
    for (draws, out) in draws.chunks(COUNTERS).zip(out.chunks_mut(COUNTERS * count)) {
        for pair in 0..count.div_ceil(2) {
            for ((even, odd), &[key, draw]) in evens.iter_mut().zip(&mut odds).zip(draws) {
                let counter = [pair as u64, draw.cast_unsigned().wrapping_add(later)];
                [*even, *odd] = philox(key.cast_unsigned(), counter);
            }
            for (words, index) in [&evens, &odds].into_iter().zip(2 * pair..count) {
                for (out, &word) in out.chunks_exact_mut(count).zip(words) {
                    out[index] = convert(word);
                }
            }
        }
    }
}

impl Stretch<'_> {
    /// The elements of the draws that come `later` than these.
    #[inline(never)]
    fn fill<T>(self, later: u64, out: &mut [T], convert: impl Fn(u64) -> T) {
        let Self { cpu, draws, first } = self;
        if let &[[key, draw]] = draws {
            let draw = [key.cast_unsigned(), draw.cast_unsigned().wrapping_add(later)];
            vectorized!(cpu, |_| fill_part(draw, first, out, convert));
        } else {
            vectorized!(cpu, |_| fill_draws(draws, later, out, convert));
        }
    }

    fn fill_normal<T: Scalar>(self, out: &mut [T]) {
        let mut blocks = [[0.0; BLOCK]; 3];
        let [uniforms, turns, normals] = blocks.each_mut().map(|block| &mut block[..out.len()]);
        self.fill(0, uniforms, unit_double);
        self.fill(1, turns, unit_double);
        let inputs = [uniforms, turns].map(|data| Matrix { data, row_stride: 0, column_stride: 1 });
        let (cpu, code, size) = (self.cpu, BOX_MULLER.code(), [1, out.len()]);
        let (outputs, scratch) = (&mut [&mut *normals], &mut [0.0; SCRATCH]);
        Machine { cpu, code, inputs: &inputs, outputs, scratch, size, is_streamed: false }.run();
        cast(cpu, Lanes::Each(normals), out);
    }
}

/// √(−2 log(1 − u)) cos 2πv. As a formula it is compiled, with several vectors in flight.
static BOX_MULLER: LazyLock<Formula> = LazyLock::new(|| {
    let mut builder = FormulaBuilder::new(2);
    let [u, v] = [0, 1].map(|index| builder.push(Step::Input(index)));
    let [one, turn] = [1.0, TAU].map(|value| builder.push(Step::Constant(value.to_bits())));
    let uniform = builder.push(Step::Binary(Binary::Sub, [one, u]));
    let angle = builder.push(Step::Binary(Binary::Mul, [turn, v]));
    let log = builder.push(Step::Unary(Unary::Log, uniform));
    let twice = builder.push(Step::Binary(Binary::Add, [log, log]));
    let square = builder.push(Step::Unary(Unary::Abs, twice));
    let factors = [Step::Unary(Unary::Sqrt, square), Step::Unary(Unary::Cos, angle)];
    let factors = factors.map(|step| builder.push(step));
    let normal = builder.push(Step::Binary(Binary::Mul, factors));
    builder.finish(&[normal])
});

/// For each pair of a key and a draw's number, `count` elements.
pub fn draw(
    cpu: Cpu,
    keys: View<i64>,
    count: usize,
    dtype: DType,
    distribution: Distribution,
) -> Result<Storage> {
    let keys = RowMajor::new(keys)?;
    let draws = Draws { cpu, keys: &keys, count };
    match (distribution, dtype) {
        (Distribution::Uniform, DType::F32) => draws.make(|at, out| at.fill(0, out, unit_single)),
        (Distribution::Uniform, DType::F64) => draws.make(|at, out| at.fill(0, out, unit_double)),
        (Distribution::Uniform, DType::I64) => {
            draws.make(|at, out| at.fill(0, out, u64::cast_signed))
        }
        (Distribution::Uniform, DType::U8 | DType::Bool | DType::F16 | DType::BF16) => {
            unreachable!("the shape rule refuses {dtype}")
        }
        (Distribution::Normal, _) => {
            with_float!(dtype, T => draws.make(|at, out| at.fill_normal::<T>(out)))
        }
        (Distribution::Bernoulli(bits), _) => {
            draws.make(|at, out| at.fill(0, out, |word| unit_double(word) < f64::from_bits(bits)))
        }
    }
}

struct Draws<'a> {
    cpu: Cpu,
    keys: &'a [i64],
    count: usize,
}

impl Draws<'_> {
    fn make<T: Scalar>(self, fill: impl Fn(Stretch, &mut [T]) + Sync) -> Result<Storage> {
        let Self { cpu, keys, count } = self;
        let mut out = Buffer::new(keys.len() / 2 * count)?;
        let (draws, grain) = (keys.as_chunks::<2>().0, GRAIN_ELEMENTS / 8 / BLOCK);
        if (1..MIN_ALONE).contains(&count) {
            let together = BLOCK / count;
            for_each_chunk(&mut out, together * count, grain, |blocks, out| {
                let draws = draws[blocks.start * together..].chunks(together);
                for (draws, out) in draws.zip(out.chunks_mut(together * count)) {
                    fill(Stretch { cpu, draws, first: 0 }, out);
                }
            });
            return Ok(out.into());
        }
        for (draws, out) in draws.chunks(1).zip(out.chunks_mut(count.max(1))) {
            for_each_chunk(out, BLOCK, grain, |blocks, out| {
                for (block, out) in blocks.zip(out.chunks_mut(BLOCK)) {
                    fill(Stretch { cpu, draws, first: block * BLOCK }, out);
                }
            });
        }
        Ok(out.into())
    }
}

/// The leading bits as a fraction, so that both precisions draw the same numbers.
#[inline(always)]
fn unit_single(word: u64) -> f32 {
    (word >> (64 - f32::MANTISSA_DIGITS)) as i32 as f32 / (1 << f32::MANTISSA_DIGITS) as f32
}

#[inline(always)]
fn unit_double(word: u64) -> f64 {
    (word >> (64 - f64::MANTISSA_DIGITS)) as i64 as f64 / (1_u64 << f64::MANTISSA_DIGITS) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::map::machine::scratch_len;

    #[test]
    fn the_formula_fits_its_scratch() {
        assert!(scratch_len(BOX_MULLER.code()) <= SCRATCH);
    }

    /// The known answers that come with the authors' Random123 library.
    #[test]
    fn matches_the_published_vectors() {
        assert_eq!(philox(0, [0, 0]), [0xe169c58d_6627e8d5, 0x9b00dbd8_bc57ac4c]);
        assert_eq!(philox(!0, [!0, !0]), [0x41c83b0e_408f276d, 0x6d5451fd_a20bc7c6]);
        let digits_of_pi = philox(0x299f31d0_a4093822, [0x85a308d3_243f6a88, 0x03707344_13198a2e]);
        assert_eq!(digits_of_pi, [0x94fdcceb_d16cfe09, 0x24126ea1_5001e420]);
    }
}
