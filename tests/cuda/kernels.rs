//! Each kernel, on special values, odd layouts and both sides of its block sizes.

use luxel::functional::{bias_activation, conv, dense};
use luxel::prelude::*;
use luxel::{CudaMatmul, set_cuda_matmul};

use crate::{MATMUL, assert_agree, compare, gpu};

fn generators() -> [Rng; 2] {
    [F32, F64].map(|dtype| Rng::new(0).with_dtype(dtype))
}

fn special_values(dtype: DType) -> Tensor {
    let sizes = Tensor::from([
        0.0,
        1e-40,
        0.3,
        0.5,
        1.0,
        1.5,
        2.5,
        20.0,
        300.0,
        1e10,
        1e30,
        f64::INFINITY,
        f64::NAN,
    ]);
    concat([-&sizes, sizes], 0).cast(dtype)
}

#[test]
fn elementwise_functions_on_special_values() {
    let unary = [
        Tensor::abs,
        Tensor::sign,
        Tensor::square,
        Tensor::relu,
        Tensor::floor,
        Tensor::ceil,
        Tensor::round,
        Tensor::sqrt,
        Tensor::exp,
        Tensor::expm1,
        Tensor::log,
        Tensor::log1p,
        Tensor::tanh,
        Tensor::sigmoid,
        Tensor::erf,
        Tensor::sin,
        Tensor::cos,
        Tensor::asin,
        Tensor::acos,
        Tensor::atan,
        Tensor::sinh,
        Tensor::cosh,
        Tensor::asinh,
        Tensor::acosh,
        Tensor::atanh,
    ];
    for x in [F32, F64].map(special_values) {
        compare(move |x: &Tensor| Ok(unary.map(|f| f(x))), &x);
        let binary = |a: &Tensor| {
            let b = &a.unsqueeze(1);
            let masks = [a.equal(b), a.not_equal(b), a.less(b), a.less_equal(b)];
            Ok((
                [-a, a + b, a - b, a * b, a / b, a.pow(b), a.atan2(b), a.maximum(b), a.minimum(b)],
                masks,
            ))
        };
        compare(binary, &x);
        compare(|x: &Tensor| Ok([F32, F64, I64, U8, DType::Bool].map(|to| x.cast(to))), &x);
    }
}

#[test]
fn integers_wrap_and_masks_combine() {
    for x in [Tensor::from([i64::MIN, -3, 0, 7, i64::MAX]), Tensor::from([0_u8, 3, 128, 255])] {
        let f = |a: &Tensor| {
            let (b, casts) =
                (&a.unsqueeze(1), [F32, F64, I64, U8, DType::Bool].map(|to| a.cast(to)));
            let masks = [a.less(b) | a.equal(0.0), !a.less(b) & b.equal(0.0), a.less(b).max(0)];
            let reduced =
                [a.max(0), a.min(0), a.cast(I64).sum(0), a.cast(I64).cumsum(0), a.argmax(0)];
            Ok((
                [
                    -a,
                    a.abs(),
                    a.sign(),
                    a.square(),
                    a.relu(),
                    a + b,
                    a - b,
                    a * b,
                    a.less(b).select(a, b),
                ],
                casts,
                masks,
                reduced,
            ))
        };
        compare(f, &x);
    }
}

#[test]
fn views_of_every_kind() {
    let f = |x: &Tensor| {
        let y = x.permute([2, 0, 1]).flip([0, 2]).slice_step(1, 1.., 2);
        let padded = [PadMode::Constant(2.0), PadMode::Reflect]
            .map(|mode| y.pad([(1, 2), (0, 0), (2, 0)], mode));
        Ok((
            [
                y.reshape([y.len()]),
                concat([&y, &y.ones_like(), &y.slice(1, ..0)], 1),
                y.tril(1),
                y.sin(),
            ],
            padded,
        ))
    };
    generators().iter_mut().for_each(|rng| compare(f, &rng.normal([5, 4, 33])));
}

