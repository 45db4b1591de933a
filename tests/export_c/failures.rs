//! What Luxel refuses at run time is a status in C.

use luxel::export::CLibrary;
use luxel::prelude::*;
use luxel::{LoopOptions, scan_steps, while_loop, while_loop_with};

use crate::c_host::run_exported;

fn status<X: Tree, Y: Tree>(library: CLibrary, f: impl Fn(&X) -> Result<Y>, x: &X) -> Result<u8> {
    let checked = "gcc -std=c99 -O1 -fsanitize=address,undefined -fno-sanitize-recover=all";
    Ok(run_exported((library, checked), f, x)?.err().unwrap_or(0))
}

fn unit() -> CLibrary<'static> {
    CLibrary::new("unit")
}

#[test]
#[ignore = "needs gcc"]
fn an_index_out_of_range() -> Result<()> {
    let table = Tensor::from([1.0, 2.0, 4.0]);
    for (index, expected) in [(2, 0), (3, 1), (-1, 1), (i64::MIN, 1)] {
        assert_eq!(
            status(unit(), |index| table.index_select(0, index), &Tensor::from([index]))?,
            expected
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs gcc"]
fn matrices_that_cannot_be_factored() -> Result<()> {
    let (singular, spoilt) =
        (Tensor::from([[1.0, 2.0], [2.0, 4.0]]), Tensor::from([[1.0, 0.0], [f64::NAN, 4.0]]));
    assert_eq!(status(unit(), |a: &Tensor| a.solve(a), &singular)?, 2);
    assert_eq!(
        status(unit(), |a: &Tensor| a.solve_triangular(a, Triangle::Upper), &singular.triu(1))?,
        2
    );
    assert_eq!(status(unit(), Tensor::cholesky, &singular)?, 3);
    assert_eq!(status(unit(), |a: &Tensor| a.solve(a), &spoilt)?, 4);
    assert_eq!(status(unit(), Tensor::cholesky, &spoilt)?, 4);
    assert_eq!(status(unit(), Tensor::svd, &spoilt)?, 4);
    Ok(())
}

#[test]
#[ignore = "needs gcc"]
fn limits_hold_to_the_step() -> Result<()> {
    let goes_on = |x: &Tensor| Ok(x.greater(1.0));
    let step = |x: &Tensor| Ok(x - 1.0 + 1e-6 * x.sin());
    let limited = |x: &Tensor| while_loop_with(goes_on, step, x, LoopOptions::new().max_steps(10));
    let slope = |x: &Tensor| grad(|x| while_loop(goes_on, step, x), x);
    let twice =
        |x: &Tensor| Ok(scan_steps(|x| Ok((while_loop(goes_on, step, x)? + 5.0, ())), x, 2)?.0);
    for (start, fails) in [(10.5, 0), (11.5, 1)] {
        let x = Tensor::from(start);
        assert_eq!(status(unit(), limited, &x)?, 5 * fails);
        assert_eq!(status(unit().tape_steps(10), slope, &x)?, 6 * fails);
        assert_eq!(status(unit().tape_steps(15), |x| grad(twice, x), &x)?, 6 * fails);
    }
    Ok(())
}

#[test]
#[ignore = "needs gcc"]
fn a_solve_that_blows_up() -> Result<()> {
    let growth = Ode::new(Solver::adaptive(Tsit5), |_, y: &Tensor, (): &()| Ok(y.square()));
    for (start, expected) in [(0.5, 0), (2.0, 7)] {
        assert_eq!(
            status(unit(), |y| growth.solve_final(y, &(), [0.0, 1.0]), &Tensor::from(start))?,
            expected
        );
    }
    Ok(())
}
