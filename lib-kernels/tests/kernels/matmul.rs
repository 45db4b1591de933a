//! Matrix products and the fused dense kernel.

use luxel_lib_kernels::internal::tuning::*;
use luxel_lib_kernels::internal::{Array, Fused, Primitive};
use luxel_lib_kernels::{Cpu, DType};
use proptest::prelude::*;

use crate::support::*;

fn naive(a: &[f64], b: &[f64], batch: usize, [m, n, k]: [usize; 3]) -> Vec<f64> {
    let mut c = vec![0.0; batch * m * n];
    for row in 0..batch * m {
        for term in 0..k {
            let (factor, b) = (a[row * k + term], &b[(row / m * k + term) * n..]);
            c[row * n..][..n].iter_mut().zip(b).for_each(|(c, b)| *c += factor * b);
        }
    }
    c
}

fn transpose(x: &Array) -> Array {
    let mut axes: Vec<_> = (0..x.spec().shape.len()).collect();
    axes.rchunks_mut(2).take(1).for_each(<[_]>::reverse);
    apply(Primitive::Permute(axes.into()), &[x])
}

fn check_product(batch: &[usize], sizes: [usize; 3], transposed: [bool; 2], mut draw: Draw) {
    let ([m, n, k], shape) = (sizes, |matrix: [usize; 2]| [batch, &matrix].concat());
    let [a, b] = [[m, k], [k, n]].map(|matrix| draw.array(&shape(matrix)));
    let expected = Expected::sums(&shape([m, n]), &[&a, &b], k, &|inputs| {
        naive(&inputs[0], &inputs[1], batch.iter().product(), sizes)
    });
    let [a, b] = [(a, transposed[0]), (b, transposed[1])]
        .map(|(x, is_transposed)| if is_transposed { transpose(&x) } else { x });
    check(&Primitive::MatMul { transposed }, &[&a, &b], &expected);
}

fn check_dense([m, n, k]: [usize; 3], has_bias: bool, activation: usize, mut draw: Draw) {
    let (x, weight, bias) = (draw.array(&[m, k]), draw.array(&[n, k]), draw.array(&[n]));
    let (bias, activation) = (has_bias.then_some(&bias), &activations()[activation]);
    let inputs: Vec<_> = [&x, &weight].into_iter().chain(bias).collect();
    for cpu in Cpu::available() {
        let context = ([m, n, k], draw, cpu.instruction_set());
        let fused = on_each_pool(&[m, n], draw.dtype, &context, &|| {
            Array::apply_fused(cpu, Fused::Dense(activation), &inputs).unwrap()
        });
        let product = Primitive::MatMul { transposed: [false, true] };
        let y = Array::apply(cpu, &product, &[&x, &weight]).unwrap();
        assert_same_bits(&fused, &bias_then_activation(cpu, &y, bias, activation), &context);
    }
}

/// Checks the product, with the right operand both ways round, and the dense kernel.
fn check_sizes(sizes: [usize; 3]) {
    for &dtype in FLOATS {
        let [whole, fractions] = [Fill::Whole, Fill::Fractions].map(|fill| Draw::new(dtype, fill));
        let transposed = whole.laid_out(Layout::RowMajor, Layout::Transposed);
        for draw in [whole, transposed, fractions] {
            check_product(&[], sizes, [false; 2], draw);
        }
        check_dense(sizes, true, 1, fractions);
    }
}

fn check_layouts(sizes: [usize; 3]) {
    let draw = Draw::new(DType::F32, Fill::Whole);
    for &layout in Layout::ALL {
        for [a, b] in [[layout, Layout::RowMajor], [Layout::RowMajor, layout], [layout, layout]] {
            check_product(&[], sizes, [false; 2], draw.laid_out(a, b));
        }
    }
}

fn sizes() -> impl Strategy<Value = [usize; 3]> {
    [lens(BAND_ROWS + TILE_ROWS), lens(STRIP_COLUMNS + 20), lens(40)]
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn any_batch_and_layout(
        batch in prop::collection::vec(lens(3), 0..=2),
        sizes in sizes(),
        transposed: [bool; 2],
        draw in draws(FLOATS),
    ) {
        check_product(&batch, sizes, transposed, draw);
    }

    #[test]
    fn dense_has_the_bits_of_its_primitives(
        sizes in sizes(),
        has_bias: bool,
        activation in 0..2_usize,
        draw in draws(FLOATS),
    ) {
        check_dense(sizes, has_bias, activation, draw);
    }
}

#[test]
fn empty_sides() {
    [[0, 30, 20], [30, 0, 20], [30, 20, 0]].into_iter().for_each(check_sizes);
}

#[test]
fn every_register_tile() {
    for m in 1..=2 * TILE_ROWS + 1 {
        for n in (1..=STRIP_COLUMNS).filter(|n| m == TILE_ROWS + 1 || n % 4 == 1) {
            for &dtype in FLOATS {
                check_product(&[], [m, n, 3], [false; 2], Draw::new(dtype, Fill::Whole));
            }
        }
    }
}