#[test]
fn work_along_an_axis() {
    for (mut rng, len) in
        generators().into_iter().flat_map(|rng| [1, 2, 32, 33, 1025].map(|len| (rng.clone(), len)))
    {
        let f = move |x: &Tensor| {
            let (ties, holes) = (x.round(), x.less(-2.0).select(f64::NAN, x));
            let orders = [
                ties.argsort(1),
                holes.argsort(1),
                ties.top_k(1, 1).1,
                ties.top_k(1, len.min(5)).1,
                holes.top_k(1, len / 2).1,
                ties.argmax(1),
                holes.argmax(1),
            ];
            Ok((
                [
                    x.mean(1),
                    x.mean([0, 2]),
                    x.mean(..),
                    holes.max(1),
                    holes.min([1, 2]),
                    x.cumsum(1),
                    x.slice(1, ..0).sum(1),
                ],
                orders,
            ))
        };
        compare(f, &rng.normal([2, len, 3]));
    }
    let total =
        (Tensor::full([300_000], 0.1, F32).to_device(&gpu()).unwrap()).sum(..).item().unwrap();
    assert!((total / 30_000.0 - 1.0).abs() < 1e-6, "{total}");
}

#[test]
fn layers_that_have_a_kernel_on_the_cpu() {
    let model = chain![
        Conv::new(6, 6, [3, 3]).padding(1).groups(6).without_bias(),
        BatchNorm::new(6),
        Upsample::by(2).interpolation(Interpolation::Linear),
    ];
    let mut rng = Rng::new(0).with_dtype(F64);
    let (ps, st) = model.setup(&mut rng);
    let f = move |(x, ps, st): &(Tensor, Params, State)| {
        let loss = |(x, ps): &(Tensor, Params)| Ok(model.apply(x, ps, st)?.0.sin().sum(..));
        Ok((model.apply(x, ps, st)?, grad(loss, &(x.clone(), ps.clone()))?))
    };
    compare(f, &(rng.normal([5, 6, 9, 11]), ps, st));
}

#[test]
fn indexing_with_repeats() {
    for mut rng in generators() {
        let index = (5.0 * rng.uniform([3, 40, 2])).cast(I64);
        let f = |[x, index]: &[Tensor; 2]| {
            let picked = x.gather(1, index)?;
            Ok([x.scatter_add(1, index, &picked)?, picked, index.one_hot(5, x.dtype())?])
        };
        compare(f, &[rng.normal([3, 5, 2]), index]);
    }
}

#[test]
fn random_draws_have_the_cpus_bits() -> Result<()> {
    let draw = |rng: &Rng| {
        let mut rng = rng.clone();
        Ok((
            rng.uniform([7, 45]),
            rng.split().key(),
            rng.permutation(50),
            rng.bernoulli([9], 0.3),
            rng.latin_hypercube(20, 3),
            rng.halton(20, 3),
            rng,
        ))
    };
    for rng in generators() {
        assert_eq!(
            draw(&rng.to_device(&gpu())?)?.to_device(&Device::Cpu)?.leaves(),
            draw(&rng)?.leaves()
        );
        compare(draw, &rng);
    }
    Ok(())
}

#[test]
fn products_of_any_size_and_layout() {
    let _choice = MATMUL.lock();
    for kernel in [CudaMatmul::Cublas, CudaMatmul::Builtin] {
        match set_cuda_matmul(kernel) {
            Ok(()) => compare_products(),
            Err(error) => assert!(error.to_string().contains("cuBLAS is missing"), "{error}"),
        }
    }
    set_cuda_matmul(CudaMatmul::Auto).unwrap();
}

