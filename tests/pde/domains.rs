use std::f64::consts::{PI, TAU};

use luxel::pde::Domain;
use luxel::prelude::*;

use crate::{assert_close, assert_refused, rng};

fn square() -> Domain {
    Domain::cuboid([[0.0, 2.0]; 2])
}

const L_SHAPE: [[f64; 2]; 6] =
    [[0.0, 0.0], [2.0, 0.0], [2.0, 1.0], [1.0, 1.0], [1.0, 2.0], [0.0, 2.0]];

fn disc_cloud() -> Result<Domain> {
    let angles = Tensor::arange(200).cast(F64) * (TAU / 200.0);
    let [upper, lower] = stack([angles.cos(), angles.sin()], 1).split(0, [100, 100]);
    let interior = Domain::ball([0.0, 0.0], 1.0).interior(5000, &mut rng())?;
    Domain::cloud(
        &interior,
        [("upper", upper.clone(), 3.0 * upper), ("lower", lower.clone(), lower)],
    )
}

/// Each with its volume over its boundary's area, and its centroid's first coordinate.
fn shapes() -> Result<Vec<(Domain, f64, f64)>> {
    let (hole, lens) = (PI / 16.0, 2.0 * PI / 3.0 - 3_f64.sqrt() / 2.0);
    let discs = || (Domain::ball([0.0, 0.0], 1.0), Domain::ball([1.0, 0.0], 1.0));
    let mut clockwise = L_SHAPE;
    clockwise.reverse();
    Ok(vec![
        (Domain::interval(1.0, 4.0), 1.5, 2.5),
        (Domain::ball([3.0], 2.0), 2.0, 3.0),
        (Domain::cuboid([[0.0, 1.0], [0.0, 2.0], [0.0, 4.0]]), 8.0 / 28.0, 0.5),
        (Domain::ball([1.0, 0.0, 0.0], 2.0), 2.0 / 3.0, 1.0),
        (Domain::ball([0.5; 20], 1.0), 1.0 / 20.0, 0.5),
        (Domain::polygon(L_SHAPE), 3.0 / 8.0, 5.0 / 6.0),
        (Domain::polygon(clockwise), 3.0 / 8.0, 5.0 / 6.0),
        (square().difference(Domain::cuboid([[1.0, 2.0]; 2])), 3.0 / 8.0, 5.0 / 6.0),
        (
            square().difference(Domain::ball([0.5, 1.0], 0.25)),
            (4.0 - hole) / (8.0 + PI / 2.0),
            (4.0 - hole / 2.0) / (4.0 - hole),
        ),
        (discs().0.intersection(discs().1), lens / (4.0 * PI / 3.0), 0.5),
        (discs().0.union(discs().1), (TAU - lens) / (8.0 * PI / 3.0), 0.5),
        (square().intersection(Domain::cuboid([[0.0, 1.0], [0.0, 2.0]])), 2.0 / 6.0, 0.5),
        (
            Domain::cuboid([[0.0, 2.0], [0.0, 1.0]])
                .union(Domain::cuboid([[0.0, 1.0], [0.0, 2.0]])),
            3.0 / 8.0,
            5.0 / 6.0,
        ),
        (disc_cloud()?, 0.5, 0.0),
    ])
}

#[test]
fn points_are_even_and_normals_meet_the_divergence_theorem() -> Result<()> {
    for (domain, volume_over_area, centroid) in shapes()? {
        let interior = domain.interior(20_000, &mut rng())?;
        let axes = interior.shape()[1];
        assert_eq!(interior.shape()[0], 20_000);
        assert!(
            domain.contains(&interior.slice(0, ..2000))?.cast(F64).mean(..).item()? > 0.999,
            "{domain:?}"
        );
        assert_close(&interior.at(1, 0).mean(..), &centroid.into(), 0.01);

        let boundary = domain.boundary("boundary", 20_000, &mut rng())?;
        assert_close(&boundary.normals.norm(1), &1.0.into(), 1e-14);
        assert_close(&boundary.normals.mean(0), &0.0.into(), 0.02);
        let flux =
            ((&boundary.points - interior.mean(0)) * &boundary.normals).sum(1).mean(..).item()?;
        assert!((flux / axes as f64 / volume_over_area - 1.0).abs() < 0.015, "{domain:?}: {flux}");
    }
    Ok(())
}

