//! Pooling to a given size.

use luxel_core::internal::TensorInternals;
use luxel_core::{Params, Result, State, Tensor, ensure};

use super::lp_norm;
use crate::PerAxis;
use crate::leaf::{Leaf, expect_space, leaf_layers};

#[derive(Clone, Copy, Debug)]
enum Kind {
    Max,
    Mean,
    Lp(f64),
}

/// Pools to a given size: output i of m covers the inputs from ⌊i·n/m⌋ up to, without, ⌈(i + 1)·n/m⌉.
///
/// Input `[batch, channels, ..space]`; output `[batch, channels, ..size]`. No parameters or state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = AdaptivePool::mean([2]);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[[1.0, 3.0, 7.0]]]), &ps, &st)?;
/// assert_eq!(y, Tensor::from([[[2.0, 5.0]]]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct AdaptivePool {
    kind: Kind,
    size: PerAxis,
}

impl AdaptivePool {
    /// The maximum of each window. Its derivative goes to the first, in row-major order.
    pub fn max(size: impl Into<PerAxis>) -> Self {
        Self { kind: Kind::Max, size: size.into() }
    }

    /// The mean of each window.
    pub fn mean(size: impl Into<PerAxis>) -> Self {
        Self { kind: Kind::Mean, size: size.into() }
    }

    /// (Σ |x|ᵖ)^(1/p) over each window.
    pub fn lp(size: impl Into<PerAxis>, p: f64) -> Self {
        Self { kind: Kind::Lp(p), size: size.into() }
    }

    /// Pools one axis, by laying its windows along a new one. The shorter windows repeat their last
    /// element, which a sum leaves out.
    fn pooled(&self, x: &Tensor, axis: usize, count: usize) -> Result<Tensor> {
        let (len, within) = (x.shape()[axis], axis + 1);
        let starts: Vec<_> = (0..count).map(|i| (i * len / count) as i64).collect();
        let ends: Vec<_> = (1..=count).map(|i| (i * len).div_ceil(count) as i64).collect();
        let width =
            starts.iter().zip(&ends).map(|(start, end)| end - start).max().unwrap_or(1) as usize;
        let [starts, ends] = [starts, ends].map(|bounds| Tensor::from(bounds).unsqueeze(1));
        let (positions, shape) = (
            &starts + Tensor::arange(width),
            [&x.shape()[..axis], &[count, width], &x.shape()[within..]].concat(),
        );
        let indices = positions.minimum(&ends - 1.0).flatten_from(0).on(x.device());
        let windows = if len.is_multiple_of(count) {
            x.clone()
        } else {
            x.index_select_trusted(axis, &indices)?
        }
        .reshape(shape);
        let laid_out = |table: Tensor| {
            table.reshape([table.shape(), &vec![1; x.rank() - within]].concat()).on(x.device())
        };
        let sums = || laid_out(positions.less(&ends)).select(windows.widened(), 0.0).sum(within);
        Ok(match self.kind {
            Kind::Max => windows
                .gather_trusted(within, &windows.argmax(within).unsqueeze(within))?
                .squeeze(within),
            Kind::Mean => (sums()
                / laid_out((&ends - starts).squeeze(1).cast(x.dtype().widened())))
            .cast(x.dtype()),
            Kind::Lp(_) => sums().cast(x.dtype()),
        })
    }
}

impl Leaf for AdaptivePool {
    fn label(&self) -> String {
        format!("AdaptivePool({:?})", self.kind)
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        expect_space(x)?;
        let sizes = self.size.for_rank(x.rank() - 2, "size")?;
        ensure!(!sizes.contains(&0), Config, "a size must be at least 1, got {sizes:?}");
        // From the last axis on, the first maximum of each is the first in row-major order.
        let pool = |x: &Tensor| {
            (2..x.rank())
                .rev()
                .try_fold(x.clone(), |y, axis| self.pooled(&y, axis, sizes[axis - 2]))
        };
        if let Kind::Lp(p) = self.kind { lp_norm(x, p, pool) } else { pool(x) }
    }
}

/// Pools all of each channel.
///
/// Input `[batch, channels, ..space]`; output `[batch, channels, 1, ..]`. No parameters or state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = GlobalPool::max();
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[[1.0, 7.0, 3.0]]]), &ps, &st)?;
/// assert_eq!(y, Tensor::from([[[7.0]]]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GlobalPool(AdaptivePool);

impl GlobalPool {
    /// The maximum. Its derivative goes to the first, in row-major order.
    pub fn max() -> Self {
        Self(AdaptivePool::max(1))
    }

    /// The mean.
    pub fn mean() -> Self {
        Self(AdaptivePool::mean(1))
    }

    /// (Σ |x|ᵖ)^(1/p).
    pub fn lp(p: f64) -> Self {
        Self(AdaptivePool::lp(1, p))
    }
}

impl Leaf for GlobalPool {
    fn label(&self) -> String {
        format!("GlobalPool({:?})", self.0.kind)
    }

    fn forward(&self, x: &Tensor, ps: &Params, st: &mut State) -> Result<Tensor> {
        let is_image = x.rank() > 2 && !x.is_empty();
        let y = self.0.forward(&if is_image { x.flatten_from(2) } else { x.clone() }, ps, st)?;
        Ok(y.reshape([&x.shape()[..2], &vec![1; x.rank() - 2]].concat()))
    }
}

leaf_layers!(AdaptivePool, GlobalPool);