fn compare_products() {
    let sizes = [
        [1, 1, 1],
        [1, 70, 17],
        [70, 1, 16],
        [4, 200, 3],
        [5, 17, 1],
        [49, 65, 33],
        [3, 2, 0],
        [0, 2, 3],
    ];
    for (mut rng, [m, n, k]) in
        generators().into_iter().flat_map(|rng| sizes.map(|size| (rng.clone(), size)))
    {
        let f = |[a, b]: &[Tensor; 2]| {
            let [first, second] = [a.at(0, 0), b.at(0, 0)];
            let strided = first.flip([0]).matmul(&second.slice_step(1, .., 2));
            Ok([
                a.matmul(b),
                second.transpose().matmul(&first.transpose()),
                first.matmul(b),
                strided,
                first.matmul(&second.ones_like()),
            ])
        };
        compare(f, &[0.3 * rng.normal([2, m, k]), rng.normal([2, k, n])]);
    }
}

#[test]
fn convolution_and_pooling_with_their_gradients() {
    let windows = [
        (Window::new([3]).padding([(2, 1)]).dilation(2), vec![3, 4, 700]),
        (Window::new([2, 3]).stride([2, 1]).padding([(1, 0), (1, 1)]), vec![2, 4, 6, 5]),
        (Window::new([2, 1, 2]).stride([1, 2, 3]), vec![1, 4, 3, 4, 5]),
    ];
    for (mut rng, (window, shape)) in
        generators().into_iter().flat_map(|rng| windows.clone().map(|case| (rng.clone(), case)))
    {
        let taps = window.axes().unwrap().kernel();
        let at =
            [rng.normal(&shape), 0.3 * rng.normal([&[6, 2], &taps[..]].concat()), rng.normal([6])];
        let f = move |at: &[Tensor; 3]| {
            let layer =
                |[x, weight, bias]: &[Tensor; 3]| conv(x, weight, Some(bias), &window, 2, &Gelu);
            let pools = |x: &Tensor| -> Result<_> {
                Ok([
                    functional::max_pool(x, &window)?,
                    functional::mean_pool(x, &window, functional::PoolDivisor::WithoutPadding)?,
                ])
            };
            let slopes = (
                grad(|at| Ok(layer(at)?.square().mean(..)), at)?,
                grad(|x| pools(x)?.tree_norm(), &at[0])?,
            );
            Ok((layer(at)?, pools(&at[0])?, slopes))
        };
        compare(f, &at);
    }
}

#[test]
fn every_activation_fuses() -> Result<()> {
    let own: Activation = (|x: &Tensor| x.maximum(0.0) + 0.1 * x.sin()).into();
    let activations = [
        Identity,
        Relu,
        Relu6,
        LeakyRelu(0.1),
        ThresholdRelu(0.5),
        Elu(1.0),
        Celu(2.0),
        Selu,
        Gelu,
        GeluErf,
        Swish,
        HardSwish,
        Mish,
        Lisht,
        Sigmoid,
        HardSigmoid,
        LogSigmoid,
        Tanh,
        HardTanh,
        Softsign,
        Softplus,
        LogCosh,
        TanhShrink,
        SoftShrink(0.5),
        own,
    ];
    let mut rng = Rng::new(0);
    let at = [rng.normal([5, 3]), rng.normal([3, 3]), rng.normal([3])];
    for activation in activations {
        let f = |[x, weight, bias]: &[Tensor; 3]| {
            let convolved = conv(
                &x.unsqueeze(2),
                &weight.unsqueeze(2),
                Some(bias),
                &Window::new([1]),
                1,
                &activation,
            )?;
            Result::<_>::Ok([
                dense(x, weight, Some(bias), &activation)?,
                convolved,
                bias_activation(2.0 * x, Some(bias), 1, &activation)?,
            ])
        };
        assert_agree(&f(&at.to_device(&gpu())?)?, &f(&at)?);
    }
    Ok(())
}

/// From 2¹⁹ elements, each thread takes several.
#[test]
fn long_maps_reach_every_element() {
    let mut rng = Rng::new(0);
    for [rows, columns] in [[511, 1026], [513, 1023]] {
        let both =
            |[x, bias]: &[Tensor; 2]| Ok((x.transpose().flip([0]) * bias, x.less(0.0), bias + 1.0));
        compare(both, &[rng.normal([rows, columns]), rng.normal([rows])]);
    }
}
