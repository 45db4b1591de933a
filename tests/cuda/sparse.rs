//! The sparse product, which gathers, scales and adds rows in one kernel.

use luxel::graph::{SparseMatrix, segment_sum};
use luxel::prelude::*;
use luxel_core::internal::{Executable, Kernel, Switches, TensorInternals};

use crate::{assert_agree, compare, gpu};

fn indices(rng: &mut Rng, count: usize, limit: usize) -> Tensor {
    (limit as f64 * rng.uniform([count])).floor().cast(I64)
}

#[test]
fn entries_in_any_order_are_added_without_a_copy_of_their_rows() -> Result<()> {
    let both_ways = |(matrix, x): &(SparseMatrix, Tensor)| {
        let y = matrix.matmul(x)?;
        Ok((vjp(|x: &Tensor| matrix.matmul(x), x)?.1.call(&y)?, y))
    };
    // Rows get none, a few and hundreds of entries, in one tile of the sort or in several.
    for (entries, rows, width) in [(256, 9, 4), (257, 400, 5), (2049, 300, 33), (5000, 7, 4)] {
        let mut rng = Rng::new(0).with_dtype(F64);
        let [targets, sources] = [rows, 90].map(|len| indices(&mut rng, entries, len));
        let sorted = targets.sort(0);
        let all_but_last = concat([sorted.slice(0, 1..), sorted.slice(0, ..1)], 0);
        for targets in [sorted, all_but_last, targets] {
            let matrix =
                SparseMatrix::new(&targets, &sources, &(0.1 * rng.normal([entries])), [rows, 90])?;
            let at = (matrix, rng.normal([width, 90]).transpose());
            let plan = compile(both_ways).plan(&at.to_device(&gpu())?)?.to_string();
            assert_eq!(plan.contains("sparse_product"), entries > 256, "{plan}");
            compare(both_ways, &at);
        }
    }
    Ok(())
}

#[test]
fn each_call_checks_the_indices_and_their_order() -> Result<()> {
    let sums = compile(|[x, sources, targets]: &[Tensor; 3]| {
        segment_sum(&x.index_select(0, sources)?, targets, 2)
    });
    let at = |source: i64, target: i64| {
        let ending_in = |last| concat([Tensor::ones([3000], I64), Tensor::from([last])], 0);
        [Tensor::arange(12).cast(F32).reshape([3, 4]), ending_in(source), ending_in(target)]
    };
    for (source, target) in [(2, 1), (2, 0), (0, 1), (1, 0)] {
        assert_agree(
            &sums.call(&at(source, target).to_device(&gpu())?)?,
            &sums.call(&at(source, target))?,
        );
    }
    for (source, target, bad) in [(3, 1, 3), (-1, 0, -1), (0, 2, 2), (0, -7, -7)] {
        let error = sums.call(&at(source, target).to_device(&gpu())?).unwrap_err();
        assert!(error.to_string().contains(&format!("index {bad} is out of range")), "{error}");
    }
    Ok(())
}

#[test]
fn a_gpu_runs_the_cpu_s_sparse_product() -> Result<()> {
    let mut rng = Rng::new(0).with_dtype(F64);
    let [rows, columns] = [5.0, 7.0].map(|len| (len * rng.uniform([40])).floor().cast(I64));
    let matrix = SparseMatrix::new(&rows, &columns, &rng.normal([40]), [5, 7])?;
    let at = (matrix, rng.normal([7, 6]));
    let f = compile(|(matrix, x): &(SparseMatrix, Tensor)| matrix.matmul(x));
    let plan = f.plan(&at)?;
    let program = plan.executable().program();
    assert!(program.instructions.iter().any(|x| matches!(x.kernel, Kernel::SparseProduct { .. })));

    let on_gpu = Executable::new(program.clone(), Vec::new(), gpu(), Switches::ALL_ON)?;
    let inputs = at.to_device(&gpu())?.leaves();
    let arrays = inputs.iter().map(Tensor::array).collect::<Result<Vec<_>>>()?;
    let results = on_gpu.run(&arrays, &|_, _| unreachable!("it calls no function"))?;
    assert_agree(&Vec::from_iter(results.into_iter().map(Tensor::plain)), &f.call(&at)?.leaves());
    Ok(())
}
