//! Loops that run inside one kernel, where they go wrong or could waste memory.

use luxel::prelude::*;
use luxel::{LoopOptions, scan_steps, while_loop_with};

use crate::{assert_agree, compare, gpu};

/// Adds a table's entries from an index on, until they reach a total.
fn add_entries(table: &Tensor, first: &Tensor) -> Result<Tensor> {
    let goes_on = |(_, total): &(Tensor, Tensor)| Ok(total.less(2.5));
    let step = |(index, total): &(Tensor, Tensor)| {
        Ok((index + 1.0, total + table.dynamic_slice(0, index, 1)?.sum(..)))
    };
    let start = (first.clone(), first.cast(F64) * 0.0);
    Ok(while_loop_with(goes_on, step, &start, LoopOptions::new().max_steps(1000))?.1)
}

#[test]
fn a_bad_index_ends_a_loop_with_its_own_error() -> Result<()> {
    let alone = compile(|[table, first]: &[Tensor; 2]| add_entries(table, &first.at(0, 8)));
    let mapped = compile(|[table, first]: &[Tensor; 2]| vmap(|x| add_entries(table, x), first));
    let at = |last: i64| {
        let first = concat([Tensor::zeros([8], I64), Tensor::from([last])], 0);
        [Tensor::ones([4], F64), first]
    };
    for f in [alone, mapped] {
        let error = f.call(&at(2).to_device(&gpu())?).unwrap_err();
        assert!(error.to_string().contains("index 4 is out of range"), "{error}");
        assert_agree(&f.call(&at(1).to_device(&gpu())?)?, &f.call(&at(1))?);
    }
    Ok(())
}

#[test]
fn a_large_loop_stacks_its_times_only_once() -> Result<()> {
    let f = |[u, t]: &[Tensor; 2]| {
        let step = |[u, t]: &[Tensor; 2]| Ok(([0.5 * u.sin() + t, t + 0.01], t.clone()));
        scan_steps(step, &[u.clone(), t.clone()], 100)
    };
    let at = [Rng::new(0).with_dtype(F64).normal([2000]), Tensor::from(0.0)];
    let bytes = compile(f).plan(&at.to_device(&gpu())?)?.peak_bytes();
    assert!(bytes < 10 * 2000 * size_of::<f64>(), "{bytes}");
    compare(f, &at);
    Ok(())
}

#[test]
fn members_run_wide_layers_without_unrolling_them() {
    let f = |[x, w]: &[Tensor; 2]| {
        let step = |u: &Tensor| Ok((u.matmul(w).tanh().sort(1).sin() + u.cos(), ()));
        vmap(|x| grad(|x| Ok(scan_steps(step, x, 3)?.0.sum(..)), x), x)
    };
    let mut rng = Rng::new(0).with_dtype(F64);
    compare(f, &[rng.normal([9, 1, 32]), 0.1 * rng.normal([32, 32])]);
}

/// A block loads the slices of the next step ahead, if they are dense and fit its registers.
#[test]
fn each_step_gets_its_own_slices_in_both_directions() {
    let loss = |[x, mask]: &[Tensor; 2]| {
        let step = |u: &Tensor, (x, mask): &(Tensor, Tensor)| {
            let next = mask.select((0.5 * u + x).sin(), u.flip([1]));
            Ok((next.clone(), next * x))
        };
        let (last, all) = luxel::scan(step, &x.at(0, 0), &(x.clone(), mask.greater(-1.0)))?;
        Ok(last.sum(..) + all.square().mean(..))
    };
    let mut rng = Rng::new(0).with_dtype(F64);
    for [steps, rows, columns] in [[1, 2, 3], [2, 2, 3], [70, 1, 33], [70, 3, 400], [70, 2, 1100]] {
        let dense = rng.normal([steps, rows, columns]);
        let gapped = rng.normal([rows, steps, columns]).permute([1, 0, 2]);
        for at in [[dense.clone(), gapped.clone()], [gapped, dense]] {
            compare(
                move |[x, mask]: &[Tensor; 2]| grad(|x| loss(&[x.clone(), mask.clone()]), x),
                &at,
            );
        }
    }
}
