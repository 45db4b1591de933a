//! Any primitive on any views gives an error or the shape that it promised, and never panics.

use std::sync::Arc;

use luxel_lib_kernels::internal::{
    Array, Binary, ConvOptions, Decomposition, Fourier, Primitive, Reduction, Shape, Span, System,
    Triangle, Unary,
};
use luxel_lib_kernels::{Cpu, DType, Window};
use proptest::prelude::*;

use crate::config;

const VAST: [usize; 4] = [1 << 45, 1 << 62, 1 << 63, usize::MAX];

/// Answers the questions that build a case.
struct Choices(std::vec::IntoIter<u16>);

impl Choices {
    fn below(&mut self, end: usize) -> usize {
        usize::from(self.0.next().unwrap_or(1)) % end.max(1)
    }

    /// Now and then, another number than the right one.
    fn near(&mut self, right: usize) -> usize {
        match self.below(40) {
            37 => right.wrapping_add(1),
            38 => self.below(3),
            39 => VAST[self.below(VAST.len())],
            _ => right,
        }
    }

    fn len(&mut self) -> usize {
        let len = [1, 1, 2, 2, 3, 3, 4, 5, 7, 17, 0][self.below(11)];
        self.near(len)
    }

    fn shape_near(&mut self, shape: &[usize]) -> Shape {
        shape.iter().map(|&len| self.near(len)).collect()
    }

    fn region(&mut self, shape: &[usize]) -> Box<[Span]> {
        let span = |&len: &usize| {
            let (start, step) = (self.below(len), 1 + self.below(2));
            Span {
                start: self.near(start),
                len: self.near((len - start).div_ceil(step)),
                step: self.near(step),
            }
        };
        shape.iter().map(span).collect()
    }

    /// A vast array repeats one element.
    fn array(&mut self, shape: &[usize], dtype: DType) -> Option<Array> {
        let shape = self.shape_near(shape);
        let filled = Array::full(&shape, 1.0, dtype).ok()?;
        let len: usize = shape.iter().product();
        if len > 1 << 14 {
            return Some(filled);
        }
        let (scale, wild) =
            (self.below(3) as i64, [0, 0, 0, -1, 5, i64::MAX, i64::MIN][self.below(7)]);
        let values =
            (0..len).map(|i| if i == len / 2 { wild } else { i as i64 % (1 + scale) }).collect();
        Array::apply(Cpu::new(), &Primitive::Cast(dtype), &[&Array::from_vec(values, &shape).ok()?])
            .ok()
    }

    fn window(&mut self, axes: usize) -> Option<Arc<ConvOptions>> {
        let mut each = |least: usize, end: usize| {
            (0..axes).map(|_| least + self.below(end)).collect::<Vec<_>>()
        };
        let [kernel, stride, dilation, padding] =
            [each(1, 3), each(1, 2), each(1, 2), each(0, 3)].map(|lens| self.shape_near(&lens));
        let padding: Vec<_> = padding.iter().map(|&len| (len, self.near(len))).collect();
        let window =
            Window::new(kernel).stride(&stride[..]).dilation(&dilation[..]).padding(&padding[..]);
        Some(Arc::new(ConvOptions { window: window.axes().ok()?, groups: self.near(1) }))
    }

    /// A primitive that probably fits `x`, and its inputs.
    fn operation(&mut self, x: &Array) -> Option<(Primitive, Vec<Array>)> {
        use Primitive as P;
        let (shape, dtype, x) = (&Shape::from_slice(x.spec().shape), x.spec().dtype, x.clone());
        let (rank, flag, len, axis) =
            (shape.len(), self.below(2) == 1, self.len(), self.below(shape.len()));
        let (mut other, axis) = (shape.clone(), self.near(axis));
        other.get_mut(axis).into_iter().for_each(|old| *old = len);
        let primitive = match self.below(22) {
            0 => P::Unary(Unary::Exp),
            1 => P::Reduce {
                op: if flag { Reduction::Sum } else { Reduction::Max },
                axes: [axis][..].into(),
            },
            2 => P::ArgMax { axis },
            3 if self.below(2) == 0 => P::TopK { axis, count: len },
            3 => P::ArgSort { axis, descending: flag },
            4 => P::CumSum { axis },
            5 => P::Reshape(self.shape_near(&shape.iter().rev().copied().collect::<Shape>())),
            6 => P::Broadcast(self.shape_near(&[&[len], &shape[..]].concat())),
            7 => P::Permute(self.shape_near(&(0..rank).map(|i| (i + 1) % rank).collect::<Shape>())),
            8 => P::Flip([axis][..].into()),
            9 => P::Slice(self.region(shape)),
            10 => [
                P::Lu { is_checked: flag },
                P::Cholesky { is_checked: flag },
                P::Decompose(Decomposition::Qr),
                P::Decompose(Decomposition::Singular),
                P::Decompose(Decomposition::Symmetric),
                P::Fft(Fourier::Real),
                P::Fft(Fourier::RealAdjoint { len }),
                P::Fft(Fourier::Complex { is_inverse: flag }),
            ][self.below(8)]
            .clone(),
            11 => return Some((P::Binary(Binary::Add), vec![x, self.array(shape, dtype)?])),
            12 => return Some((P::Concat { axis }, vec![x, self.array(&other, dtype)?])),
            13 => {
                return Some((
                    P::Gather { axis, is_trusted: false },
                    vec![x, self.array(&other, DType::I64)?],
                ));
            }
            14 => {
                return Some((
                    P::ScatterAdd { axis, len, is_trusted: false },
                    vec![x, self.array(shape, DType::I64)?],
                ));
            }
            15 => {
                return Some((
                    P::MatMul { transposed: [flag, !flag] },
                    vec![x, self.array(&other, dtype)?],
                ));
            }
            16 => {
                let solve =
                    P::Solve { system: System::Triangular(Triangle::UnitLower), transposed: flag };
                return Some((
                    solve,
                    vec![
                        self.array(
                            &[&shape[..rank.checked_sub(2)?], &[shape[rank - 2]; 2]].concat(),
                            dtype,
                        )?,
                        x,
                    ],
                ));
            }
            17 => {
                let regions: Arc<[_]> = [self.region(shape), self.region(shape)].into();
                let parts = regions.iter().map(|region| {
                    self.array(&region.iter().map(|span| span.len).collect::<Shape>(), dtype)
                });
                return Some((
                    P::Assemble { shape: shape.clone(), regions: regions.clone() },
                    parts.collect::<Option<_>>()?,
                ));
            }
            _ => return self.sliding(x, len),
        };
        Some((primitive, vec![x]))
    }

