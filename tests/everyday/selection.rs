//! Selecting, rearranging and converting.

use luxel::prelude::*;

#[test]
fn a_filter_is_differentiated() -> Result<()> {
    let f = |x: &Tensor| Ok(x.filter(&x.greater(0.0))?.square().sum(..));
    assert_eq!(grad(f, &Tensor::from([1.0, -2.0, 3.0]))?, Tensor::from([2.0, 0.0, 6.0]));
    Ok(())
}

#[test]
fn a_traced_mask_is_refused_and_a_constant_one_is_not() -> Result<()> {
    let x = Tensor::from([[1.0, -2.0], [3.0, 4.0]]);
    let compiled = compile(|x: &Tensor| x.filter(&x.greater(0.0))).call(&x).unwrap_err();
    let mapped = vmap(Tensor::nonzero, &x).unwrap_err();
    for (error, name) in [(compiled, "filter"), (mapped, "nonzero")] {
        assert_eq!(error.kind(), ErrorKind::Transform);
        assert!(error.to_string().contains(&format!("{name}: the result's shape")), "{error}");
    }
    let second = vmap(|row: &Tensor| row.filter(&[false, true].into()), &x)?;
    assert_eq!(second, Tensor::from([[-2.0], [4.0]]));
    Ok(())
}

#[test]
fn empty_tensors_and_scalars_have_numpys_shapes() -> Result<()> {
    let empty = Tensor::zeros([2, 0], F32);
    assert_eq!(empty.nonzero()?.shape(), [0, 2]);
    assert_eq!(Tensor::from(f64::NAN).nonzero()?.shape(), [1, 0]);
    assert_eq!(empty.filter(&[true, false].into())?.shape(), [1, 0]);
    assert_eq!(empty.roll(1, 3).shape(), [2, 0]);
    assert_eq!(empty.tile([2, 2]).shape(), [4, 0]);
    assert_eq!(empty.greater(0.0).sum(1), Tensor::from([0, 0]));
    assert_eq!(Tensor::from(5).tile([2]), Tensor::from([5, 5]));
    assert_eq!(Tensor::from_iter(Vec::<[i32; 3]>::new()).shape(), [0, 3]);
    Ok(())
}

#[test]
fn extreme_integers_keep_their_values() {
    assert_eq!(Tensor::from([1, 2, 3]).roll(0, isize::MIN), Tensor::from([3, 1, 2]));
    assert_eq!(Tensor::from([i32::MIN, -1]), Tensor::from([-(1_i64 << 31), -1]));
    assert_eq!(Tensor::from(u32::MAX), Tensor::from((1_i64 << 32) - 1));
    assert_eq!(Tensor::from([true, false, true]).cumsum(0), Tensor::from([1, 1, 2]));
}
