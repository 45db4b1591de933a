//! Batch normalisation and linear resizing, each with its gradient.

use luxel_lib_kernels::internal::tuning::*;
use luxel_lib_kernels::internal::{Array, Operator, Resize};
use luxel_lib_kernels::{Cpu, DType};
use proptest::prelude::*;

use crate::support::*;

/// Checks each result on each instruction set and thread count.
fn check_operator(operator: &Operator, inputs: &[&Array], expected: &[Expected]) {
    for cpu in Cpu::available() {
        for (index, expected) in expected.iter().enumerate() {
            let context = (operator, inputs[0].spec().shape, index, cpu.instruction_set());
            let kernel = || operator.apply(cpu, inputs).unwrap().remove(index);
            let result = on_each_pool(expected.shape(), expected.dtype(), &context, &kernel);
            expected.assert_matches(&result, &context);
        }
    }
}

/// A compensated sum, so that the reference is better than a kernel in `f64`.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let (total, error) = terms.fold((0.0_f64, 0.0), |(total, error), term| {
        let (next, part) = (total + term, (total + term) - total);
        (next, error + (total - (next - part)) + (term - part))
    });
    total + error
}

/// The inputs are within 1 of `offset`, and so each result's error is some roundings of a known size.
fn check_batch_norm(shape: &[usize], offset: f64, dtype: DType) {
    const EPSILON: f64 = 0.25;
    let (channels, plane) = (shape[1], shape[2..].iter().product::<usize>());
    let (len, mut rng) = (shape[0] * channels * plane, SplitMix(7));
    let mut draw = |len: usize, centre: f64| -> Vec<_> {
        (0..len).map(|_| rounded(centre + rng.within(1.0), dtype)).collect()
    };
    let [x, dy, weight, bias] = [(len, offset), (len, 0.5), (channels, 0.0), (channels, 0.0)]
        .map(|(len, centre)| draw(len, centre));
    let count = (len / channels) as f64;
    let means = |term: &dyn Fn(usize, usize) -> f64| -> Vec<f64> {
        let own =
            |c| (0..len / channels).map(move |i| (i / plane * channels + c) * plane + i % plane);
        (0..channels).map(|c| sum(own(c).map(|i| term(i, c))) / count).collect()
    };
    let each = |f: &dyn Fn(usize, usize) -> f64| {
        Vec::from_iter((0..len).map(|i| f(i, i / plane % channels)))
    };
    let mean = means(&|i, _| x[i]);
    let variance = means(&|i, c| (x[i] - mean[c]).powi(2));
    let near = |shape: &[usize], values: Vec<f64>, size: f64| {
        Expected::exactly(shape, dtype, values).within(|_| 16.0 * epsilon(dtype) * size)
    };
    let inverse = |c: usize| (variance[c] + EPSILON).sqrt().recip();
    let y = each(&|i, c| (x[i] - mean[c]) * inverse(c) * weight[c] + bias[c]);
    let expected = [
        near(shape, y, 1.0 + offset / 8.0),
        near(&[channels], mean.clone(), 1.0 + offset / 8.0),
        near(&[channels], variance.clone(), 1.0),
    ];
    let [images, gradients] = [&x, &dy].map(|values| array(values, shape, dtype));
    let [weights, biases, given_mean, given_variance] =
        [&weight, &bias, &mean, &variance].map(|values| array(values, &[channels], dtype));
    check_operator(
        &Operator::BatchNorm { epsilon: EPSILON },
        &[&images, &weights, &biases],
        &expected,
    );

    let normal = each(&|i, c| (x[i] - rounded(mean[c], dtype)) * inverse(c));
    let [along, shift] = [means(&|i, _| dy[i] * normal[i]), means(&|i, _| dy[i])];
    let dx = each(&|i, c| (dy[i] - shift[c] - normal[i] * along[c]) * inverse(c) * weight[c]);
    let total = |means: &[f64]| near(&[channels], means.iter().map(|x| x * count).collect(), count);
    check_operator(
        &Operator::BatchNormGradient { epsilon: EPSILON },
        &[&images, &weights, &given_mean, &given_variance, &gradients],
        &[near(shape, dx, 2.0), total(&along), total(&shift)],
    );
}

/// For each output along an axis, its two inputs and their weights.
fn links(n: usize, m: usize, is_aligned: bool, dtype: DType) -> Vec<(usize, usize, f64)> {
    let (from, to) = (n as f64, m as f64);
    let pair = |output: usize| {
        let position = match is_aligned {
            true => output as f64 * (from - 1.0) / (to - 1.0).max(1.0),
            false => ((output as f64 + 0.5) * from / to - 0.5).clamp(0.0, from - 1.0),
        };
        let share = rounded(position.fract(), dtype);
        [(output, position as usize, 1.0 - share), (output, position.ceil() as usize, share)]
    };
    (0..m).flat_map(pair).collect()
}

