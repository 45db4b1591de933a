//! Random chains of operations, which cross pending broadcasts, masks and merged reshapes in ways that no layer does.

use luxel::prelude::*;
use proptest::prelude::*;

use crate::compare::{check, check_batches, normal};

/// An operation, the earlier values that it reads, and a number for its axis.
type Step = (u8, usize, usize, usize);

/// Each value has three axes of length 1 or that of `x`, which is `[batch, 3, 3]`.
fn run(steps: &[Step], x: &Tensor) -> Result<Vec<Tensor>> {
    let weight = x.at(0, 0).cos();
    let mut values = vec![x.clone(), weight.unsqueeze(0), weight.at(0, 0).reshape([1, 1, 3])];
    for &(operation, a, b, number) in steps {
        let [a, b] = [a, b].map(|back| &values[values.len() - 1 - back % values.len()]);
        let (axis, inner, whole) = (number % 3, 1 + number % 2, a.broadcast_to(x.shape()));
        // Sums are rounded in another order, so a comparison must not meet a tie that they could break.
        let mask = |y: &Tensor| y.greater(0.123);
        values.push(match operation {
            0 => a + b,
            1 => (a * b).tanh(),
            2 => a.maximum(b) - 0.5,
            3 => mask(a).select(b, a),
            4 => (mask(a) & !mask(b)).cast(x.dtype()),
            5 => mask(a).any(keep(axis)).select(1.0, mask(b).cast(x.dtype())),
            6 => whole,
            7 => a.swap_axes(1, 2),
            8 => a.flip([axis]),
            9 => a.slice(axis, ..1),
            10 => whole.mean(keep(axis)),
            11 => a.sum(keep(inner)),
            12 => a.max(keep(axis)),
            13 => whole.matmul(&weight) + b,
            14 => whole.matmul(&b.broadcast_to(x.shape()).transpose()).sin(),
            15 => whole.flatten_from(1).flip([1]).reshape(x.shape()),
            16 => a.unsqueeze(axis).cos().squeeze(axis),
            17 => whole.index_select(inner, &Tensor::from([2_i64, 0, 2]))?,
            18 => concat([&whole, &b.broadcast_to(x.shape())], inner).slice_step(inner, 1.., 2),
            19 => a.cumsum(inner),
            20 => a.softmax(axis),
            _ => a.cast(F32).greater(0.25).cast(I64).sum(keep(inner)).cast(x.dtype()),
        });
    }
    Ok(values.split_off(values.len() - 3))
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    #[ignore = "needs LUXEL_PYTHON"]
    fn random_programs_agree(steps in prop::collection::vec((0..22_u8, 0..3_usize, 0..8_usize, 0..6_usize), 1..12)) {
        let f = |x: &Tensor| run(&steps, x);
        check_batches("a program", f, |batch| normal([batch.min(5), 3, 3], F64));
        check("a program", f, &normal([3, 3, 3], F32));
    }
}
