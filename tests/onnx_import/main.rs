//! Importing ONNX. The checks against ONNX's node tests and ONNX Runtime need Python, and are in `tests/export`.

mod control;
mod damage;
mod external;
mod graphs;
mod layer;
mod operators;
mod pytorch;
mod refusals;

use luxel::prelude::*;

/// The CPU, unless `LUXEL_DEVICE` names another.
fn device() -> Device {
    std::env::var("LUXEL_DEVICE").map_or(Device::Cpu, |name| name.parse().expect("LUXEL_DEVICE"))
}

/// The output of a model with its own weights, in the precision of the input.
fn run(model: &luxel::export::OnnxModel, x: &Tensor) -> Result<Tensor> {
    let dtype = if x.dtype().is_float() { x.dtype() } else { model.dtype() };
    let (ps, st) = model.setup(&mut Rng::new(0).with_dtype(dtype));
    Ok(model.apply(x, &ps.to_device(&x.device())?, &st)?.0)
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let Err(error) = result else { panic!("expected an error with {words:?}") };
    assert!(error.to_string().contains(words), "expected {words:?} in: {error}");
}
