//! Running sums, sorting and the greatest elements.

use luxel_lib_kernels::DType;
use luxel_lib_kernels::internal::tuning::GRAIN_ELEMENTS;
use luxel_lib_kernels::internal::{Array, Primitive};
use proptest::prelude::*;

use crate::reduce::SUMMABLE;
use crate::support::*;

/// Applies `f` to each line along an axis.
fn map_lines(
    x: &[f64],
    shape: &[usize],
    axis: usize,
    f: impl Fn(Vec<f64>) -> Vec<f64>,
) -> Vec<f64> {
    let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let mut out = x.to_vec();
    for start in (0..x.len()).filter(|index| index / inner % len == 0) {
        let line = f((0..len).map(|i| x[start + i * inner]).collect());
        line.into_iter().enumerate().for_each(|(i, value)| out[start + i * inner] = value);
    }
    out
}

fn check_cumsum(x: &Array, axis: usize) {
    let (shape, running) = (x.spec().shape, |line: Vec<f64>| {
        (1..=line.len()).map(|end| line[..end].iter().sum()).collect()
    });
    let expected = Expected::sums(shape, &[x], shape[axis], &|inputs| {
        map_lines(&inputs[0], shape, axis, running)
    });
    check(&Primitive::CumSum { axis }, &[x], &expected);
}

fn check_argsort(x: &Array, axis: usize, descending: bool) {
    let order = |line: Vec<f64>| {
        let rank = |i: usize| {
            line.iter()
                .filter(|&&other| other < line[i] || (line[i].is_nan() && !other.is_nan()))
                .count() as i64
        };
        let mut indices: Vec<_> = (0..line.len()).collect();
        indices.sort_by_key(|&i| if descending { -rank(i) } else { rank(i) });
        indices.into_iter().map(|i| i as f64).collect()
    };
    let shape = x.spec().shape;
    let expected = Expected::exactly(shape, DType::I64, map_lines(&values(x), shape, axis, order));
    check(&Primitive::ArgSort { axis, descending }, &[x], &expected);
}

/// `check_argsort` vouches for the sort.
fn check_top_k(x: &Array, axis: usize, count: usize) {
    let shape = x.spec().shape;
    let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let order = values(&apply(Primitive::ArgSort { axis, descending: true }, &[x]));
    let first = (0..order.len()).filter(|index| index / inner % len < count).map(|i| order[i]);
    let expected = Expected::exactly(&with_len(shape, axis, count), DType::I64, first);
    check(&Primitive::TopK { axis, count }, &[x], &expected);
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn running_sums((shape, axis) in shapes_with_axis(), mut draw in draws(SUMMABLE)) {
        check_cumsum(&draw.array(&shape), axis);
    }

    #[test]
    fn sorting((shape, axis) in shapes_with_axis(), descending: bool, mut draw in draws(DTYPES)) {
        check_argsort(&draw.array(&shape), axis, descending);
    }

    #[test]
    fn greatest((shape, axis) in shapes_with_axis(), count in 0..7_usize, mut draw in draws(DTYPES)) {
        check_top_k(&draw.array(&shape), axis, count.min(shape[axis]));
    }

    #[test]
    fn greatest_of_long_lines(len in 1..700_usize, count in 1..60_usize, inner in 1..3_usize, mut draw in draws(DTYPES)) {
        check_top_k(&draw.array(&[9, len, inner]), 1, count.min(len));
    }
}

#[test]
fn enough_lines_for_threads() {
    for mut draw in Draw::each(FLOATS) {
        let x = draw.array(&[GRAIN_ELEMENTS / 10, 5, 3]);
        check_cumsum(&x, 1);
        check_argsort(&x, 1, false);
    }
}

#[test]
fn the_greatest_of_a_rising_line_are_its_last() {
    let x = array(&Vec::from_iter((0..1000).map(|i| f64::from(i / 3))), &[1000], DType::F32);
    [1, 16, 17, 400, 1000].into_iter().for_each(|count| check_top_k(&x, 0, count));
}
