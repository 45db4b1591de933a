//! The dense inverse Hessian H of the BFGS family.
//!
//! Memory traffic sets its cost, so only the lower triangle is stored, row by row, and a step passes
//! over that once. To that end the stored matrix lags H by two updates. The pass makes the older
//! one, and multiplies by y and by the gradient; the newer one needs that Hy, so it is applied to
//! the product alone, and waits for the next pass.

use fearless_simd::{Level, dispatch};

use super::correction::Correction;
use super::method::Update;
use super::pair::Pair;
use super::vector::LANES;

/// The parts of the vector that stores H.
pub struct Dense<'a> {
    /// The last step.
    pair: &'a mut [f64],
    /// 1 if the correction is that of the step before, and has yet to be made to the triangle.
    is_due: &'a mut f64,
    correction: &'a mut [f64],
    triangle: &'a mut [f64],
}

impl<'a> Dense<'a> {
    pub fn triangle_len(n: usize) -> u128 {
        n as u128 * (n as u128 + 1) / 2
    }

    pub fn stored_len(n: usize) -> u128 {
        (1 + Pair::stored_len(n) + Correction::stored_len(n)) as u128 + Self::triangle_len(n)
    }

    pub fn new(values: &'a mut [f64], n: usize) -> Self {
        let (is_due, values) = values.split_at_mut(1);
        let (pair, values) = values.split_at_mut(Pair::stored_len(n));
        let (correction, triangle) = values.split_at_mut(Correction::stored_len(n));
        Self { pair, is_due: &mut is_due[0], correction, triangle }
    }

    pub fn set_diagonal(self, n: usize, value: f64) {
        (0..n).for_each(|i| self.triangle[row_start(i) + i] = value);
    }

    /// Updates H by a step. A `product` must come between two updates.
    pub fn update(self, pair: &Pair) {
        pair.write(self.pair);
        *self.is_due = 1.0;
    }

    /// Hx. Asking again gives the same bits.
    pub fn product(self, update: Update, x: &[f64]) -> Vec<f64> {
        let pair = Pair::read(self.pair);
        let due = Correction::read(self.correction).filter(|_| *self.is_due == 1.0);
        let vectors = [x, pair.as_ref().map_or(x, |pair| pair.y)];
        // Wider instructions change no bit: the order of each sum is fixed, and nothing is fused.
        let [mut product, z] =
            dispatch!(Level::new(), _ => correct_and_multiply(self.triangle, due, vectors));
        *self.is_due = 0.0;
        match pair {
            Some(pair) => Correction::write(self.correction, update, &pair, &z),
            None => self.correction.fill(0.0),
        }
        if let Some(correction) = Correction::read(self.correction) {
            correction.apply_to_product(x, &mut product);
        }
        product
    }
}

fn row_start(i: usize) -> usize {
    i * (i + 1) / 2
}

/// Corrects each row, and uses it for both products while it is in the cache.
#[inline(always)]
fn correct_and_multiply(
    triangle: &mut [f64],
    correction: Option<Correction>,
    vectors: [&[f64]; 2],
) -> [Vec<f64>; 2] {
    let mut products = vectors.map(|x| vec![0.0; x.len()]);
    for i in 0..vectors[0].len() {
        let row = &mut triangle[row_start(i)..][..=i];
        if let Some(correction) = &correction {
            correction.apply_to_row(i, row);
        }
        for (x, product) in vectors.iter().zip(&mut products) {
            product[i] =
                row_and_column(&row[..i], &x[..i], x[i], &mut product[..i]) + row[i] * x[i];
        }
    }
    products
}

/// Gives row·x, and adds `factor` times the row to `product`, since it is also a column of H.
#[inline(always)]
fn row_and_column(row: &[f64], x: &[f64], factor: f64, product: &mut [f64]) -> f64 {
    let ((row, row_rest), (x, x_rest)) = (row.as_chunks::<LANES>(), x.as_chunks::<LANES>());
    let (product, product_rest) = product.as_chunks_mut::<LANES>();
    let mut sums = [0.0; LANES];
    for ((&row, &x), product) in row.iter().zip(x).zip(product) {
        // With copies, the compiler can vectorise without knowing whether the slices overlap.
        let mut column = *product;
        for lane in 0..LANES {
            sums[lane] += row[lane] * x[lane];
            column[lane] += row[lane] * factor;
        }
        *product = column;
    }
    let mut sum = sums.iter().sum();
    for ((entry, x), product) in row_rest.iter().zip(x_rest).zip(product_rest) {
        sum += entry * x;
        *product += entry * factor;
    }
    sum
}
