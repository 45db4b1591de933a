//! Fourier transforms against their defining sums, and the spectral layer across resolutions.

use std::f64::consts::TAU;

use luxel::prelude::*;

use crate::{Setting, assert_close, rng, run};

#[test]
fn a_transform_of_any_length_is_its_sum_and_is_undone() -> Result<()> {
    for (setting, n) in Setting::all().flat_map(|s| [1, 2, 3, 30, 49, 97, 128, 202].map(|n| (s, n)))
    {
        let [j, k] = [n, n / 2 + 1].map(|count| Tensor::arange(count).cast(F64));
        let (x, angles) = (rng().normal([2, n]), j.unsqueeze(1) * k * (-TAU / n as f64));
        let sums = stack([x.matmul(&angles.cos()), x.matmul(&angles.sin())], 2);
        assert_close(setting, &run(setting, |x| Ok(x[0].rfft(1)), [&x])?, &sums);
        assert_close(setting, &run(setting, move |x| Ok(x[0].irfft([n])), [&sums])?, &x);
    }
    Ok(())
}

#[test]
fn a_wave_in_three_dimensions_has_one_frequency() -> Result<()> {
    let [i, j, k] = [3, 4, 5].map(|n| Tensor::arange(n).cast(F64) * (TAU / n as f64));
    let wave = (i.reshape([3, 1, 1]) - j.unsqueeze(1) + 2.0 * k).sin();
    let mut spectrum = luxel::ndarray::Array4::zeros([3, 4, 3, 2]);
    spectrum[[1, 3, 2, 1]] = -30.0;
    let spectrum = Tensor::from(spectrum);
    for setting in Setting::all() {
        assert_close(setting, &run(setting, |x| Ok(x[0].rfft(3)), [&wave])?, &spectrum);
        assert_close(setting, &run(setting, |x| Ok(x[0].irfft([3, 4, 5])), [&spectrum])?, &wave);
    }
    Ok(())
}

#[test]
fn an_empty_batch_stays_empty() -> Result<()> {
    let x = Tensor::zeros([0, 3, 4], F64);
    for setting in Setting::all() {
        assert_eq!(run(setting, |x| Ok(x[0].rfft(2).irfft([3, 4])), [&x])?, x);
    }
    Ok(())
}

#[test]
#[should_panic(
    expected = "irfft: signals of shape [8] need floats whose shape ends in [5, 2], got f64 [4, 2]"
)]
fn a_spectrum_of_another_length_is_a_mistake() {
    Tensor::zeros([4, 2], F64).irfft([8]);
}

#[test]
fn a_spectral_layer_multiplies_a_wave_by_its_weight_on_any_grid() -> Result<()> {
    let layer = SpectralConv::new(1, 2, [4, 5]);
    let (ps, st) = layer.setup(&mut rng());
    let [re, im] =
        [0, 1].map(|part| ps["weight"].at(4, part).at(3, 1).at(2, 5).reshape([1, 2, 1, 1]));
    // The first two grids are too coarse for some of the layer's modes.
    for (setting, sides) in
        Setting::all().flat_map(|s| [[5, 3], [6, 4], [7, 9], [16, 12]].map(|n| (s, n)))
    {
        let [x, y] = sides.map(|n| Tensor::arange(n).cast(F64) * (TAU / n as f64));
        let phase = (y - 2.0 * x.unsqueeze(1)).reshape([1, 1, sides[0], sides[1]]);
        let (layer, st) = (layer.clone(), st.clone());
        let apply = move |x: &[Tensor]| {
            Ok(layer.apply(&x[0], &Params::new().with("weight", x[1].clone()), &st)?.0)
        };
        let expected = &re * phase.cos() - &im * phase.sin();
        assert_close(setting, &run(setting, apply, [&phase.cos(), &ps["weight"]])?, &expected);
    }
    Ok(())
}

#[test]
fn a_spectral_layer_refuses_what_does_not_fit() {
    let cases: [(&[usize], &[usize], &str); 5] = [
        (&[], &[1, 2], "a mode along each, got []"),
        (&[0], &[1, 2, 8], "a mode along each, got [0]"),
        (&[3], &[1, 5, 8], "got [1, 5, 8]"),
        (&[3, 3], &[1, 2, 8], "got [1, 2, 8]"),
        (&[3], &[1, 2, 0], "got [1, 2, 0]"),
    ];
    for (modes, shape, words) in cases {
        let layer = SpectralConv::new(2, 2, modes);
        let (ps, st) = layer.setup(&mut rng());
        let error = layer.apply(&Tensor::ones(shape, F64), &ps, &st).unwrap_err().to_string();
        assert!(error.starts_with("SpectralConv") && error.contains(words), "{error}");
    }
}
