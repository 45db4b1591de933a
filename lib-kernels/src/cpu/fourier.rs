//! Fourier transforms of any length, a line at a time, by realfft and rustfft.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use super::copy::RowMajor;
use super::parallel::for_each_chunk;
use super::scalar::Scalar;
use super::tuning::GRAIN_ELEMENTS;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::fourier::Fourier;
use crate::storage::View;

/// A thread forgets the oldest of more plans than this, since each holds tables as long as a signal.
const MAX_PLANS: usize = 32;

const SIZED: &str = "the buffers are the plan's own";

#[derive(Clone)]
enum Plan<T> {
    Real(Arc<dyn RealToComplex<T>>),
    RealAdjoint(Arc<dyn ComplexToReal<T>>),
    Complex(Arc<dyn Fft<T>>),
}

impl<T: Scalar + FftNum> Plan<T> {
    /// A planner's choice depends on what it has planned before, so each plan gets a new one.
    fn new(transform: Fourier, len: usize) -> Self {
        match transform {
            Fourier::Real => Self::Real(RealFftPlanner::new().plan_fft_forward(len)),
            Fourier::RealAdjoint { .. } => {
                Self::RealAdjoint(RealFftPlanner::new().plan_fft_inverse(len))
            }
            Fourier::Complex { is_inverse } => {
                let direction =
                    if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
                Self::Complex(FftPlanner::new().plan_fft(len, direction))
            }
        }
    }

    fn cached(transform: Fourier, len: usize) -> Self {
        type Entry = ((Fourier, usize), Box<dyn Any>);
        thread_local!(static PLANS: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) });
        let find = |plans: &RefCell<Vec<Entry>>| {
            let mut plans = plans.borrow_mut();
            let mut alike = plans.iter().filter(|(key, _)| *key == (transform, len));
            alike.find_map(|(_, plan)| plan.downcast_ref().cloned()).unwrap_or_else(|| {
                if plans.len() == MAX_PLANS {
                    plans.remove(0);
                }
                let plan = Self::new(transform, len);
                plans.push(((transform, len), Box::new(plan.clone())));
                plan
            })
        };
        PLANS.try_with(find).unwrap_or_else(|_| Self::new(transform, len))
    }

    fn run<'a>(&self, lines: impl Iterator<Item = (&'a [T], &'a mut [T])>) {
        match self {
            Self::Real(plan) => {
                let (mut signal, mut spectrum) = (plan.make_input_vec(), plan.make_output_vec());
                let mut scratch = plan.make_scratch_vec();
                for (x, y) in lines {
                    signal.copy_from_slice(x);
                    plan.process_with_scratch(&mut signal, &mut spectrum, &mut scratch)
                        .expect(SIZED);
                    store(&spectrum, y);
                }
            }
            Self::RealAdjoint(plan) => {
                let (mut spectrum, mut scratch) = (plan.make_input_vec(), plan.make_scratch_vec());
                for (x, y) in lines {
                    // The library counts twice each frequency that has a mirror image.
                    load(x, <T as Scalar>::from_f64(0.5), &mut spectrum);
                    spectrum[0] = Complex::new(x[0], T::ZERO);
                    if y.len().is_multiple_of(2) {
                        spectrum[y.len() / 2] = Complex::new(x[y.len()], T::ZERO);
                    }
                    plan.process_with_scratch(&mut spectrum, y, &mut scratch).expect(SIZED);
                }
            }
            Self::Complex(plan) => {
                let [mut signal, mut scratch] = [plan.len(), plan.get_inplace_scratch_len()]
                    .map(|len| vec![Complex::new(T::ZERO, T::ZERO); len]);
                for (x, y) in lines {
                    load(x, T::ONE, &mut signal);
                    plan.process_with_scratch(&mut signal, &mut scratch);
                    store(&signal, y);
                }
            }
        }
    }
}

fn load<T: Scalar>(pairs: &[T], scale: T, numbers: &mut [Complex<T>]) {
    for (number, &[re, im]) in numbers.iter_mut().zip(pairs.as_chunks().0) {
        *number = Complex::new(re.times(scale), im.times(scale));
    }
}

fn store<T: Scalar>(numbers: &[Complex<T>], pairs: &mut [T]) {
    for (pair, number) in pairs.as_chunks_mut().0.iter_mut().zip(numbers) {
        *pair = [number.re, number.im];
    }
}

pub fn fft<T: Scalar + FftNum>(
    x: View<T>,
    transform: Fourier,
    shape: &[usize],
) -> Result<Buffer<T>> {
    let batch = x.shape().len() - transform.input_axes();
    let [from, to] = [x.shape(), shape].map(|shape| shape[batch..].iter().product::<usize>());
    let mut out = Buffer::new(shape.iter().product())?;
    if out.is_empty() {
        return Ok(out);
    }
    let (plan, x) = (Plan::cached(transform, transform.signal_len(x.shape())), RowMajor::new(x)?);
    for_each_chunk(&mut out, to, GRAIN_ELEMENTS / 4 / to, |lines, out| {
        plan.run(x[lines.start * from..].chunks_exact(from).zip(out.chunks_exact_mut(to)));
    });
    Ok(out)
}
