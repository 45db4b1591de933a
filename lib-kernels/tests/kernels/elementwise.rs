//! Arithmetic, comparison, selection and casts, on every element type.

use luxel_lib_kernels::internal::tuning::{BLOCK, GRAIN_ELEMENTS};
use luxel_lib_kernels::internal::{Array, Binary, Comparison, Primitive, Unary};
use luxel_lib_kernels::{Cpu, DType};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

pub const UNARY: &[Unary] = {
    use Unary::*;
    &[
        Neg, Abs, Sign, Square, Relu, Floor, Ceil, Round, Sqrt, Exp, Expm1, Log, Log1p, Tanh,
        Sigmoid, Erf, Sin, Cos, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh,
    ]
};
pub const BINARY: &[Binary] = {
    use Binary::*;
    &[Add, Sub, Mul, Div, Pow, Atan2, Maximum, Minimum]
};
pub const COMPARISONS: &[Comparison] =
    &[Comparison::Equal, Comparison::NotEqual, Comparison::Less, Comparison::LessEqual];

/// Each elementwise primitive that takes this type.
fn primitives(dtype: DType) -> Vec<Primitive> {
    use {Binary::*, Unary::*};
    let (unary, binary): (&[_], &[_]) = match dtype {
        DType::F32 | DType::F64 => (UNARY, BINARY),
        DType::Bool => (&[], &[Maximum, Minimum]),
        _ => (&[Neg, Abs, Sign, Square, Relu], &[Add, Sub, Mul, Maximum, Minimum]),
    };
    (unary.iter().copied().map(Primitive::Unary))
        .chain(binary.iter().copied().map(Primitive::Binary))
        .chain(COMPARISONS.iter().copied().map(Primitive::Compare))
        .chain(DTYPES.iter().copied().map(Primitive::Cast))
        .chain([Primitive::Select])
        .collect()
}

pub fn unary(op: Unary, x: f64) -> f64 {
    match op {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Sign if x == 0.0 => x,
        Unary::Sign => x.signum(),
        Unary::Square => x * x,
        Unary::Relu if x <= 0.0 => 0.0,
        Unary::Relu => x,
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::Expm1 => x.exp_m1(),
        Unary::Log => x.ln(),
        Unary::Log1p => x.ln_1p(),
        Unary::Tanh => x.tanh(),
        Unary::Sigmoid if x < 0.0 => x.exp() / (1.0 + x.exp()),
        Unary::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Unary::Erf => libm::erf(x),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Asin => x.asin(),
        Unary::Acos => x.acos(),
        Unary::Atan => x.atan(),
        Unary::Sinh => x.sinh(),
        Unary::Cosh => x.cosh(),
        Unary::Asinh => pxfm::f_asinh(x),
        Unary::Acosh => pxfm::f_acosh(x),
        Unary::Atanh => pxfm::f_atanh(x),
        Unary::RoundToF16 | Unary::RoundToBf16 => unreachable!("`halves` tests them, in f32"),
    }
}

pub fn binary(op: Binary, a: f64, b: f64) -> f64 {
    match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Pow => a.powf(b),
        Binary::Atan2 => a.atan2(b),
        Binary::Maximum | Binary::Minimum if a.is_nan() || b.is_nan() => f64::NAN,
        Binary::Maximum => a.max(b),
        Binary::Minimum => a.min(b),
    }
}

fn compare<T: PartialOrd>(op: Comparison, a: T, b: T) -> bool {
    match op {
        Comparison::Equal => a == b,
        Comparison::NotEqual => a != b,
        Comparison::Less => a < b,
        Comparison::LessEqual => a <= b,
    }
}

/// The error allowed to a kernel and its reference together, if they may differ.
fn ulps(primitive: &Primitive) -> Option<f64> {
    use Unary::*;
    match primitive {
        Primitive::Unary(
            Exp | Expm1 | Log | Log1p | Tanh | Sigmoid | Erf | Sin | Cos | Asin | Acos | Atan
            | Sinh | Cosh | Asinh | Acosh | Atanh,
        ) => Some(4.0 + 2.0),
        Primitive::Binary(Binary::Pow | Binary::Atan2) => Some(1.0 + 1.0),
        // Either zero is the maximum of both.
        Primitive::Binary(Binary::Maximum | Binary::Minimum) => Some(0.0),
        _ => None,
    }
}

/// Runs the primitive on as many of the arguments as it takes.
fn check_on(primitive: &Primitive, mask: &Array, a: &Array, b: &Array) {
    let (spec, [m, x, y]) = (a.spec(), [mask, a, b].map(values));
    let (inputs, dtype, element): (&[_], _, &dyn Fn(usize) -> f64) = match *primitive {
        Primitive::Unary(op) => (&[a], spec.dtype, &move |i| unary(op, x[i])),
        Primitive::Binary(op) => (&[a, b], spec.dtype, &move |i| binary(op, x[i], y[i])),
        Primitive::Compare(op) => (&[a, b], DType::Bool, &move |i| compare(op, x[i], y[i]).into()),
        Primitive::Cast(DType::U8) => (&[a], DType::U8, &|i| x[i].clamp(0.0, 255.0)),
        Primitive::Cast(to) => (&[a], to, &|i| x[i]),
        _ => (&[mask, a, b], spec.dtype, &|i| if m[i] == 1.0 { x[i] } else { y[i] }),
    };
    let mut expected = Expected::exactly(spec.shape, dtype, (0..m.len()).map(element));
    if let Some(ulps) = ulps(primitive) {
        expected = expected.within(|value| ulps * crate::math::ulp(value, dtype));
    }
    check(primitive, inputs, &expected);
}