    fn sliding(&mut self, x: Array, outputs: usize) -> Option<(Primitive, Vec<Array>)> {
        use Primitive as P;
        let (shape, dtype) = (Shape::from_slice(x.spec().shape), x.spec().dtype);
        let (options, space) =
            (self.window(shape.len().checked_sub(2)?)?, self.shape_near(&shape[2..]));
        let (window, conv) = (Arc::new(options.window.clone()), P::Conv(options.clone()));
        let weight = self.array(&[&[outputs, shape[1]], &window.kernel()[..]].concat(), dtype)?;
        let dy =
            conv.infer(&[x.spec(), weight.spec()]).ok().and_then(|y| self.array(&y.shape, dtype));
        Some(match self.below(6) {
            0 => (conv, vec![x, weight]),
            1 => (P::MaxPoolIndex(window), vec![x]),
            2 => (P::SumPool(window), vec![x]),
            3 => (P::SumUnpool { window, space }, vec![dy?]),
            4 => (P::ConvInputGradient { options, space }, vec![dy?, weight]),
            _ => (P::ConvWeightGradient(options), vec![x, dy?]),
        })
    }
}

fn run(mut choices: Choices) -> Option<()> {
    let cpu = Cpu::available().nth(choices.below(Cpu::available().count()))?;
    let shape: Shape = (0..choices.below(5)).map(|_| choices.len()).collect();
    let dtype =
        [DType::F32, DType::F32, DType::F64, DType::F64, DType::I64, DType::U8, DType::Bool]
            [choices.below(7)];
    let mut x = choices.array(&shape, dtype)?;
    for _ in 0..6 {
        let Some((primitive, inputs)) = choices.operation(&x) else { continue };
        let specs: Vec<_> = inputs.iter().map(Array::spec).collect();
        let Ok(promised) = primitive.infer(&specs) else { continue };
        // A kernel would be right to take for ever over a vast input, and slow over a large result.
        let len = |shape: &[usize]| shape.iter().product::<usize>();
        if specs.iter().any(|x| len(x.shape) > 1 << 14)
            || (1 << 16..1 << 44).contains(&len(&promised.shape))
        {
            continue;
        }
        if let Ok(y) = Array::apply(cpu, &primitive, &inputs.iter().collect::<Vec<_>>()) {
            assert_eq!(y.spec().owned(), promised, "{primitive:?}");
            x = if y.contiguous(cpu).is_ok() { y } else { x };
        }
    }
    Some(())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn chains_of_primitives(choices in prop::collection::vec(any::<u16>(), 200)) {
        run(Choices(choices.into_iter()));
    }
}

#[test]
fn a_vast_axis_under_a_padded_window_is_judged_at_once() {
    let window = Arc::new(Window::new([3]).padding(1).axes().unwrap());
    let [small, empty] =
        [[1, 1, 2], [0, 1, 1 << 60]].map(|shape| Array::full(&shape, 1.0, DType::F32).unwrap());
    let unpool = Primitive::SumUnpool { window: window.clone(), space: [1 << 63][..].into() };
    assert!(
        Array::apply(Cpu::new(), &unpool, &[&small])
            .err()
            .unwrap()
            .to_string()
            .contains("too many")
    );
    assert_eq!(
        Array::apply(Cpu::new(), &Primitive::SumPool(window), &[&empty]).unwrap().spec(),
        empty.spec()
    );
}
