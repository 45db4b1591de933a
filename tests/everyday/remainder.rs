//! The remainder has the bits of the standard library's, with the divisor's sign.

use luxel::prelude::*;

use crate::eager_and_compiled;

fn floored(x: f64, y: f64) -> f64 {
    let rest = x % y;
    if rest != 0.0 && (rest < 0.0) != (y < 0.0) { rest + y } else { rest.copysign(y) }
}

fn random_bits(seed: u64, count: usize) -> Vec<i64> {
    Rng::new(seed).randint([count], i64::MIN..i64::MAX).to_vec().unwrap()
}

/// Every pair of some numbers, as a column and a row.
fn assert_exact_on_pairs(numbers: Tensor) {
    let values = numbers.cast(F64).to_vec::<f64>().unwrap();
    let pairs = || values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y)));
    let expected: Tensor = pairs().map(|(x, y)| floored(x, y)).collect();
    let expected = expected.cast(numbers.dtype()).cast(F64).to_vec::<f64>().unwrap();
    for result in eager_and_compiled(|x| Ok(x.unsqueeze(1).remainder(x)), &numbers) {
        let result = result.cast(F64).to_vec::<f64>().unwrap();
        for ((got, want), (x, y)) in result.iter().zip(&expected).zip(pairs()) {
            let agrees = got.to_bits() == want.to_bits() || (got.is_nan() && want.is_nan());
            assert!(agrees, "{x:e} mod {y:e} is {want:e}, not {got:e}");
        }
    }
}

#[test]
fn floats_of_any_size_are_exact() {
    let edges = [0.0, 5e-324, 3e-310, f64::MIN_POSITIVE, 0.1, 1.0, 2.0 - 1e-9, 3.0, 1e22, 1e308];
    let edges = edges.into_iter().chain([f64::MAX, f64::MAX.next_down(), f64::INFINITY, f64::NAN]);
    let edges: Vec<_> = edges.flat_map(|x| [x, -x]).collect();
    let doubles = random_bits(0, 300).into_iter().map(|bits| f64::from_bits(bits as u64));
    assert_exact_on_pairs(doubles.chain(edges.clone()).collect());
    let singles = random_bits(1, 300).into_iter().map(|bits| f32::from_bits(bits as u32));
    assert_exact_on_pairs(
        singles.chain(edges.iter().map(|&x| x as f32)).chain([f32::MAX, 1e-45]).collect(),
    );
    let mut rng = Rng::new(2).with_dtype(F64);
    assert_exact_on_pairs((rng.normal([200]) * 8.0).exp());
}

#[test]
fn a_plain_divisor_is_exact_for_any_dividend() {
    let x = [f64::MAX, -1e300, 1e22, -0.3, 0.0];
    for result in eager_and_compiled(|x| Ok(x.remainder(0.1)), &Tensor::from(x)) {
        assert_eq!(result, Tensor::from(x.map(|x| floored(x, 0.1))));
    }
    assert_eq!(Tensor::zeros([0, 2], F32).remainder(3.0).shape(), [0, 2]);
}

#[test]
fn integers_of_any_size_are_exact() {
    let edges = [i64::MIN, i64::MIN + 1, -3, -1, 0, 1, 2, 3, (1 << 53) + 1, 1 << 62, i64::MAX];
    let random = random_bits(3, 256).into_iter().enumerate().map(|(i, bits)| bits >> (i % 64));
    let numbers: Vec<_> = random.chain(edges).collect();
    let floored = |x: i128, y: i128| if y == 0 { 0 } else { ((x % y + y) % y) as i64 };
    let row = |x: i64| numbers.iter().map(move |&y| floored(x.into(), y.into()));
    let expected: Tensor = numbers.iter().copied().flat_map(row).collect();
    for result in
        eager_and_compiled(|x| Ok(x.unsqueeze(1).remainder(x)), &Tensor::from(&numbers[..]))
    {
        assert_eq!(result.flatten_from(0), expected);
    }
    assert_eq!(Tensor::from([255_u8, 6]).remainder(7.0), Tensor::from([3_u8, 6]));
}

#[test]
fn it_maps_and_has_slopes_at_an_infinite_divisor() -> Result<()> {
    let at = (Tensor::from([7.0, -7.0, 2.0]), Tensor::from([2.0, 2.0, f64::INFINITY]));
    assert_eq!(vmap(|(x, y)| Ok(x.remainder(y)), &at)?, Tensor::from([1.0, 1.0, 2.0]));
    let slopes = grad(|(x, y)| Ok(x.remainder(y).sum(..)), &at)?;
    assert_eq!(slopes, (Tensor::from([1.0; 3]), Tensor::from([-3.0, 4.0, 0.0])));
    Ok(())
}