fn check_drawn(primitive: &Primitive, shape: &[usize], mut draw: Draw) {
    let (a, b, mask) = (draw.array(shape), draw.array(shape), draw.mask(shape));
    check_on(primitive, &mask, &a, &b);
}

proptest! {
    #![proptest_config(cases(1000))]

    #[test]
    fn any_shape_and_layout(
        (draw, primitive) in draws(DTYPES).prop_flat_map(|d| (Just(d), select(primitives(d.dtype)))),
        shape in shapes(0),
    ) {
        check_drawn(&primitive, &shape, draw);
    }
}

#[test]
fn every_primitive_on_every_type() {
    for &dtype in DTYPES {
        for primitive in primitives(dtype) {
            for len in [0, BLOCK + 37] {
                check_drawn(&primitive, &[len], Draw::new(dtype, Fill::Special));
            }
        }
    }
}

#[test]
fn lengths_around_each_vector_block_and_grain() {
    let [cheap, costly] = [Binary::Sub, Binary::Pow].map(Primitive::Binary);
    for primitive in [cheap, Primitive::Unary(Unary::Tanh), costly, Primitive::Select] {
        for len in ladder(2 * GRAIN_ELEMENTS) {
            for &dtype in FLOATS {
                check_drawn(&primitive, &[len], Draw::new(dtype, Fill::Fractions));
            }
        }
    }
}

#[test]
fn strided_rows_that_cross_blocks_and_tasks() {
    for &layout in Layout::ALL {
        let draw = Draw::new(DType::F32, Fill::Fractions).laid_out(layout, Layout::Stepped);
        for primitive in [Primitive::Binary(Binary::Div), Primitive::Select] {
            check_drawn(&primitive, &[3, GRAIN_ELEMENTS / 100, 101], draw);
        }
    }
}

#[test]
fn every_pair_of_extreme_floats() {
    let singles = [f32::MAX, f32::MIN_POSITIVE, 1e-45, 0.499_999_97, 8_388_607.5].map(f64::from);
    let doubles = [f64::MAX, f64::MIN_POSITIVE, 5e-324, 0.5_f64.next_down(), 2_f64.powi(52) - 0.5];
    let others = [0.0, 0.5, 1.0, 1.5, 2.5, 255.9, 256.0, 1e19, f64::INFINITY, f64::NAN];
    let edges = [&singles[..], &doubles, &others].concat();
    let edges: Vec<_> = edges.iter().flat_map(|&x| [x, -x]).collect();
    let shape = [edges.len(); 2];
    for &dtype in FLOATS {
        let a = array(&edges.repeat(edges.len()), &shape, dtype);
        let b = apply(Primitive::Permute(vec![1, 0].into()), &[&a]);
        let mask = Draw::new(dtype, Fill::Whole).mask(&shape);
        primitives(dtype).iter().for_each(|primitive| check_on(primitive, &mask, &a, &b));
    }
}

#[test]
fn integers_wrap_and_keep_the_bits_that_f64_lacks() {
    let edges = [i64::MIN, i64::MIN + 1, -1, 0, 3, (1 << 53) + 1, i64::MAX - 1, i64::MAX];
    let a = ndarray::Array::from_shape_fn((8, 8), |(i, _)| edges[i]).into_dyn();
    let [x, y] = [a.clone(), a.t().to_owned()].map(Array::from_ndarray);
    type Case = (Primitive, fn(i64, i64) -> i64);
    let cases: [Case; 11] = [
        (Primitive::Unary(Unary::Neg), |a, _| a.wrapping_neg()),
        (Primitive::Unary(Unary::Abs), |a, _| a.wrapping_abs()),
        (Primitive::Unary(Unary::Sign), |a, _| a.signum()),
        (Primitive::Unary(Unary::Square), |a, _| a.wrapping_mul(a)),
        (Primitive::Unary(Unary::Relu), |a, _| a.max(0)),
        (Primitive::Cast(DType::I64), |a, _| a),
        (Primitive::Binary(Binary::Add), i64::wrapping_add),
        (Primitive::Binary(Binary::Sub), i64::wrapping_sub),
        (Primitive::Binary(Binary::Mul), i64::wrapping_mul),
        (Primitive::Binary(Binary::Maximum), i64::max),
        (Primitive::Binary(Binary::Minimum), i64::min),
    ];
    let pairs = || a.iter().copied().zip(a.t().into_iter().copied());
    for cpu in Cpu::available() {
        for (primitive, reference) in &cases {
            let arity = if let Primitive::Binary(_) = primitive { 2 } else { 1 };
            let result = Array::apply(cpu, primitive, &[&x, &y][..arity]).unwrap();
            let wanted = pairs().map(|(a, b)| reference(a, b));
            assert!(result.into_ndarray::<i64>().unwrap().into_iter().eq(wanted), "{primitive}");
        }
        for &op in COMPARISONS {
            let result = Array::apply(cpu, &Primitive::Compare(op), &[&x, &y]).unwrap();
            let wanted = pairs().map(|(a, b)| compare(op, a, b));
            assert!(result.into_ndarray::<bool>().unwrap().into_iter().eq(wanted), "{op:?}");
        }
    }
}

#[test]
fn a_function_of_fills_is_stored_once() {
    let [a, b] = [2.0, 3.0].map(|value| Array::full(&[1 << 30; 2], value, DType::F32).unwrap());
    let product = apply(Primitive::Binary(Binary::Mul), &[&a, &b]);
    assert_eq!((product.spec(), product.splat_value()), (a.spec(), Some(6.0)));
}
