//! What a file holds, and what is refused. These need only Rust.

use luxel::export::{Function, OnnxFile};
use luxel::prelude::*;

use crate::compare::normal;
use crate::contents::Model;

fn exported(
    model: impl Layer,
    shape: &[usize],
    options: impl Fn(OnnxFile) -> OnnxFile,
) -> Result<Model> {
    let (ps, st) = model.setup(&mut Rng::new(0));
    Model::of(&options(OnnxFile::new(Function::of_model(&model, &ps, &st, &normal(shape, F32)))))
}

fn file<'a>(f: impl Fn(&Tensor) -> Result<Tensor> + 'a) -> OnnxFile<'a> {
    OnnxFile::new(Function::new(f, &normal([4, 4], F32)))
}

#[track_caller]
fn assert_refused(file: OnnxFile, expected: &str) {
    let error = file.to_bytes().expect_err(expected).to_string();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn a_perceptron_is_its_products_with_its_own_parameters() -> Result<()> {
    for (batch, is_dynamic) in [(1, false), (5, false), (1, true)] {
        let model = exported(mlp([3, 8, 1], Tanh), &[batch, 3], |file| {
            if is_dynamic { file.dynamic_batch() } else { file }
        })?;
        assert_eq!(model.operators(), ["Gemm", "Tanh", "Gemm"]);
        assert_eq!(model.graph.nodes[0].inputs, ["x", "0.weight", "0.bias"]);
        let names = Vec::from_iter(model.graph.initializers.iter().map(|tensor| &tensor.name));
        assert_eq!(names, ["0.weight", "0.bias", "1.weight", "1.bias"]);
        assert_eq!((model.opset.version, model.ir_version), (18, 8));
    }
    Ok(())
}

#[test]
fn a_convolutional_network_has_one_operator_for_each_layer() -> Result<()> {
    let layers = chain![
        Conv::new(1, 4, [3, 3]),
        BatchNorm::new(4).activation(Relu),
        ConvTranspose::new(4, 2, [2, 2]).stride(2).padding(1),
        MeanPool::new([2, 2]),
        Flatten,
        Dense::new(50, 3),
        WrappedFunction::new(|x| Ok(x.softmax(1))),
    ];
    let model = exported(layers, &[1, 1, 8, 8], |file| file.dynamic_batch())?;
    let expected = [
        "Conv",
        "BatchNormalization",
        "Relu",
        "ConvTranspose",
        "AveragePool",
        "Reshape",
        "Gemm",
        "Softmax",
    ];
    assert_eq!(model.operators(), expected);
    assert_eq!(model.signature(), ["x[batch, 1, 8, 8]", "y[batch, 3]"]);
    Ok(())
}

#[test]
fn masks_need_no_cast_and_broadcasts_no_expand() -> Result<()> {
    let f = |x: &Tensor| Ok((x.greater(0.0) & !x.less(x.mean(keep(1)))).select(x, 0.5));
    assert_eq!(
        Model::of(&file(f))?.operators(),
        ["Less", "ReduceMean", "Less", "Not", "And", "Where"]
    );
    Ok(())
}

#[test]
fn the_opset_is_as_low_as_its_operators_allow() -> Result<()> {
    let block = || TransformerBlock::new(4, 2, 8);
    for (cap, opset, ir_version) in [(30, 23, 11), (22, 20, 9), (18, 18, 8)] {
        let model = exported(block(), &[1, 3, 4], |file| file.max_opset(cap))?;
        assert_eq!((model.opset.version, model.ir_version), (opset, ir_version));
        assert_eq!(model.operators().contains(&"Attention"), opset == 23);
        assert_eq!(model.operators().contains(&"Softmax"), opset < 23);
    }
    assert_refused(file(|x| Ok(x.sin())).max_opset(17), "at least 18, got 17");
    Ok(())
}

#[test]
fn outputs_declare_their_dynamic_lengths() -> Result<()> {
    let f = |(a, b): &(Tensor, Tensor)| {
        Ok((a.matmul(&b.transpose()), concat([a, a, &b.slice(0, 1..)], 0)))
    };
    let function = Function::new(f, &(normal([1, 2], F32), normal([1, 2], F32)));
    let function = function.input_names(["a", "b"]).output_names(["products", "rows"]);
    let model = Model::of(&OnnxFile::new(function).dynamic_batch().dynamic_axis("b", 0, "keys"))?;
    let expected =
        ["a[batch, 2]", "b[keys, 2]", "products[batch, keys]", "rows[keys + 2*batch - 1, 2]"];
    assert_eq!(model.signature(), expected);
    Ok(())
}

#[test]
fn a_parameter_gives_way_to_an_input_of_its_name() -> Result<()> {
    let dense = Dense::new(2, 2);
    let (ps, st) = dense.setup(&mut Rng::new(0));
    let function =
        Function::of_model(&dense, &ps, &st, &normal([3, 2], F32)).input_names(["weight"]);
    assert_eq!(
        Model::of(&OnnxFile::new(function))?.graph.nodes[0].inputs,
        ["weight", "weight_1", "bias"]
    );
    Ok(())
}

#[test]
fn bad_names_and_axes_are_refused() {
    let x = (normal([2], F32), normal([3], F32));
    let function = || Function::new(|(a, b): &(Tensor, Tensor)| Ok(a.sum(..) + b), &x);
    let plain = || OnnxFile::new(function());
    assert_refused(OnnxFile::new(function().input_names(["a", "a"])), "\"a\" names more than one");
    assert_refused(OnnxFile::new(function().output_names(["x0"])), "\"x0\" names more than one");
    assert_refused(OnnxFile::new(function().output_names([""])), "empty name");
    assert_refused(OnnxFile::new(Function::new(|_| Ok(()), &x)), "needs an output");
    assert_refused(
        plain().dynamic_axis("z", 0, "n"),
        "no input \"z\"; the inputs are [\"x0\", \"x1\"]",
    );
    assert_refused(plain().dynamic_axis("x0", 1, "n"), "has no axis 1");
    assert_refused(plain().dynamic_axis("x0", 0, ""), "not empty");
    assert_refused(plain().dynamic_batch(), "axis 0 of x1 has 3 and another has 2");
}

#[test]
fn plain_rust_is_refused() {
    let copy = |x: &Tensor| Tensor::from_vec(x.to_vec::<f32>()?, x.shape());
    let opaque = custom_linear(copy, copy).output_like(|x| Ok(x.clone()));
    assert_refused(file(|x| opaque.call(x)), "reads values in plain Rust");
}

#[test]
fn an_axis_that_changes_the_function_cannot_be_dynamic() {
    let len = |x: &Tensor| x.shape()[0];
    let refused = |f: &dyn Fn(&Tensor) -> Tensor, expected| {
        assert_refused(file(|x| Ok(f(x))).dynamic_batch(), expected);
    };
    refused(
        &|x| x.unstack(0).into_iter().reduce(|a, b| a * b).unwrap(),
        "batch cannot be dynamic: the function has",
    );
    refused(
        &|x| if len(x) > 500 { x.sin() } else { x.cos() },
        "but sin of 1 tensor that gives f32 [1031, 4]",
    );
    refused(&|x| if len(x) % 2 == 0 { x.sin() } else { x.cos() }, "at batch = 14");
    refused(&|x| x * (len(x) as f64).ln(), "a number follows no simple formula");
    refused(&|x| x.slice(0, ..len(x) / 2), "slice needs a length that is no polynomial");
    refused(
        &|x| x * Tensor::linspace(0.0, 1.0, len(x), F32).unsqueeze(1),
        "follow no simple pattern",
    );
    refused(&|x| x.matmul(x), "the function fails at batch = ");
    refused(&|x| if len(x) == 1 { x.sin() } else { x.cos() }, "at batch = 1,");
    refused(&|x| x + f64::from(len(x) < 5), "uses the number 1, which breaks its pattern");
    refused(&|x| if len(x) == 13 { x.sin() } else { x.cos() }, "at batch = 13");
    refused(&|x| x / len(x).max(3) as f64, "at batch = 1,");
}

#[test]
fn saving_is_repeatable_and_leaves_the_old_file_on_an_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, weight) = (folder.path().join("f.onnx"), normal([4, 1000], F32));
    let product = file(|x| Ok(x.matmul(&weight))).dynamic_batch();
    product.save(&path)?;
    assert!(file(|x| Ok(x.clone())).max_opset(1).save(&path).is_err());
    assert_eq!(std::fs::read(&path)?, product.to_bytes()?);

    product.external_data().save(&path)?;
    let bytes = Vec::from_iter(weight.to_vec::<f32>()?.into_iter().flat_map(f32::to_le_bytes));
    assert_eq!(std::fs::read(folder.path().join("f.onnx.data"))?, bytes);
    assert!(std::fs::metadata(&path)?.len() < 1000);
    Ok(())
}

