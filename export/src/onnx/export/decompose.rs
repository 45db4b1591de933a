//! QR, the SVD and `eigh` as loops of tensor operations, since ONNX has no operator for them.
//!
//! They replace the primitive after every derivative has been taken, and give its packed result. Each works in
//! `f64`, on matrices in the last two axes.

use luxel_ad::extend::checked;
use luxel_ad::{LoopOptions, scan, scan_steps, scan_with, while_loop};
use luxel_core::internal::{Decomposition, TensorInternals};
use luxel_core::{DType, Error, NumericalFault, Result, Tensor, concat, keep};

/// Jacobi's method converges quadratically, and takes about ten.
const MAX_SWEEPS: f64 = 60.0;

/// The matrix is scaled to about one, so a column whose square is this small is rounding error.
const NEGLIGIBLE: f64 = 1e-72;

pub fn decompose(kind: Decomposition, a: &Tensor) -> Result<Tensor> {
    let (rows, columns) = (a.rank() - 2, a.rank() - 1);
    let wide = a.cast(DType::F64);
    let unit = positive_or_one(&wide.abs().max(keep([rows, columns])));
    let scaled = wide / &unit;
    let factors = match kind {
        Decomposition::Qr => {
            let [q, r] = householder(&scaled)?;
            vec![q, r * unit]
        }
        Decomposition::Singular => {
            let [w, v] = jacobi(&scaled)?;
            let values = w.square().sum(keep(rows)).sqrt();
            let (order, sides) = ((-&values).argsort(columns), orientation(&v)?);
            // Unlike a division by the singular values, this also gives the vectors of those that are zero.
            let [u, _] = householder(&reordered(&(w * &sides), &order)?)?;
            vec![u, reordered(&values, &order)? * unit, reordered(&(v * sides), &order)?]
        }
        Decomposition::Symmetric => {
            let part = 0.5 * &scaled + 0.5 * scaled.transpose();
            // This shift makes the matrix positive definite, so that its singular vectors are eigenvectors.
            let shift = 1.25 * part.square().sum(keep([rows, columns])).sqrt();
            let [_, v] = jacobi(&(&part + shift * identity(a, a.shape()[rows])))?;
            let values = (&v * part.matmul(&v)).sum(keep(rows));
            let order = values.argsort(columns);
            vec![reordered(&(orientation(&v)? * v), &order)?, reordered(&values, &order)? * unit]
        }
    };
    let packed = concat(factors, rows).cast(a.dtype());
    let is_finite = a.is_finite().all(..) & packed.is_finite().all(..);
    checked(&packed, &is_finite, &(), |()| {
        Ok(Error::numerical(NumericalFault::NotFinite, "a matrix holds NaN or infinity"))
    })
}

fn positive_or_one(x: &Tensor) -> Tensor {
    x.greater(0.0).select(x, 1.0)
}

/// −1 where `x` is negative, and otherwise 1.
fn side(x: &Tensor) -> Tensor {
    x.less(0.0).select(x.full_like(-1.0), 1.0)
}

fn indices(like: &Tensor, count: usize) -> Tensor {
    Tensor::arange(count).on(like.device())
}

/// The first columns of an identity with so many rows, for each matrix of `like`.
fn identity(like: &Tensor, rows: usize) -> Tensor {
    let (batch, columns) = (&like.shape()[..like.rank() - 2], like.shape()[like.rank() - 1]);
    let ones = indices(like, rows).unsqueeze(1).equal(indices(like, columns));
    ones.cast(DType::F64).broadcast_to([batch, &[rows, columns]].concat())
}

fn reordered(x: &Tensor, order: &Tensor) -> Result<Tensor> {
    x.gather_trusted(x.rank() - 1, &order.broadcast_to(x.shape()))
}

/// The sign of the first of each column's largest elements.
fn orientation(v: &Tensor) -> Result<Tensor> {
    let rows = v.rank() - 2;
    let is_large = v.abs().greater_equal(Decomposition::NEAR_LARGEST * v.abs().max(keep(rows)));
    let first = is_large.cast(DType::F64).argmax(rows).unsqueeze(rows);
    Ok(side(&v.gather_trusted(rows, &first)?))
}

