//! Every layer, in both precisions and with a dynamic batch.

use luxel::export::{Function, OnnxFile};
use luxel::functional::PoolDivisor;
use luxel::prelude::*;
use luxel::{
    Basis, DeepOnet, FourierNeuralOperator, HamiltonianNN, NeuralSde, PeriodicEmbedding,
    PositiveDefinite, SdeMethod, Spline,
};

use crate::compare::{self, BATCHES, check_file, normal};
use crate::contents::Model;

/// `inputs` makes a batch of a length and a type. The file in `f32` must have these operators.
#[track_caller]
pub fn check_typed<X: Tree, Y: Tree>(
    model: impl Layer<X, Y>,
    inputs: impl Fn(usize, DType) -> X,
    operators: &[&str],
) {
    let label = model.describe().label().to_owned();
    for dtype in [F32, F64] {
        let mut rng = Rng::new(1).with_dtype(dtype);
        let (ps, st) = model.setup(&mut rng);
        // Biases start at zero and statistics at 0 and 1, which would hide mistakes.
        let ps = ps.with_leaves(ps.leaves().iter().map(|p| p + 0.1 * rng.normal(p.shape())));
        let trained = model.apply(&inputs(4, dtype), &ps, &st).unwrap().1;
        let st = if st.get("running_mean").is_ok() { trained } else { st }.with_mode(Mode::Test);
        let file =
            OnnxFile::new(Function::of_model(&model, &ps, &st, &inputs(1, dtype))).dynamic_batch();
        let apply = |x: &X| Ok(model.apply(x, &ps, &st)?.0);
        check_file(&label, &file, apply, &BATCHES.map(|batch| inputs(batch, dtype)));
        if dtype == F32 && !operators.is_empty() {
            let written = Model::of(&file).unwrap();
            let written = written.operators();
            assert!(operators.iter().all(|name| written.contains(name)), "{label} has {written:?}");
        }
    }
}

#[track_caller]
pub fn check(model: impl Layer, sample: &[usize], operators: &[&str]) {
    check_typed(model, |batch, dtype| normal([&[batch], sample].concat(), dtype), operators);
}

