//! What one step shows of the curvature.

/// A step, the change in the gradient over it, and two products, which are positive.
pub struct Pair<'a> {
    pub s: &'a [f64],
    pub y: &'a [f64],
    /// y·s: the curvature that the step met.
    pub met: f64,
    /// s·H⁻¹s: the curvature that was expected.
    pub expected: f64,
}

impl<'a> Pair<'a> {
    /// How many numbers store a pair, for `n` parameters.
    pub fn stored_len(n: usize) -> usize {
        2 * n + 2
    }

    /// The pair that `write` stored, unless the slot holds zeros.
    pub fn read(slot: &'a [f64]) -> Option<Self> {
        let (&[met, expected], vectors) = slot.split_first_chunk()?;
        let (s, y) = vectors.split_at(vectors.len() / 2);
        (met > 0.0).then_some(Self { s, y, met, expected })
    }

    pub fn write(&self, slot: &mut [f64]) {
        let (products, vectors) = slot.split_at_mut(2);
        let (s, y) = vectors.split_at_mut(self.s.len());
        products.copy_from_slice(&[self.met, self.expected]);
        s.copy_from_slice(self.s);
        y.copy_from_slice(self.y);
    }
}
