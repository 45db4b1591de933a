//! Searching and interpolating, at NaN, ties and extremes.

use luxel::prelude::*;

use crate::eager_and_compiled;

const INFINITY: f64 = f64::INFINITY;

#[test]
fn searchsorted_agrees_with_a_partition_at_every_length() {
    for len in 0..20 {
        let table: Vec<_> = (0..len).map(|i| i64::MAX - 12 + i / 2).collect();
        let values: Vec<_> = (i64::MAX - 13..=i64::MAX).collect();
        let both = |[table, x]: &[Tensor; 2]| {
            Ok(stack([table.searchsorted(x), table.searchsorted_right(x)], 1))
        };
        let places =
            |x: &i64| [table.partition_point(|e| e < x), table.partition_point(|e| e <= x)];
        let expected: Tensor = values.iter().map(|x| places(x).map(|place| place as i64)).collect();
        for result in eager_and_compiled(both, &[table.clone().into(), values.clone().into()]) {
            assert_eq!(result, expected);
        }
    }
}

#[test]
fn searchsorted_puts_nan_last_and_maps_over_tables() -> Result<()> {
    let table = Tensor::from([1.0, INFINITY, f64::NAN, f64::NAN]);
    let x = Tensor::from([f64::NAN, INFINITY, -INFINITY]);
    assert_eq!(table.searchsorted(&x), Tensor::from([2, 1, 0]));
    assert_eq!(table.searchsorted_right(&x), Tensor::from([4, 2, 0]));
    let tables = Tensor::from([[1, 2, 3], [3, 4, 5]]);
    assert_eq!(vmap(|table| Ok(table.searchsorted(&3.into())), &tables)?, Tensor::from([2, 0]));
    Ok(())
}

#[test]
fn interp_handles_jumps_missing_values_and_one_point() -> Result<()> {
    let points = Tensor::from([0.0, 1.0, 1.0, 2.0, 3.0, 4.0]);
    let values = Tensor::from([0.0, 2.0, 5.0, 6.0, f64::NAN, INFINITY]);
    let x = Tensor::from([-INFINITY, 0.5, 1.0, 2.0, 9.0, INFINITY, 2.5, f64::NAN]);
    for y in eager_and_compiled(|[x, p, v]: &[Tensor; 3]| x.interp(p, v), &[x, points, values]) {
        assert_eq!(y.slice(0, ..6), Tensor::from([0.0, 1.0, 5.0, 6.0, INFINITY, INFINITY]));
        assert_eq!(y.slice(0, 6..).is_nan(), Tensor::from([true, true]));
    }
    let y = Tensor::from([-1.0, 1.0]).interp(&[0.0].into(), &[7.0].into())?;
    assert_eq!(y, Tensor::from([7.0, 7.0]));
    Ok(())
}

#[test]
fn interp_refuses_points_out_of_order_also_when_compiled() {
    let f = |points: &Tensor| Tensor::from(0.5).interp(points, points);
    for points in [[0.0, 2.0, 1.0], [0.0, 1.0, f64::NAN], [0.0, 1.0, INFINITY]].map(Tensor::from) {
        assert!(f(&points).unwrap_err().to_string().starts_with("interp: the points must be"));
        assert!(compile(f).call(&points).is_err());
    }
}

#[test]
fn argmin_takes_the_first_nan_and_any_type() {
    assert_eq!(Tensor::from([-INFINITY, f64::NAN, f64::NAN]).argmin(0), Tensor::from(1));
    let extremes = Tensor::from([i64::MAX, i64::MIN + 1, i64::MIN, i64::MIN]);
    assert_eq!(extremes.argmin(0), Tensor::from(2));
    assert_eq!(Tensor::from([3_u8, 0, 255]).argmin(0), Tensor::from(1));
    assert_eq!(Tensor::from([true, false, false]).argmin(0), Tensor::from(1));
}
