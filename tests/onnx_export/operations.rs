//! Single operations, at the values where runtimes differ.

use luxel::export::{Function, OnnxFile};
use luxel::prelude::*;

use crate::compare::{check, check_batches, check_failure, normal};
use crate::runtime::Saved;

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn extremes(dtype: DType) -> Tensor {
    let sizes = [
        0.0, 1e-30, 1e-12, 1e-5, 0.3, 0.5, 0.999_999, 1.0, 1.000_001, 2.5, 5.9, 6.1, 30.0, 709.0,
        1e10, 1e30,
    ];
    let sizes = Tensor::from([&sizes[..], &[INFINITY, NAN]].concat()).cast(dtype);
    concat([-&sizes, sizes], 0)
}

/// Each element must be right to a few units in its own last place.
#[track_caller]
fn check_digits<X: Tree>(what: &str, f: impl Fn(&X) -> Tensor, x: &X) {
    let saved = Saved::new(&OnnxFile::new(Function::new(|x| Ok(f(x)), x))).unwrap();
    let (got, want) = (saved.run(x).unwrap().remove(0), f(x));
    let epsilon = if want.dtype() == F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let is_close = (&got - &want).abs().less_equal(8.0 * epsilon * want.abs()) & want.is_finite();
    let agrees = is_close | got.equal(&want) | got.is_nan() & want.is_nan();
    let wrong = agrees.flatten_from(0).to_vec::<bool>().unwrap().iter().position(|agrees| !agrees);
    let pair = |index| [&got, &want].map(|y| y.flatten_from(0).at(0, index).item().unwrap());
    assert_eq!(wrong.map(|index| (index, pair(index))), None, "{what} in {}", want.dtype());
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn functions_keep_their_digits() {
    type Unary = fn(&Tensor) -> Tensor;
    let functions: [(&str, Unary); 20] = [
        ("sign", Tensor::sign),
        ("relu", Tensor::relu),
        ("round", Tensor::round),
        ("floor", Tensor::floor),
        ("sqrt", Tensor::sqrt),
        ("exp", Tensor::exp),
        ("expm1", Tensor::expm1),
        ("log", Tensor::log),
        ("log1p", Tensor::log1p),
        ("tanh", Tensor::tanh),
        ("erf", Tensor::erf),
        ("asin", Tensor::asin),
        ("acos", Tensor::acos),
        ("atan", Tensor::atan),
        ("sinh", Tensor::sinh),
        ("cosh", Tensor::cosh),
        ("asinh", Tensor::asinh),
        ("acosh", Tensor::acosh),
        ("atanh", Tensor::atanh),
        ("ceil", Tensor::ceil),
    ];
    for dtype in [F32, F64] {
        let x = concat([extremes(dtype), 3.0 * normal([500], dtype)], 0);
        functions.iter().for_each(|(name, f)| check_digits(name, f, &x));
        let pairs = (extremes(dtype).unsqueeze(1), extremes(dtype));
        check_digits("atan2", |(y, x)| y.atan2(x), &pairs);
        check_digits("maximum", |(a, b)| a.maximum(b), &pairs);
        check_digits("minimum", |(a, b)| a.minimum(b), &pairs);
    }
    check_digits("sigmoid", Tensor::sigmoid, &(20.0 * normal([100], F64)));
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn the_optimiser_rounds_no_factor_to_f32() {
    let x = normal([2, 3, 3], F64).abs();
    check_digits("nearly one", |x| (x.sqrt() * (1.0 + 1e-9)).sqrt() / (1.0 - 1e-9) + x, &x);
    check_digits("nearly zero", |x| ((x * 1e-70 + 1e-60).sqrt() - 1e-50).sqrt(), &x);
    check_digits("a round trip", |x| x.cast(F32).cast(F64), &x);
    check_digits("a scaled product", |x| (0.1 * x).matmul(x) / 0.3, &x);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn nan_and_ties() {
    let rows =
        [[1.0, NAN, 3.0, NAN], [2.0, 2.0, -1.0, 2.0], [-INFINITY; 4], [INFINITY, NAN, 0.0, -0.0]];
    for dtype in [F32, F64] {
        let x = Tensor::from(rows).cast(dtype);
        check(
            "reductions",
            |x| Ok([x.max(1), x.min(0), x.argmax(1), x.argmax(0), x.cumsum(1)]),
            &x,
        );
        check("sorts", |x| Ok((x.argsort(1), x.sort(0), x.top_k(1, 3))), &x);
        check("softmax", |x| Ok([x.softmax(1), x.log_softmax(1), x.logsumexp(1)]), &x);
        let pool = |x: &Tensor| functional::max_pool(x, &Window::new([2]).padding(1));
        check("max_pool", pool, &x.unsqueeze(0));
        check("its gradient", |x| vjp(pool, x)?.1.call(&normal([1, 4, 5], dtype)), &x.unsqueeze(0));
        check("casts", |x| Ok([I64, U8, DType::Bool].map(|to| x.cast(to))), &extremes(dtype));
    }
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn layers_that_have_a_kernel_on_the_cpu() {
    let model = chain![BatchNorm::new(6), Upsample::by(2).interpolation(Interpolation::Linear)];
    let (ps, st) = model.setup(&mut Rng::new(0));
    let f = |x: &Tensor| model.apply(x, &ps, &st).map(|(y, _)| y);
    let both = |x: &Tensor| Ok((f(x)?, grad(|x| Ok(f(x)?.sin().sum(..)), x)?));
    check("norm and resize", both, &normal([5, 6, 9, 11], F32));
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn integers_and_masks() {
    let large = Tensor::from([[(1_i64 << 60) + 1, -3, 300], [7, -(1 << 40), 0]]);
    let arithmetic = |x: &Tensor| {
        vec![x.abs() + x * 2.0, -x, x.sign(), x.relu(), x.max(0), x.argsort(1), x.argmax(1)]
    };
    check("i64", |x| Ok((arithmetic(x), x.sum(..), x.cumsum(1), x.cast(U8))), &large);
    check("u8", |x| Ok(arithmetic(x)), &Tensor::from([[200_u8, 0, 3], [7, 7, 255]]));
    let logic = |(x, given): &(Tensor, Tensor)| {
        let mask = x.greater(0.0);
        let masks = [
            !&mask & given,
            mask.equal(given),
            mask.less(given),
            given.select(&mask, !&mask),
            mask.all(1),
        ];
        let numbers = [
            mask.cast(F32).sum(0),
            mask.cast(F32) * x,
            given.argmax(1),
            given.argsort(1),
            -mask.cast(I64),
        ];
        Ok((masks, numbers, mask.transpose().flip([0]), concat([given, &mask], 0).any(0)))
    };
    check("masks", logic, &(normal([3, 4], F32), normal([3, 4], F32).cos().greater(0.7)));
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn a_bad_index_fails_the_run() {
    let x = normal([4], F32);
    for bad in [-1_i64, 4] {
        let (good, bad) = (Tensor::from([3_i64]), Tensor::from([bad]));
        check_failure("Gather", |index| x.index_select(0, index), &good, &bad);
        check_failure("Scatter", |index| x.scatter_add(0, index, &x.slice(0, ..1)), &good, &bad);
        check_failure("Scatter", |index| x.update_slice(0, index, &x.slice(0, ..1)), &good, &bad);
    }
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn linear_algebra() {
    let positive = |batch| {
        let a = normal([batch, 3, 3], F64);
        a.matmul(&a.transpose()) + Tensor::eye(3, F64)
    };
    let all = |a: &Tensor| {
        Ok((a.flip([1]).inverse()?, a.cholesky()?, grad(|a| Ok(a.log_abs_det()?.sum(..)), a)?))
    };
    check_batches("factorisations", all, positive);

    let (good, singular) =
        (Tensor::from([[2.0, 1.0], [1.0, 3.0]]), Tensor::from([[1.0, 2.0], [2.0, 4.0]]));
    let b = Tensor::from([1.0, 2.0]);
    check_failure("singular", |a: &Tensor| a.solve(&b), &good, &singular);
    check_failure("not positive definite", Tensor::cholesky, &good, &singular);
    check_failure(
        "singular",
        |a: &Tensor| a.solve_triangular(&b, Triangle::Upper),
        &good,
        &good.zeros_like(),
    );
    check(
        "unchecked",
        |a| Ok((a.solve_or_nan(&b)?, a.cholesky_or_nan()?)),
        &stack([good, singular], 0),
    );
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn fourier_transforms() {
    for (len, dtype) in [(1, F64), (2, F32), (7, F64), (100, F32)] {
        let round_trip = |x: &Tensor| Ok((x.rfft(1), x.rfft(1).irfft([len])));
        check_batches("rfft", round_trip, |batch| normal([batch, len], dtype));
    }
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn draws_are_luxels() {
    for dtype in [F32, F64] {
        let draw = |(rng, x): &(Rng, Tensor)| {
            let mut rng = rng.clone();
            Ok([
                rng.uniform(x.shape()),
                rng.normal(x.shape()),
                functional::dropout(x, 0.3, &mut rng.split())?,
            ])
        };
        check("draws", draw, &(Rng::new(u64::MAX - 5).with_dtype(dtype), normal([3, 7], dtype)));
    }
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn outputs_that_nothing_computes() {
    let x = (normal([2, 3], F32), normal([5], F64), normal([0, 3], F32));
    let f = |(x, _, empty): &(Tensor, Tensor, Tensor)| {
        let plain = [x.clone(), x.clone(), x.sin(), x.sin(), x.ones_like(), Tensor::arange(3)];
        Ok((
            plain,
            [
                empty.exp(),
                empty.sum(0),
                empty.mean(0),
                concat([empty, x], 0),
                empty.transpose().matmul(empty),
            ],
        ))
    };
    check("inputs, constants and empty tensors", f, &x);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn decompositions_are_loops() {
    let all = |a: &Tensor| Ok((a.qr()?, a.svd()?, a.transpose().matmul(a).eigh()?));
    for [m, n] in [[1, 1], [4, 1], [2, 2], [3, 7], [19, 12]] {
        let all = |a: &Tensor| all(a).map(|(qr, svd, (values, _))| (qr, svd, values));
        check_batches("decompositions", all, |batch| normal([batch, m, n], F64));
    }
    // Where the vectors are not unique, they must still be orthonormal and give the matrix back.
    let rebuilt = |a: &Tensor| {
        let ((q, r), (u, values, vt), (_, vectors)) = all(a)?;
        let grams = [&q, &u, &vectors].map(|x| x.transpose().matmul(x));
        Ok((q.matmul(&r), (u * &values).matmul(&vt), values, grams))
    };
    check("a matrix of zeros", rebuilt, &Tensor::zeros([4, 3], F64));
    check("a matrix of rank one", rebuilt, &Tensor::ones([4, 3], F64));
    check("a huge matrix", |a: &Tensor| Ok(a.svd()?.1), &(1e200 * normal([3, 3], F64)));
    let good = normal([2, 2], F32);
    check_failure("check", |a: &Tensor| a.qr(), &good, &(&good / 0.0));
}
