//! Choosing an instruction set at run time.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod library;
pub mod vector;

#[cfg(target_arch = "x86_64")]
pub use avx512::Avx512;
#[cfg(not(target_arch = "x86_64"))]
use fearless_simd::Fallback as Baseline;
use fearless_simd::Level;
#[cfg(target_arch = "aarch64")]
use fearless_simd::aarch64::Neon;
#[cfg(target_arch = "x86_64")]
use fearless_simd::x86::{Avx2, Sse2 as Baseline};
use vector::*;

use super::scalar::Real;
use super::tuning::MAX_LANES;
use crate::ir::program::Switches;

/// The SIMD instructions that kernels are compiled for, all from one generic source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InstructionSet {
    /// For any processor: SSE2 on x86-64, and plain Rust elsewhere.
    Portable,
    /// 64-bit Arm.
    Neon,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512 as on Skylake servers, Zen 4 and later.
    Avx512,
}

/// Proof that this processor has an instruction set.
#[derive(Clone, Copy, Debug)]
pub enum Token {
    Portable(Baseline),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
}

impl Token {
    #[inline]
    fn portable() -> Self {
        #[cfg(target_arch = "x86_64")]
        return Self::Portable(Level::baseline().as_sse2().expect("x86-64 includes SSE2"));
        #[cfg(not(target_arch = "x86_64"))]
        Self::Portable(Baseline::new())
    }
}

/// What a kernel asks of an instruction set. It is not compiled for those that offer less.
#[derive(Clone, Copy)]
pub enum Needs {
    Nothing,
    /// The 32 registers of NEON and AVX-512.
    ManyRegisters,
    Avx512,
}

impl Needs {
    /// What a register tile needs if it is this many vectors wide.
    pub const fn of_tile(vectors: usize) -> Self {
        if vectors > 2 { Self::ManyRegisters } else { Self::Nothing }
    }
}

/// The host's kernels, for one instruction set.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    pub(super) token: Token,
    pub(crate) switches: Switches,
}

impl Cpu {
    /// The kernels for the best instruction set that this processor has.
    #[inline]
    pub fn new() -> Self {
        use InstructionSet::{Avx2, Avx512, Neon};
        let best = Self::with(Avx512).or_else(|| Self::with(Avx2)).or_else(|| Self::with(Neon));
        best.unwrap_or_else(|| Self { token: Token::portable(), switches: Switches::ALL_ON })
    }

    /// The kernels for one instruction set, if this processor has it.
    #[inline]
    pub fn with(instruction_set: InstructionSet) -> Option<Self> {
        let token = match (instruction_set, Level::new()) {
            (InstructionSet::Portable, _) => Token::portable(),
            #[cfg(target_arch = "aarch64")]
            (InstructionSet::Neon, level) => Token::Neon(level.as_neon()?),
            #[cfg(target_arch = "x86_64")]
            (InstructionSet::Avx2, level) => Token::Avx2(level.as_avx2()?),
            #[cfg(target_arch = "x86_64")]
            (InstructionSet::Avx512, _) => Token::Avx512(Avx512::detect()?),
            _ => return None,
        };
        Some(Self { token, switches: Switches::ALL_ON })
    }

    /// The kernels for each instruction set that this processor has, the best last.
    pub fn available() -> impl Iterator<Item = Self> {
        use InstructionSet::{Avx2, Avx512, Neon, Portable};
        [Portable, Neon, Avx2, Avx512].into_iter().filter_map(Self::with)
    }

    /// The instruction set in use.
    pub fn instruction_set(self) -> InstructionSet {
        match self.token {
            Token::Portable(_) => InstructionSet::Portable,
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => InstructionSet::Neon,
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => InstructionSet::Avx2,
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => InstructionSet::Avx512,
        }
    }