#[test]
fn rows_around_a_band_and_around_where_packing_pays() {
    for m in [2 * TILE_ROWS, BAND_ROWS].into_iter().flat_map(around) {
        check_sizes([m, 2 * STRIP_COLUMNS, 19]);
    }
}

#[test]
fn columns_around_each_vector_and_strip() {
    for n in ladder(2 * STRIP_COLUMNS).chain(around(LIBRARY_COLUMNS)) {
        check_sizes([TILE_ROWS + 1, n, 17]);
    }
}

#[test]
fn depths_around_each_vector_and_strip() {
    ladder(2 * STRIP_DEPTH).for_each(|k| check_sizes([TILE_ROWS + 1, 21, k]));
}

#[test]
fn work_around_the_grain() {
    let k = GRAIN_PRODUCTS / (TILE_ROWS * STRIP_COLUMNS) / 4;
    // A grain is 4 tiles, so threads start with the first row of the eighth.
    for m in around(7 * TILE_ROWS).into_iter().chain([41 * TILE_ROWS - 1]) {
        check_sizes([m, STRIP_COLUMNS, k]);
    }
    for draw in Draw::each(FLOATS) {
        check_product(&[3], [BAND_ROWS + 1, 2 * STRIP_COLUMNS + 1, k], [false; 2], draw);
    }
}

#[test]
fn long_sums_split_into_parts() {
    let part = 2 * STRIP_DEPTH;
    for k in [2, MAX_PARTIAL_SUMS, MAX_PARTIAL_SUMS + 1].into_iter().flat_map(|n| around(n * part))
    {
        check_sizes([TILE_ROWS + 1, 5, k]);
    }
    // With a transposed right operand, these are the most tiles that are split, and one more.
    for tiles in [MAX_PARTIAL_SUMS / 2, MAX_PARTIAL_SUMS / 2 + 1] {
        check_sizes([2, tiles * STRIP_COLUMNS - 1, 2 * part + 1]);
    }
    for &layout in Layout::ALL {
        for draw in Draw::each(&[DType::F32]) {
            check_product(&[2], [7, 18, 3 * part + 1], [true; 2], draw.laid_out(layout, layout));
        }
    }
}

#[test]
fn a_transposed_left_operand_that_several_strips_read_is_copied() {
    for n in around(2 * STRIP_COLUMNS) {
        for [m, k] in [[1, 70], [5, 1], [MAX_LANES + 1, 128], [3 * MAX_LANES, 21]] {
            for &layout in Layout::ALL {
                for draw in Draw::each(FLOATS) {
                    let draw = draw.laid_out(layout, Layout::RowMajor);
                    check_product(&[], [m, n, k], [true, false], draw);
                    check_product(&[1], [m, n, k], [false; 2], draw);
                }
            }
        }
    }
    let draw = Draw::new(DType::F32, Fill::Whole).laid_out(Layout::Transposed, Layout::RowMajor);
    check_product(&[], [2 * GRAIN_ELEMENTS / 100, 2 * STRIP_COLUMNS, 201], [false; 2], draw);
}

#[test]
fn a_large_transposed_left_operand_is_copied_in_bands() {
    let depth = MIN_TRANSPOSED_BYTES / size_of::<f32>() / BAND_ROWS + 1;
    let tall = MIN_TRANSPOSED_BYTES / size_of::<f32>() / 70 + 1;
    let sizes = (around(BAND_ROWS).map(|m| [m, 19, depth]).into_iter())
        .chain(around(SHORT_AXIS).map(|n| [tall, n, 70]))
        .chain([[tall - 1, 33, 70], [MIN_BLOCK_ROWS + 7, TRANSPOSED_COLUMNS + 1, STRIP_DEPTH + 1]])
        .chain([[BAND_ROWS + 1, 9, MAX_PARTIAL_SUMS * 2 * STRIP_DEPTH + 1]]);
    for (sizes, draw) in sizes.flat_map(|sizes| Draw::each(FLOATS).map(move |draw| (sizes, draw))) {
        check_product(&[], sizes, [false; 2], draw.laid_out(Layout::Transposed, Layout::RowMajor));
    }
    let sizes = [2 * BAND_ROWS + 1, 2 * STRIP_COLUMNS + 3, depth / 2];
    check_layouts(sizes);
    for draw in Draw::each(FLOATS).map(|draw| draw.laid_out(Layout::Transposed, Layout::RowMajor)) {
        check_product(&[2], sizes, [false; 2], draw);
        check_dense(sizes, true, 1, draw);
    }
}

