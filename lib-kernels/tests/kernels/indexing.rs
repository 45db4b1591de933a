//! Gather and scatter-add.

use luxel_lib_kernels::internal::tuning::GRAIN_ELEMENTS;
use luxel_lib_kernels::internal::{Array, Primitive};
use luxel_lib_kernels::{Cpu, DType, ErrorKind};
use proptest::prelude::*;

use crate::support::*;

/// The row-major position that each index names, in an array whose `axis` has this length.
fn positions(index: &Array, axis: usize, len: usize) -> Vec<usize> {
    let shape = index.spec().shape;
    let (count, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let position =
        |(at, i): (usize, f64)| (at / inner / count * len + i as usize) * inner + at % inner;
    values(index).into_iter().enumerate().map(position).collect()
}

fn check_gather(shape: &[usize], axis: usize, len: usize, mut draw: Draw) {
    let (x, index) = (draw.array(&with_len(shape, axis, len)), draw.indices(shape, len));
    let source = values(&x);
    let picked = positions(&index, axis, len).into_iter().map(|position| source[position]);
    let expected = Expected::exactly(shape, draw.dtype, picked);
    check(&Primitive::Gather { axis, is_trusted: false }, &[&x, &index], &expected);
}

/// Repeated indices add up in their order, so even the bits are known.
fn check_scatter(shape: &[usize], axis: usize, len: usize, mut draw: Draw) {
    let (updates, index) = (draw.array(shape), draw.indices(shape, len));
    let out_shape = with_len(shape, axis, len);
    let mut sums = vec![0.0; out_shape.iter().product()];
    for (position, update) in positions(&index, axis, len).into_iter().zip(values(&updates)) {
        sums[position] = rounded(sums[position] + update, draw.dtype);
    }
    let expected = Expected::exactly(&out_shape, draw.dtype, sums);
    check(&Primitive::ScatterAdd { axis, len, is_trusted: false }, &[&updates, &index], &expected);
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn gather((shape, axis) in shapes_with_axis(), len in prop_oneof![1..7_usize, 60..70_usize], draw in draws(DTYPES)) {
        check_gather(&shape, axis, len, draw);
    }

    #[test]
    fn scatter((shape, axis) in shapes_with_axis(), len in 1..7_usize, draw in draws(NUMBERS)) {
        check_scatter(&shape, axis, len, draw);
    }
}

#[test]
fn single_elements_and_whole_rows_around_each_grain() {
    for (inner, layout) in
        [(1, Layout::RowMajor), (3, Layout::RowMajor), (3, Layout::LastBroadcast)]
    {
        let draw = Draw::new(DType::F32, Fill::Fractions).laid_out(Layout::RowMajor, layout);
        for outer in ladder(GRAIN_ELEMENTS / 4) {
            check_gather(&[outer, 7, inner], 1, 5, draw);
            check_scatter(&[outer, 7, inner], 1, 5, draw);
        }
    }
}

#[test]
fn no_indices_into_an_empty_axis() {
    let draw = Draw::new(DType::F32, Fill::Whole);
    check_gather(&[2, 0, 3], 1, 0, draw);
    check_scatter(&[2, 0, 3], 1, 0, draw);
}

#[test]
fn an_index_out_of_range_is_an_error_that_names_it() {
    let x = array(&[0.0; 3], &[3], DType::F32);
    for outside in [-1, 3, i64::MIN, i64::MAX] {
        let index = Array::from_vec(vec![0, outside, 2], &[3]).unwrap();
        for primitive in [
            Primitive::Gather { axis: 0, is_trusted: false },
            Primitive::ScatterAdd { axis: 0, len: 3, is_trusted: false },
        ] {
            let error = Array::apply(Cpu::new(), &primitive, &[&x, &index]).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::Index);
            assert!(error.to_string().starts_with(&format!("{primitive}: index {outside} ")));
        }
    }
}
