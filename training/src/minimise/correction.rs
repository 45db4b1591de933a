//! The rank-two update of the BFGS family.

use super::method::Update;
use super::pair::Pair;
use super::vector::dot;

/// Below this, s and Hy are parallel to within rounding, and the Broyden family has one member.
const MIN_SPREAD: f64 = 1e-12;

/// H ← kept · H + ss · ssᵀ + sv · (svᵀ + vsᵀ) + vv · vvᵀ.
pub struct Correction<'a> {
    /// kept, ss, sv and vv.
    weights: [f64; 4],
    s: &'a [f64],
    v: &'a [f64],
}

impl<'a> Correction<'a> {
    /// How many numbers store a correction, for `n` parameters.
    pub fn stored_len(n: usize) -> usize {
        2 * n + 4
    }

    /// The correction that `write` stored, if there is one.
    pub fn read(slot: &'a [f64]) -> Option<Self> {
        let (&weights, vectors) = slot.split_first_chunk()?;
        let (s, v) = vectors.split_at(vectors.len() / 2);
        (weights[0] > 0.0).then_some(Self { weights, s, v })
    }

    /// Stores the update for a pair, given z = Hy, or none if rounding has made it meaningless.
    pub fn write(slot: &mut [f64], update: Update, pair: &Pair, z: &[f64]) {
        let &Pair { s, y, met, expected } = pair;
        let yz = dot(y, z);
        let h = yz / met;
        let (tau, phi) = scaling(update, expected / met, h, s.len());
        // With z = yz (s/ys − v), the update's three terms are a quadratic form in s and v.
        let weights = [1.0 / tau, (1.0 - h / tau) / met, h / tau, (phi - 1.0) * yz / tau];
        if !(h > 0.0 && weights.iter().all(|weight| weight.is_finite())) {
            return slot.fill(0.0);
        }
        let v = s.iter().zip(z).map(|(s, z)| s / met - z / yz);
        let numbers = weights.iter().chain(s).copied().chain(v);
        slot.iter_mut().zip(numbers).for_each(|(stored, number)| *stored = number);
    }

    /// Corrects row `i` of H, or the start of it.
    #[inline(always)]
    pub fn apply_to_row(&self, i: usize, row: &mut [f64]) {
        self.apply(self.s[i], self.v[i], row);
    }

    /// Turns the old H times `x` into the new H times `x`.
    pub fn apply_to_product(&self, x: &[f64], product: &mut [f64]) {
        self.apply(dot(self.s, x), dot(self.v, x), product);
    }

    #[inline(always)]
    fn apply(&self, s_x: f64, v_x: f64, product: &mut [f64]) {
        let [kept, ss, sv, vv] = self.weights;
        let (of_s, of_v) = (ss * s_x + sv * v_x, sv * s_x + vv * v_x);
        for ((entry, s), v) in product.iter_mut().zip(self.s).zip(self.v) {
            *entry = kept * *entry + (of_s * s + of_v * v);
        }
    }
}

/// τ and φ, from b = s·H⁻¹s / y·s and h = y·Hy / y·s. The names and the choice follow Urbán,
/// Stefanou and Pons, "Unveiling the optimization process of physics informed neural networks".
fn scaling(update: Update, b: f64, h: f64, n: usize) -> (f64, f64) {
    let (a, tau) = (b * h - 1.0, b.recip().min(1.0));
    match update {
        Update::Plain => (1.0, 1.0),
        Update::SsBroyden if n > 1 && a > MIN_SPREAD => {
            let rho = (h * (1.0 - (a / (1.0 + a)).sqrt())).min(1.0);
            let theta = ((rho - 1.0) / a).max(rho.recip().min((1.0 - b) / b));
            let sigma = 1.0 + a * theta;
            let q = sigma.abs().powf(1.0 / (1.0 - n as f64));
            let tau = if theta <= 0.0 { sigma.min(tau * q) } else { tau * q.min(theta.recip()) };
            (tau, (1.0 - theta) / sigma)
        }
        Update::SelfScaled | Update::SsBroyden => (tau, 1.0),
    }
}
