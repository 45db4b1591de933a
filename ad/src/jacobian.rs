//! Whole Jacobians and Hessians.

use std::collections::BTreeMap;

use luxel_core::internal::{
    Operation, Recording, Shape, TensorInternals, export_style, is_exporting,
};
use luxel_core::{Result, Tensor, Tree, concat, ensure};

use crate::by_sample;
use crate::forward::{jvp_for, or_zeros, record};
use crate::linear::{derivative_of, transpose};
use crate::reverse::grad_for;
use crate::rules::is_reverse_only;
use crate::scan;
use crate::vmap::{or_repeated, replay_batched};

/// Unless a chunk width is given, it is as large as keeps each intermediate below this size.
pub(crate) const CHUNK_ELEMENTS: usize = 1 << 24;

/// How a Jacobian is swept: by columns in forward mode or by rows in reverse mode, and how many
/// of them at once. The default takes whichever are fewer, or rows if there is a `custom_vjp`, and
/// as many as keep each intermediate tensor below 2²⁴ elements. Where the outputs belong to samples that do not
/// interact, it takes the rows of all samples in one pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sweep {
    is_forward: Option<bool>,
    chunk: Option<usize>,
}

impl Sweep {
    /// Forward mode: one pass for each input.
    pub fn forward() -> Self {
        Self { is_forward: Some(true), chunk: None }
    }

    /// Reverse mode: one pass for each output.
    pub fn reverse() -> Self {
        Self { is_forward: Some(false), chunk: None }
    }

    /// Sets how many passes run together. Fewer take less memory, and give the same result.
    #[must_use]
    pub fn chunk_size(self, passes: usize) -> Self {
        Self { chunk: Some(passes), ..self }
    }

    /// The linear map to sweep, for a function of one tensor to one tensor with that many inputs
    /// and outputs to choose between.
    pub(crate) fn prepare(
        self,
        forward: Recording,
        [inputs, outputs]: [usize; 2],
    ) -> Result<Sweeper> {
        ensure!(self.chunk != Some(0), Config, "a chunk's width must be at least 1");
        let needs_reverse = |operation: Operation| is_reverse_only(operation.op);
        let is_forward = self
            .is_forward
            .unwrap_or_else(|| inputs <= outputs && !forward.operations().any(needs_reverse));
        let backward =
            |dy: &[Tensor]| Ok(or_zeros(&forward.inputs().to_vec(), transpose(&forward, dy)?));
        let map = if is_forward { forward } else { Recording::trace(forward.outputs(), backward)? };
        Ok(Sweeper::new(map, is_forward, self.chunk))
    }
}

/// A derivative or its transpose, from one tensor to one tensor.
pub(crate) struct Sweeper {
    pub map: Recording,
    pub is_forward: bool,
    chunk: usize,
}

impl Sweeper {
    pub fn new(map: Recording, is_forward: bool, chunk: Option<usize>) -> Self {
        let sizes = map
            .operations()
            .flat_map(|operation| operation.results)
            .chain(map.inputs())
            .map(Tensor::len);
        let budget = if export_style().is_for_any_size { usize::MAX } else { CHUNK_ELEMENTS };
        let chunk = chunk.unwrap_or((budget / sizes.max().unwrap_or(0).max(1)).max(1));
        Self { map, is_forward, chunk }
    }

