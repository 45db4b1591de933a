//! The distributions of `randint` and `categorical`.

use luxel::prelude::*;

use crate::eager_and_compiled;

const DRAWS: usize = 20_000;

/// Allows five standard deviations.
#[track_caller]
fn assert_frequency(mask: Tensor, probability: f64) {
    let frequency = mask.cast(F64).mean(..).item().unwrap();
    let deviation = (probability * (1.0 - probability) / DRAWS as f64).sqrt();
    assert!((frequency - probability).abs() <= 5.0 * deviation, "{frequency} for {probability}");
}

#[test]
fn randint_is_uniform_however_wide_the_range() {
    // A plain remainder would be far from uniform on several of these.
    let wide = [0..3 << 61, i64::MIN..0, i64::MIN..1 << 62, -(1 << 62) - 9..(1 << 62) + 9];
    for range in [-3..3, 0..6 << 40, i64::MIN..i64::MAX].into_iter().chain(wide) {
        let x = Rng::new(0).randint([DRAWS], range.clone());
        assert!(x.to_vec::<i64>().unwrap().iter().all(|x| range.contains(x)), "{range:?}");
        let third = (range.end.abs_diff(range.start) / 3) as i64;
        assert_frequency(x.less(Tensor::from(range.start + third)), 1.0 / 3.0);
        assert_frequency(x.greater_equal(Tensor::from(range.end - third)), 1.0 / 3.0);
        assert_frequency(x.remainder(2.0).equal(0.0), 0.5);
    }
    assert_eq!(Rng::new(0).randint([2], 5..6), Tensor::from([5, 5]));
}

#[test]
fn categorical_follows_each_rows_softmax() -> Result<()> {
    let skewed = Tensor::from([1.0, 0.0, 3.0]).log();
    let logits = stack([skewed, Tensor::from([1e30, 1e30, 0.0])], 0);
    let drawn = Rng::new(0).categorical(&logits.broadcast_to([DRAWS, 2, 3]))?;
    for (row, probabilities) in [[0.25, 0.0, 0.75], [0.5, 0.5, 0.0]].into_iter().enumerate() {
        for (class, probability) in probabilities.into_iter().enumerate() {
            assert_frequency(drawn.at(1, row).equal(class as f64), probability);
        }
    }
    assert_eq!(Rng::new(0).categorical(&Tensor::zeros([0, 3], F32))?.shape(), [0]);
    Ok(())
}

#[test]
fn compiled_draws_are_the_same() {
    let draw = |(rng, logits): &(Rng, Tensor)| {
        let mut rng = rng.clone();
        Ok(concat([rng.categorical(logits)?, rng.randint([50], -7..1000)], 0))
    };
    let [eager, compiled] = eager_and_compiled(draw, &(Rng::new(1), Rng::new(2).normal([50, 9])));
    assert_eq!(eager, compiled);
}

#[test]
fn categorical_refuses_rows_without_a_distribution() {
    let f = |logits: &Tensor| Rng::new(0).categorical(logits);
    for row in [[0.0, f64::NAN], [0.0, f64::INFINITY], [f64::NEG_INFINITY; 2]] {
        let logits = Tensor::from([[0.0, 1.0], row]);
        assert!(f(&logits).unwrap_err().to_string().starts_with("categorical: each row"));
        assert!(compile(f).call(&logits).is_err());
    }
}
