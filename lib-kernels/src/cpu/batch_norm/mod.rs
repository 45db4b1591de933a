//! Batch normalisation in training, and its gradient. A few channels go through all the passes
//! while they are in cache, so each operand comes from memory once.

mod groups;
mod runs;

use groups::Groups;

use super::copy::RowMajor;
use super::scalar::Real;
use super::shared::Shared;
use super::simd::Cpu;
use crate::error::Result;
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

/// From `(x, weight, bias)` to the result, the means and the biased variances.
pub fn batch_norm<T: Real>(
    cpu: Cpu,
    [x, weight, bias]: [View<T>; 3],
    epsilon: f64,
) -> Result<[Buffer<T>; 3]> {
    let groups = Groups::new(cpu, x.shape());
    let (x, weight, bias) = (RowMajor::new(x)?, RowMajor::new(weight)?, RowMajor::new(bias)?);
    let (mut y, mut moments) = (Buffer::new(x.len())?, Buffer::new(2 * weight.len())?);
    let out = Shared::new(&mut y);
    groups.for_each(&mut moments, |group, moments: &mut [[T; 2]]| {
        // The corrected two-pass algorithm: squares are taken about a first mean, so they do not cancel.
        let sums = group.sums(&x, &group.spread(|_| T::ZERO), None);
        let share = group.count().recip();
        let centre = |c: usize| T::from_f64(sums[c][0] * share);
        let about_centre = group.sums(&x, &group.spread(centre), None);
        for (c, (moments, [first, second])) in moments.iter_mut().zip(about_centre).enumerate() {
            let error = first * share;
            let (mean, variance) = match error.is_finite() {
                true => (centre(c).to_f64() + error, second * share - error * error),
                false => (centre(c).to_f64(), second * share),
            };
            *moments = [mean, if variance < 0.0 { 0.0 } else { variance }].map(T::from_f64);
        }
        let (weight, bias) = (&weight[group.channels.clone()], &bias[group.channels.clone()]);
        let scale = |c: usize| weight[c].to_f64() / (moments[c][1].to_f64() + epsilon).sqrt();
        let (means, shifts) = (group.spread(|c| moments[c][0]), group.spread(|c| bias[c]));
        let scales = group.spread(|c| T::from_f64(scale(c)));
        group.map(&x, None, [&means, &scales, &shifts, &shifts], &out);
    });
    Ok([y, column(&moments, 0)?, column(&moments, 1)?])
}

/// From `(x, weight, mean, variance, dy)` to the gradients in `x`, the weight and the bias.
pub fn batch_norm_gradient<T: Real>(
    cpu: Cpu,
    [x, weight, mean, variance, dy]: [View<T>; 5],
    epsilon: f64,
) -> Result<[Buffer<T>; 3]> {
    let groups = Groups::new(cpu, x.shape());
    let (x, weight, dy) = (RowMajor::new(x)?, RowMajor::new(weight)?, RowMajor::new(dy)?);
    let (mean, variance) = (RowMajor::new(mean)?, RowMajor::new(variance)?);
    let (mut dx, mut gradients) = (Buffer::new(x.len())?, Buffer::new(2 * weight.len())?);
    let out = Shared::new(&mut dx);
    groups.for_each(&mut gradients, |group, gradients: &mut [[T; 2]]| {
        let [weight, mean, variance] =
            [&weight, &mean, &variance].map(|all| &all[group.channels.clone()]);
        let (means, share) = (group.spread(|c| mean[c]), group.count().recip());
        let sums = group.sums(&x, &means, Some(&dy));
        let inverse = Vec::from_iter(variance.iter().map(|&v| 1.0 / (v.to_f64() + epsilon).sqrt()));
        for ((gradients, sums), inverse) in gradients.iter_mut().zip(&sums).zip(&inverse) {
            *gradients = [sums[1] * inverse, sums[0]].map(T::from_f64);
        }
        // dx = (dy − mean(dy) − x̂ · mean(dy · x̂)) · weight / deviation
        let slopes = group.spread(|c| T::from_f64(-sums[c][1] * share * inverse[c] * inverse[c]));
        let shifts = group.spread(|c| T::from_f64(-sums[c][0] * share));
        let scales = group.spread(|c| T::from_f64(weight[c].to_f64() * inverse[c]));
        group.map(&x, Some(&dy), [&means, &slopes, &shifts, &scales], &out);
    });
    Ok([dx, column(&gradients, 0)?, column(&gradients, 1)?])
}

fn column<T: Real>(pairs: &[T], index: usize) -> Result<Buffer<T>> {
    let mut out = Buffer::new(pairs.len() / 2)?;
    out.iter_mut().zip(pairs.chunks_exact(2)).for_each(|(out, pair)| *out = pair[index]);
    Ok(out)
}