fn pair(first: usize, second: usize) -> impl Fn(usize, DType) -> (Tensor, Tensor) {
    move |batch, dtype| (normal([batch, first], dtype), normal([batch, second], dtype).cos())
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn basic_layers() {
    check(Dense::new(3, 4).activation(Tanh), &[3], &["Gemm", "Tanh"]);
    check(Dense::new(3, 3).without_bias(), &[3, 3], &["Gemm"]);
    check(Dense::new(3, 1), &[5, 3], &["Gemm"]);
    check(siren([2, 8, 1], 3.0), &[2], &["Gemm", "Sin"]);
    check_typed(Bilinear::new(3, 2, 4), pair(3, 2), &[]);
    check(Scale::new([3]), &[2, 3], &[]);
    check(PRelu::new(3), &[3, 4], &[]);
    check(InputScaling::new(3), &[3], &[]);
    check(FourierFeatures::new(2, 4, 1.0), &[2], &[]);
    check(PeriodicEmbedding::new([(0, 2.0)]), &[2], &[]);
    check(SinusoidalEmbedding::new(6), &[2], &[]);
    check(RotaryEmbedding::new(4), &[5, 4], &[]);
    check(RotaryEmbedding::new(4).interleaved().offset(2), &[5, 4], &[]);
    let tokens = |batch, _| (normal([batch, 3], F32).abs().minimum(1.0) * 9.0).cast(I64);
    check_typed(Embedding::new(10, 4), tokens, &["Gather"]);
    for basis in [
        Basis::chebyshev,
        Basis::legendre,
        Basis::polynomial,
        Basis::sin,
        Basis::cos,
        Basis::fourier,
    ] {
        check(chain![Tanh, basis(4)], &[2], &[]);
    }
    check(Spline::linear((-2.0, 2.0), 6), &[1], &[]);
    check(Spline::cubic((-2.0, 2.0), 6).outputs(2), &[1], &[]);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn activations() {
    let plain = [
        Identity,
        Relu,
        Relu6,
        Selu,
        Swish,
        HardSwish,
        Mish,
        Lisht,
        Sigmoid,
        HardSigmoid,
        LogSigmoid,
    ];
    let more =
        [Tanh, HardTanh, Softsign, Softplus, LogCosh, TanhShrink, (|x: &Tensor| x.sin()).into()];
    let with_options = [LeakyRelu(0.1), ThresholdRelu(0.5), Elu(1.5), Celu(0.5), SoftShrink(0.3)];
    for activation in plain.into_iter().chain(more).chain(with_options) {
        check_typed(activation, |batch, dtype| 4.0 * normal([batch, 5], dtype), &[]);
    }
    check(Gelu, &[5], &["Gelu"]);
    check(GeluErf, &[5], &["Gelu"]);
    check(WrappedFunction::new(|x| Ok(x.softmax(1))), &[4, 2], &["Softmax"]);
    check(WrappedFunction::new(|x| Ok(x.log_softmax(2))), &[4, 2], &["LogSoftmax"]);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn convolutions() {
    let image = &[4, 6, 5];
    check(Conv::new(4, 2, [3, 2]).activation(Relu), image, &["Conv", "Relu"]);
    check(
        Conv::new(4, 6, [2, 2]).groups(2).stride([2, 1]).dilation([1, 2]).padding([(2, 0), (1, 1)]),
        image,
        &["Conv"],
    );
    check(
        Conv::new(4, 1, [3, 3]).padding(1).pad_mode(PadMode::Reflect).true_convolution(),
        image,
        &["Conv"],
    );
    check(
        Conv::new(2, 3, [3]).padding(Padding::SAME).pad_mode(PadMode::Circular),
        &[2, 7],
        &["Conv"],
    );
    check(Conv::new(1, 2, [2, 2, 2]), &[1, 3, 4, 3], &["Conv"]);
    check(
        ConvTranspose::new(4, 2, [3, 2]).stride(2).padding([1, 0]).output_padding(1),
        image,
        &["ConvTranspose"],
    );
    check(ConvTranspose::new(4, 6, [2]).groups(2).dilation(3).output_padding(2), &[4, 5], &[]);
    check(ConvTranspose::new(4, 6, [2]).groups(2).dilation(3), &[4, 5], &["ConvTranspose"]);
    for interpolation in
        [Interpolation::Nearest, Interpolation::Linear, Interpolation::LinearAligned]
    {
        check(Upsample::by(2).interpolation(interpolation), &[2, 3, 2], &[]);
    }
    check(Upsample::to([4, 7]), &[2, 3, 2], &[]);
    check(PixelShuffle::new(2), image, &["Transpose"]);
    check(SpectralConv::new(2, 3, [2, 2]), &[2, 6, 5], &["DFT"]);
    check(FourierNeuralOperator::new(1, 2, 4, [3]).blocks(2), &[1, 12], &["DFT"]);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn pools() {
    let image = &[2, 7, 6];
    check(MaxPool::new([2, 2]), image, &["MaxPool"]);
    check(MaxPool::new([3, 2]).stride(1).dilation([1, 2]).padding(1), image, &["MaxPool"]);
    check(MaxPool::new([2]).dilation(3).padding(2), &[2, 9], &[]);
    check(MeanPool::new([3, 3]).stride(2).padding(1), image, &["AveragePool"]);
    check(
        MeanPool::new([3, 2]).padding(1).divisor(PoolDivisor::WithoutPadding),
        image,
        &["AveragePool"],
    );
    check(MeanPool::new([2, 2]).dilation(2), image, &[]);
    check(LpPool::new([2, 2], 3.0), image, &[]);
    for pool in [AdaptivePool::max([3, 2]), AdaptivePool::mean([3, 4]), AdaptivePool::lp(2, 2.0)] {
        check(pool, image, &[]);
    }
    check(GlobalPool::max(), image, &[]);
    check(GlobalPool::mean(), image, &["ReduceMean"]);
    check(GlobalPool::lp(2.0), image, &[]);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn norms() {
    let image = &[4, 3, 2];
    check(BatchNorm::new(4).activation(Relu), image, &["BatchNormalization"]);
    check(BatchNorm::new(4).without_affine(), &[4], &["BatchNormalization"]);
    check(BatchNorm::new(4).without_tracking(), image, &["BatchNormalization"]);
    check(LayerNorm::new([3, 2]), image, &["LayerNormalization"]);
    check(LayerNorm::new([5]).without_affine().epsilon(0.1), &[5], &["LayerNormalization"]);
    check(RmsNorm::new([3, 2]), image, &["RMSNormalization"]);
    check(GroupNorm::new(2, 4), image, &["GroupNormalization"]);
    check(GroupNorm::new(1, 4).without_affine(), &[4], &["GroupNormalization"]);
    check(InstanceNorm::new(4), image, &["InstanceNormalization"]);
    check(InstanceNorm::new(4).affine().tracking(0.5), image, &["BatchNormalization"]);
    check(WeightNorm::new(Dense::new(3, 2)), &[3], &["Gemm"]);
    check(SpectralNorm::new(Conv::new(4, 2, [2, 2])), image, &["Conv"]);

    // A variance that is a difference of two means would lose every digit here.
    let far = |batch, dtype| 100.0 + normal([batch, 4, 8], dtype);
    check_typed(GroupNorm::new(2, 4), far, &["GroupNormalization"]);
    check_typed(InstanceNorm::new(4), far, &["InstanceNormalization"]);
    check_typed(LayerNorm::new([4, 8]), far, &["LayerNormalization"]);
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn named_operators_pass_nan_on() {
    fn with_nan(model: impl Layer) {
        let is_lost = Tensor::arange(12).reshape([4, 3]).equal(4.0);
        check_typed(
            model,
            |batch, dtype| is_lost.select(f64::NAN, normal([batch, 4, 3], dtype)),
            &[],
        );
    }
    with_nan(chain![
        Gelu,
        Conv::new(4, 2, [1]).activation(Relu),
        MeanPool::new([1]),
        MaxPool::new([2])
    ]);
    with_nan(Parallel::new(layers![
        LayerNorm::new([3]),
        RmsNorm::new([3]),
        InstanceNorm::new(4),
        BatchNorm::new(4)
    ]));
    with_nan(GroupNorm::new(2, 4));
    with_nan(MultiHeadAttention::new(3, 1));
    for cell in [
        Cell::lstm(3, 2),
        Cell::gru(3, 2),
        Cell::rnn(3, 2, Tanh),
        Cell::rnn(3, 2, Relu),
        Cell::rnn(3, 2, Sigmoid),
    ] {
        with_nan(Recurrent::new(cell).bidirectional());
    }
    let (lstm, x) = (Recurrent::new(Cell::lstm(3, 2)).with_carry(), normal([5, 4, 3], F32));
    let (ps, st) = lstm.setup(&mut Rng::new(0));
    let from_carry = |hidden: &Tensor| {
        Ok(lstm.apply(&Sequence::new(&x).carry(Carry::new(hidden.clone())), &ps, &st)?.0)
    };
    compare::check("a carry with NaN", from_carry, &(1.0 + normal([1, 5, 2], F32)).log());
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn shapes_and_dropout() {
    check(chain![Flatten, Reshape::new([3, 2]), NoOp], &[2, 3], &[]);
    check(chain![ReverseSequence, SelectAxis::new(1, 1)], &[4, 3], &["Slice"]);
    check(SelectAxis::last(1), &[4, 3], &["Slice"]);
    check(
        chain![Dropout::new(0.5), AlphaDropout::new(0.5), VariationalDropout::new(0.5)],
        &[3],
        &["Identity"],
    );
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn containers() {
    let dense = || Dense::new(3, 3).activation(Tanh);
    let both = |batch, dtype| vec![normal([batch, 3], dtype), normal([batch, 3], dtype).cos()];
    check(
        Parallel::new(layers![dense(), NoOp]).connection(|a, b| concat([a, b], 1)),
        &[3],
        &["Concat"],
    );
    check_typed(Parallel::new(layers![dense(), dense()]).each(), both, &[]);
    check_typed(Branch::new(layers![dense(), NoOp]), |batch, dtype| normal([batch, 3], dtype), &[]);
    check(Maxout::new(layers![dense(), dense()]), &[3], &[]);
    check_typed(PairwiseFusion::new(layers![dense()]), both, &[]);
    check(SkipConnection::new(dense()), &[3], &["Add"]);
    check(Repeated::new(dense(), 200), &[3], &["Loop"]);
    check(DebugMode::new(dense()), &[3], &["Gemm"]);
    check(AlternatePrecision::new(dense(), F64), &[3], &["Cast"]);
    let compact = Compact::new().layer("dense", dense()).param("gain", [3], Init::ones());
    check(
        compact.forward(|this, x: &Tensor| Ok(this.call("dense", x)? * this.param("gain")?)),
        &[3],
        &[],
    );
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn scientific_layers() {
    check(HamiltonianNN::new(mlp([2, 8, 1], Gelu)), &[2], &[]);
    check(PositiveDefinite::new(mlp([2, 8, 3], Tanh), [0.5, 0.0]), &[2], &[]);
    check(NeuralOde::new(mlp([2, 8, 2], Tanh), Solver::fixed(Rk4, 0.25)), &[2], &[]);
    check(NeuralOde::new(mlp([2, 8, 2], Tanh), Solver::adaptive(Tsit5)), &[2], &["Loop"]);
    check(NeuralSde::new(Dense::new(2, 2), Tanh, SdeMethod::Heun, 0.25), &[2], &["Loop"]);
    let own_points = |batch, dtype| (normal([batch, 5], dtype), normal([batch, 3, 2], dtype));
    check_typed(DeepOnet::new(mlp([5, 8, 4], Tanh), mlp([2, 8, 4], Tanh)), own_points, &[]);
}