    /// Applies the map to `count` seeds. `seeds` gives a batch of them from their indices.
    pub fn run(&self, count: usize, seeds: impl Fn(&Tensor) -> Tensor) -> Result<Tensor> {
        let input = &self.map.inputs()[0];
        let all = Tensor::arange(count).on(input.device());
        let sweep = |indices: &Tensor| -> Result<Tensor> {
            let shape: Shape = [indices.len()].iter().chain(input.shape()).copied().collect();
            let batch = seeds(indices).cast(input.dtype()).broadcast_to(shape);
            let results = replay_batched(&self.map, vec![batch], indices.len())?;
            Ok(or_repeated(results, self.map.outputs(), indices.len()).remove(0))
        };
        let (whole, mut done) = (count / self.chunk, 0);
        let mut parts = Vec::new();
        // Exported code must not grow with the number of chunks.
        if whole > 1 && is_exporting() {
            done = whole * self.chunk;
            let chunks = all.slice(0, ..done).reshape([whole, self.chunk]);
            let ((), swept) = scan(|(), indices| Ok(((), sweep(indices)?)), &(), &chunks)?;
            parts.push(swept.reshape([&[done], &swept.shape()[2..]].concat()));
        }
        for indices in
            if count == 0 { vec![all] } else { all.slice(0, done..).chunks(0, self.chunk) }
        {
            parts.push(sweep(&indices)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { concat(parts, 0) })
    }
}

/// For each index, a mask of this shape that holds only at that row-major position.
pub(crate) fn basis(indices: &Tensor, shape: &[usize]) -> Tensor {
    indices
        .along(0, shape.len() + 1)
        .equal(Tensor::arange(shape.iter().product()).on(indices.device()).reshape(shape))
}

/// The Jacobian of `f`. Each leaf of `at` becomes a block of shape `[..output, ..leaf]`.
///
/// ```
/// # use luxel_core::Tensor;
/// let j = luxel_ad::jacobian(|x| Ok(x * x.sum(..)), &Tensor::from([1.0, 2.0]))?;
/// assert_eq!(j, Tensor::from([[4.0, 1.0], [2.0, 5.0]]));
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of `f`, and an input that mixes `f32` with `f64`.
pub fn jacobian<X: Tree>(f: impl FnOnce(&X) -> Result<Tensor>, at: &X) -> Result<X> {
    jacobian_with(f, at, Sweep::default())
}

/// [`jacobian`], in a chosen mode or chunk width.
///
/// # Errors
///
/// Those of [`jacobian`], and a chunk width of zero.
pub fn jacobian_with<X: Tree>(
    f: impl FnOnce(&X) -> Result<Tensor>,
    at: &X,
    sweep: Sweep,
) -> Result<X> {
    Ok(blocks(f, at, sweep)?.remove(0).1)
}

/// [`jacobian_with`] for a function that returns a tree: the blocks of each output, by its path.
///
/// # Errors
///
/// Those of [`jacobian_with`], and an output that mixes `f32` with `f64`.
pub fn tree_jacobian<X: Tree, Y: Tree>(
    f: impl FnOnce(&X) -> Result<Y>,
    at: &X,
    sweep: Sweep,
) -> Result<BTreeMap<String, X>> {
    Ok(blocks(f, at, sweep)?.into_iter().collect())
}

fn blocks<X: Tree, Y: Tree>(
    f: impl FnOnce(&X) -> Result<Y>,
    at: &X,
    sweep: Sweep,
) -> Result<Vec<(String, X)>> {
    let on_vectors = |x: &Tensor| f(&at.with_flat(x)?).and_then(|y| Ok((y.to_flat()?, y)));
    let x = at.to_flat()?;
    let ((_, y), primal) = record(on_vectors, &x, |(flat, _)| vec![flat.clone()])?;
    let matrix = matrix_of(derivative_of(&primal)?, sweep)?.cast(x.dtype());

    let mut rows = Cutter::new(&matrix, 0);
    let blocks_of = |(path, y): (String, Tensor)| {
        let mut columns = rows.next(&y).map(|rows| Cutter::new(&rows, 1));
        let block = |x: &Tensor| {
            let shape = [y.shape(), x.shape()].concat();
            let block = columns.as_mut().and_then(|columns| columns.next(x));
            block.map_or_else(|| x.zeros_shaped(&shape), |block| block.reshape(&shape))
        };
        (path, at.map_leaves(block))
    };
    Ok(y.named_leaves().into_iter().map(blocks_of).collect())
}

/// The matrix of a linear map from one vector to another.
fn matrix_of(linear: Recording, sweep: Sweep) -> Result<Tensor> {
    let [inputs, outputs] = [linear.inputs(), linear.outputs()].map(|vectors| vectors[0].len());
    let passes = if sweep.is_forward.is_some() { outputs } else { outputs.min(inputs) };
    if sweep.is_forward != Some(true)
        && sweep.chunk.is_none()
        && let Some(matrix) = by_sample::matrix(&linear, passes)?
    {
        return Ok(matrix);
    }
    let sweeper = sweep.prepare(linear, [inputs, outputs])?;
    let count = sweeper.map.inputs()[0].len();
    let swept = sweeper.run(count, |indices| basis(indices, &[count]))?;
    Ok(if sweeper.is_forward { swept.transpose() } else { swept })
}

/// Cuts an axis into the parts that belong to consecutive leaves.
struct Cutter {
    whole: Tensor,
    axis: usize,
    end: usize,
}

impl Cutter {
    fn new(whole: &Tensor, axis: usize) -> Self {
        Self { whole: whole.clone(), axis, end: 0 }
    }

    /// Only a float leaf has a part.
    fn next(&mut self, leaf: &Tensor) -> Option<Tensor> {
        leaf.dtype().is_float().then(|| {
            self.end += leaf.len();
            self.whole.slice(self.axis, self.end - leaf.len()..self.end)
        })
    }
}

/// The second derivatives of a scalar function, of shape `[..at, ..at]`.
///
/// # Errors
///
/// Those of [`grad`](crate::grad).
pub fn hessian(f: impl FnOnce(&Tensor) -> Result<Tensor>, at: &Tensor) -> Result<Tensor> {
    jacobian(|x| grad_for("hessian", f, x), at)
}

/// [`hessian`] for a tree: for each leaf, by its path, its blocks with every leaf.
///
/// # Errors
///
/// Those of [`grad`](crate::grad) and [`jacobian`].
pub fn tree_hessian<X: Tree>(
    f: impl FnOnce(&X) -> Result<Tensor>,
    at: &X,
) -> Result<BTreeMap<String, X>> {
    tree_jacobian(|x| grad_for("tree_hessian", f, x), at, Sweep::default())
}

/// The Hessian of a scalar function times a vector, for a few times the cost of a gradient.
///
/// # Errors
///
/// Those of [`grad`](crate::grad) and [`jvp`](crate::jvp).
pub fn hvp<X: Tree>(f: impl FnOnce(&X) -> Result<Tensor>, at: &X, vector: &X) -> Result<X> {
    Ok(jvp_for("hvp", |x| grad_for("hvp", f, x), at, vector)?.1)
}
