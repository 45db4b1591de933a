//! Takes the results that need no tangent out of a linear map's loops.
//!
//! One loop in a derivative rule may give both a slope and a tangent. A recording counts all its results as
//! linear, so their product could not be transposed. The slope therefore gets a loop of its own.

use std::sync::Arc;

use luxel_compile::compile;
use luxel_core::internal::{Recording, Results, Scan};
use luxel_core::{Result, Tensor};

use super::builder::apply_scan;
use crate::rules::flagged;

/// The same map, in which only what depends on the inputs is recorded. It is `None` if that holds already.
pub fn with_constants_apart(linear: &Recording) -> Result<Option<Recording>> {
    if !reads_a_constant_result(linear)? {
        return Ok(None);
    }
    let replay = |dx: &[Tensor]| {
        let dx = dx.iter().map(|dx| Some((dx.clone(), true)));
        let dy = linear.forward(dx, |operation, x| {
            let (x, is_linear): (Vec<_>, Vec<_>) = (x.iter().zip(operation.inputs))
                .map(|(new, old)| new.clone().unwrap_or_else(|| (old.clone(), false)))
                .unzip();
            let is_any_linear = is_linear.contains(&true);
            let y = operation.op.apply(&Vec::from_iter(&x))?;
            let mut y: Results<_> = y.into_iter().map(|y| Some((y, is_any_linear))).collect();
            if let Some(scan) = operation.op.scan().filter(|_| is_any_linear) {
                for (output, constant) in constant_results(scan, &x, &is_linear)? {
                    y[output] = Some((constant, false));
                }
            }
            Ok(y)
        })?;
        Ok((dy.into_iter().zip(linear.outputs()))
            .map(|(new, old)| new.map_or_else(|| old.clone(), |(dy, _)| dy))
            .collect())
    };
    Recording::trace(linear.inputs(), replay).map(Some)
}

fn reads_a_constant_result(linear: &Recording) -> Result<bool> {
    if !linear.operations().any(|operation| operation.op.scan().is_some()) {
        return Ok(false);
    }
    let mut reads_one = false;
    linear.forward(linear.inputs().iter().map(|_| Some(true)), |operation, is_linear| {
        reads_one |= is_linear.contains(&Some(false));
        let Some(scan) = operation.op.scan() else {
            return Ok(operation.results.iter().map(|_| Some(true)).collect());
        };
        let results =
            scan.dependent_results(&Vec::from_iter(is_linear.iter().map(Option::is_some)));
        Ok(results.into_iter().map(Some).collect())
    })?;
    Ok(reads_one)
}

/// The results that depend on no linear argument, with their positions.
fn constant_results(
    scan: &Arc<Scan>,
    x: &[Tensor],
    is_linear: &[bool],
) -> Result<Vec<(usize, Tensor)>> {
    let is_linear_result = scan.dependent_results(is_linear);
    if !is_linear_result.contains(&false) {
        return Ok(Vec::new());
    }
    let outputs: Vec<_> = (0..scan.yields.len()).filter(|&i| !is_linear_result[i]).collect();
    let known =
        |(x, &is_linear): (&Tensor, &bool)| if is_linear { x.zeros_like() } else { x.clone() };
    // Compiling drops the tangents' part, which may have no forward mode.
    let scan = scan.clone();
    let constants = compile(move |x: &Vec<Tensor>| {
        Ok(flagged(&apply_scan(&scan, x)?, &is_linear_result, false).cloned().collect::<Vec<_>>())
    });
    Ok(outputs
        .into_iter()
        .zip(constants.call(&x.iter().zip(is_linear).map(known).collect())?)
        .collect())
}
