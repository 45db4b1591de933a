use luxel::extend::trace;
use luxel::pde::At;
use luxel::prelude::*;

use crate::{assert_close, assert_refused, rng};

/// exp(a · x) and twice that, for a = 1, 2, 3, ..
fn exponentials(x: &Tensor) -> Result<Tensor> {
    let u = x.matmul(&(Tensor::arange(x.shape()[1]).cast(F64) + 1.0)).exp();
    Ok(stack([&u, &(2.0 * &u)], 1))
}

#[test]
fn derivatives_go_by_name_and_by_index() -> Result<()> {
    let points = 0.1 * rng().uniform([7, 3]);
    let at = At::new(["x", "y", "t"], ["u", "heat_flux"], &points, exponentials)?;
    let u = exponentials(&points)?.at(1, 0);
    for (name, factor) in
        [("u_xyt", 6.0), ("u_tt", 9.0), ("u", 1.0), ("u_y_x_y", 4.0), ("heat_flux_yyyy", 32.0)]
    {
        assert_eq!(at.get(name)?.shape(), [7]);
        assert_close(&at.get(name)?, &(factor * &u), 1e-12);
    }
    assert_close(&at.partial(1, [2, 1])?, &(12.0 * &u), 1e-12);
    assert_close(&at.laplacian("u_t")?, &(15.0 * &u), 1e-12);
    assert_close(&at.get("t")?, &points.at(1, 2), 0.0);

    assert_refused(at.get("u_z"), &["\"u_z\"", "coordinates"]);
    assert_refused(at.partial(2, [0]), &["a field below 2"]);
    assert_refused(at.normal_derivative("u"), &["no normals"]);
    let at = at.with_normals(&Tensor::from([0.6, 0.8, 0.0]).broadcast_to([7, 3]))?;
    assert_close(&at.normal_derivative("u")?, &(2.2 * &u), 1e-12);
    assert_refused(At::new(["x", "y", "t"], ["u", "u_x"], &points, exponentials), &["2 meanings"]);
    assert_refused(
        At::new(["x", "y", "t"], ["u"], &points, exponentials)?.get("u"),
        &["[7, 1]", "[7, 2]"],
    );
    Ok(())
}

#[test]
fn a_laplacian_in_many_dimensions_leaves_out_time() -> Result<()> {
    let points = 0.1 * rng().uniform([7, 5]);
    let at = At::new(["a", "b", "c", "d", "t"], ["u", "v"], &points, exponentials)?;
    assert_close(&at.laplacian("v")?, &(30.0 * at.get("v")?), 1e-11);
    Ok(())
}

#[test]
fn all_derivatives_share_one_pass_through_the_network() -> Result<()> {
    let weights = rng().normal([2, 2]);
    let residual = |points: &Tensor| {
        let at = At::new(["x", "t"], ["u", "v"], points, |x| Ok(x.matmul(&weights).tanh()))?;
        at.all(["u", "v_t", "u_xx", "v_x", "u_xt"])
    };
    let graph = trace(residual, &rng().uniform([5, 2]))?;
    assert_eq!(graph.equations().filter(|equation| equation.name() == "tanh").count(), 1);
    Ok(())
}
