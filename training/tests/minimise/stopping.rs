//! Reasons to stop, and errors.

use luxel_core::{Error, ErrorKind};

use super::*;

type Map = fn(&Tensor) -> Tensor;

#[test]
fn a_start_at_the_minimum_takes_no_step() -> Result<()> {
    for mut minimiser in each_method(Tensor::from([1.0, 1.0]), rosenbrock) {
        assert_eq!(
            minimiser.step(&())?.to_string(),
            "loss 0.000e0, gradient norm 0.000e0, steps 0, evaluations 1: the gradient is within the tolerance"
        );
    }
    Ok(())
}

#[test]
fn limits_callbacks_and_tolerances_are_reported() -> Result<()> {
    for mut minimiser in each_method(Tensor::from([-1.0, 1.0]), rosenbrock) {
        let report = minimiser.step(&())?;
        assert_eq!((report.reason, report.steps), (None, 1));
        let report = minimiser.run(&(), 3)?;
        assert_eq!((report.reason, report.steps), (Some(StopReason::MaxSteps), 3));
        let report = minimiser.run_until(&(), 9, |report, _| Ok(report.steps == 2))?;
        assert_eq!((report.reason, report.steps), (Some(StopReason::Callback), 2));

        let (loss, gradient) = rosenbrock_and_gradient(minimiser.params())?;
        assert_near(&loss, &[report.loss], 1e-12);
        assert_near(&gradient.norm(..), &[report.gradient_norm], 1e-12);

        let report = minimiser.gradient_tolerance(0.1).run(&(), 100)?;
        assert_eq!(report.reason, Some(StopReason::Converged));
        assert!((1e-6..=0.1).contains(&report.gradient_norm), "{report}");
    }
    Ok(())
}

#[test]
fn an_unbounded_loss_is_reported_and_leaves_finite_parameters() -> Result<()> {
    let losses: [Map; 3] = [|x| -x, |x| -x.square(), |x| -x.exp()];
    for dtype in [DType::F32, DType::F64] {
        for (case, f) in losses.into_iter().enumerate() {
            let loss = move |x: &Tensor, (): &()| Ok(f(x).sum(..));
            for mut minimiser in each_method(Tensor::from([1.0, 2.0]).cast(dtype), loss) {
                let report = minimiser.run(&(), 100)?;
                assert_eq!(report.reason, Some(StopReason::Unbounded), "{case}, {dtype}: {report}");
                assert_near(minimiser.params(), &[1.0, 2.0], 0.0);
            }
        }
    }
    Ok(())
}

#[test]
fn a_valley_that_falls_for_ever_is_not_taken_for_a_minimum() -> Result<()> {
    let loss = |[x, y]: &[Tensor; 2], (): &()| Ok(x.square() - y);
    for mut minimiser in each_method([1.0, 0.0].map(Tensor::from), loss) {
        let report = minimiser.run(&(), 200)?;
        assert_ne!(report.reason, Some(StopReason::Converged));
        assert!(report.loss.is_finite() && report.loss < -1e3, "{report}");
    }
    Ok(())
}

#[test]
fn a_wrong_gradient_makes_no_progress() -> Result<()> {
    let loss = |x: &Tensor, (): &()| Ok(2.0 * x.square().stop_gradient() - x.square());
    for mut minimiser in each_method(Tensor::from(3.0), loss) {
        assert_eq!(minimiser.run(&(), 100)?.reason, Some(StopReason::NoProgress));
        assert_eq!(minimiser.params().item()?, 3.0);
    }
    Ok(())
}

#[test]
fn a_kink_or_the_edge_of_the_domain_ends_the_run_there() -> Result<()> {
    let losses: [Map; 2] =
        [|x| (x - 0.3).maximum(0.6 - 2.0 * x), |x| x.greater(0.3).select(x, f64::NAN)];
    for f in losses {
        for mut minimiser in each_method(Tensor::from(3.0), move |x, ()| Ok(f(x))) {
            let report = minimiser.run(&(), 500)?;
            assert_eq!(report.reason, Some(StopReason::NoProgress), "{report}");
            assert_near(minimiser.params(), &[0.3], 1e-6);
        }
    }
    Ok(())
}

#[test]
fn an_error_keeps_the_last_step_and_the_run_can_go_on() -> Result<()> {
    let fenced = |x: &Tensor, fence: &Tensor| {
        if x.at(0, 0).item()? > fence.item()? {
            return Err(Error::new(ErrorKind::Index, "past the fence"));
        }
        rosenbrock(x, &())
    };
    for minimiser in each_method(Tensor::from([-1.0, 1.0]), fenced) {
        let (mut minimiser, mut last) = (minimiser.eager(), None);
        let mut unbroken = minimiser.clone();
        let outcome = minimiser.run_until(&Tensor::from(0.5), 100, |_, x| {
            last = Some(x.clone());
            Ok(false)
        });
        assert_eq!(outcome.unwrap_err().to_string(), "past the fence");
        assert_eq!(Some(minimiser.params()), last.as_ref());
        for minimiser in [&mut minimiser, &mut unbroken] {
            minimiser.run(&Tensor::from(1e9), 100)?;
        }
        assert_eq!(minimiser.leaves(), unbroken.leaves());
    }
    Ok(())
}

#[test]
fn a_bad_start_is_named() {
    for (x, fault) in [
        (f64::NAN, "\"1\" is NaN"),
        (-1.0, "the loss is NaN"),
        (0.0, "the gradient of \"1\" is infinite"),
    ] {
        let loss = |[a, b]: &[Tensor; 2], (): &()| Ok(a + b.sqrt());
        let error = each_method([1.0, x].map(Tensor::from), loss)[0].step(&()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFinite);
        assert_eq!(error.to_string(), format!("at the minimiser's starting point, {fault}"));
    }
}

#[test]
fn a_dense_matrix_that_is_too_large_is_refused_naming_lbfgs() {
    let new = |n, method| Minimiser::from_loss(Tensor::zeros([n], DType::F32), method, rosenbrock);
    let unlimited = Bfgs::new().memory_limit(usize::MAX);
    for (n, method) in
        [(16_384, Bfgs::new()), (5, Bfgs::new().memory_limit(119)), (1 << 30, unlimited)]
    {
        let error = new(n, method).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Memory);
        assert!(error.to_string().contains("use L-BFGS"), "{error}");
    }
    assert!(new(5, Bfgs::new().memory_limit(120)).is_ok());
}

#[test]
fn impossible_options_and_losses_are_errors() -> Result<()> {
    let x = Tensor::from([0.0, 0.0]);
    let new = |x: &Tensor, history| {
        Minimiser::from_loss(x.clone(), Lbfgs::new().history(history), rosenbrock)
    };
    assert_eq!(new(&x, 0).unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(new(&x, usize::MAX).unwrap_err().kind(), ErrorKind::Memory);
    assert_eq!(new(&x.cast(DType::I64), 1).unwrap_err().kind(), ErrorKind::Config);
    for tolerance in [-1.0, f64::NAN] {
        let error = new(&x, 1)?.gradient_tolerance(tolerance).step(&()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
    }
    let losses: [(Map, _); 2] =
        [(Tensor::square, ErrorKind::Shape), (|_| Tensor::from(1.0), ErrorKind::Transform)];
    for (f, kind) in losses {
        let mut minimiser = Minimiser::from_loss(x.clone(), Bfgs::new(), move |x, ()| Ok(f(x)))?;
        assert_eq!(minimiser.step(&()).unwrap_err().kind(), kind);
    }
    Ok(())
}
