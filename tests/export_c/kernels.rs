//! What the reference cases leave out: large and odd sizes, integers, extreme numbers and draws.

use luxel::prelude::*;

use crate::{assert_agrees, doubles, with_slope};

#[test]
#[ignore = "needs gcc and clang"]
fn products_of_every_form() -> Result<()> {
    let sizes = [
        [1, 70, 3],
        [3, 33, 19],
        [4, 8, 2],
        [37, 5, 9],
        [6, 19, 300],
        [2, 3, 1500],
        [9, 1, 1],
        [5, 9, 17_000],
    ];
    for (mut rng, tolerance) in [(Rng::new(0), 2e-6), (doubles(), 1e-13)] {
        let pairs = sizes.map(|[m, n, k]| (rng.normal([2, m, k]), rng.normal([2, k, n])));
        let stored = pairs.clone().map(|(a, b)| (a.transpose() + 0.0, b.transpose() + 0.0));
        let flat = |x: &Tensor| {
            Tensor::from_vec(x.cast(F64).to_vec::<f64>()?, x.shape()).map(|y| y.cast(x.dtype()))
        };
        let products = |[plain, transposed]: &[[(Tensor, Tensor); 8]; 2]| {
            let forms = |((a, b), (at, bt)): (&(Tensor, Tensor), &(Tensor, Tensor))| {
                let (c, d) = (at.transpose(), bt.transpose());
                vec![a.matmul(b), a.matmul(&d), c.matmul(b), c.matmul(&d)]
            };
            Ok(plain.iter().zip(transposed).map(forms).collect::<Vec<_>>())
        };
        assert_agrees(products, &[pairs, stored.try_map_leaves(|_, x| flat(x))?], tolerance)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs gcc and clang"]
fn convolutions_with_their_gradients() -> Result<()> {
    let layers = [
        (
            Conv::new(6, 10, [3, 2])
                .groups(2)
                .stride([2, 1])
                .dilation([1, 3])
                .padding([(4, 0), (1, 2)]),
            vec![2, 6, 9, 8],
        ),
        (Conv::new(40, 7, [5]).stride(3).padding(2), vec![1, 40, 31]),
        (Conv::new(4, 4, [3, 3]).groups(4).padding(1), vec![2, 4, 5, 6]),
        (Conv::new(2, 5, [2, 1, 3]).padding(1), vec![1, 2, 3, 4, 5]),
    ];
    for (layer, shape) in layers {
        let (ps, st) = layer.setup(&mut doubles());
        let loss = |(x, ps): &(Tensor, Params)| Ok(layer.apply(x, ps, &st)?.0.sin().sum(..));
        assert_agrees(|at| with_slope(loss, at), &(doubles().normal(shape), ps), 1e-13)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs gcc and clang"]
fn exponentials_keep_their_relative_accuracy_at_every_scale() -> Result<()> {
    for (dtype, reach, epsilon) in
        [(F32, 87.0, f64::from(f32::EPSILON)), (F64, 708.0, f64::EPSILON)]
    {
        let small = Tensor::linspace(-30.0, 1.0, 500, dtype).exp();
        let x = concat([Tensor::linspace(-reach, reach, 3001, dtype), -&small, small], 0);
        let x = x.equal(0.0).select(1.0, &x);
        let exact = [x.cast(F64).exp(), x.cast(F64).tanh(), x.cast(F64).sigmoid()];
        let ratios = |(x, exact): &(Tensor, [Tensor; 3])| {
            let found = [x.exp(), x.tanh(), x.sigmoid()];
            Ok(Vec::from_iter(
                found.iter().zip(exact).map(|(found, exact)| found.cast(F64) / exact),
            ))
        };
        assert_agrees(ratios, &(x, exact), 4.0 * epsilon)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs gcc and clang"]
fn nan_infinity_and_subnormals_pass_as_in_luxel() -> Result<()> {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    let values = [
        nan, inf, -inf, 0.0, -0.0, 1e-310, -1e-42, 88.7, 89.0, -103.0, 709.7, 710.0, -745.0, 1e30,
        -1e300, 2.5,
    ];
    let all = |x: &Tensor| {
        let other = x.flip([0]);
        let each = [
            x.exp(),
            x.tanh(),
            x.sigmoid(),
            x.relu(),
            x.sign(),
            x.round(),
            x.maximum(&other),
            x.minimum(&other),
        ];
        let each = each.map(|y| y.unstack(0));
        let constants =
            Tensor::from(values).cast(x.dtype()) * x.full_like(inf).minimum(x.abs().sign());
        Ok((
            each,
            x.cast(I64),
            x.cast(U8),
            x.cast(DType::Bool),
            x.argsort(0),
            x.argmax(0),
            x.max(..),
            constants.unstack(0),
        ))
    };
    assert_agrees(all, &Tensor::from(values), 1e-15)?;
    assert_agrees(all, &Tensor::from(values).cast(F32), 3e-7)
}

#[test]
#[ignore = "needs gcc and clang"]
fn integers_wrap_and_masks_combine() -> Result<()> {
    let numbers = Tensor::from([i64::MIN, i64::MAX, (1 << 53) + 1, -3, 0, 300]);
    let arithmetic = |x: &Tensor| {
        vec![x + x, x * x, -x, x.abs(), x.sign(), x.relu(), x - x.flip([0]), x.maximum(x.flip([0]))]
    };
    let all = |(x, bytes, mask): &(Tensor, Tensor, Tensor)| {
        let masks =
            vec![mask & x.greater(0.0), mask | bytes.less(9.0), !mask, mask.any(..), mask.all(..)];
        let casts = vec![x.cast(U8), x.cast(F64), bytes.cast(F32), mask.cast(I64), mask.cast(U8)];
        let lines = vec![
            x.cumsum(0),
            x.sum(..),
            bytes.max(..),
            bytes.argsort(0),
            x.argmax(0),
            mask.select(x, &numbers),
        ];
        Ok((arithmetic(x), arithmetic(bytes), masks, casts, lines))
    };
    let mask = Tensor::from([true, false, true, true, false, false]);
    assert_agrees(all, &(numbers.clone(), Tensor::from([255_u8, 200, 0, 7, 7, 128]), mask), 0.0)
}

#[test]
#[ignore = "needs gcc and clang"]
fn sorts_are_stable() -> Result<()> {
    let x = (5.0 * doubles().normal([3, 101, 2])).round();
    assert_agrees(|x: &Tensor| Ok((x.argsort(1), x.top_k(1, 101), x.argsort(0))), &x, 0.0)?;
    let holes = x.less(-9.0).select(f64::NAN, &x);
    assert_agrees(|x: &Tensor| Ok([1, 2, 7, 100].map(|k| x.top_k(1, k))), &holes, 0.0)
}

#[test]
#[ignore = "needs gcc and clang"]
fn layers_that_have_a_kernel_on_the_cpu() -> Result<()> {
    let model = chain![
        Conv::new(6, 6, [3, 3]).padding(1).groups(6),
        BatchNorm::new(6),
        Upsample::by(2).interpolation(Interpolation::Linear),
    ];
    let (ps, st) = model.setup(&mut doubles());
    let f = |x: &Tensor| model.apply(x, &ps, &st).map(|(y, _)| y);
    let both = |x: &Tensor| Ok((f(x)?, grad(|x| Ok(f(x)?.sin().sum(..)), x)?));
    assert_agrees(both, &doubles().normal([5, 6, 9, 11]), 1e-12)
}

#[test]
#[ignore = "needs gcc and clang"]
fn draws_are_luxels() -> Result<()> {
    let draws = |rng: &Rng| {
        let mut rng = rng.clone();
        Ok((
            rng.uniform([7]),
            rng.normal([3, 3]),
            rng.bernoulli([20], 0.3),
            rng.split().uniform([2]),
            rng,
        ))
    };
    assert_agrees(draws, &Rng::new(5), 1e-7)?;
    assert_agrees(draws, &doubles(), 1e-15)
}

#[test]
#[ignore = "needs gcc and clang"]
fn long_sums_of_floats_lose_no_small_terms() -> Result<()> {
    let sums = |x: &Tensor| {
        let (_, stacked) = luxel::scan(|_, x: &Tensor| Ok(((), x.clone())), &(), x)?;
        let scaled = |scale: &Tensor| {
            Ok(luxel::scan(|_, x: &Tensor| Ok(((), (x * scale).sin())), &(), x)?.1.sum(..))
        };
        let looked_up = |table: &Tensor| Ok((table.index_select(0, &x.cast(I64))? * x).sum(..));
        let slopes = (grad(scaled, &x.at(0, 0))?, grad(looked_up, &x.slice(0, ..2))?);
        Ok((x.sum(..), stacked.cumsum(0), x.unsqueeze(0).matmul(&x.flip([0]).unsqueeze(1)), slopes))
    };
    assert_agrees(sums, &(0.1 + 1e-3 * Rng::new(0).uniform([300_000])), 2e-6)
}

#[test]
#[ignore = "needs gcc and clang"]
fn constants_that_are_computed_have_their_values() -> Result<()> {
    let ones = Tensor::ones([12, 9], F64);
    let almost = concat([Tensor::arange(99).cast(F64), Tensor::from([99.5])], 0);
    let constants = [
        Tensor::eye(20, F64),
        ones.tril(2),
        ones.triu(-1) * 3.0 - 1.0,
        7.0 - Tensor::arange(100).cast(F64),
        almost.broadcast_to([3, 100]) * Tensor::from([[1.0], [1.0], [1.0]]),
        Tensor::from([[1.5], [2.0]]) + Tensor::from(vec![0.0; 50]),
        almost,
        -Tensor::arange(80).cast(F64),
    ];
    let scaled = |x: &Tensor| Ok(constants.each_ref().map(|constant| (x * constant, x / constant)));
    assert_agrees(scaled, &Tensor::from(2.0), 0.0)
}

#[test]
#[ignore = "needs gcc and clang"]
fn empty_unused_and_passed_arguments() -> Result<()> {
    let f = |(x, empty, _unused): &(Tensor, Tensor, Tensor)| {
        let none = Tensor::zeros([0], I64);
        Ok((
            x.transpose(),
            empty.sum(0),
            empty.exp(),
            Tensor::from([1.5, 2.0]),
            empty.transpose().matmul(empty),
            x.index_select(0, &none)?,
        ))
    };
    assert_agrees(
        f,
        &(doubles().normal([2, 3]), Tensor::zeros([0, 3], F64), Tensor::from(1.0)),
        0.0,
    )?;
    assert_agrees(|(): &()| Ok(()), &(), 0.0)
}

#[test]
#[ignore = "needs gcc and clang"]
fn larger_factorisations_and_transforms() -> Result<()> {
    let all = |(a, signal): &(Tensor, Tensor)| {
        let (square, gram) = (a.slice(0, ..24), a.transpose().matmul(a));
        let spectra = [77, 97, 128, 1].map(|len| signal.slice(1, ..len).rfft(1));
        Ok((a.qr()?, a.svd()?, gram.eigh()?, gram.cholesky()?, square.solve(&gram)?, spectra))
    };
    assert_agrees(all, &(doubles().normal([31, 24]), doubles().normal([2, 128])), 1e-11)
}
