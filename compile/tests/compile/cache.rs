//! When a function is traced again, and what a plan keeps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use luxel_ad::*;
use luxel_compile::compile;
use luxel_core::{DType, ErrorKind, Mode, Result, State, Tensor, Tree};

use crate::{assert_close, doubles, network, weights};

#[test]
fn the_cache_is_keyed_by_shapes_types_and_structure_and_is_bounded() -> Result<()> {
    #[derive(Clone, Tree)]
    struct Input {
        x: Option<Tensor>,
        st: State,
        #[tree(skip)]
        power: u8,
    }
    let f = compile(|Input { x, st, power }| {
        let x = x.clone().unwrap_or(Tensor::from(5.0));
        Ok(x.pow(f64::from(*power)) + f64::from(st.mode() == Mode::Test))
    });
    let f = f.capacity(5);
    let base = Input { x: Some(Tensor::from(2.0)), st: State::new(), power: 2 };
    let with = |x: Option<Tensor>| Input { x, ..base.clone() };
    let cases = [
        (base.clone(), 4.0),
        (Input { power: 3, ..base.clone() }, 8.0),
        (Input { st: State::new().with_mode(Mode::Test), ..base.clone() }, 5.0),
        (with(None), 25.0),
        (with(Some(Tensor::from(3.0_f32))), 9.0),
    ];
    for (input, expected) in cases.iter().chain(&cases) {
        assert_eq!(f.call(input)?.item()?, *expected);
    }
    assert_eq!(f.plan(&with(Some(Tensor::from(7.0))))?.traces(), 5);
    assert_eq!(f.plan(&with(Some(Tensor::from([7.0]))))?.traces(), 6);
    assert_eq!(
        [f.plan(&base)?.traces(), f.plan(&cases[1].0)?.traces()],
        [6, 7],
        "the oldest was dropped"
    );
    Ok(())
}

#[test]
fn a_failed_trace_leaves_nothing_behind() -> Result<()> {
    let fails = Arc::new(AtomicBool::new(true));
    let flag = fails.clone();
    let f = compile(move |x: &Tensor| Ok(if flag.load(Relaxed) { x * x.item()? } else { x + 1.0 }));
    let error = f.call(&Tensor::from(2.0)).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Transform && error.to_string().contains("Trainer::eager"),
        "{error}"
    );
    fails.store(false, Relaxed);
    assert_eq!(f.call(&Tensor::from(2.0))?.item()?, 3.0);
    Ok(())
}

#[test]
fn the_derivatives_of_a_compiled_function_are_traced_once() -> Result<()> {
    let rules_run = Arc::new(AtomicUsize::new(0));
    let counter = rules_run.clone();
    let sine = custom_jvp(
        |x: &Tensor| Ok(x.sin()),
        move |x, _, dx| {
            counter.fetch_add(1, Relaxed);
            Ok(dx * x.cos())
        },
    );
    let f = compile(move |x| sine.call(x));
    // The number of steps depends on the values, as in an adaptive solver.
    let solve = |x: &Tensor| {
        let mut x = x.clone();
        while x.item()? > 0.3 {
            x = f.call(&x)?;
        }
        Ok(x)
    };
    for x in [1.0, 0.5].map(Tensor::from) {
        assert_close(&grad(solve, &x)?, &jvp(solve, &x, &x.ones_like())?.1);
    }
    let after_first = rules_run.load(Relaxed);
    grad(solve, &Tensor::from(1.5))?;
    jvp(solve, &Tensor::from(1.5), &Tensor::from(1.0))?;
    assert!(after_first < 5 && rules_run.load(Relaxed) == after_first);
    Ok(())
}

#[test]
fn a_captured_weight_is_one_constant_in_a_call_and_its_derivative() {
    let (w, x) = (weights(20), doubles().normal([300, 2]));
    let inner = compile(move |x: &Tensor| Ok(network(&w, x)));
    let outer = compile(move |x: &Tensor| grad(|x| Ok(inner.call(x)?.max(..)), x));
    let plan = outer.plan(&x).unwrap();
    assert_eq!(plan.captured_bytes(), 8 * weights(20).iter().map(Tensor::len).sum::<usize>());
    let rows_with_gradient = outer.call(&x).unwrap().abs().max(1).greater(0.0).cast(DType::F64);
    assert_eq!(rows_with_gradient.sum(..).item().unwrap(), 1.0);
}
