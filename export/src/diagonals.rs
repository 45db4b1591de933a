//! Recognises the matrices that masks and identities are, so that an export can compute them at any size.

/// A band has three runs, and one with its own diagonal has four.
const MAX_RUNS: usize = 4;

/// Describes a row-major matrix that is constant along each diagonal, with few changes between them. Each run of
/// equal diagonals is given by the `column − row` of its first, and by its value. The lowest run comes first.
pub fn runs_of_diagonals(values: &[f64], columns: usize) -> Option<Vec<(i64, f64)>> {
    let rows = values.len() / columns;
    let continues = |(above, row): (&[f64], &[f64])| {
        above.iter().zip(&row[1..]).all(|(a, b)| a.to_bits() == b.to_bits())
    };
    let below = (1..rows).rev().map(|row| (-(row as i64), values[row * columns]));
    let mut runs: Vec<_> = below.chain((0..).zip(values[..columns].iter().copied())).collect();
    runs.dedup_by_key(|(_, value)| value.to_bits());
    let mut pairs = values.chunks(columns).zip(values.chunks(columns).skip(1));
    (runs.len() <= MAX_RUNS && pairs.all(continues)).then_some(runs)
}
