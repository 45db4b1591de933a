//! Every primitive under every pair of `jvp`, `vjp` and `vmap`.
//!
//! Each transform is checked against what defines it: a finite difference, the adjoint identity,
//! or a loop. The outer one is checked on a function that holds the inner one, checked before.

use std::collections::BTreeSet;
use std::sync::Arc;

use luxel_ad::{jvp, vjp, vmap};
use luxel_core::internal::{
    Binary, Comparison, ConvOptions, Decomposition, Distribution, Fourier, Primitive, Reduction,
    Span, System, Triangle, Unary, Window, apply,
};
use luxel_core::{DType, Result, Rng, Tensor, Tree, concat};

use crate::{Function, Leaves, assert_close, difference, doubles, looped, random_like};

/// Defines the list of an enum's variants. The match does not build if one is left out.
macro_rules! variants {
    ($name:ident: $type:ident { $($variant:ident)+ } $(but $($other:ident)+)?) => {
        const $name: &[&str] = &[$(stringify!($variant)),+];
        const _: fn($type) = |value| match value { $($type::$variant { .. })|+ $($(| $type::$other)+)? => {} };
    };
}
variants!(PRIMITIVES: Primitive {
    Unary Binary Compare Select Cast Reduce ArgMax ArgSort TopK CumSum Reshape Broadcast Permute
    Flip Slice Assemble Concat Gather Scatter ScatterAdd MatMul Conv ConvInputGradient ConvWeightGradient
    MaxPoolIndex SumPool SumUnpool Lu Cholesky Decompose Solve Fft Random
});
// Only the compiler makes the roundings, after every transform.
variants!(UNARY: Unary {
    Neg Abs Sign Square Relu Floor Ceil Round Sqrt Exp Expm1 Log Log1p Tanh Sigmoid Erf Sin Cos
    Asin Acos Atan Sinh Cosh Asinh Acosh Atanh
} but RoundToF16 RoundToBf16);
variants!(BINARY: Binary { Add Sub Mul Div Pow Atan2 Maximum Minimum });
variants!(COMPARISONS: Comparison { Equal NotEqual Less LessEqual });
variants!(REDUCTIONS: Reduction { Sum Max Min });

