//! The group `linalg`.

use luxel::prelude::*;

use crate::call::{Call, missing};
use crate::case::Named;

pub fn apply(call: Call, inputs: &Named) -> Result<Tensor> {
    let [x, a, b] = ["x", "a", "b"].map(|name| move || &inputs[name]);
    match call.op() {
        "solve" => a().solve(b()),
        "solve_triangular" => {
            let triangle = match (call.flag("upper"), call.flag("unit_diagonal")) {
                (false, false) => Triangle::Lower,
                (true, false) => Triangle::Upper,
                (false, true) => Triangle::UnitLower,
                (true, true) => Triangle::UnitUpper,
            };
            a().solve_triangular(b(), triangle)
        }
        "inverse" => a().inverse(),
        "cholesky" => a().cholesky(),
        "logdet" => a().log_abs_det(),
        "rfft" => Ok(x().rfft(call.size("ndim"))),
        "irfft" => Ok(x().irfft(call.sizes("shape"))),
        other => Err(missing(format_args!("the operation {other}"))),
    }
}