#[test]
fn a_distance_is_zero_on_the_boundary_with_a_slope_and_positive_inside() -> Result<()> {
    for (domain, ..) in shapes()? {
        let (distance, boundary) =
            (domain.distance("boundary")?, domain.boundary("boundary", 300, &mut rng())?);
        assert_close(&distance.call(&boundary.points)?, &0.0.into(), 1e-13);
        let just_inside = distance.call(&(&boundary.points - 1e-6 * &boundary.normals))?;
        assert!(just_inside.greater(1e-8).cast(F64).mean(..).item()? > 0.9, "{domain:?}");
        let slopes = (gradient(|x| distance.call(x), &boundary.points)? * &boundary.normals).sum(1);
        assert_close(&-slopes, &(just_inside / 1e-6), 0.01);
        let interior = domain.interior(500, &mut rng())?;
        assert!(distance.call(&interior)?.min(..).item()? > 0.0, "{domain:?}");
        assert!(
            laplacian(|x| distance.call(x), &interior)?.sum(..).item()?.is_finite(),
            "{domain:?}"
        );
    }
    Ok(())
}

#[test]
fn a_parts_distance_does_not_vanish_on_its_continuation_or_on_other_parts() -> Result<()> {
    let notched = square().difference(Domain::cuboid([[1.0, 3.0]; 2]).named("notch"));
    for (domain, part) in [(Domain::polygon(L_SHAPE), "edge2"), (notched, "notch.y_min")] {
        let points =
            Tensor::from([[1.5, 1.0], [1.0, 1.0], [2.0, 1.0], [0.5, 1.0], [1.0, 1.5], [1.5, 0.0]]);
        let [on, off] = domain.distance(part)?.call(&points)?.split(0, [3, 3]);
        assert_close(&on, &0.0.into(), 1e-15);
        assert!(off.min(..).item()? > 0.05, "{part}: {off}");
    }
    Ok(())
}

#[test]
fn parts_go_by_name_and_time_is_the_last_column() -> Result<()> {
    let hole = Domain::cuboid([[0.5, 1.0]; 2]).named("hole");
    let domain = square()
        .axes(["r", "z"])
        .difference(hole)
        .with_time(1.0, 3.0)
        .part("low", |p| p.at(1, 1).less(0.25));
    assert_eq!(domain.coordinates()?, ["r", "z", "t"]);
    let on = |part| domain.boundary(part, 100, &mut rng());
    assert_close(&on("r_min")?.points.at(1, 0), &0.0.into(), 0.0);
    assert_close(&on("hole.r_min")?.normals, &Tensor::from([1.0, 0.0, 0.0]), 0.0);
    assert_close(&(on("z_min, z_max")?.points.at(1, 1) - 1.0).abs(), &1.0.into(), 0.0);
    assert_close(&on("hole")?.points.at(1, 2).mean(..), &2.0.into(), 0.1);
    assert_close(&on("initial")?.points.at(1, 2), &1.0.into(), 0.0);
    assert_close(&on("final")?.normals, &Tensor::from([0.0, 0.0, 1.0]), 0.0);
    assert!(on("low")?.points.at(1, 1).max(..).item()? < 0.25);
    assert_close(
        &domain.distance("initial")?.call(&Tensor::from([[0.1, 0.1, 2.5]]))?,
        &0.75.into(),
        0.0,
    );
    assert_eq!(domain.interior(3, &mut Rng::new(0))?.dtype(), F32);
    Ok(())
}

#[test]
fn domains_that_make_no_sense_are_refused() -> Result<()> {
    let refused = |domain: Domain, words| assert_refused(domain.interior(5, &mut rng()), &[words]);
    refused(Domain::interval(1.0, 1.0), "empty");
    refused(Domain::interval(0.0, f64::INFINITY), "unbounded");
    refused(Domain::ball([0.0], f64::NAN), "radius");
    refused(square().with_time(1.0, 0.0), "empty");
    refused(square().difference(Domain::ball([1.0, 1.0], 5.0)), "empty");
    refused(square().intersection(Domain::ball([9.0, 9.0], 1.0)), "empty");
    refused(square().union(Domain::interval(0.0, 1.0)), "dimensions are 2 and 1");
    refused(square().with_time(0.0, 1.0).union(square()), "different times");
    refused(Domain::polygon([[0.0, 0.0], [1.0, 1.0], [2.0, 2.0]]), "empty");
    refused(Domain::polygon([[0.0, 0.0], [3.0, 3.0], [3.0, 0.0], [0.0, 1.0]]), "cross");
    assert_refused(square().boundary("left", 5, &mut rng()), &["\"left\"", "x_min"]);
    assert_refused(
        square()
            .union(
                Domain::cuboid([[2.0, 3.0]; 1].repeat(2))
                    .union(Domain::cuboid([[2.0, 3.0], [0.0, 2.0]])),
            )
            .distance("boundary"),
        &["touch"],
    );
    assert_refused(disc_cloud()?.distance("upper"), &["no distance function"]);
    Ok(())
}
