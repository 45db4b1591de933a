//! The losses and options that have no reference case, their poles, and their errors.

use luxel_ad::{check_derivatives, grad, hessian, vmap};
use luxel_compile::compile;
use luxel_core::{DType, ErrorKind, Result, Tensor, stack};
use luxel_training::{Loss, Reduction, accuracy};

const INF: f64 = f64::INFINITY;

#[track_caller]
fn assert_near(loss: &Loss, got: &Tensor, expected: &[f64], tolerance: f64) {
    let got = got.cast(DType::F64).to_vec::<f64>().unwrap();
    let is_near = got.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(got.len() == expected.len() && is_near, "{loss:?}: {got:?} is not {expected:?}");
}

fn in_f32(x: &Tensor) -> Tensor {
    if x.dtype().is_float() { x.cast(DType::F32) } else { x.clone() }
}

/// The values are PyTorch's: from its own loss where it has one, and from the formula otherwise.
#[test]
fn values_and_derivatives_are_right_eagerly_compiled_and_mapped() -> Result<()> {
    let x = Tensor::from([[0.3, -1.2, 2.0], [1.5, 0.1, -0.4], [-0.7, 0.9, 0.2]]);
    let p = Tensor::from([[0.2, 0.5, 0.3], [0.6, 0.1, 0.3], [0.15, 0.05, 0.8]]);
    let t = Tensor::from([[0.1, 0.7, 0.2], [0.5, 0.25, 0.25], [0.3, 0.3, 0.4]]);
    let signs = Tensor::from([[1.0, -1.0, 1.0], [1.0, 1.0, -1.0], [-1.0, -1.0, 1.0]]);
    let (labels, padded) = (Tensor::from([2_u8, 0, 1]), Tensor::from([2_i64, -100, 1]));
    let (spatial, spatial_labels) = (x.transpose().unsqueeze(0), padded.unsqueeze(0));
    let weighted = || Loss::cross_entropy().class_weights([0.5, 2.0, 3.0]);
    let with_all = || weighted().ignore_index(-100).label_smoothing(0.2);
    let cases = [
        (weighted(), &x, &labels, vec![0.3329723912553]),
        (Loss::cross_entropy().ignore_index(-100), &x, &padded, vec![0.3657030255018]),
        (Loss::cross_entropy().ignore_index(0), &x, &labels, vec![0.3657030255018]),
        (with_all(), &x, &padded, vec![0.4552871125872]),
        (with_all().reduction(Reduction::Sum), &x, &padded, vec![2.276435562936]),
        (
            with_all().reduction(Reduction::None),
            &x,
            &padded,
            vec![1.0412904443694, 0.0, 1.2351451185666],
        ),
        (with_all(), &spatial, &spatial_labels, vec![0.4552871125872]),
        (weighted().label_smoothing(0.2), &x, &t, vec![3.1358285822293]),
        (Loss::cross_entropy().probabilities(), &p, &labels, vec![1.5701769005486]),
        (
            Loss::cross_entropy()
                .probabilities()
                .class_weights([0.5, 2.0, 3.0])
                .ignore_index(-100)
                .label_smoothing(0.2),
            &p,
            &padded,
            vec![1.7153730992645],
        ),
        (Loss::cross_entropy().probabilities(), &p, &t, vec![1.1920355875904]),
        (Loss::binary_cross_entropy().label_smoothing(0.2), &x, &t, vec![0.8946521895894]),
        (Loss::binary_cross_entropy().probabilities(), &p, &t, vec![0.6878025925653]),
        (Loss::focal(0.5), &x, &t, vec![1.5530328457757]),
        (
            Loss::focal(1.5).probabilities().class_weights([0.5, 2.0, 3.0]).ignore_index(-100),
            &p,
            &padded,
            vec![1.5326265682664],
        ),
        (Loss::binary_focal(0.5).label_smoothing(0.2), &x, &t, vec![0.7179461840485]),
        (Loss::binary_focal(2.0).probabilities(), &p, &t, vec![0.3465508195159]),
        (Loss::kl_divergence().probabilities().per_sample(), &p, &t, vec![0.2152224880142]),
        (Loss::msle(1.0), &p, &t, vec![0.0194991834018]),
        (Loss::msle(0.01), &p, &t, vec![0.5644632815622]),
        (Loss::relative_l2(), &x, &t, vec![2.7851341281083]),
        (
            Loss::relative_l2().per_sample().reduction(Reduction::None),
            &x,
            &t,
            vec![3.5720105345952, 1.9629909152447, 2.0291986247836],
        ),
        (Loss::dice(1.0), &p, &t, vec![0.0904255319149]),
        (
            Loss::dice(0.0).per_sample().reduction(Reduction::None),
            &p,
            &t,
            vec![0.0652173913043, 0.0419161676647, 0.2437810945274],
        ),
        (Loss::squared_hinge(), &x, &signs, vec![0.6666666666667]),
        (Loss::contrastive(0.55), &p, &t, vec![0.11725]),
    ];
    for (loss, x, t, expected) in cases {
        let of_pair = loss.clone().into_fn();
        let f = move |(x, t): &(Tensor, Tensor)| of_pair(x, t);
        let pair = (x.clone(), t.clone());
        assert_near(&loss, &f(&pair)?, &expected, 1e-12);
        assert_near(&loss, &f(&(in_f32(x), in_f32(t)))?, &expected, 1e-5);
        assert_near(&loss, &compile(f.clone()).call(&pair)?, &expected, 1e-12);
        let twice = (stack([x, x], 0), stack([t, t], 0));
        assert_near(&loss, &vmap(&f, &twice)?, &expected.repeat(2), 1e-12);
        check_derivatives(&f, &pair, 2).map_err(|error| error.during(format!("{loss:?}")))?;
    }
    Ok(())
}

