//! Latin hypercubes and Halton points.

use std::f64::consts::PI;

use luxel_core::DType::{F32, F64};
use luxel_core::{Rng, Tensor};

type Sampler = fn(&mut Rng, usize, usize) -> Tensor;

const SAMPLERS: [Sampler; 2] = [Rng::latin_hypercube, Rng::halton];

/// Whether each box holds exactly one point, when each axis is cut into so many slices.
fn fill_every_box(points: &Tensor, slices: &[usize]) -> bool {
    let values = points.cast(F64).to_vec::<f64>().unwrap();
    let mut is_filled = vec![false; slices.iter().product()];
    for point in values.chunks(slices.len()) {
        assert!(point.iter().all(|x| (0.0..1.0).contains(x)), "{point:?}");
        let index = point.iter().zip(slices).fold(0, |i, (x, &n)| i * n + (x * n as f64) as usize);
        is_filled[index] = true;
    }
    points.shape()[0] == is_filled.len() && is_filled.iter().all(|&is_filled| is_filled)
}

/// The root mean square error, over 20 draws, of an integral whose value is 1.
fn integration_error(mut draw: impl FnMut(&mut Rng) -> Tensor, f: fn(Tensor) -> Tensor) -> f64 {
    let mut rng = Rng::new(0).with_dtype(F64);
    let errors = (0..20).map(|_| f(draw(&mut rng)).mean(..).item().unwrap() - 1.0);
    (errors.map(|error| error * error).sum::<f64>() / 20.0).sqrt()
}

#[test]
fn a_latin_hypercube_has_one_point_in_each_slice_of_each_axis() {
    // At 100,000 points, plain rounding to f32 would carry a hundred or so into the next slice.
    for (count, dims) in [(1, 3), (7, 2000), (1000, 5), (100_000, 1)] {
        for dtype in [F32, F64] {
            let points = Rng::new(1).with_dtype(dtype).latin_hypercube(count, dims);
            assert!(points.unstack(1).iter().all(|axis| fill_every_box(axis, &[count])));
        }
    }
}

#[test]
fn any_run_of_halton_points_fills_boxes_whose_sides_are_powers_of_the_bases() {
    for dtype in [F32, F64] {
        let points = Rng::new(2).with_dtype(dtype).halton(2500, 4);
        for slices in [[2048, 1, 1, 1], [1, 2187, 1, 1], [8, 9, 25, 1], [2, 3, 5, 49]] {
            for start in [0, 123] {
                let run = points.slice(0, start..start + slices.iter().product::<usize>());
                assert!(fill_every_box(&run, &slices), "{slices:?} from {start}");
            }
        }
    }
}

#[test]
fn the_last_halton_axis_has_the_thousandth_prime_as_its_base() {
    assert!(fill_every_box(&Rng::new(0).halton(7919, 1000).at(1, 999), &[7919]));
}

#[test]
#[should_panic = "halton: at most 1000 dimensions, got 1001"]
fn too_many_halton_axes_are_refused() {
    Rng::new(0).halton(1, 1001);
}

#[test]
fn a_latin_hypercube_integrates_a_sum_far_better_than_independent_points() {
    let sum = |x: Tensor| (3.0 * x.square()).mean(1);
    let independent = integration_error(|rng| rng.uniform([1000, 5]), sum);
    assert!(integration_error(|rng| rng.latin_hypercube(1000, 5), sum) < independent / 200.0);
}

#[test]
fn the_error_of_halton_points_falls_almost_as_one_over_their_count() {
    let product = |x: Tensor| (PI / 2.0 * (PI * x).sin()).prod(1);
    let [few, many] = [100, 10_000].map(|n| integration_error(|rng| rng.halton(n, 3), product));
    // Independent points would gain a factor of 10.
    assert!(many < few / 40.0, "{few} and {many}");
    assert!(many < integration_error(|rng| rng.uniform([10_000, 3]), product) / 10.0);
}

/// Without scrambling, neighbouring axes with large bases would lie along a line.
#[test]
fn axes_are_uncorrelated() {
    for sampler in SAMPLERS {
        let x = sampler(&mut Rng::new(3).with_dtype(F64), 200, 100) - 0.5;
        let correlations = (12.0 / 200.0) * x.transpose().matmul(&x).triu(1);
        assert!(correlations.abs().max(..).item().unwrap() < 5.0 / 200_f64.sqrt());
    }
}

#[test]
fn each_point_is_uniform_over_draws() {
    for sampler in SAMPLERS {
        let mut rng = Rng::new(4).with_dtype(F64);
        let draws = luxel_core::stack((0..1000).map(|_| sampler(&mut rng, 3, 2)), 0);
        for level in [0.1, 0.4, 0.8] {
            let share = draws.less(level).cast(F64).mean(0);
            // Five standard errors.
            assert!((share - level).abs().max(..).item().unwrap() < 0.08);
        }
    }
}

#[test]
fn a_seed_decides_the_points_in_either_precision() {
    for sampler in SAMPLERS {
        let singles = sampler(&mut Rng::new(5), 50, 3);
        let doubles = sampler(&mut Rng::new(5).with_dtype(F64), 50, 3);
        assert_eq!((singles.dtype(), doubles.dtype()), (F32, F64));
        assert!((singles.cast(F64) - doubles).abs().max(..).item().unwrap() < 2e-7);
        assert_ne!(singles, sampler(&mut Rng::new(6), 50, 3));
    }
}

#[test]
fn the_smallest_sizes_keep_their_shapes() {
    for sampler in SAMPLERS {
        for [count, dims] in [[0, 0], [0, 3], [3, 0], [1, 1], [1, 4], [2, 4]] {
            assert_eq!(sampler(&mut Rng::new(0), count, dims).shape(), [count, dims]);
        }
    }
}