#[test]
fn a_left_operand_too_large_to_stream_is_cut_into_blocks() {
    let (side, streamed_doubles) = (STRIP_DEPTH, MAX_CACHED_BYTES / size_of::<f64>());
    let sizes = [streamed_doubles / side + 1, side, side];
    check_product(&[], sizes, [false; 2], Draw::new(DType::F64, Fill::Whole));
}

#[test]
fn a_single_row_or_column_is_made_of_dot_products() {
    for k in around(STRIP_COLUMNS).into_iter().chain([333, 4 * STRIP_DEPTH + 1]) {
        for (sizes, draw) in [[1, 300, k], [300, 1, k], [1, 1, k]]
            .into_iter()
            .flat_map(|sizes| Draw::each(FLOATS).map(move |draw| (sizes, draw)))
        {
            check_dense(sizes, true, 1, draw);
        }
    }
}

#[test]
fn a_single_row_or_column_may_be_a_weighted_sum_of_rows() {
    let lens = (1..=2 * MAX_LANES + 1).chain(around(ONE_ROW_COLUMNS)).map(|len| [len, 19]);
    let depths = (1..=9).chain(around(STRIP_DEPTH)).chain([MAX_PARTIAL_SUMS * LONG_DOT + 1]);
    for [len, k] in lens.chain(depths.map(|k| [21, k])) {
        for draw in Draw::each(FLOATS) {
            let [rows, columns] = [Layout::RowMajor, Layout::Transposed];
            check_product(&[], [1, len, k], [false; 2], draw);
            check_product(&[2], [len, 1, k], [false; 2], draw.laid_out(columns, rows));
            check_dense([1, len, k], true, 1, draw.laid_out(rows, columns));
            check_dense([len, 1, k], true, 1, draw.laid_out(columns, rows));
        }
    }
    [[1, 5, 70], [1, 37, 70], [37, 1, 70]].into_iter().for_each(check_layouts);
}

#[test]
fn few_terms_around_each_limit() {
    let side = WIDE_SIDE;
    for m in around(side).into_iter().chain([side + 2 * TILE_ROWS - 1]) {
        check_sizes([m, side + 1, 1]);
        check_sizes([side + 5, m, side / 2]);
    }
    // Each pair lies around a limit: one panel of columns, and the most that are packed in `f64`.
    let widest = MAX_PACKED_BYTES / size_of::<f64>() / 37;
    for n in [BLOCK, BLOCK + 1, widest, widest + 1] {
        check_sizes([side + 3, n, 37]);
    }
    let draw = Draw::new(DType::F32, Fill::Whole);
    for k in [SHALLOW_DEPTH, SHALLOW_DEPTH + 1] {
        check_product(&[], [2 * k + 1, 2 * k, k], [true, false], draw);
    }
    [MAX_LANES - 1, 37].into_iter().for_each(|k| check_layouts([side + 7, side + 9, k]));
}

#[test]
fn few_rows_times_a_large_matrix_around_each_limit() {
    let columns = MAX_PACKED_BYTES / size_of::<f32>() / STRIP_DEPTH;
    for m in
        [1, 4, 5, 8, MAX_LANES + 1, VERY_FEW_ROWS, VERY_FEW_ROWS + 1, 37, FEW_ROWS, FEW_ROWS + 1]
    {
        check_sizes([m, columns + 7, STRIP_DEPTH + 3]);
    }
    around(STRIP_DEPTH).into_iter().for_each(|k| check_sizes([7, columns, k]));
    check_sizes([7, BLOCK + STRIP_COLUMNS + 1, STRIP_DEPTH]);
    around(3 * TILE_ROWS)
        .into_iter()
        .for_each(|m| check_sizes([m, WIDE_SIDE + 3, 5 * STRIP_DEPTH]));
    for m in [9, DOT_PRODUCT_ROWS + 1] {
        let sizes = [m, columns + 1, STRIP_DEPTH + 1];
        check_layouts(sizes);
        for draw in Draw::each(FLOATS) {
            check_dense(sizes, true, 1, draw.laid_out(Layout::RowMajor, Layout::Transposed));
        }
    }
    [LONG_DEPTH, LONG_DEPTH + 1].into_iter().for_each(|k| check_sizes([5, WIDE_SIDE, k]));
}

#[test]
fn a_handful_of_rows_as_dot_products() {
    let columns = MAX_PACKED_BYTES / size_of::<f32>() / WIDE_SIDE;
    // The rows, the columns and the terms end at each place within a register tile.
    for m in 2..=DOT_PRODUCT_ROWS + 1 {
        check_sizes([m, columns + m, WIDE_SIDE + m]);
        check_sizes([m, WIDE_SIDE + m, columns + m]);
    }
    around(LONG_DOT).into_iter().for_each(|k| check_sizes([3, WIDE_SIDE, k]));
    for draw in Draw::each(FLOATS) {
        let transposed = draw.laid_out(Layout::RowMajor, Layout::Transposed);
        check_dense([3, columns + 5, WIDE_SIDE + 1], true, 1, transposed);
    }
}
