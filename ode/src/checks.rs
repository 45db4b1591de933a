//! What a solve asks of its state and its times.

use luxel_core::extend::ensure;
use luxel_core::{DType, Result, Tensor, Tree};
use luxel_device_utils::Transfer;

/// Gives the state's first leaf.
pub fn check_state(y: &impl Tree) -> Result<Tensor> {
    let leaves = y.named_leaves();
    ensure!(!leaves.is_empty(), Structure, "the state holds no tensor");
    let first = &leaves[0].1;
    for (path, leaf) in &leaves {
        let name = if path.is_empty() { "the tensor".to_owned() } else { format!("{path:?}") };
        ensure!(
            leaf.dtype().is_float() && !leaf.dtype().is_half() && leaf.dtype() == first.dtype(),
            DType,
            "a state must be all f32 or all f64, but {name} is {} {:?}",
            leaf.dtype(),
            leaf.shape()
        );
        let devices = [first.device(), leaf.device()];
        ensure!(
            devices[0] == devices[1],
            Device,
            "the state is on both {} and {}",
            devices[0],
            devices[1]
        );
    }
    Ok(first.clone())
}

pub fn check_times(times: &[f64]) -> Result<()> {
    let (Some(first), Some(last)) = (times.first(), times.last()) else {
        return check_count(0);
    };
    let span = last - first;
    ensure!(span.is_finite(), Config, "the times must be finite, but go from {first} to {last}");
    for (index, pair) in times.windows(2).enumerate() {
        let is_in_order = if span < 0.0 { pair[0] >= pair[1] } else { pair[0] <= pair[1] };
        ensure!(
            is_in_order,
            Config,
            "the times must all rise or all fall, but {} at position {} follows {}",
            pair[1],
            index + 1,
            pair[0]
        );
    }
    Ok(())
}

fn check_count(times: usize) -> Result<()> {
    ensure!(times > 0, Config, "there must be at least one time, that of the initial state");
    Ok(())
}

/// The times in `f64` on the state's device, with the last one in place of the NaN at their end.
pub fn unpadded(times: &Tensor, state: &Tensor) -> Result<Tensor> {
    ensure!(
        times.rank() == 1 && times.dtype().is_float(),
        Shape,
        "the times must be a vector of floats, got {} {:?}; use vmap to give each member its own",
        times.dtype(),
        times.shape()
    );
    check_count(times.len())?;
    let times = times.cast(DType::F64).to_device(&state.device())?;
    let (is_padding, first) = (times.is_nan(), times.at(0, 0));
    let known = is_padding.select(&first, &times);
    let last = known.max(..).greater(&first).select(known.max(..), known.min(..));
    let has_hole = (is_padding.slice(0, ..times.len() - 1) & !is_padding.slice(0, 1..)).any(..);
    Ok((is_padding & !has_hole).select(last, times))
}
