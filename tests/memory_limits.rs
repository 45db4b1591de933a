//! What is kept between calls, and what happens when memory runs out. The tests take turns, since
//! the allocator and the budget are the whole process's.

use std::alloc::System;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cap::Cap;
use luxel::prelude::*;
use luxel::{cached_bytes, release_cached_memory, set_cache_budget, template};

#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

const MIB: usize = 1 << 20;

/// One test's turn, which begins with nothing cached. A test makes no tensor outside its turn: that
/// would count against another test's limit, or be taken for part of its starting point.
struct Turn {
    start: usize,
    _guard: MutexGuard<'static, ()>,
}

impl Turn {
    fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let guard = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        set_cache_budget(None);
        release_cached_memory();
        Self { start: ALLOCATOR.allocated(), _guard: guard }
    }

    fn held(&self) -> usize {
        ALLOCATOR.allocated().saturating_sub(self.start)
    }

    /// Runs a function with this many bytes for the whole turn. A panic gives its message.
    fn within<R>(&self, bytes: usize, function: impl FnOnce() -> R) -> Result<R, String> {
        ALLOCATOR.set_limit(self.start + bytes).unwrap();
        // Printing a backtrace can take more memory than is left.
        let hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(|_| {}));
        let outcome = catch_unwind(AssertUnwindSafe(function));
        std::panic::set_hook(hook);
        ALLOCATOR.set_limit(usize::MAX).unwrap();
        outcome.map_err(|payload| payload.downcast_ref::<String>().cloned().unwrap_or_default())
    }
}

/// Batch statistics keep it from being tiled, so its scratch grows with the batch.
fn normalised_trainer() -> Trainer<(Tensor, Tensor)> {
    let block = |_| chain![Dense::new(32, 32), BatchNorm::new(32).activation(Tanh)];
    let model: Chain = (0..4).map(block).collect();
    let (ps, st) = model.setup(&mut Rng::new(0));
    Trainer::new(model, ps, st, Adam::new(1e-3), supervised(mse))
}

fn rows(x: &Tensor, count: usize) -> (Tensor, Tensor) {
    (x.slice(0, ..count), x.slice(0, ..count))
}

#[test]
fn plans_share_their_scratch_and_give_it_back() -> Result<()> {
    let turn = Turn::take();
    let (mut trainer, x) = (normalised_trainer(), Rng::new(1).normal([16_000, 32]));
    let data = turn.held();
    trainer.step(&rows(&x, 16_000))?;
    let one = turn.held();
    for count in [15_999, 15_998, 15_000, 14_000, 13_000, 12_000, 15_997] {
        trainer.step(&rows(&x, count))?;
        // Idle plans keep 32 MiB of scratch, and freed buffers double the peak.
        let held = turn.held();
        assert!(held < 2 * (one + 32 * MIB), "{held} bytes, where one step takes {one}");
    }
    release_cached_memory();
    let left = turn.held() - data;
    assert!(left < one / 20, "{left} bytes are left of {one}");
    trainer.step(&rows(&x, 15_997))?;
    assert_eq!(trainer.plan(&rows(&x, 15_997))?.traces(), 8, "the last plan is kept");
    Ok(())
}

#[test]
fn a_failed_allocation_reclaims_idle_plans() -> Result<()> {
    let turn = Turn::take();
    let (mut trainer, x) = (normalised_trainer(), Rng::new(1).normal([12_000, 32]));
    trainer.step(&rows(&x, 12_000))?;
    let one = turn.held();
    let large = turn.within(one + 4 * MIB, || Rng::new(0).uniform([one / 8]).len());
    assert_eq!(large, Ok(one / 8));
    turn.within(one + 4 * MIB, || trainer.step(&rows(&x, 11_000))).unwrap().map(drop)
}

#[test]
fn a_budget_bounds_the_caches_and_changes_no_result() -> Result<()> {
    let turn = Turn::take();
    let x = Rng::new(1).normal([30, 60, 4]);
    let losses = |budget: Option<usize>| {
        set_cache_budget(budget);
        let model = Recurrent::new(Cell::lstm(4, 16));
        let (ps, st) = model.setup(&mut Rng::new(0));
        let energy = |net: &Bound, x: &Tensor| Ok(net.call(x)?.square().mean(..));
        let mut trainer = Trainer::new(model, ps, st, Adam::new(1e-3), energy);
        let step = |steps: usize| trainer.step(&x.slice(1, ..steps))?.item();
        let losses = (20..30).chain(20..23).map(step).collect::<Result<Vec<_>>>()?;
        Result::<_>::Ok((losses, cached_bytes(), turn.held()))
    };
    let (unbounded, cached, held) = losses(None)?;
    assert!((2 * held / 3..3 * held / 2).contains(&cached), "{cached} bytes counted of {held}");
    let budget = held / 3;
    let (bounded, cached, held) = losses(Some(budget))?;
    assert!(cached <= budget && held < 3 * budget / 2, "{cached} and {held} of {budget}");
    assert_eq!(bounded, unbounded);
    Ok(())
}