#[test]
fn values_and_two_derivatives_are_finite_at_the_poles_of_the_formulas() -> Result<()> {
    let row = |a: f64, b: f64| Tensor::from([[a, b]]);
    let (first, label) = (row(1.0, 0.0), Tensor::from([0_i64]));
    let cases = [
        (Loss::cross_entropy(), row(0.0, -INF), &first, 0.0),
        (Loss::cross_entropy().probabilities(), row(1.0, 0.0), &first, 0.0),
        (Loss::cross_entropy().probabilities(), row(1.0, 0.0), &label, 0.0),
        (
            Loss::cross_entropy().class_weights([1.0, 0.0]).label_smoothing(0.5),
            row(0.0, -INF),
            &label,
            0.0,
        ),
        (
            Loss::cross_entropy().ignore_index(0).reduction(Reduction::Sum),
            row(f64::NAN, -INF),
            &label,
            0.0,
        ),
        (Loss::focal(1.5), row(1000.0, -1000.0), &label, 0.0),
        (Loss::focal(0.5), row(0.0, -INF), &first, 0.0),
        (Loss::binary_cross_entropy(), row(INF, -INF), &first, 0.0),
        (Loss::binary_cross_entropy().probabilities(), row(1.0, 0.0), &first, 0.0),
        (Loss::binary_focal(0.5), row(80.0, -700.0), &first, 0.0),
        (Loss::binary_focal(0.5), row(-1000.0, 1000.0), &first, 1000.0),
        (Loss::binary_focal(2.0), row(INF, -INF), &first, 0.0),
        (Loss::binary_focal(1.5).probabilities(), row(1.0, 0.0), &first, 0.0),
        (Loss::kl_divergence(), row(0.0, -INF), &first, 0.0),
        (Loss::kl_divergence().probabilities(), row(1.0, 0.0), &first, 0.0),
        (Loss::poisson(), row(0.0, -INF), &first, 0.5),
        (Loss::poisson().rates(), row(1.0, 0.0), &first, 0.5),
        (Loss::relative_l2(), row(1.0, 0.0), &first, 0.0),
    ];
    for (loss, x, t, expected) in cases {
        for (x, t) in [(in_f32(&x), in_f32(t)), (x, t.clone())] {
            let f = |x: &Tensor| loss.call(x, &t);
            assert_near(&loss, &f(&x)?, &[expected], 1e-6);
            for derivative in [grad(f, &x)?, hessian(f, &x)?] {
                let is_finite = derivative.is_finite().all(..).to_vec::<bool>()?[0];
                assert!(is_finite, "{loss:?} at {x}: {derivative}");
            }
        }
    }
    Ok(())
}

#[test]
fn huber_curves_at_zero_and_does_not_overflow() -> Result<()> {
    let (loss, zero) = (Loss::huber(1.0), Tensor::from(0_f32));
    assert_eq!(hessian(|x| loss.call(x, &zero), &zero)?.item()?, 1.0);
    assert_eq!(grad(|x| loss.call(x, &zero), &Tensor::from(f32::MAX))?.item()?, 1.0);
    Ok(())
}

#[test]
fn the_relative_error_does_not_depend_on_the_unit() -> Result<()> {
    let (loss, x, t) =
        (Loss::relative_l2(), Tensor::from([3_f32, 5.0]), Tensor::from([3_f32, 4.0]));
    for unit in [1e-30, 1e30] {
        assert_near(&loss, &loss.call(&(&x * unit), &(&t * unit))?, &[0.2], 1e-6);
    }
    Ok(())
}

#[test]
fn with_every_label_ignored_the_mean_is_nan_and_its_gradient_zero() -> Result<()> {
    let f = |x: &Tensor| Loss::cross_entropy().ignore_index(255).call(x, &Tensor::from([255_u8]));
    let x = Tensor::from([[1.0, 2.0]]);
    assert!(f(&x)?.item()?.is_nan());
    assert_eq!(grad(f, &x)?.to_vec::<f64>()?, [0.0, 0.0]);
    Ok(())
}