/// How to draw one input.
#[derive(Clone, Copy)]
enum Input {
    /// Floats of either sign.
    Any(&'static [usize]),
    /// Floats in `[low, low + 0.6)`.
    From(f64, &'static [usize]),
    /// Integers below a bound.
    Below(usize, &'static [usize]),
    /// Integers below a bound, which differ along the last axis.
    Distinct(usize, &'static [usize]),
    Mask(&'static [usize]),
    /// Two 3 × 3 matrices, far from singular, whose largest entries are this far right of the diagonal.
    Matrices(usize),
    /// Two matrices of so many rows and 3 columns, whose singular values are far apart.
    Graded(usize),
}

impl Input {
    fn draw(self, rng: &mut Rng) -> Tensor {
        match self {
            Self::Any(shape) => rng.normal(shape),
            Self::From(low, shape) => low + 0.6 * rng.uniform(shape),
            Self::Below(bound, shape) => (bound as f64 * rng.uniform(shape)).cast(DType::I64),
            Self::Distinct(bound, shape) => {
                rng.uniform([shape[0], bound]).argsort(1).slice(1, ..shape[1])
            }
            Self::Mask(shape) => rng.bernoulli(shape, 0.5),
            Self::Graded(rows) => {
                Tensor::eye(rows, DType::F64).slice(1, ..3) * Tensor::from([5.0, 2.0, 8.0])
                    + rng.uniform([2, rows, 3])
            }
            Self::Matrices(shift) => {
                let [first, last] = Tensor::eye(3, DType::F64).split(0, [shift, 3 - shift]);
                3.0 * concat([last, first], 0) + rng.uniform([2, 3, 3])
            }
        }
    }
}

fn table() -> Vec<(Primitive, Vec<Input>)> {
    use Input::{Any, Below, Distinct, From, Graded, Mask, Matrices};
    use {Binary::*, Comparison::*, Primitive as P, Reduction::*, Unary::*};
    const SHAPE: &[usize] = &[2, 3];
    const BOX: &[usize] = &[2, 3, 4];
    let (x, w, y) = (Any(&[2, 4, 5, 4]), Any(&[6, 2, 2, 3]), Any(&[2, 6, 3, 2]));
    let window = Window::new([2, 3])
        .stride([2, 1])
        .dilation([1, 2])
        .padding([(1, 0), (1, 1)])
        .axes()
        .unwrap();
    let (options, window) =
        (Arc::new(ConvOptions { window: window.clone(), groups: 2 }), Arc::new(window));
    let list = |values: &[usize]| values.into();
    let region = |start| [Span::whole(2), Span { start, len: 2, step: 2 }].into();

    let mut table = vec![
        (P::Unary(Acosh), vec![From(1.3, SHAPE)]),
        (P::Binary(Pow), vec![From(0.4, SHAPE), Any(SHAPE)]),
        (P::Select, vec![Mask(SHAPE), Any(SHAPE), Any(SHAPE)]),
        (P::Cast(DType::F64), vec![Any(SHAPE)]),
        (P::Cast(DType::F64), vec![Below(9, SHAPE)]),
        (P::Cast(DType::I64), vec![Any(SHAPE)]),
        (P::ArgMax { axis: 1 }, vec![Any(BOX)]),
        (P::ArgSort { axis: 1, descending: true }, vec![Any(BOX)]),
        (P::TopK { axis: 1, count: 2 }, vec![Any(BOX)]),
        (P::CumSum { axis: 1 }, vec![Any(BOX)]),
        (P::Reshape(list(&[4, 6])), vec![Any(BOX)]),
        (P::Broadcast(list(&[3, 2, 4])), vec![Any(&[2, 1])]),
        (P::Permute(list(&[2, 0, 1])), vec![Any(BOX)]),
        (P::Flip(list(&[0, 2])), vec![Any(BOX)]),
        (P::Slice(region(1)), vec![Any(&[2, 5])]),
        (
            P::Assemble { shape: list(&[2, 5]), regions: [region(0), region(2)].into() },
            vec![Any(&[2, 2]); 2],
        ),
        (P::Concat { axis: 1 }, vec![Any(SHAPE), Any(&[2, 1]), Any(SHAPE)]),
        (P::Gather { axis: 1, is_trusted: false }, vec![Any(BOX), Below(3, &[2, 5, 4])]),
        (P::ScatterAdd { axis: 1, len: 2, is_trusted: false }, vec![Any(BOX), Below(2, BOX)]),
        (P::Scatter { axis: 1 }, vec![Any(&[2, 5]), Any(SHAPE), Distinct(5, SHAPE)]),
        (P::MatMul { transposed: [false, false] }, vec![Any(SHAPE), Any(&[3, 4])]),
        (P::MatMul { transposed: [false, true] }, vec![Any(SHAPE), Any(&[4, 3])]),
        (P::MatMul { transposed: [true, false] }, vec![Any(SHAPE), Any(&[2, 4])]),
        (P::MatMul { transposed: [true, true] }, vec![Any(SHAPE), Any(&[4, 2])]),
        (P::MatMul { transposed: [false, true] }, vec![Any(BOX), Any(&[2, 5, 4])]),
        (P::Conv(options.clone()), vec![x, w]),
        (P::ConvInputGradient { options: options.clone(), space: list(&[5, 4]) }, vec![y, w]),
        (P::ConvWeightGradient(options), vec![x, y]),
        (P::MaxPoolIndex(window.clone()), vec![x]),
        (P::SumPool(window.clone()), vec![x]),
        (P::SumUnpool { window, space: list(&[5, 4]) }, vec![y]),
        (P::Lu { is_checked: true }, vec![Matrices(1)]),
        (P::Cholesky { is_checked: true }, vec![Matrices(0)]),
        (P::Cholesky { is_checked: false }, vec![Matrices(0)]),
        (P::Decompose(Decomposition::Qr), vec![Graded(3)]),
        (P::Decompose(Decomposition::Qr), vec![Graded(5)]),
        (P::Decompose(Decomposition::Singular), vec![Graded(3)]),
        (P::Decompose(Decomposition::Singular), vec![Graded(5)]),
        (P::Decompose(Decomposition::Symmetric), vec![Graded(3)]),
        (P::Fft(Fourier::Real), vec![Any(SHAPE)]),
        (P::Fft(Fourier::Real), vec![Any(BOX)]),
        (P::Fft(Fourier::RealAdjoint { len: 4 }), vec![Any(&[2, 3, 2])]),
        (P::Fft(Fourier::RealAdjoint { len: 5 }), vec![Any(&[2, 3, 2])]),
        (P::Fft(Fourier::Complex { is_inverse: false }), vec![Any(&[2, 3, 2])]),
        (
            P::Random {
                shape: list(SHAPE),
                dtype: DType::F64,
                distribution: Distribution::Uniform,
            },
            vec![Below(1000, &[2])],
        ),
    ];
    let everywhere = [
        Neg, Abs, Sign, Square, Relu, Floor, Ceil, Round, Exp, Expm1, Tanh, Sigmoid, Erf, Sin, Cos,
        Atan, Sinh, Cosh, Asinh,
    ];
    table.extend(everywhere.map(|op| (P::Unary(op), vec![Any(SHAPE)])));
    table.extend(
        [Sqrt, Log, Log1p, Asin, Acos, Atanh].map(|op| (P::Unary(op), vec![From(0.2, SHAPE)])),
    );
    table.extend([Add, Sub, Mul, Maximum, Minimum].map(|op| (P::Binary(op), vec![Any(SHAPE); 2])));
    table.extend([Div, Atan2].map(|op| (P::Binary(op), vec![Any(SHAPE), From(-1.5, SHAPE)])));
    table
        .extend([Equal, NotEqual, Less, LessEqual].map(|op| (P::Compare(op), vec![Any(SHAPE); 2])));
    table.extend([Sum, Max, Min].map(|op| (P::Reduce { op, axes: list(&[0, 2]) }, vec![Any(BOX)])));
    let triangles = [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper];
    for system in triangles.map(System::Triangular).into_iter().chain([System::General]) {
        let inputs = vec![Matrices(usize::from(system == System::General)), Any(BOX)];
        table.extend(
            [false, true].map(|transposed| (P::Solve { system, transposed }, inputs.clone())),
        );
    }
    table
}

/// A general solve's last input is not free: it is the factors of the first.
fn run(primitive: &Primitive, x: &Leaves) -> Result<Leaves> {
    let is_factored = matches!(primitive, Primitive::Solve { system: System::General, .. });
    let factors =
        is_factored.then(|| apply(Primitive::Lu { is_checked: true }, &[&x[0]])).transpose()?;
    Ok(vec![apply(primitive.clone(), &x.iter().chain(&factors).collect::<Vec<_>>())?])
}

#[test]
fn the_table_holds_every_primitive() {
    let text =
        format!("{:?}", table().into_iter().map(|(primitive, _)| primitive).collect::<Vec<_>>());
    let words: BTreeSet<_> = text.split(|c: char| !c.is_alphanumeric()).collect();
    for name in [PRIMITIVES, UNARY, BINARY, COMPARISONS, REDUCTIONS].concat() {
        assert!(words.contains(name), "{name} is missing from the table");
    }
}

#[derive(Clone, Copy, Debug)]
enum Transform {
    Jvp,
    Vjp,
    Vmap,
}

/// Draws a function's arguments.
type Draw<'a> = &'a dyn Fn(&mut Rng) -> Leaves;

/// Checks the first transform of `f`, and the others of the function that it gives.
fn cross(transforms: &[Transform], f: Function, draw: Draw, rng: &mut Rng) -> Result<()> {
    let Some((first, rest)) = transforms.split_first() else { return Ok(()) };
    let x = draw(rng);
    let (count, y) = (x.len(), f(&x)?);
    let halves = |both: &Leaves| [both[..count].to_vec(), both[count..].to_vec()];
    match first {
        Transform::Jvp => {
            let dx = random_like(rng, &x);
            assert_close(&jvp(f, &x, &dx)?, &(y, difference(f, &x, &dx, 1e-5)?), 1e-8);
            let pushed = |both: &Leaves| {
                jvp(f, &halves(both)[0], &halves(both)[1]).map(|(y, dy)| [y, dy].concat())
            };
            cross(rest, &pushed, &|rng| [draw(rng), random_like(rng, &x)].concat(), rng)
        }
        Transform::Vjp => {
            let (dx, dy) = (random_like(rng, &x), random_like(rng, &y));
            let dot = |a: &Leaves, b: &Leaves| {
                Ok::<_, luxel_core::Error>(a.tree_dot(b)?.cast(DType::F64))
            };
            assert_close(
                &dot(&vjp(f, &x)?.1.call(&dy)?, &dx)?,
                &dot(&dy, &difference(f, &x, &dx, 1e-5)?)?,
                1e-7,
            );
            let pulled = |both: &Leaves| vjp(f, &halves(both)[0])?.1.call(&halves(both)[1]);
            cross(rest, &pulled, &|rng| [draw(rng), random_like(rng, &y)].concat(), rng)
        }
        Transform::Vmap => {
            let batch =
                |rng: &mut Rng| Tree::stack_trees(&[draw(rng), draw(rng), draw(rng)]).unwrap();
            let members = batch(rng);
            assert_close(&vmap(f, &members)?, &looped(f, &members)?, 1e-13);
            cross(rest, &|batch| vmap(f, batch), &batch, rng)
        }
    }
}

/// Crosses `f` in every subset of its inputs, since a rule may differ for an input that is constant.
pub fn cross_all_pairs(name: &str, f: Function, draw: Draw) {
    let (fixed, all) = (draw(&mut doubles(0)), [Transform::Jvp, Transform::Vjp, Transform::Vmap]);
    for subset in 1..1 << fixed.len() {
        let is_active = |input: &usize| subset >> input & 1 == 1;
        let active = |rng: &mut Rng| {
            draw(rng)
                .into_iter()
                .enumerate()
                .filter(|(i, _)| is_active(i))
                .map(|(_, x)| x)
                .collect()
        };
        let partial = |active: &Leaves| {
            let mut active = active.iter();
            f(&(0..fixed.len())
                .map(|i| if is_active(&i) { active.next().unwrap() } else { &fixed[i] }.clone())
                .collect())
        };
        for pair in all.into_iter().flat_map(|inner| all.map(|outer| [inner, outer])) {
            println!("{name}, inputs {subset:b}, {pair:?}");
            cross(&pair, &partial, &active, &mut doubles(subset)).unwrap();
        }
    }
}

#[test]
fn every_primitive_under_every_pair_of_transforms() {
    for (primitive, inputs) in table() {
        let f = |x: &Leaves| run(&primitive, x);
        cross_all_pairs(&format!("{primitive:?}"), &f, &|rng| {
            inputs.iter().map(|input| input.draw(rng)).collect()
        });
    }
}

#[test]
fn every_primitive_compiles_with_its_derivatives() -> Result<()> {
    for (primitive, inputs) in table() {
        println!("{primitive:?}");
        let f = move |x: &Leaves| run(&primitive, x);
        let all = move |x: &Leaves| {
            let (y, dy) = jvp(&f, x, x)?;
            Ok((
                vjp(&f, x)?.1.call(&dy)?,
                y,
                dy,
                vmap(&f, &Tree::stack_trees(&[x.clone(), x.clone()])?)?,
            ))
        };
        let mut rng = doubles(0);
        let x = inputs.iter().map(|input| input.draw(&mut rng)).collect();
        assert_close(&luxel_compile::compile(all.clone()).call(&x)?, &all(&x)?, 1e-13);
    }
    Ok(())
}

#[test]
fn a_cast_between_precisions_carries_derivatives_both_ways() -> Result<()> {
    let f = |x: &Tensor| Ok(x.cast(DType::F32).square());
    let (x, one) = (Tensor::from(3.0), Tensor::from(1_f32));
    assert_eq!(jvp(f, &x, &x.ones_like())?.1, Tensor::from(6_f32));
    assert_eq!(vjp(f, &x)?.1.call(&one)?, Tensor::from(6.0));
    Ok(())
}
