//! What the gradient of a solve keeps. It is one test, since the counts are the whole process's.

use std::alloc::System;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use luxel::prelude::*;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

static PEAK: AtomicUsize = AtomicUsize::new(0);

const STATE: usize = 10_000;

fn live_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

/// The most memory in use at any call of the vector field, forwards or backwards, in states.
fn peak_states(solver: Solver, steps: usize) -> Result<usize> {
    let gauge = custom_linear(|y: &Tensor| Ok(noted(y)), |dy: &Tensor| Ok(noted(dy)))
        .output_like(|y| Ok(y.clone()));
    let ode = Ode::new(solver, move |_, y: &Tensor, k: &Tensor| Ok(k * gauge.call(y)?.sin()));
    luxel::release_cached_memory();
    let (y, before) = (Rng::new(0).normal([STATE]), live_bytes());
    PEAK.store(0, Relaxed);
    grad(
        |k| Ok(ode.solve_final(&y, k, [0.0, 0.001 * steps as f64])?.sum(..)),
        &Tensor::from(1_f32),
    )?;
    Ok((PEAK.load(Relaxed) - before) / (4 * STATE))
}

fn noted(x: &Tensor) -> Tensor {
    PEAK.fetch_max(live_bytes(), Relaxed);
    x.clone()
}

#[test]
fn checkpoints_keep_few_states_and_the_adjoint_none() -> Result<()> {
    let solver = Solver::fixed(Rk4, 0.001);
    let growth = |solver: Solver| {
        Result::<_>::Ok(peak_states(solver.clone(), 400)?.saturating_sub(peak_states(solver, 100)?))
    };
    let all = [
        growth(solver.clone())?,
        growth(solver.clone().checkpoint_every(20))?,
        growth(solver.adjoint())?,
    ];
    assert!(
        all[0] >= 300 && all[1] <= 45 && all[2] <= 1,
        "300 more steps took {all:?} more states"
    );
    Ok(())
}
