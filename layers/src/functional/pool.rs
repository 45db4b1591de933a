//! Pooling over `[batch, channels, ..space]`. A window that covers only padding is an error.

use std::sync::Arc;

use luxel_core::internal::{
    Composite, Fused, Primitive, Shape, TensorInternals, apply, apply_fused, in_f32, named,
};
use luxel_core::{Result, Tensor};

use crate::Window;

/// Each window's maximum, ignoring the padding. It is NaN if any element is. The derivative goes
/// to the window's first maximum, in row-major order.
///
/// # Errors
///
/// If `x` is not floats, or the window is impossible or does not fit it.
pub fn max_pool(x: &Tensor, window: &Window) -> Result<Tensor> {
    let window = Arc::new(window.axes()?);
    if let Some(y) = apply_fused(Fused::MaxPool(&window), &[x])? {
        return Ok(y);
    }
    let indices = apply(Primitive::MaxPoolIndex(window.clone()), &[x])?;
    let y = x.flatten_from(2).gather_trusted(2, &indices.flatten_from(2))?.reshape(indices.shape());
    Ok(named(y, || Some((Composite::MaxPool(window), vec![x.clone()]))))
}

/// What a mean over a padded window divides by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PoolDivisor {
    /// The window's size: padding counts as zeros.
    #[default]
    WholeWindow,
    /// The number of the input's elements in the window.
    WithoutPadding,
}

/// Each window's mean.
///
/// # Errors
///
/// If `x` is not floats, or the window is impossible or does not fit it.
pub fn mean_pool(x: &Tensor, window: &Window, divisor: PoolDivisor) -> Result<Tensor> {
    if x.dtype().is_half() {
        return in_f32("mean_pool", [x], |[x]| mean_pool(x, window, divisor));
    }
    let axes = Arc::new(window.axes()?);
    let sum_pool = Primitive::SumPool(axes.clone());
    let sums = apply(sum_pool.clone(), &[x])?;
    let y = match divisor {
        PoolDivisor::WholeWindow => {
            sums / window.kernel().iter().map(|&len| len as f64).product::<f64>()
        }
        PoolDivisor::WithoutPadding => {
            let plane: Shape = [1, 1].iter().chain(&x.shape()[2..]).copied().collect();
            sums / apply(sum_pool, &[&x.zeros_shaped(plane).ones_like()])?
        }
    };
    let counts_padding = divisor == PoolDivisor::WholeWindow;
    Ok(named(y, || Some((Composite::MeanPool { window: axes, counts_padding }, vec![x.clone()]))))
}
