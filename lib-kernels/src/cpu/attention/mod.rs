//! Attention in blocks, with an online softmax, so that no more than one block of scores exists at a time
//! (Dao et al., "FlashAttention", 2022).
//!
//! A block holds a key in each row and a query in each column. The queries so lie along the vectors, and a
//! softmax needs no sum across lanes.

mod backward;
mod blocks;
mod forward;

pub use backward::backward;
pub use forward::forward;

use super::copy::RowMajor;
use super::scalar::Real;
use super::simd::Cpu;
use crate::error::Result;
use crate::memory::storage::View;

/// What is the same for every head. Several heads of queries may share one of keys and values.
pub struct Attention<'a, T> {
    cpu: Cpu,
    q: RowMajor<'a, T>,
    k: RowMajor<'a, T>,
    v: RowMajor<'a, T>,
    /// It has the shape of all the scores.
    mask: Option<View<'a, bool>>,
    scale: T,
    is_causal: bool,
    /// The heads of queries, and how many of them share their keys.
    heads: usize,
    group: usize,
    queries: usize,
    keys: usize,
    width: usize,
    outputs: usize,
}

impl<'a, T: Real> Attention<'a, T> {
    /// The shapes must fit each other, and none may be empty.
    pub fn new(
        cpu: Cpu,
        [q, k, v]: [View<'a, T>; 3],
        mask: Option<View<'a, bool>>,
        scale: f64,
        is_causal: bool,
    ) -> Result<Self> {
        let sizes = |x: View<T>| {
            let (leading, matrix) = x.shape().split_at(x.shape().len() - 2);
            [leading.iter().product(), matrix[0], matrix[1]]
        };
        let ([heads, queries, width], [shared_heads, keys, outputs]) = (sizes(q), sizes(v));
        let [q, k, v] = [RowMajor::new(q)?, RowMajor::new(k)?, RowMajor::new(v)?];
        let (scale, group) = (T::from_f64(scale), heads / shared_heads);
        Ok(Self {
            cpu,
            q,
            k,
            v,
            mask,
            scale,
            is_causal,
            heads,
            group,
            queries,
            keys,
            width,
            outputs,
        })
    }
}
