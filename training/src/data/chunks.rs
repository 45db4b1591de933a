//! Working through many samples a few at a time, in bounded memory.

use luxel_core::internal::{TensorInternals, batch_len, check_same_leaves, counted};
use luxel_core::{DType, Result, Tensor, Tree, concat, ensure};

/// Views of at most `size` samples, with their numbers. No samples make one empty chunk.
fn chunks<T: Tree>(data: &T, size: usize) -> Result<impl Iterator<Item = (T, usize)>> {
    ensure!(size > 0, Config, "the size of a chunk must be at least 1");
    let samples = batch_len(data).map_err(|error| error.during("cutting into chunks"))?;
    Ok((0..samples.max(1)).step_by(size).map(move |start| {
        let len = size.min(samples - start);
        (data.map_leaves(|leaf| leaf.slice(0, start..start + len)), len)
    }))
}

/// Applies a function of separate samples to `size` of them at a time, and joins the results.
///
/// ```
/// use luxel_core::Tensor;
///
/// let squares = luxel_training::map_chunks(&Tensor::arange(5), 2, |x| Ok(x * x))?;
/// assert_eq!(squares, Tensor::from([0_i64, 1, 4, 9, 16]));
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of `f`, a size of zero, first axes that are not equally long, and results that do not have
/// one row for each sample or differ in anything else.
pub fn map_chunks<X: Tree, Y: Tree>(
    data: &X,
    size: usize,
    mut f: impl FnMut(&X) -> Result<Y>,
) -> Result<Y> {
    let without_rows = |y: &Y| y.map_leaves(|leaf| leaf.slice(0, ..0)).named_leaves();
    let mut results = Vec::new();
    for (chunk, len) in chunks(data, size)? {
        let y = f(&chunk)?;
        let rows = batch_len(&y).map_err(|error| error.during("the result for a chunk"))?;
        ensure!(
            rows == len,
            Shape,
            "a chunk of {} gave a result for {rows}",
            counted(len, "sample")
        );
        let first = results.first().unwrap_or(&y);
        check_same_leaves(
            ("the first chunk's result", &without_rows(first)),
            ("a later one", &without_rows(&y)),
        )?;
        results.push(y);
    }
    let leaves: Vec<_> = results.iter().map(Tree::leaves).collect();
    Ok(results[0].with_leaves(
        (0..leaves[0].len()).map(|leaf| concat(leaves.iter().map(|all| &all[leaf]), 0)),
    ))
}

/// Applies a function that gives means over samples, such as a loss and its gradient, to `size` of
/// them at a time. Floats are averaged with the chunks' sizes as weights, and integers are added.
///
/// # Errors
///
/// Those of `f`, a size of zero, first axes that are not equally long, and results that differ in a
/// path, a shape or a type.
pub fn mean_over_chunks<X: Tree, Y: Tree>(
    data: &X,
    size: usize,
    mut f: impl FnMut(&X) -> Result<Y>,
) -> Result<Y> {
    // The mean is in `f32` or wider, since in half precision a late chunk would not move it.
    let (mut state, mut seen) = (None::<(Y, Y)>, 0);
    for (chunk, len) in chunks(data, size)? {
        let y = f(&chunk)?;
        seen += len;
        let share = len as f64 / seen as f64;
        let merge = |old: &Tensor, new: &Tensor| match old.dtype() {
            dtype if dtype.is_float() => (1.0 - share) * old + share * new,
            DType::I64 => old + new,
            _ => new.clone(),
        };
        let wide = y.map_leaves(Tensor::widened);
        state = Some(match state {
            Some((last, mean)) => {
                (last.zip_leaves(&y, |_, new| new.clone())?, mean.zip_leaves(&wide, merge)?)
            }
            None => (y, wide),
        });
    }
    let (last, mean) = state.expect("there is always a chunk");
    let types = last.leaves().into_iter().map(|leaf| leaf.dtype());
    Ok(mean.with_leaves(mean.leaves().iter().zip(types).map(|(leaf, dtype)| leaf.cast(dtype))))
}
