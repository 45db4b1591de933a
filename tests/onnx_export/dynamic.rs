//! Dynamic axes other than a plain batch, and the numbers and constants that depend on them.

use luxel::export::{Function, OnnxFile};
use luxel::prelude::*;

use crate::compare::{assert_agrees, check_batches, check_file, normal};
use crate::runtime::Saved;

const SIZES: [[usize; 2]; 5] = [[1, 1], [2, 1], [1, 2], [3, 130], [1000, 2]];

/// Checks a model whose input is `[batch, length, 4]`, exported from one in which both are 1.
#[track_caller]
fn check_sequences(model: impl Layer) {
    for dtype in [F32, F64] {
        let (ps, st) = model.setup(&mut Rng::new(0).with_dtype(dtype));
        let inputs = SIZES.map(|[batch, length]| normal([batch, length, 4], dtype));
        let function = Function::of_model(&model, &ps, &st, &inputs[0]);
        let file = OnnxFile::new(function).dynamic_batch().dynamic_axis("x", 1, "length");
        check_file(model.describe().label(), &file, |x| Ok(model.apply(x, &ps, &st)?.0), &inputs);
    }
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn sequences_of_any_length() {
    check_sequences(chain![RotaryEmbedding::new(4), TransformerBlock::new(4, 2, 8).causal()]);
    check_sequences(Recurrent::new(Cell::lstm(4, 3)).bidirectional());
    check_sequences(Recurrence::new(Cell::gru(4, 3)));
    check_sequences(chain![ReverseSequence, SelectAxis::last(1)]);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn images_of_any_size() -> Result<()> {
    let model = chain![
        Conv::new(2, 4, [3, 3]).stride(2).padding(1),
        BatchNorm::new(4).activation(Relu),
        MaxPool::new([3, 3]).stride(2).padding(1),
        GlobalPool::mean(),
        Flatten,
        Dense::new(4, 3),
    ];
    let (ps, st) = model.setup(&mut Rng::new(0));
    let images = [[1, 2, 32, 32], [2, 2, 1, 2], [3, 2, 45, 100]].map(|shape| normal(shape, F32));
    let file = OnnxFile::new(Function::of_model(&model, &ps, &st, &images[0])).dynamic_batch();
    let file = file.dynamic_axis("x", 2, "height").dynamic_axis("x", 3, "width");
    check_file(
        "a network",
        &file,
        |x| Ok(model.apply(x, &ps, &st.with_mode(Mode::Test))?.0),
        &images,
    );
    Ok(())
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn numbers_and_constants_follow_the_size() {
    let rows = |len| normal([len, 2], F64);
    let len = |x: &Tensor| x.shape()[0];
    check_batches(
        "statistics",
        |x| Ok([x.var(0, 1), x.sum(0) / (len(x) as f64).sqrt(), x * len(x) as f64]),
        rows,
    );
    check_batches(
        "a ramp",
        |x| Ok(x * (2.0 * Tensor::arange(len(x)).flip([0]) + 1.0).cast(F64).unsqueeze(1)),
        rows,
    );
    let repeated = |x: &Tensor| Tensor::arange(len(x)).broadcast_to([3, len(x)]).flatten_from(0);
    check_batches("a repeated ramp", |x| x.index_select(0, &repeated(x)), rows);
    check_batches(
        "triangles",
        |x| Ok(x.matmul(&x.transpose()).tril(0) + Tensor::eye(len(x), F64)),
        rows,
    );
    check_batches("differences", |x| Ok(x.slice(0, 1..) - x.slice(0, ..len(x) - 1)), rows);
    check_batches("padding", |x| Ok(x.pad([(1, 2), (0, 0)], PadMode::Replicate).sort(0)), rows);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn a_table_of_positions_limits_the_length() -> Result<()> {
    let model = Compact::new().param("positions", [16, 4], Init::glorot_uniform());
    let model =
        model.forward(|this, x: &Tensor| Ok(x + this.param("positions")?.slice(0, ..x.shape()[1])));
    let (ps, st) = model.setup(&mut Rng::new(0));
    let function = Function::of_model(&model, &ps, &st, &normal([1, 1, 4], F32));
    let saved =
        Saved::new(&OnnxFile::new(function).dynamic_batch().dynamic_axis("x", 1, "length"))?;
    for x in [[1, 1, 4], [100, 16, 4]].map(|shape| normal(shape, F32)) {
        assert_agrees("positions", &saved.run(&x)?, &model.apply(&x, &ps, &st)?.0);
    }
    assert!(saved.run(&normal([1, 17, 4], F32)).is_err());
    Ok(())
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn weights_may_lie_in_a_second_file() {
    let model = mlp([30, 40, 50], Tanh);
    let ((ps, st), x) = (model.setup(&mut Rng::new(0)), normal([2, 30], F32));
    let file = OnnxFile::new(Function::of_model(&model, &ps, &st, &x)).external_data();
    check_file("external data", &file, |x| Ok(model.apply(x, &ps, &st)?.0), &[x]);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn a_run_is_right_within_the_checked_lengths_and_fails_outside_them() -> Result<()> {
    let inputs = |lens: &[usize]| Vec::from_iter(lens.iter().map(|&len| normal([len, 2], F64)));
    let fails = |file: &OnnxFile, len: usize, why: &str| {
        let error =
            crate::runtime::Saved::new(file).unwrap().run(&normal([len, 2], F64)).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    };
    for width in [8, 2000] {
        let window = move |x: &Tensor| Ok(x.matmul(&x.transpose()).tril(0).triu(-width).sum(1));
        let file = OnnxFile::new(Function::new(window, &normal([16, 2], F64))).dynamic_batch();
        assert!(file.to_bytes()?.len() < 10_000);
        check_file("a sliding window", &file, window, &inputs(&[1, 9, 10, 2050]));
        fails(&file, 2500, "exported for batch from 1 to 2062");
    }
    let decay =
        |x: &Tensor| Ok(x * (-0.01 * Tensor::arange(x.shape()[0]).cast(F64)).exp().unsqueeze(1));
    let file = OnnxFile::new(Function::new(decay, &normal([16, 2], F64))).dynamic_batch();
    fails(&file, 1032, "exported for batch from 1 to 1031");
    let file = file.lengths("batch", 3..=5000);
    check_file("a table", &file, decay, &inputs(&[3, 5000]));
    for len in [2, 5001] {
        fails(&file, len, "exported for batch from 3 to 5000");
    }
    Ok(())
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn long_sums_of_floats_lose_no_small_terms() {
    let sums = |x: &Tensor| {
        let into_first = x.slice(0, ..1).scatter_add(0, &Tensor::zeros(x.shape(), I64), x)?;
        Ok((x.mean(0), x.sum(0), x.cumsum(0), into_first))
    };
    let file = OnnxFile::new(Function::new(sums, &normal([3, 2], F32))).dynamic_batch();
    check_file("long sums", &file, sums, &[0.1 + 1e-3 * normal([1_000_000, 2], F32)]);
}