fn check_resize(planes: usize, axes: &[(usize, usize)], is_aligned: bool, mut draw: Draw) {
    let (mut all, mut lens, mut terms) = (vec![(0, 0, 1.0)], [1, 1], 0);
    for &(n, m) in axes {
        let inner = links(n, m, is_aligned, draw.dtype);
        let join = |(a, b, u): (usize, usize, f64)| {
            inner.iter().map(move |(i, j, v)| (a * m + i, b * n + j, u * v))
        };
        (all, lens) = (all.into_iter().flat_map(join).collect(), [lens[0] * n, lens[1] * m]);
        terms += 2 + 4 * m.div_ceil(n);
    }
    let spaces: [Vec<_>; 2] =
        [axes.iter().map(|a| a.0).collect(), axes.iter().map(|a| a.1).collect()];
    for (from, to) in [(0, 1), (1, 0)] {
        let shape = |side: usize| [&[1, planes], &spaces[side][..]].concat();
        let (x, is_transposed) = (draw.array(&shape(from)), from == 1);
        let reference = |x: &[Vec<f64>]| {
            let mut y = vec![0.0; planes * lens[to]];
            for (x, y) in x[0].chunks(lens[from]).zip(y.chunks_mut(lens[to])) {
                for &(output, input, weight) in &all {
                    y[[input, output][to]] += weight * x[[input, output][from]];
                }
            }
            y
        };
        // The weights are fractions, so not even whole numbers give exact sums.
        let fraction = Array::full(&[], 0.5, draw.dtype).unwrap();
        let expected = Expected::sums(&shape(to), &[&x, &fraction], terms, &reference);
        let resize = Resize { space: spaces[to][..].into(), is_aligned, is_transposed };
        check_operator(&Operator::Resize(resize), &[&x], &[expected]);
    }
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn batch_norm(
        batch in 1..70_usize,
        channels in 1..40_usize,
        space in prop::collection::vec(1..7_usize, 0..=3),
        is_double: bool,
    ) {
        check_batch_norm(&[&[batch, channels], &space[..]].concat(), 0.0, FLOATS[usize::from(is_double)]);
    }

    #[test]
    fn resize(
        planes in lens(20),
        axes in prop::collection::vec((1..12_usize, 1..20_usize), 1..=3),
        is_aligned: bool,
        draw in draws(FLOATS),
    ) {
        check_resize(planes, &axes, is_aligned, draw);
    }
}

#[test]
fn batch_norm_around_each_size_of_plane_and_group() {
    for &dtype in FLOATS {
        for plane in ladder(4 * BLOCK).chain(around(LONG_PLANE)) {
            check_batch_norm(&[3, 7, plane], 0.0, dtype);
        }
        for shape in [
            [9, 2 * BLOCK + 3, 1],
            [131, 45, 49],
            [70_001, 3, 1],
            [5, 2, 9 * GRAIN_ELEMENTS / 4 + 1],
        ] {
            check_batch_norm(&shape, 0.0, dtype);
        }
    }
}

#[test]
fn a_large_mean_does_not_spoil_the_variance() {
    for shape in [[300, 5, 1], [40, 20, 9], [4, 3, 1000]] {
        check_batch_norm(&shape, 1e4, DType::F32);
    }
}

#[test]
fn an_infinity_spoils_only_its_own_channel() {
    for plane in [1, 5, LONG_PLANE + 1] {
        let (shape, mut x) = ([4, 3, plane], vec![3.0; 12 * plane]);
        x[plane] = f64::INFINITY;
        let (x, ones) = (array(&x, &shape, DType::F32), array(&[1.0; 3], &[3], DType::F32));
        let y = (0..12 * plane).map(|i| if i / plane % 3 == 1 { f64::NAN } else { 1.0 });
        let expected = [
            Expected::exactly(&shape, DType::F32, y),
            Expected::exactly(&[3], DType::F32, [3.0, f64::INFINITY, 3.0]),
            Expected::exactly(&[3], DType::F32, [0.0, f64::NAN, 0.0]),
        ];
        check_operator(&Operator::BatchNorm { epsilon: 1e-5 }, &[&x, &ones, &ones], &expected);
    }
}

#[test]
fn doubling_and_halving_rows_of_each_length() {
    for len in (1..36).chain(around(BLOCK)) {
        for draw in Draw::each(FLOATS).filter(|draw| draw.fill == Fill::Fractions) {
            check_resize(19, &[(3, 6), (len, 2 * len)], false, draw);
            check_resize(3, &[(2 * len, len)], len % 2 == 0, draw);
        }
    }
}

#[test]
fn resizing_of_many_planes_and_of_large_ones() {
    let cases: [(usize, &[_]); 7] = [
        (600, &[(4, 8), (4, 8)]),
        (37, &[(19, 57), (23, 69)]),
        (3, &[(70, 33), (45, 131)]),
        (1, &[(260, 520), (260, 521)]),
        (33, &[(500, 1000)]),
        (5, &[(20_000, 40_000)]),
        (2, &[(3, 5), (2, 2), (9, 4), (17, 34)]),
    ];
    for (planes, axes) in cases {
        for draw in Draw::each(FLOATS).filter(|draw| draw.fill == Fill::Fractions) {
            check_resize(planes, axes, planes % 2 == 0, draw);
        }
    }
}
