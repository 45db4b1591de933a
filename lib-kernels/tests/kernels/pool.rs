//! Pooling, and the transpose of sum pooling.

use std::sync::Arc;

use luxel_lib_kernels::internal::tuning::{BLOCK, GRAIN_ELEMENTS, REDUCTION_FAN};
use luxel_lib_kernels::internal::{Array, Fused, Primitive};
use luxel_lib_kernels::{Cpu, DType, ErrorKind};
use proptest::prelude::*;

use crate::reduce::first_maximum;
use crate::support::*;

/// For each output of each plane, the row-major indices of the inputs that it covers.
fn windows(planes: usize, sliding: &Sliding) -> Vec<Vec<usize>> {
    let (links, [in_len, _, out_len]) = (sliding.links(), sliding.lens());
    let mut windows = vec![Vec::new(); planes * out_len];
    for plane in 0..planes {
        for [input, _, output] in &links {
            windows[plane * out_len + output].push(plane * in_len + input);
        }
    }
    windows
}

fn check_max(x: &Array, sliding: &Sliding, out_shape: &[usize]) {
    let (window, dtype) = (Arc::new(sliding.window().axes().unwrap()), x.spec().dtype);
    let source = values(x);
    let winner = |window: &Vec<usize>| {
        window[first_maximum(&window.iter().map(|&i| source[i]).collect::<Vec<_>>())]
    };
    let winners: Vec<_> =
        windows(out_shape[0] * out_shape[1], sliding).iter().map(winner).collect();

    let in_len = sliding.lens()[0];
    let indices = winners.iter().map(|i| (i % in_len) as f64);
    let expected = Expected::exactly(out_shape, DType::I64, indices);
    check(&Primitive::MaxPoolIndex(window.clone()), &[x], &expected);

    let expected = Expected::exactly(out_shape, dtype, winners.iter().map(|&i| source[i]));
    for cpu in Cpu::available() {
        let kernel = || Array::apply_fused(cpu, Fused::MaxPool(&window), &[x]).unwrap();
        expected.assert_matches(&on_each_pool(out_shape, dtype, sliding, &kernel), sliding);
    }
}

fn check_pooling(leading: [usize; 2], sliding: &Sliding, mut draw: Draw) {
    let [in_shape, _, out_shape] = sliding.spaces().map(|space| [&leading[..], &space].concat());
    let (x, dy) = (draw.array(&in_shape), draw.array(&out_shape));
    let (window, taps) = (Arc::new(sliding.window().axes().unwrap()), sliding.lens()[1]);
    let sum_pool = Primitive::SumPool(window.clone());
    if windows(1, sliding).iter().any(Vec::is_empty) {
        let error = Array::apply(Cpu::new(), &sum_pool, &[&x]).err().unwrap();
        return assert_eq!(error.kind(), ErrorKind::Config, "a window covers only padding");
    }
    check_max(&x, sliding, &out_shape);

    let windows = windows(leading[0] * leading[1], sliding);
    let expected = Expected::sums(&out_shape, &[&x], taps, &|inputs| {
        windows.iter().map(|window| window.iter().map(|&i| inputs[0][i]).sum()).collect()
    });
    check(&sum_pool, &[&x], &expected);

    let expected = Expected::sums(&in_shape, &[&dy], taps, &|inputs| {
        let mut dx = vec![0.0; in_shape.iter().product()];
        for (window, dy) in windows.iter().zip(&inputs[0]) {
            window.iter().for_each(|&i| dx[i] += dy);
        }
        dx
    });
    check(&Primitive::SumUnpool { window, space: in_shape[2..].into() }, &[&dy], &expected);
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn any_window_and_layout(
        leading in [lens(3), lens(4)],
        sliding in prop_oneof![slidings(0), slidings(1), slidings(3)],
        draw in draws(FLOATS),
    ) {
        check_pooling(leading, &sliding, draw);
    }
}

#[test]
fn windows_around_the_fan_and_around_a_group() {
    let long =
        [REDUCTION_FAN, 2 * BLOCK].into_iter().flat_map(around).map(|n| Slide::new(n + 2, n));
    let many = around(BLOCK + 1).map(|len| Slide::new(len, 2));
    for slide in long.chain(many) {
        Draw::each(FLOATS).for_each(|draw| check_pooling([1, 2], &Sliding(vec![slide]), draw));
    }
}

#[test]
fn planes_around_the_grain() {
    let sliding = Sliding(vec![Slide { stride: 2, padding: (1, 0), ..Slide::new(16, 3) }; 2]);
    for planes in ladder(GRAIN_ELEMENTS / sliding.lens()[0]) {
        for fill in [Fill::Whole, Fill::Special] {
            check_pooling([1, planes], &sliding, Draw::new(DType::F32, fill));
        }
    }
}

#[test]
fn the_first_maximum_or_nan_wins_and_padding_never_does() {
    let (nan, low) = (f64::NAN, f64::NEG_INFINITY);
    let rows = [[2.0, 2.0, 1.0], [1.0, nan, nan], [nan, 5.0, nan], [low; 3], [-0.0, 0.0, -1.0]];
    let sliding = Sliding(vec![Slide { padding: (1, 1), ..Slide::new(3, 5) }]);
    let primitive = Primitive::MaxPoolIndex(Arc::new(sliding.window().axes().unwrap()));
    for &dtype in FLOATS {
        let x = array(rows.as_flattened(), &[1, 5, 3], dtype);
        let expected = Expected::exactly(&[1, 5, 1], DType::I64, [0.0, 1.0, 0.0, 0.0, 0.0]);
        check(&primitive, &[&x], &expected);
        check_max(&x, &sliding, &[1, 5, 1]);
    }
}

#[test]
fn planes_around_each_vector() {
    let slide = |len| Slide { stride: 2, padding: (1, 1), ..Slide::new(len, 3) };
    for planes in ladder(32) {
        let sliding = Sliding(vec![slide(7), slide(10)]);
        Draw::each(FLOATS).for_each(|draw| check_pooling([1, planes], &sliding, draw));
    }
}
#[test]
fn two_by_two_windows_on_rows_around_each_vector() {
    let slide = |len, after| Slide { stride: 2, padding: (0, after), ..Slide::new(len, 2) };
    for width in [8, 16, 32, 64].into_iter().flat_map(around) {
        for (planes, height, after) in [(1, 2, 0), (3, 7, 0), (3, 5, 1), (150, 12, 0)] {
            let sliding = Sliding(vec![slide(height, after), slide(width, after)]);
            Draw::each(FLOATS).for_each(|draw| check_pooling([1, planes], &sliding, draw));
        }
    }
}
