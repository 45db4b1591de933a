//! The edges of `grid_sample`, `ctc_loss`, `stft` and `istft`, which the reference cases do not reach.

use luxel::functional::{GridSampleOptions, StftOptions, grid_sample, istft, stft};
use luxel::prelude::*;
use luxel::{Complex, CtcOptions, ctc_loss};

const INFINITY: f64 = f64::INFINITY;

#[track_caller]
fn assert_close(got: &Tensor, want: &Tensor) {
    assert_eq!(got.shape(), want.shape());
    assert!((got - want).abs().less(1e-11).all(..).item().unwrap() == 1.0, "{got} is not {want}");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

fn filters() -> [GridSampleOptions; 3] {
    let linear = GridSampleOptions::default();
    [linear, linear.nearest(), linear.cubic()]
}

fn line(values: &[f64]) -> Tensor {
    Tensor::from(values.to_vec()).reshape([1, 1, values.len()])
}

fn points(coordinates: &[f64]) -> Tensor {
    line(coordinates).transpose()
}

#[test]
fn far_points_see_zeros_or_the_border() -> Result<()> {
    let (x, far) = (line(&[2.0, 5.0, 3.0]), points(&[-INFINITY, -1e30, 40.0, 1e308, INFINITY]));
    for options in filters() {
        for (options, want) in [(options, [0.0; 5]), (options.border(), [2.0, 2.0, 3.0, 3.0, 3.0])]
        {
            for dtype in [F64, F32] {
                let (x, far) = (x.cast(dtype), far.cast(dtype));
                assert_close(&grid_sample(&x, &far, &options)?.cast(F64), &line(&want));
                let slopes = grad(|grid| Ok(grid_sample(&x, grid, &options)?.sum(..)), &far)?;
                assert_close(&slopes, &far.zeros_like());
            }
        }
        let broken = line(&[f64::NAN, 5.0, INFINITY]);
        assert_close(&grid_sample(&broken, &far, &options)?, &line(&[0.0; 5]));
        let mirrored = |at: f64| grid_sample(&x, &points(&[at]), &options.reflection());
        assert_close(&mirrored(4e6 + 0.25)?, &mirrored(0.25)?);
        assert!(mirrored(1e300)?.item()?.is_finite());
        assert!(mirrored(INFINITY)?.item()?.is_nan());
    }
    Ok(())
}

#[test]
fn a_nan_point_gives_nan_and_spares_the_other_gradients() -> Result<()> {
    let x = Rng::new(0).with_dtype(F64).normal([1, 1, 3, 4]);
    let grid = Tensor::from([[0.3, -0.4], [f64::NAN, 0.1], [7.0, f64::NAN]]).reshape([1, 1, 3, 2]);
    for options in filters().into_iter().flat_map(|f| [f, f.border(), f.reflection()]) {
        let sample = move |[x, grid]: &[Tensor; 2]| grid_sample(x, grid, &options);
        let all = [x.clone(), grid.clone()];
        for y in [sample(&all)?, compile(sample).call(&all)?] {
            assert_eq!(y.is_nan().to_vec::<bool>()?, [false, true, true]);
        }
        let total = |arguments: &[Tensor; 2]| Ok(sample(arguments)?.sum(..));
        let [of_image, of_grid] = grad(total, &all)?;
        let alone = grad(total, &[x.clone(), grid.slice(2, ..1)])?;
        assert_close(&of_image, &alone[0]);
        assert_close(&of_grid, &concat([&alone[1], &grid.slice(2, 1..).zeros_like()], 2));
    }
    Ok(())
}

#[test]
fn a_line_and_a_volume_sample_as_an_image_does() -> Result<()> {
    let (x, grid) = (line(&[2.0, 5.0, 3.0, -1.0]), points(&[-1.2, -0.3, 0.55, 0.9]));
    for options in filters() {
        let wider = |axes: usize| {
            let x = x.reshape([&vec![1; axes + 1][..], &[4]].concat());
            let grid = grid.pad([(0, 0), (0, 0), (0, axes - 1)], PadMode::Constant(0.0));
            let grid = grid.reshape([&vec![1; axes][..], &[4, axes]].concat());
            grid_sample(&x, &grid, &options).map(|y| y.flatten_from(0))
        };
        assert_close(&wider(1)?, &wider(2)?);
        assert_close(&wider(3)?, &wider(2)?);
    }
    Ok(())
}

#[test]
fn grid_sample_names_bad_input() {
    let sample = |image: &[usize], grid: &[usize], dtype| {
        grid_sample(&Tensor::zeros(image, F32), &Tensor::zeros(grid, dtype), &filters()[0])
    };
    for grid in [&[2, 5, 5, 3][..], &[1, 5, 5, 2], &[2, 5, 2], &[]] {
        assert_refused(sample(&[2, 3, 4, 4], grid, F32), ErrorKind::Shape, "[2, _, _, 2]");
    }
    assert_refused(sample(&[2, 3, 0, 4], &[2, 5, 5, 2], F32), ErrorKind::Shape, "grid_sample");
    assert_refused(sample(&[2, 3, 4, 4], &[2, 5, 5, 2], F64), ErrorKind::DType, "cast one");
    assert_eq!(sample(&[2, 3, 4, 4], &[2, 0, 5, 2], F32).unwrap().shape(), [2, 3, 0, 5]);
}

/// Two samples' targets, input lengths and target lengths.
fn labelling(targets: [[i64; 2]; 2], steps: [i64; 2], labels: [i64; 2]) -> [Tensor; 3] {
    [targets.into(), steps.into(), labels.into()]
}

fn ctc_terms(x: &Tensor, [targets, steps, labels]: &[Tensor; 3]) -> Result<Tensor> {
    ctc_loss(x, targets, steps, labels, &CtcOptions::default().reduction(Reduction::None))
}

#[test]
fn an_impossible_target_costs_infinity_and_spares_its_neighbour() -> Result<()> {
    let x = Rng::new(0).with_dtype(F64).normal([2, 2, 3]);
    let given = labelling([[1, 1], [1, 2]], [2, 2], [2, 2]);
    let terms = ctc_terms(&x, &given)?;
    assert_eq!(terms.at(0, 0).item()?, INFINITY);

    // The second target has one path, so its loss is that path's cross entropy.
    let of_path = |x: &Tensor| Ok(2.0 * cross_entropy(&x.at(0, 1), &Tensor::from([1_i64, 2]))?);
    let total = move |x: &Tensor| Ok(ctc_terms(x, &given)?.sum(..));
    assert_close(&terms.at(0, 1), &of_path(&x)?);
    assert_close(&grad(&total, &x)?, &grad(of_path, &x)?);
    assert_close(&hvp(&total, &x, &x)?, &hvp(of_path, &x, &x)?);
    assert_close(&compile(move |x| grad(&total, x)).call(&x)?, &grad(of_path, &x)?);
    Ok(())
}

#[test]
fn ctc_ignores_padding_and_classes_that_are_ruled_out() -> Result<()> {
    let x = Rng::new(0).with_dtype(F64).normal([2, 4, 3]);
    let padded = x
        .pad([(0, 0), (0, 0), (0, 1)], PadMode::Constant(-INFINITY))
        .pad([(0, 0), (0, 2), (0, 0)], PadMode::Constant(f64::NAN));
    let both = |x: &Tensor, filler: i64| {
        let given = labelling([[2, 2], [1, filler]], [4, 3], [2, 1]);
        value_and_grad(|x| Ok((ctc_terms(x, &given)?.sum(..), ())), x)
    };
    let ((want, slopes), (got, padded_slopes)) = (both(&x, 1)?, both(&padded, -100)?);
    assert_close(&got.0, &want.0);
    assert_close(&padded_slopes, &slopes.pad([(0, 0), (0, 2), (0, 1)], PadMode::Constant(0.0)));

    let given = labelling([[2, 2], [1, 1]], [5, 3], [2, 1]);
    assert_eq!(ctc_terms(&padded, &given)?.is_nan().to_vec::<bool>()?, [true, false]);
    Ok(())
}

#[test]
fn ctc_takes_empty_inputs_and_targets() -> Result<()> {
    let given = labelling([[1, 1], [1, 1]], [0, 0], [0, 1]);
    for steps in [0, 2] {
        let terms = ctc_terms(&Tensor::zeros([2, steps, 3], F64), &given)?;
        assert_eq!(terms.to_vec::<f64>()?, [0.0, INFINITY]);
    }
    let blanks = [Tensor::zeros([2, 0], I64), [2_i64, 1].into(), [0_i64, 0].into()];
    let terms = ctc_terms(&Tensor::zeros([2, 2, 3], F64), &blanks)?;
    assert_close(&terms, &(Tensor::from([2.0, 1.0]) * 3_f64.ln()));
    Ok(())
}

#[test]
fn a_long_ctc_does_not_underflow() -> Result<()> {
    // One label fills any run of the steps, so there are n (n + 1) / 2 paths.
    let given = [[[1_i64]].into(), [2000_i64].into(), [1_i64].into()];
    let want = 2000.0 * 5_f64.ln() - (1000.0 * 2001_f64).ln();
    let got = ctc_terms(&Tensor::zeros([1, 2000, 5], F64), &given)?.item()?;
    assert!((got / want - 1.0).abs() < 1e-12, "{got} is not {want}");
    Ok(())
}

#[test]
fn ctc_names_bad_input() {
    let x = Tensor::zeros([2, 4, 3], F32);
    let compiled = compile(|(x, given): &(Tensor, [Tensor; 3])| ctc_terms(x, given));
    for (given, words) in [
        (labelling([[1, 2], [0, 1]], [4, 4], [2, 2]), "position 0 of sample 1 is the blank"),
        (labelling([[1, 3], [1, 1]], [4, 4], [2, 2]), "label 3 at position 1 of sample 0"),
        (labelling([[1, 2], [1, -1]], [4, 4], [2, 2]), "is not one of 3 classes"),
        (labelling([[1, 2], [1, 1]], [4, 5], [2, 2]), "input length 5 of sample 1"),
        (labelling([[1, 2], [1, 1]], [-1, 4], [2, 2]), "input length -1 of sample 0"),
        (labelling([[1, 2], [1, 1]], [4, 4], [3, 2]), "target length 3 of sample 0"),
    ] {
        assert_refused(ctc_terms(&x, &given), ErrorKind::Index, words);
        assert_refused(compiled.call(&(x.clone(), given)), ErrorKind::Index, "out of range");
    }
    let given = labelling([[1, 2], [1, 1]], [4, 4], [2, 2]);
    assert_refused(ctc_terms(&x.swap_axes(0, 1), &given), ErrorKind::Shape, "batch first");
    assert_refused(ctc_terms(&x, &given.map_leaves(|x| x.cast(F32))), ErrorKind::DType, "i64");
    let result = ctc_loss(&x, &given[0], &given[1], &given[2], &CtcOptions::default().blank(3));
    assert_refused(result, ErrorKind::Config, "the blank 3");
}

fn hann(size: usize) -> Tensor {
    (std::f64::consts::PI / size as f64 * Tensor::arange(size).cast(F64)).sin().square()
}

#[test]
fn istft_undoes_stft_on_any_leading_axes() -> Result<()> {
    for (size, batch) in [(16, [2, 3]), (15, [1, 2]), (16, [0, 3])] {
        let x = Rng::new(0).with_dtype(F64).normal([batch[0], batch[1], 101]);
        let options = StftOptions::new(size).window(&hann(size));
        for options in [options.clone(), options.normalised().two_sided()] {
            assert_close(&istft(&stft(&x, &options)?, Some(101), &options)?, &x);
        }
    }
    Ok(())
}

#[test]
fn istft_refuses_samples_that_are_lost() -> Result<()> {
    let x = Tensor::linspace(0.0, 1.0, 32, F64);
    let round_trip = |x: &Tensor, options: StftOptions| istft(&stft(x, &options)?, None, &options);
    let options = StftOptions::new(8).window(&hann(8));
    assert_refused(round_trip(&x, options.clone().uncentred()), ErrorKind::Config, "sample 0");
    assert_refused(round_trip(&x, options.clone().hop(8)), ErrorKind::Config, "sample 4");
    assert_refused(round_trip(&x, options.clone().hop(9)), ErrorKind::Config, "skips samples");
    let too_long = istft(&stft(&x, &options)?, Some(37), &options);
    assert_refused(too_long, ErrorKind::Shape, "cover only 36 samples");

    let traced = compile(move |[x, window]: &[Tensor; 2]| {
        round_trip(x, StftOptions::new(8).hop(8).window(window))
    });
    assert_close(&traced.call(&[x.clone(), hann(8) + 0.5])?, &x);
    assert_refused(traced.call(&[x.clone(), hann(8)]), ErrorKind::Index, "out of range");
    let fixed = compile(move |x| round_trip(x, options.clone().hop(8)));
    assert_refused(fixed.call(&x), ErrorKind::Config, "sample 4");
    Ok(())
}

#[test]
fn stft_names_bad_input() {
    let (x, options) = (Tensor::zeros([7], F64), StftOptions::new(8));
    assert_refused(stft(&x, &options.clone().uncentred()), ErrorKind::Shape, "at least 8 samples");
    assert_refused(stft(&x.at(0, 0), &options), ErrorKind::Shape, "a last axis");
    assert_refused(stft(&x, &StftOptions::new(3)), ErrorKind::Config, "got 3 and 0");
    assert_refused(stft(&x, &options.clone().window(&hann(9))), ErrorKind::Shape, "1 to 8");
    assert_refused(stft(&x.cast(I64), &options), ErrorKind::DType, "stft");
    let windowed = options.clone().window(&hann(8));
    assert_refused(stft(&x.cast(F32), &windowed), ErrorKind::DType, "cast one");
    for shape in [&[4, 3][..], &[5, 0], &[5]] {
        let spectra = Complex::new(Tensor::zeros(shape, F64), 0.0);
        assert_refused(istft(&spectra, None, &options), ErrorKind::Shape, "[.., 5, frames]");
    }
}

#[test]
fn all_map_over_members_and_have_third_derivatives() -> Result<()> {
    let members = Rng::new(0).with_dtype(F64).normal([3, 24]);
    let sampled = |x: &Tensor| {
        let [image, grid] = x.split(0, [12, 12]);
        let options = GridSampleOptions::default().cubic().reflection();
        Ok(grid_sample(&image.reshape([1, 1, 3, 4]), &grid.reshape([1, 2, 3, 2]), &options)?
            .sum(..))
    };
    let aligned = |x: &Tensor| {
        Ok(ctc_terms(&x.reshape([2, 4, 3]), &labelling([[2, 2], [1, 2]], [4, 3], [2, 1]))?.sum(..))
    };
    let filtered = |x: &Tensor| {
        let options = StftOptions::new(8).window(&x.slice(0, ..8).sigmoid());
        let spectra = stft(x, &options)?;
        Ok(istft(&(&spectra * &spectra), None, &options)?.mean(..))
    };
    for f in [sampled, aligned, filtered] {
        let curvature = |x: &Tensor| hvp(f, x, &members.at(0, 2));
        let each = members.unstack(0).iter().map(curvature).collect::<Result<Vec<_>>>()?;
        assert_close(&vmap(curvature, &members)?, &stack(each, 0));

        let (x, v) = (members.at(0, 0), members.at(0, 1));
        let difference = (curvature(&(&x + 1e-5 * &v))? - curvature(&(&x - 1e-5 * &v))?) / 2e-5;
        let third = jvp(curvature, &x, &v)?.1;
        assert!(((&third - difference).norm(..) / third.norm(..)).item()? < 1e-6);
    }
    Ok(())
}