    /// The number of elements in a vector, which is a power of two.
    #[inline]
    pub(super) fn vector_len<T>(self) -> usize {
        let bytes = match self.instruction_set() {
            InstructionSet::Portable | InstructionSet::Neon => 16,
            InstructionSet::Avx2 => 32,
            InstructionSet::Avx512 => 64,
        };
        bytes / size_of::<T>()
    }

    /// The vectors across a register tile, which with its operands must fit 32 or 16 registers.
    #[inline]
    pub(super) fn max_vectors(self) -> usize {
        match self.instruction_set() {
            InstructionSet::Avx512 | InstructionSet::Neon => 4,
            InstructionSet::Avx2 | InstructionSet::Portable => 2,
        }
    }

    /// The elements across a register tile.
    #[inline]
    pub(super) fn tile_width<T: Real>(self) -> usize {
        self.max_vectors() * self.vector_len::<T>()
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new()
    }
}

/// A mask that holds in this many lanes, or in all of fewer.
#[inline(always)]
pub(super) fn first_lanes<S: Simd, T: Real>(
    simd: S,
    count: usize,
) -> <Vector<S, T> as Floats<S>>::Mask {
    let mut indices = Vector::<S, T>::splat(simd, T::ZERO);
    for (index, lane) in (0..).zip(indices.as_mut_slice()) {
        *lane = T::from_f64(f64::from(index));
    }
    indices.simd_lt(Vector::<S, T>::splat(simd, T::from_f64(f64::from(count.min(MAX_LANES) as u8))))
}

/// Keeps a kernel out of its callers, each of which would optimise it again.
#[inline(never)]
pub(super) fn out_of_line<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

/// Compiles the body once for each instruction set that meets its [`Needs`], and runs the right copy.
/// Whatever it calls must be `#[inline(always)]`, or that code is compiled without the instructions.
macro_rules! vectorized {
    ($cpu:expr, |$simd:pat_param| $body:expr) => {
        $crate::cpu::simd::vectorized!($cpu, $crate::cpu::simd::Needs::Nothing, |$simd| $body)
    };
    ($cpu:expr, $needs:expr, |$simd:pat_param| $body:expr) => {
        match $cpu.token {
            $crate::cpu::simd::Token::Portable(token) => $crate::cpu::simd::vectorized!(@if $needs, Nothing,
                $crate::cpu::simd::out_of_line(#[inline(always)] || {
                    let $simd = token;
                    $body
                })
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::cpu::simd::Token::Neon(token) => {
                $crate::cpu::simd::vectorized!(@if $needs, ManyRegisters, $crate::cpu::simd::vectorized!(@run token, $simd, $body))
            }
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::simd::Token::Avx2(token) => {
                $crate::cpu::simd::vectorized!(@if $needs, Nothing, $crate::cpu::simd::vectorized!(@run token, $simd, $body))
            }
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::simd::Token::Avx512(token) => $crate::cpu::simd::vectorized!(@run token, $simd, $body),
        }
    };
    (@if $needs:expr, $offer:ident, $run:expr) => {
        if const { $needs as u8 <= $crate::cpu::simd::Needs::$offer as u8 } {
            $run
        } else {
            unreachable!("this kernel needs a better instruction set")
        }
    };
    (@run $token:ident, $simd:pat_param, $body:expr) => {
        $crate::cpu::simd::vector::Simd::vectorize($token, #[inline(always)] || {
            let $simd = $token;
            $body
        })
    };
}
pub(super) use vectorized;

/// Like `vectorized`, for plain loops over elements of any type. Those of one or two bytes are rare, and
/// fast enough on the portable path, so they are compiled only for that.
macro_rules! vectorized_for {
    ($element:ty, $cpu:expr, $body:expr) => {
        if const { size_of::<$element>() >= 4 } {
            $crate::cpu::simd::vectorized!($cpu, |_| $body)
        } else {
            $crate::cpu::simd::out_of_line(
                #[inline(always)]
                || $body,
            )
        }
    };
}
pub(super) use vectorized_for;
