//! Trees of parameters and of data, and the minimiser as a tree.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use luxel_core::Params;

use super::*;

#[test]
fn frozen_and_integer_leaves_stay_and_tied_ones_count_once() -> Result<()> {
    let mut ps = Params::default();
    for name in ["a", "alias", "frozen"] {
        ps.insert(name, Tensor::from(1.0));
    }
    ps.insert("single", Tensor::from(0_f32));
    ps.tie("a", "alias")?;
    ps.freeze("frozen")?;
    let loss = |(ps, count): &(Params, Tensor), (): &()| {
        let sum = &ps["a"] + &ps["alias"] + &ps["frozen"] - count.cast(DType::F64);
        Ok(sum.square() + (ps["single"].cast(DType::F64) - &ps["a"]).square())
    };
    // This is room for two parameters and no more.
    let method = Bfgs::ss_broyden().memory_limit(24);
    let mut minimiser = Minimiser::from_loss((ps, Tensor::from(7_i64)), method, loss)?;
    minimiser.run(&(), 50)?;
    let (ps, count) = minimiser.params();
    for name in ["a", "alias", "single"] {
        assert_near(&ps[name], &[3.0], 1e-6);
    }
    assert_eq!((&ps["frozen"], count), (&Tensor::from(1.0), &Tensor::from(7_i64)));
    assert_eq!(ps["single"].dtype(), DType::F32);
    Ok(())
}

#[test]
fn new_data_is_noticed_and_keeps_the_plan_and_the_curvature() -> Result<()> {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = traces.clone();
    let loss = move |x: &Tensor, centre: &Tensor| {
        counter.fetch_add(1, Ordering::Relaxed);
        Ok((Tensor::from([1.0, 30.0, 900.0]) * (x - centre).square()).sum(..))
    };
    let start = Tensor::from([0.0, 0.0, 0.0]);
    let mut minimiser = Minimiser::from_loss(start, Bfgs::new(), loss.clone())?;
    let centre = Tensor::from([1.0, 1.0, 1.0]);
    minimiser.run(&centre, 100)?;
    assert_eq!(minimiser.run(&centre, 0)?.evaluations, 0);
    assert_eq!(minimiser.run(&Tensor::from([1.0, 1.0, 1.0]), 0)?.evaluations, 0);

    let centre = Tensor::from([2.0, 3.0, 0.0]);
    let report = minimiser.run(&centre, 0)?;
    assert_eq!(report.evaluations, 1);
    assert!((report.loss - 1021.0).abs() < 1e-6, "{report}");
    assert_eq!(traces.load(Ordering::Relaxed), 1);

    let mut fresh = Minimiser::from_loss(minimiser.params().clone(), Bfgs::new(), loss)?;
    let (kept, lost) = (minimiser.run(&centre, 3)?, fresh.run(&centre, 3)?);
    assert!(kept.loss < 1e-3 * lost.loss, "{kept}, against {lost}");
    Ok(())
}

#[test]
fn a_restored_minimiser_takes_the_same_steps_bit_for_bit() -> Result<()> {
    for dtype in [DType::F32, DType::F64] {
        let new = || each_method(Tensor::linspace(-1.0, 0.5, 20, dtype), rosenbrock);
        for (mut minimiser, mut blank) in new().into_iter().zip(new()) {
            minimiser.run(&(), 7)?;
            // What it knows of its own point must not outlive the restoring.
            blank.step(&())?;
            let mut restored = blank.with_named_leaves(minimiser.named_leaves())?;
            assert_eq!(minimiser.run(&(), 10)?.steps, 10);
            for _ in 0..10 {
                restored.step(&())?;
            }
            assert_eq!(restored.named_leaves(), minimiser.named_leaves());
        }
    }
    Ok(())
}

#[test]
fn a_run_in_f32_can_be_finished_in_f64() -> Result<()> {
    for mut minimiser in each_method(Tensor::from([-1_f32, 1.0]), rosenbrock) {
        minimiser.run(&(), 10)?;
        for dtype in [DType::F32, DType::F64] {
            let cast = |x: &Tensor| if x.dtype().is_float() { x.cast(dtype) } else { x.clone() };
            minimiser = minimiser.map_leaves(cast);
            minimiser.step(&())?;
        }
        minimiser.run(&(), 100)?;
        assert_near(minimiser.params(), &[1.0, 1.0], 1e-9);
    }
    Ok(())
}

#[test]
fn a_step_updates_the_dense_matrix_in_place() -> Result<()> {
    let mut minimiser =
        Minimiser::from_loss(Tensor::zeros([40], DType::F64), Bfgs::new(), rosenbrock)?;
    let mut addresses = Vec::new();
    for _ in 0..3 {
        minimiser.step(&())?;
        let matrix = minimiser.leaves().into_iter().max_by_key(Tensor::len).unwrap();
        addresses.push(matrix.as_ndarray::<f64>()?.as_ptr());
    }
    assert_eq!(addresses, [addresses[0]; 3]);
    Ok(())
}