#[test]
fn wrong_options_and_inputs_are_named() {
    use ErrorKind::{Config, Index, Shape};
    let x = Tensor::zeros([2, 3], DType::F64);
    let (labels, singles, row) = (Tensor::from([-1_i64, 3]), in_f32(&x), x.at(0, 0));
    let entropy = Loss::cross_entropy;
    let cases = [
        (
            Loss::mse().label_smoothing(0.1),
            &x,
            Config,
            "mse: this loss has no option `label_smoothing`",
        ),
        (Loss::poisson().probabilities(), &x, Config, "no option `probabilities`"),
        (Loss::hinge().rates(), &x, Config, "no option `rates`"),
        (Loss::mae().per_sample(), &x, Config, "no option `per_sample`"),
        (Loss::binary_focal(2.0).class_weights([1.0]), &x, Config, "no option `class_weights`"),
        (Loss::dice(1.0).ignore_index(0), &x, Config, "no option `ignore_index`"),
        (Loss::huber(0.0), &x, Config, "delta must be finite and above 0, got 0"),
        (Loss::msle(-1.0), &x, Config, "offset must be finite and at least 0, got -1"),
        (Loss::focal(f64::NAN), &x, Config, "gamma must be finite and at least 0, got NaN"),
        (Loss::dice(-2.0), &x, Config, "smoothing must be finite and at least 0, got -2"),
        (Loss::contrastive(INF), &x, Config, "margin must be finite and at least 0, got inf"),
        (entropy().label_smoothing(1.5), &x, Config, "from 0 to 1, got 1.5"),
        (entropy().class_weights([1.0, -3.0, 1.0]), &x, Config, "at least 0, got -3"),
        (entropy().class_weights([1.0]), &x, Shape, "got 1 class weight for 3 classes"),
        (entropy().ignore_index(0), &x, Config, "`ignore_index` needs labels"),
        (entropy().ignore_index(-1), &labels, Index, "label 3 at position 1 is out of range"),
        (Loss::hinge(), &row, Shape, "has shape [2, 3] but the target has [3]"),
        (Loss::kl_divergence(), &singles, ErrorKind::DType, "needs floats of one type"),
    ];
    for (loss, target, kind, message) in cases {
        let error = loss.call(&x, target).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(message), "{loss:?}: {error}");
    }
    let scalar = Tensor::from(1.0);
    assert_eq!(Loss::dice(1.0).per_sample().call(&scalar, &scalar).unwrap_err().kind(), Shape);
    let pair = (x.unsqueeze(0), labels.unsqueeze(0));
    assert_eq!(vmap(|(x, t)| entropy().call(x, t), &pair).unwrap_err().kind(), Index);
}

#[test]
fn accuracy_refuses_a_label_that_is_no_class() -> Result<()> {
    let scores = Tensor::from([[1.0, 0.0], [0.0, 1.0], [1.0, f64::NAN], [2.0, 2.0]]);
    let compiled = compile(|(x, labels): &(Tensor, Tensor)| accuracy(x, labels));
    let good = (scores.clone(), Tensor::from([0_u8, 1, 0, 1]));
    assert_eq!([accuracy(&good.0, &good.1)?.item()?, compiled.call(&good)?.item()?], [0.5; 2]);
    for bad in [2_i64, -1] {
        let labels = Tensor::from([1, bad, 1, 1]);
        let message = accuracy(&scores, &labels).unwrap_err().to_string();
        assert_eq!(
            message,
            format!("accuracy: label {bad} at position 1 is out of range for 2 classes")
        );
        assert_eq!(compiled.call(&(scores.clone(), labels)).unwrap_err().kind(), ErrorKind::Index);
    }
    Ok(())
}

#[test]
fn a_target_out_of_range_is_refused_also_in_a_compiled_gradient() -> Result<()> {
    let x = Tensor::from([[0.25, 0.5]]);
    for (loss, bad, wanted) in [
        (Loss::binary_cross_entropy(), 2.0, "from 0 to 1"),
        (Loss::binary_cross_entropy().probabilities(), -1.0, "from 0 to 1"),
        (Loss::binary_focal(2.0), 1.25, "from 0 to 1"),
        (Loss::dice(1.0), 255.0, "from 0 to 1"),
        (Loss::contrastive(1.0), -INF, "from 0 to 1"),
        (Loss::hinge(), 0.0, "-1 or 1"),
        (Loss::squared_hinge(), INF, "-1 or 1"),
    ] {
        let (t, rounded) = (Tensor::from([[1.0, bad]]), Tensor::from([[1.0, 1.0 + 1e-7]]));
        let message = loss.call(&x, &t).unwrap_err().to_string();
        assert!(
            message.ends_with(&format!("target {bad} at position 1 is not {wanted}")),
            "{message}"
        );
        let f = loss.clone().into_fn();
        let slope = compile(move |(x, t): &(Tensor, Tensor)| grad(|x| f(x, t), x));
        assert_eq!(slope.call(&(x.clone(), t.clone())).unwrap_err().kind(), ErrorKind::Index);
        slope.call(&(x.clone(), rounded))?;
        assert!(loss.call(&0.5.into(), &bad.into()).is_err());
        assert!(loss.call(&x.slice(1, ..0), &t.slice(1, ..0)).is_ok());
        loss.reduction(Reduction::None).call(&x, &t)?;
    }
    Ok(())
}
