//! The inverse Hessian of L-BFGS.

use super::pair::Pair;
use super::vector::{add_scaled, dot, scaled};

/// Hx, by the two-loop recursion (Nocedal and Wright, Numerical Optimization, algorithm 7.4). H is
/// `scale` times the identity, updated by the pairs in a ring whose oldest slot is `oldest`.
pub fn product(ring: &[f64], oldest: usize, scale: f64, x: &[f64]) -> Vec<f64> {
    let slot_len = Pair::stored_len(x.len());
    let (newer, older) = ring.split_at(oldest * slot_len);
    let slots = older.chunks_exact(slot_len).chain(newer.chunks_exact(slot_len));
    let pairs = slots.filter_map(Pair::read);

    let (mut q, mut weights) = (x.to_vec(), Vec::new());
    for Pair { s, y, met, .. } in pairs.clone().rev() {
        let weight = dot(s, &q) / met;
        add_scaled(&mut q, -weight, y);
        weights.push(weight);
    }
    let mut r = scaled(scale, &q);
    for (Pair { s, y, met, .. }, weight) in pairs.zip(weights.iter().rev()) {
        let correction = weight - dot(y, &r) / met;
        add_scaled(&mut r, correction, s);
    }
    r
}