#[test]
fn weights_beyond_two_gibibytes_do_not_fit_in_bytes() {
    let dense = Dense::new(1 << 15, 1 << 14).without_bias();
    let ps = Params::new().with("weight", Tensor::ones([1 << 14, 1 << 15], F32));
    let function =
        Function::of_model(&dense, &ps, &State::new(), &Tensor::zeros([1, 1 << 15], F32));
    assert_refused(OnnxFile::new(function), "use `save`");
}

#[test]
fn special_cases_at_very_small_and_very_large_sizes_are_found() {
    let len = |x: &Tensor| x.shape()[0];
    let check =
        |f: &dyn Fn(&Tensor) -> Tensor, expected, lengths: std::ops::RangeInclusive<usize>| {
            let file =
                OnnxFile::new(Function::new(|x| Ok(f(x)), &normal([16, 2], F64))).dynamic_batch();
            assert_refused(file.clone(), expected);
            file.lengths("batch", lengths).to_bytes().unwrap();
        };
    let small = "at batch = 1, the function breaks";
    check(&|x| (x - x.mean(0)).square().sum(0) / (len(x) - 1).max(1) as f64, small, 2..=99);
    check(&|x| x.slice(0, if len(x) > 8 { 4 } else { 0 }..).sum(0), small, 9..=99);
    check(&|x| if len(x) == 1 { x.clone() } else { x * x.sum(0) }, small, 2..=99);
    check(&|x| if len(x) < 3 { x.max(0) } else { x.min(0) }, "at batch = 2,", 3..=99);
    let large = "changes at a great length";
    check(&|x| x.slice(0, len(x).saturating_sub(2048)..).sum(0), large, 1..=2048);
    check(
        &|x| x * Tensor::arange(len(x)).cast(F64).at_most(70_000.0).unsqueeze(1),
        large,
        1..=50_000,
    );
}
