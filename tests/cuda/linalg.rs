//! Large matrices at the ends of the range of `f64`, and the wording of their errors.

use luxel::prelude::*;

use crate::{assert_agree, gpu};

#[test]
fn qr_takes_huge_and_subnormal_columns() -> Result<()> {
    // With so few bits, these are exact even as subnormal numbers.
    let a = (8.0 + 8.0 * Rng::new(0).with_dtype(F64).uniform([33, 3])).floor() / 16.0;
    for scale in [2_f64.powi(1020), f64::MIN_POSITIVE / 2_f64.powi(40)] {
        assert_agree(&(&a * scale).to_device(&gpu())?.qr()?.0, &a.qr()?.0);
    }
    Ok(())
}

#[test]
fn an_error_reads_as_on_the_cpu() -> Result<()> {
    let all: [fn(&Tensor) -> Result<Tensor>; 3] =
        [Tensor::cholesky, Tensor::inverse, |a| a.solve_triangular(a, Triangle::Upper)];
    for (f, n) in all.into_iter().flat_map(|f| [(f, 2), (f, 33)]) {
        let a = Tensor::arange(n).cast(F64).diagonal_matrix();
        let messages = |a: &Tensor| [f(a), compile(f).call(a)].map(|x| x.unwrap_err().to_string());
        assert_eq!(messages(&a.to_device(&gpu())?), messages(&a));
    }
    Ok(())
}