#[test]
fn constants_of_one_shape_count_against_the_budget() -> Result<()> {
    let turn = Turn::take();
    set_cache_budget(Some(8 * MIB));
    let running_sums = compile(|x: &Tensor| Ok(Tensor::ones([x.len(); 2], F64).tril(0).matmul(x)));
    for len in 500..520 {
        let sums = running_sums.call(&Tensor::ones([len], F64))?;
        assert_eq!(sums.at(0, len - 1).item()?, len as f64);
    }
    assert!(turn.held() < 12 * MIB, "{} bytes", turn.held());
    Ok(())
}

#[test]
fn plans_share_the_weights_and_count_their_copies() -> Result<()> {
    let turn = Turn::take();
    // The second layer's weight is computed anew by each trace.
    let block = |_| chain![Dense::new(576, 192), WeightNorm::new(Dense::new(192, 576))];
    let model: Chain = (0..4).map(block).collect();
    let (ps, st) = model.setup(&mut Rng::new(0));
    let (predictor, weights) = (Predictor::new(model, &ps, &st)?, 4 * ps.element_count());
    let plan = predictor.plan(&Tensor::ones([1, 576], F32))?;
    assert!(plan.peak_bytes() >= weights * 9 / 10, "{plan:?}");
    assert!((weights * 9 / 10..=weights).contains(&plan.captured_bytes()), "{plan:?}");
    release_cached_memory();
    let before = turn.held();
    for shape in [&[1, 1, 576][..], &[2, 576], &[3, 576], &[1, 2, 576], &[2, 2, 576]] {
        predictor.call(&Tensor::ones(shape, F32))?;
    }
    assert!(turn.held() < before + weights, "{before} bytes grew to {}", turn.held());
    Ok(())
}

#[test]
fn loading_a_model_holds_its_weights_once() -> Result<()> {
    let turn = Turn::take();
    let inits = [Init::orthogonal(), Init::truncated_normal(0.0, 1.0, -2.0, 2.0)];
    let [first, second] = inits.map(|init| Dense::new(1000, 1000).weight_init(init));
    let model = chain![first, SpectralNorm::new(second), WeightNorm::new(Dense::new(1000, 1000))];
    let (ps, st) = turn.within(MIB, || template(&model, &mut Rng::new(0))).unwrap();
    turn.within(MIB, || ps.to_float(F64).map(drop)).unwrap()?;
    let (folder, weights) = (tempfile::tempdir()?, 4 * ps.element_count());
    let path = folder.path().join("model.safetensors");
    let ones = (ps.clone(), st.clone()).map_leaves(Tensor::ones_like);
    luxel::io::safetensors::save_model(&path, &ones.0, &ones.1)?;
    let load = || {
        let (ps, st) = luxel::io::safetensors::load_model(&path, &ps, &st)?;
        Predictor::new(model, &ps, &st).map(|_| ps)
    };
    assert_eq!(turn.within(weights * 13 / 10, load).unwrap()?.leaves(), ones.0.leaves());
    Ok(())
}

#[test]
fn a_draw_needs_little_more_than_its_result() {
    const SHAPE: [usize; 2] = [2000, 1000];
    let draws: [fn(&mut Rng) -> Tensor; 6] = [
        |rng| rng.normal(SHAPE),
        |rng| rng.bernoulli(SHAPE, 0.3),
        |rng| rng.rademacher(SHAPE),
        |rng| Init::normal(1.0, 0.02).sample(rng, SHAPE),
        |rng| Init::kaiming_uniform().sample(rng, SHAPE),
        |rng| Init::glorot_normal().sample(rng, SHAPE),
    ];
    for draw in draws {
        let turn = Turn::take();
        let bytes = SHAPE[0] * SHAPE[1] * draw(&mut Rng::new(0)).dtype().size();
        release_cached_memory();
        let outcome = turn.within(bytes * 3 / 2, || draw(&mut Rng::new(0)).len());
        assert_eq!(outcome, Ok(SHAPE[0] * SHAPE[1]));
    }
}

#[test]
fn running_out_of_memory_names_the_size() {
    let operations: [fn(); 7] = [
        || drop(Tensor::ones([(1 << 21) + 15], F32).rfft(1)),
        || drop(Tensor::ones([1 << 22], F32).rfft(1)),
        || drop(Tensor::ones([1 << 20, 2], F32).irfft([(1 << 21) - 1])),
        || {
            let (pool, x) = (MeanPool::new([1 << 23]), Tensor::ones([1, 1, 1 << 23], F32));
            drop(pool.apply(&x, &Params::new(), &State::new()).unwrap());
        },
        || drop(Tensor::ones([1 << 28, 2], F32).unstack(0)),
        || drop(Tensor::ones([1 << 28, 2], F32).chunks(0, 2)),
        || drop((Tensor::ones([1 << 28], F32),).unstack_trees().unwrap()),
    ];
    for operation in operations {
        let message = Turn::take().within(48 * MIB, operation).unwrap_err();
        assert!(message.contains("cannot allocate") && message.contains("bytes"), "{message}");
    }
}
