//! The register tile for AVX512-BF16. Each `f32` that it reads is the bits of two `bf16` terms, and
//! one instruction adds both products. That instruction takes subnormal numbers for zero.

use super::microkernel::TileKernels;
use crate::cpu::simd::Cpu;

/// `None` if the processor lacks the instruction.
#[cfg(not(target_arch = "x86_64"))]
pub fn kernels(_: Cpu) -> Option<TileKernels<f32>> {
    None
}

/// `None` if the processor lacks the instruction.
#[cfg(target_arch = "x86_64")]
pub fn kernels(cpu: Cpu) -> Option<TileKernels<f32>> {
    x86::token(cpu).and(Some(x86::tile_kernel))
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m512, __m512bh, _mm512_dpbf16_ps};
    use std::mem::transmute;

    use super::super::microkernel::{Factors, TileKernel, store, sum};
    use crate::cpu::shared::Block;
    use crate::cpu::simd::vector::Vector;
    use crate::cpu::simd::{Avx512, Cpu, Token};
    use crate::cpu::tuning::TILE_ROWS;
    use crate::ir::program::Write;

    pub fn token(cpu: Cpu) -> Option<Avx512> {
        let Token::Avx512(token) = cpu.token else { return None };
        is_x86_feature_detected!("avx512bf16").then_some(token)
    }

    pub fn tile_kernel(rows: usize, vectors: usize) -> TileKernel<f32> {
        fn widths<const ROWS: usize>() -> [TileKernel<f32>; 4] {
            [run::<ROWS, 1>, run::<ROWS, 2>, run::<ROWS, 3>, run::<ROWS, 4>]
        }
        let kernels = match rows {
            1 => widths::<1>(),
            2 => widths::<2>(),
            4 => widths::<4>(),
            _ => widths::<TILE_ROWS>(),
        };
        kernels[vectors - 1]
    }

    fn run<const ROWS: usize, const VECTORS: usize>(
        cpu: Cpu,
        factors: &Factors<f32>,
        starts: &[usize; TILE_ROWS],
        c: &mut Block<f32>,
        write: Write,
    ) {
        let simd = token(cpu).expect("`kernels` found the instruction");
        // SAFETY: `token` found these features.
        unsafe { tile::<ROWS, VECTORS>(simd, factors, starts, c, write) }
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,bmi1,bmi2")]
    fn tile<const ROWS: usize, const VECTORS: usize>(
        simd: Avx512,
        factors: &Factors<f32>,
        starts: &[usize; TILE_ROWS],
        c: &mut Block<f32>,
        write: Write,
    ) {
        type Register = Vector<Avx512, f32>;
        // SAFETY: any 64 bytes are a register of any kind.
        let pairs = |words: Register| unsafe { transmute::<__m512, __m512bh>(words.into()) };
        let add_products = |a: Register, b: Register, sum: Register| {
            _mm512_dpbf16_ps(sum.into(), pairs(a), pairs(b)).into()
        };
        store(simd, sum::<_, f32, ROWS, VECTORS>(simd, factors, starts, add_products), c, write);
    }
}
