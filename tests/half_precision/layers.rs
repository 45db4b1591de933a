//! Layers and functions whose steps need more digits, or more range, than their results.

use luxel::functional::{AttentionOptions, attention};
use luxel::prelude::*;
use luxel::{
    AlphaDropout, Basis, Complex, FourierFeatures, PeriodicEmbedding, SpectralConv, Spline,
};

use crate::HALVES;

#[track_caller]
fn assert_rounds_once(layer: impl Layer, x: &Tensor) -> Result<()> {
    for dtype in HALVES {
        let all = (x.clone(), layer.setup(&mut Rng::new(0))).to_float(dtype)?;
        let apply =
            |(x, (ps, st)): &(Tensor, (Params, State))| Ok::<_, Error>(layer.apply(x, ps, st)?.0);
        assert_eq!(apply(&all)?, apply(&all.to_float(F32)?)?.cast(dtype));
    }
    Ok(())
}

#[test]
fn layers_round_only_their_results() -> Result<()> {
    let x = Tensor::linspace(0.0, 1.0, 5000, F32).unsqueeze(1);
    assert_rounds_once(FourierFeatures::new(1, 8, 10.0), &x)?;
    assert_rounds_once(Spline::linear((0.0, 1.0), 1000), &x)?;
    assert_rounds_once(Basis::chebyshev(20), &x)?;
    assert_rounds_once(PeriodicEmbedding::new([(0, 0.01)]), &x)?;
    assert_rounds_once(AlphaDropout::new(0.001), &x)?;
    assert_rounds_once(GlobalPool::lp(2.0), &Tensor::full([1, 1, 2, 2], 200.0, F32))?;
    assert_rounds_once(SpectralConv::new(1, 1, [4]), &Tensor::full([1, 1, 512], 200.0, F32))
}

#[test]
fn functions_round_only_their_results() -> Result<()> {
    let f = |x: &Tensor| {
        let spectrum = Complex::from(x.broadcast_to([1024]));
        let slope = grad(|x| Ok(x.atan2(300.0)), x)?;
        Ok::<_, Error>([
            spectrum.ifft(1).to_pairs().max(..),
            slope,
            x.remainder(std::f64::consts::TAU),
            (x * 0.0 - 0.6875).logaddexp(-0.6875),
        ])
    };
    for dtype in HALVES {
        let x = Tensor::from(100_f32);
        assert_eq!(f(&x.cast(dtype))?, f(&x)?.to_float(dtype)?);
    }
    Ok(())
}

#[test]
fn a_bias_may_keep_the_digits_of_f32() -> Result<()> {
    let bias = Tensor::arange(600).cast(F32) * 0.37;
    let options = AttentionOptions::default().causal().bias(&bias.broadcast_to([2, 600, 600]));
    let smallest = AttentionOptions::default().causal().bias(&bias);
    let x = Rng::new(0).with_dtype(DType::BF16).normal([2, 600, 8]);
    let wide = x.cast(F32);
    assert_eq!(
        attention(&x, &x, &x, &options)?,
        attention(&wide, &wide, &wide, &smallest)?.cast(x.dtype())
    );
    Ok(())
}

#[test]
fn accuracy_counts_a_single_mistake() -> Result<()> {
    let scores = Tensor::from([1.0, 0.0]).cast(DType::BF16).broadcast_to([1000, 2]);
    let labels = Tensor::arange(1000).equal(0.0).cast(I64);
    assert_eq!(accuracy(&scores, &labels)?, Tensor::from(0.999_f32));
    Ok(())
}