/// Q and R, whose diagonal is not negative.
fn householder(a: &Tensor) -> Result<[Tensor; 2]> {
    let (rows, m, n) = (a.rank() - 2, a.shape()[a.rank() - 2], a.shape()[a.rank() - 1]);
    let reflect = |x: &Tensor, normal: &Tensor| x - 2.0 * normal * (normal * x).sum(keep(rows));
    let eliminate = |w: &Tensor, k: &Tensor| {
        let row = indices(a, m).unsqueeze(1);
        let column = row.greater_equal(k).select(w.dynamic_slice(rows + 1, k, 1)?, 0.0);
        let column = &column / positive_or_one(&column.abs().max(keep(rows)));
        let length = column.square().sum(keep(rows)).sqrt();
        let normal = &column + row.equal(k).select(side(&column) * length, 0.0);
        let normal = &normal / positive_or_one(&normal.square().sum(keep(rows)).sqrt());
        Ok((reflect(w, &normal), normal))
    };
    let (w, normals) = scan(eliminate, a, &indices(a, n))?;
    let accumulate = |q: &Tensor, normal: &Tensor| Ok((reflect(q, normal), ()));
    let (q, ()) = scan_with(accumulate, &identity(a, m), &normals, LoopOptions::new().reversed())?;
    let r = w.slice(rows, ..n);
    let sides = side(&(&r * identity(a, n)).sum(keep(rows)));
    Ok([q * &sides, (r * sides.transpose()).triu(0)])
}

/// Hestenes' one-sided Jacobi method. It rotates the columns of `a` until they are orthogonal, and gives them
/// with the rotation. Each round turns the left half of the columns against the right half.
fn jacobi(a: &Tensor) -> Result<[Tensor; 2]> {
    let (rows, columns) = (a.rank() - 2, a.rank() - 1);
    let (m, n) = (a.shape()[rows], a.shape()[columns]);
    let (half, tolerance) = (n.div_ceil(2), f64::EPSILON * (m as f64).sqrt());
    let stacked = concat([a, &identity(a, n)], rows);
    // An odd number of columns gets one of zeros, which is never turned.
    let start = concat([&stacked, &stacked.slice(columns, ..2 * half - n).zeros_like()], columns);
    let next = round_robin(half).on(a.device());
    let round = |(w, turns): &(Tensor, Tensor)| {
        let [x, y] = w.split(columns, [half; 2]);
        let dot = |a: &Tensor, b: &Tensor| (a * b).slice(rows, ..m).sum(keep(rows));
        let (alpha, beta, overlap) = (dot(&x, &x), dot(&y, &y), dot(&x, &y));
        let is_turned = overlap.abs().greater(tolerance * (&alpha * &beta).sqrt())
            & alpha.minimum(&beta).greater(NEGLIGIBLE);
        let zeta = (beta - alpha) / (2.0 * overlap);
        let tangent = side(&zeta) / (zeta.abs() + (1.0 + zeta.square()).sqrt());
        let tangent = is_turned.select(tangent, 0.0);
        let cosine = (1.0 + tangent.square()).rsqrt();
        let turned = concat([&x - &tangent * &y, &y + &tangent * &x].map(|z| z * &cosine), columns);
        let turns = turns + is_turned.cast(DType::F64).sum(..);
        Ok(((turned.index_select_trusted(columns, &next)?, turns), ()))
    };
    let sweep = |(w, turns, sweeps): &(Tensor, Tensor, Tensor)| {
        let ((w, turns), ()) = scan_steps(round, &(w.clone(), turns.zeros_like()), 2 * half - 1)?;
        Ok((w, turns, sweeps + 1.0))
    };
    let one = a.zeros_shaped([]).ones_like();
    let goes_on = |(_, turns, sweeps): &(Tensor, Tensor, Tensor)| {
        Ok(turns.greater(0.0) & sweeps.less(MAX_SWEEPS))
    };
    let (w, ..) = while_loop(goes_on, sweep, &(start, one.clone(), one))?;
    Ok(w.slice(columns, ..n).split(rows, [m, n]))
}

/// Where each column of the next round comes from. The first stays and the others move round a ring, so after
/// 2 `half` − 1 rounds every pair has met and each column is back in its place.
fn round_robin(half: usize) -> Tensor {
    let ring: Vec<_> = (1..half).chain((half..2 * half).rev()).collect();
    let mut sources = vec![0_i64; 2 * half];
    for (&to, &from) in ring.iter().zip(ring.iter().cycle().skip(1)) {
        sources[to] = from as i64;
    }
    Tensor::from(sources)
}
