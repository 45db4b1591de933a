//! The steady temperature of an evenly heated disc, whose rim is held cold and whose hole is insulated.

mod common;

use clap::Parser;
use common::{Options, grid, relative_error};
use luxel::Complex;
use luxel::pde::{Domain, Problem, constant};
use luxel::plot::{Figure, Panel};
use luxel::prelude::*;

const CENTRE: f64 = 0.3;
const RADIUS: f64 = 0.25;

fn plate() -> Domain {
    let hole = Domain::ball([CENTRE, 0.0], RADIUS).named("hole");
    Domain::ball([0.0, 0.0], 1.0).named("rim").difference(hole)
}

fn problem() -> Problem {
    Problem::new(plate(), ["u"])
        .equation("heat", |at| Ok(at.laplacian("u")? + 1.0))
        .neumann("hole", "u", constant(0.0))
        .dirichlet("rim", "u", constant(0.0))
        .exact()
}

/// Columns of −r²/4, which solves the equation, and of harmonic functions about the two centres.
fn series(points: &Tensor) -> Tensor {
    let (x, y) = (points.at(1, 0), points.at(1, 1));
    let (outer, inner) =
        (Complex::new(&x, &y), Complex::new(RADIUS, 0.0 * &y) / Complex::new(&x - CENTRE, &y));
    let mut columns = vec![-points.square().sum(1) / 4.0, x.ones_like(), inner.abs().log()];
    for base in [outer, inner] {
        let powers = std::iter::successors(Some(base.clone()), |power| Some(power * &base));
        columns.extend(powers.take(30).map(|power| power.re));
    }
    stack(&columns, 1)
}

/// The series that meets both conditions, by least squares (Trefethen, "Series solution of Laplace problems").
fn reference(points: &Tensor) -> Result<Tensor> {
    let mut rng = Rng::new(0).with_dtype(F64);
    let (rim, hole) =
        (plate().boundary("rim", 400, &mut rng)?, plate().boundary("hole", 400, &mut rng)?);
    let [_, slopes] = derivatives_along(|p| Ok(series(p)), &hole.points, &hole.normals)?;
    let conditions = concat([series(&rim.points), slopes], 0);
    let weights = conditions.slice(1, 1..).lstsq(&-conditions.at(1, 0))?;
    let columns = series(points);
    Ok(columns.at(1, 0) + columns.slice(1, 1..).matmul(&weights))
}

fn main() -> Result<()> {
    let options = Options::parse();
    options.prepare()?;
    let solution = options.pinn(40).hidden([14; 4]).solve(&problem())?;
    println!("{solution}");

    let side = Tensor::linspace(-1.0, 1.0, 201, F64);
    let points = grid(&side, &side);
    let is_inside = plate().contains(&points)?;
    let [learnt, exact] =
        [solution.get("u", &points)?, reference(&points)?].map(|u| is_inside.select(u, 0.0));
    let field = |title, u: &Tensor| {
        Panel::new(title, "x", "y").field(
            &is_inside.select(u, f64::NAN).reshape([201, 201]),
            [-1.0, 1.0],
            [-1.0, 1.0],
        )
    };
    options.draw(
        "plate.png",
        &Figure::new([field("Learnt u", &learnt), field("Error", &(&learnt - &exact).abs())]),
    )?;
    println!("relative L2 error: {:.2e}", relative_error(&learnt, &exact)?);
    Ok(())
}
