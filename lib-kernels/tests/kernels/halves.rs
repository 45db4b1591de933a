//! Half precision: conversions against the `half` crate, and products against exact sums.

use luxel_lib_kernels::half::{bf16, f16};
use luxel_lib_kernels::internal::{Array, Binary, FormulaBuilder, Primitive, Span, Step, Unary};
use luxel_lib_kernels::{Cpu, DType, Element};

use crate::support::*;

fn vector<T: Element>(values: Vec<T>) -> Array {
    let len = values.len();
    Array::from_vec(values, &[len]).unwrap()
}

fn cast(cpu: Cpu, x: &Array, dtype: DType) -> Array {
    Array::apply(cpu, &Primitive::Cast(dtype), &[x]).unwrap()
}

#[track_caller]
fn assert_singles(got: &Array, want: &[f32]) {
    for (i, (got, want)) in got.as_ndarray::<f32>().unwrap().iter().zip(want).enumerate() {
        let is_same = got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan();
        assert!(is_same, "element {i} is {got:e}, not {want:e}");
    }
}

/// Checks every value, the ties between neighbours, and the numbers on either side of those.
fn check_conversions<H: Element>(
    from_bits: fn(u16) -> H,
    widen: fn(H) -> f32,
    narrow: fn(f32) -> H,
    rounding: Unary,
) {
    let all: Vec<_> = (0..=u16::MAX).map(from_bits).collect();
    let wide: Vec<_> = all.iter().copied().map(widen).collect();
    let ties = wide.windows(2).map(|pair| pair[0].midpoint(pair[1]));
    let extremes = [65520.0, f32::from_bits(0x7f7f_8000), f32::MAX, 1e10, 1e-10, 0.0];
    let near = ties.chain(extremes).flat_map(|x| [x.next_down(), x, x.next_up(), -x]);
    let odd_nans = [0x7f80_0001, 0x7fff_ffff, u32::MAX].map(f32::from_bits);
    let singles: Vec<_> = near.chain(wide.clone()).chain(odd_nans).collect();
    let rounded: Vec<_> = singles.iter().map(|&x| widen(narrow(x))).collect();

    let mut builder = FormulaBuilder::new(1);
    let input = builder.push(Step::Input(0));
    let output = builder.push(Step::Unary(rounding, input));
    let formula = builder.finish(&[output]);
    for cpu in Cpu::available() {
        assert_singles(&cast(cpu, &vector(all.clone()), DType::F32), &wide);
        let x = vector(singles.clone());
        assert_singles(&cast(cpu, &cast(cpu, &x, H::DTYPE), DType::F32), &rounded);
        // The later runs are of machine code.
        for _ in 0..20 {
            let mut y = x.clone();
            Array::update(cpu, &formula, &mut [&mut y], &[]).unwrap();
            assert_singles(&y, &rounded);
        }
    }
}

#[test]
fn conversions_round_to_the_nearest_even() {
    check_conversions(f16::from_bits, f16::to_f32, f16::from_f32, Unary::RoundToF16);
    check_conversions(bf16::from_bits, bf16::to_f32, bf16::from_f32, Unary::RoundToBf16);
}

/// Small whole numbers, whose sums are exact in `f32`.
fn whole(shape: &[usize], dtype: DType) -> Array {
    let value = |i: usize| ((i * 2_654_435_761) >> 7) as u16 % 15;
    let values = (0..shape.iter().product()).map(|i| f32::from(value(i + shape[0])) - 7.0);
    cast(Cpu::new(), &Array::from_vec(values.collect(), shape).unwrap(), dtype)
}

/// Checks that a primitive gives its result in `f32`, rounded once.
fn check_in_f32(primitive: &Primitive, inputs: [&Array; 2]) {
    let (dtype, wide) = (inputs[0].spec().dtype, inputs.map(|x| cast(Cpu::new(), x, DType::F32)));
    let want = cast(Cpu::new(), &apply(primitive.clone(), &wide.each_ref()), dtype);
    for cpu in Cpu::available() {
        let got = Array::apply(cpu, primitive, &inputs).unwrap();
        assert_eq!(got.spec(), want.spec());
        let [got, want] = [&got, &want].map(|x| values(&cast(cpu, x, DType::F64)));
        let context = (primitive, inputs.map(Array::spec), cpu.instruction_set());
        assert!(
            got.iter().zip(&want).all(|(a, b)| a == b || a.is_nan() && b.is_nan()),
            "{context:?}"
        );
    }
}

/// A matrix as it is stored, within a wider one at an odd place, and flipped.
fn views(shape: [usize; 3], dtype: DType) -> [Array; 3] {
    let wider = whole(&[shape[0], shape[1], shape[2] + 2], dtype);
    let mut region = shape.map(Span::whole);
    region[2].start = 1;
    let flipped = apply(Primitive::Flip([1, 2][..].into()), &[&whole(&shape, dtype)]);
    [whole(&shape, dtype), apply(Primitive::Slice(region[..].into()), &[&wider]), flipped]
}

#[test]
fn products_sum_in_f32_in_every_layout() {
    let sizes = [[1, 1, 1], [1, 70, 200], [4, 9, 83], [5, 65, 64], [37, 1, 130], [50, 131, 7]];
    for ([m, n, k], batch) in
        sizes.into_iter().chain([[7, 5, 2101], [3, 2, 0]]).zip([1, 2].repeat(4))
    {
        for dtype in [DType::F16, DType::BF16] {
            for transposed in [[false, false], [false, true], [true, false], [true, true]] {
                let a = if transposed[0] { [batch, k, m] } else { [batch, m, k] };
                let b = if transposed[1] { [batch, n, k] } else { [batch, k, n] };
                for (a, b) in views(a, dtype).iter().zip(&views(b, dtype)) {
                    check_in_f32(&Primitive::MatMul { transposed }, [a, b]);
                }
            }
        }
    }
}

#[test]
fn a_product_may_be_symmetric_or_take_several_panels() {
    for dtype in [DType::F16, DType::BF16] {
        let (x, rows) = (whole(&[1100, 1024], dtype), whole(&[6, 1024], dtype));
        check_in_f32(&Primitive::MatMul { transposed: [false, true] }, [&rows, &x]);
        let x = whole(&[150, 66], dtype);
        check_in_f32(&Primitive::MatMul { transposed: [false, true] }, [&x, &x]);
    }
}

#[test]
fn arithmetic_rounds_once() {
    for dtype in [DType::F16, DType::BF16] {
        let [a, b, c] = views([2, 3, 1500], dtype);
        for op in [Binary::Add, Binary::Div, Binary::Pow, Binary::Maximum] {
            check_in_f32(&Primitive::Binary(op), [&a, &b]);
            check_in_f32(
                &Primitive::Binary(op),
                [&c, &Array::full(&[2, 3, 1500], 3.0, dtype).unwrap()],
            );
        }
    }
}
