//! The sum of the cotangents that reach one tensor.

use luxel_core::internal::{Binary, Primitive, Region, Shape, TensorInternals, apply};
use luxel_core::{DType, Result, Tensor, concat};

/// Thin products wait until their stacked factors have this many rows, which bounds their memory.
const STACKED_ROWS: usize = 512;

/// Cotangents of slices are collected and placed together. Padding each to the whole would cost
/// the square of the number of slices.
#[derive(Default)]
pub struct Cotangent {
    whole: Option<Tensor>,
    /// The terms' type, where they have half precision and `whole` is their sum in `f32`.
    half: Option<DType>,
    slices: Option<Box<Slices>>,
    /// Factors `[a, b]` of terms aᵀb, to be multiplied together.
    products: Vec<[Tensor; 2]>,
}

struct Slices {
    shape: Shape,
    regions: Vec<Region>,
    values: Vec<Tensor>,
}

impl Cotangent {
    pub fn add(&mut self, term: Tensor) -> Result<()> {
        self.whole = Some(match self.whole.take() {
            Some(sum) if term.dtype().is_half() => {
                self.half = Some(term.dtype());
                apply(Primitive::Binary(Binary::Add), &[&sum.widened(), &term.widened()])?
            }
            Some(sum) => apply(Primitive::Binary(Binary::Add), &[&sum, &term])?,
            None => term,
        });
        Ok(())
    }

    /// Adds aᵀb, as a weight gets from each time step. If the factors are smaller than that, stacking
    /// them costs less than adding each product.
    pub fn add_product(&mut self, a: &Tensor, b: &Tensor) -> Result<()> {
        // In a stack, a factor without a tangent would get one of zeros, which an infinity turns
        // into NaN. The compiler stacks traced products itself, once all derivatives are taken.
        if a.is_traced() || b.is_traced() {
            return self.add(apply(Primitive::MatMul { transposed: [true, false] }, &[a, b])?);
        }
        self.products.push([a.clone(), b.clone()]);
        let (rows, is_thin) =
            (self.products.len() * a.shape()[0], a.len() + b.len() < a.shape()[1] * b.shape()[1]);
        if is_thin && rows < STACKED_ROWS { Ok(()) } else { self.multiply() }
    }

    fn multiply(&mut self) -> Result<()> {
        let [a, b] = match &std::mem::take(&mut self.products)[..] {
            [] => return Ok(()),
            [factors] => factors.clone(),
            products => [0, 1].map(|side| concat(products.iter().map(|factors| &factors[side]), 0)),
        };
        self.add(apply(Primitive::MatMul { transposed: [true, false] }, &[&a, &b])?)
    }

    /// Adds a term to one region of a tensor of this shape.
    pub fn add_to_slice(&mut self, shape: &[usize], region: &Region, term: Tensor) {
        let empty =
            || Box::new(Slices { shape: shape.into(), regions: Vec::new(), values: Vec::new() });
        let slices = self.slices.get_or_insert_with(empty);
        slices.regions.push(region.clone());
        slices.values.push(term);
    }

    /// The sum, where `None` is zero.
    pub fn finish(mut self) -> Result<Option<Tensor>> {
        self.multiply()?;
        if let Some(slices) = self.slices.take() {
            let Slices { shape, regions, values } = *slices;
            let assemble = Primitive::Assemble { shape, regions: regions.into() };
            self.add(apply(assemble, &values.iter().collect::<Vec<_>>())?)?;
        }
        match (self.whole, self.half) {
            (Some(sum), Some(half)) => apply(Primitive::Cast(half), &[&sum]).map(Some),
            (whole, _) => Ok(whole),
        }
    }
}
