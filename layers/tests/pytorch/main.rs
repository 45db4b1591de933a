//! Layers that have no reference case, against PyTorch. `make.py` writes `expected.txt`.

use luxel_ad::check_derivatives;
use luxel_core::{DType, Mode, PadMode, Params, Result, Rng, State, Tensor, Tree, concat, stack};
use luxel_layers::Activation::*;
use luxel_layers::functional::{fold, glu, unfold};
use luxel_layers::*;

const SEQUENCE: &[usize] = &[2, 3, 4];
const IMAGE: &[usize] = &[2, 2, 5, 4];

/// Irregular values that both languages compute from a name, so the names are tested too.
fn wave(name: &str, shape: &[usize]) -> Tensor {
    let phase = name.bytes().fold(0, |phase, byte| (phase * 31 + u32::from(byte)) % 1009);
    let i = Tensor::arange(shape.iter().product()).cast(DType::F64);
    (0.8 * (f64::from(phase) + 1.7 * &i + 0.3 * &i * &i).sin()).reshape(shape)
}

fn filled<X, Y>(layer: &impl Layer<X, Y>) -> (Params, State) {
    let (mut ps, mut st) = layer.setup(&mut Rng::new(0).with_dtype(DType::F64));
    for (name, leaf) in ps.named_leaves() {
        ps.insert(&name, wave(&name, leaf.shape()));
    }
    for (name, leaf) in st.named_leaves() {
        st.insert(&name, wave(&name, leaf.shape()));
    }
    ps.unfreeze("").unwrap();
    (ps, st)
}

fn assert_matches(name: &str, y: &Tensor, tolerance: f64) {
    let start = format!("{name}; {:?}; ", y.shape());
    let line = include_str!("expected.txt").lines().find_map(|line| line.strip_prefix(&start));
    let expected: f64 = line.unwrap_or_else(|| panic!("no line has {start}")).parse().unwrap();
    let got = (y.cast(DType::F64) * wave("probe", y.shape())).sum(..).item().unwrap();
    let is_close = (got - expected).abs() <= tolerance * (1.0 + expected.abs());
    assert!(is_close, "{name}: got {got}, expected {expected}");
}

/// The value in both precisions, and two derivatives in the input and the parameters.
fn check(name: &str, x: &[usize], ps: Params, f: impl Fn(&Tensor, &Params) -> Result<Tensor>) {
    let at = (wave("x", x), ps);
    for (dtype, tolerance) in [(DType::F64, 1e-11), (DType::F32, 5e-5)] {
        let (x, ps) = at.map_leaves(|leaf| leaf.cast(dtype));
        let y = f(&x, &ps).unwrap();
        assert_eq!(y.dtype(), dtype, "{name}");
        assert_matches(name, &y, tolerance);
    }
    check_derivatives(|(x, ps)| f(x, ps), &at, 2).unwrap_or_else(|error| panic!("{name}: {error}"));
}

fn check_layer(name: &str, x: &[usize], layer: impl Layer) {
    let (ps, st) = filled(&layer);
    check(name, x, ps, |x, ps| {
        let st = st.map_leaves(|leaf| leaf.cast(x.dtype())).with_mode(Mode::Test);
        Ok(layer.apply(x, ps, &st)?.0)
    });
}

#[test]
fn elementwise_layers_and_embeddings() {
    let rotary = RotaryEmbedding::new(4).base(100.0).offset(2);
    check_layer("scale", SEQUENCE, Scale::new([3, 4]).activation(Tanh));
    check_layer("prelu", SEQUENCE, PRelu::new(3));
    check_layer("prelu_shared", SEQUENCE, PRelu::new(1));
    check_layer("input_scaling", SEQUENCE, InputScaling::new(4));
    check_layer("sinusoidal", SEQUENCE, SinusoidalEmbedding::new(4));
    check_layer("rotary", SEQUENCE, rotary.clone());
    check_layer("rotary_interleaved", SEQUENCE, rotary.interleaved());
    check_layer("fourier", SEQUENCE, FourierFeatures::new(4, 3, 1.0));
    check_layer("siren", SEQUENCE, siren([4, 3, 2], 3.0));
}

#[test]
fn lp_pooling() {
    check_layer("lp_pool_2", IMAGE, LpPool::new([2, 2], 2.0));
    check_layer("lp_pool_3", IMAGE, LpPool::new([3, 2], 3.0).stride(1));
    check_layer("adaptive_lp", IMAGE, AdaptivePool::lp([3, 2], 1.5));
    check_layer("global_lp", IMAGE, GlobalPool::lp(3.0));
}

#[test]
fn normalised_weights() {
    let spectral = SpectralNorm::new(Conv::new(2, 3, [2, 2]));
    check_layer("weight_norm", IMAGE, WeightNorm::new(Conv::new(2, 3, [2, 2])));
    check_layer("spectral_test", IMAGE, spectral.clone());
    // Training holds the new singular vectors constant, which finite differences would not.
    let ((ps, st), x) = (filled(&spectral), wave("x", IMAGE));
    let (y, st) = spectral.apply(&x, &ps, &st).unwrap();
    assert_matches("spectral_train", &y, 1e-11);
    assert_eq!(spectral.apply(&x, &ps, &st.with_mode(Mode::Test)).unwrap().0, y);
}

#[test]
fn spectral_convolutions() {
    check_layer("spectral_conv_1d", &[2, 2, 9], SpectralConv::new(2, 3, [3]));
    check_layer("spectral_conv_2d", IMAGE, SpectralConv::new(2, 3, [2, 2]));
}

#[test]
fn padding_modes() {
    let conv = |mode| Conv::new(2, 3, [3, 2]).stride([1, 2]).padding([2, 1]).pad_mode(mode);
    check_layer("conv_circular", IMAGE, conv(PadMode::Circular));
    check_layer("conv_reflect", IMAGE, conv(PadMode::Reflect));
    check_layer("conv_replicate", IMAGE, conv(PadMode::Replicate));
}

#[test]
fn options_that_the_reference_cases_lack() {
    check_layer("true_transpose", IMAGE, ConvTranspose::new(2, 3, [2, 3]).true_convolution());
    check_layer("upsample_by", IMAGE, Upsample::by([2, 3]).interpolation(Interpolation::Linear));
    check_layer("shuffle_1d", &[2, 4, 3], PixelShuffle::new(2));
    check_layer("activated_norm", IMAGE, GroupNorm::new(1, 2).activation(Tanh));
}

#[test]
fn activations() {
    for (name, activation) in [
        ("celu", Celu(0.7)),
        ("threshold", ThresholdRelu(1.0)),
        ("softshrink", SoftShrink(0.5)),
        ("tanhshrink", TanhShrink),
        ("lisht", Lisht),
        ("logcosh", LogCosh),
    ] {
        check(name, SEQUENCE, Params::new(), |x, _| Ok(activation.call(&(3.0 * x))));
    }
}

fn kept() -> Tensor {
    Tensor::from([[true, true, true], [true, true, false]])
}

#[test]
fn transformer_blocks() {
    let like_pytorch = TransformerBlock::new(4, 2, 5).activation(Relu).post_norm();
    check_layer("block", SEQUENCE, TransformerBlock::new(4, 2, 5));
    check_layer("block_post_causal", SEQUENCE, like_pytorch.clone().causal());
    let masked = like_pytorch.with_mask();
    let (ps, st) = filled(&masked);
    check("block_masked", SEQUENCE, ps, |x, ps| {
        Ok(masked.apply(&(x.clone(), kept().reshape([2, 1, 1, 3])), ps, &st)?.0)
    });
}

#[test]
fn stacked_recurrent_layers() {
    let rnn = Recurrent::new(Cell::rnn(4, 2, Tanh).without_bias()).layers(2);
    let gru = Recurrent::new(Cell::gru(4, 2)).layers(2).bidirectional();
    check_layer("stacked_rnn", SEQUENCE, rnn);
    check_layer("stacked_gru", SEQUENCE, gru.clone());
    check_layer("final_gru", SEQUENCE, gru.final_only());
}

#[test]
fn a_mask_acts_as_packing_does_whatever_the_padding_holds() {
    let lstm = Recurrent::new(Cell::lstm(4, 2)).layers(2).bidirectional().with_carry();
    let (ps, st) = filled(&lstm);
    check("masked_lstm", SEQUENCE, ps, |x, ps| {
        let [h, c] = ["h", "c"].map(|name| wave(name, &[4, 2, 2]).cast(x.dtype()));
        let sequence = Sequence::new(&kept().unsqueeze(2).select(x, f64::NAN)).mask(&kept());
        let (y, _) = lstm.apply(&sequence.carry(Carry::new(h).with_memory(c)), ps, &st)?;
        Ok(concat(y.leaves().iter().map(|part| part.flatten_from(0)), 0))
    });
}

#[test]
fn wrappers_of_cells() {
    let [gru, lstm] = [Cell::gru(4, 2), Cell::lstm(4, 3)].map(Recurrence::new);
    check_layer("recurrence", SEQUENCE, Recurrence::new(Cell::lstm(4, 2)));
    check_layer("bidirectional", SEQUENCE, Bidirectional::new(gru, lstm));
    let stateful = StatefulCell::new(Cell::lstm(4, 2));
    let (ps, st) = filled(&stateful);
    check("recurrence", SEQUENCE, ps, |x, ps| {
        let cell = stateful.bind(ps, &st);
        Ok(stack(x.unstack(1).iter().map(|x| cell.call(x)).collect::<Result<Vec<_>>>()?, 1))
    });
}

#[test]
fn shape_layers_and_functions() {
    let window = Window::new([2, 3]).dilation([2, 1]).padding(1).stride([1, 2]);
    check_layer("reshape", SEQUENCE, chain![Flatten, NoOp, Reshape::new([6, 2])]);
    check_layer("select", SEQUENCE, SelectAxis::new(2, 1));
    check_layer("select_last", SEQUENCE, SelectAxis::last(1));
    check_layer("reverse", SEQUENCE, ReverseSequence);
    check_layer("glu", SEQUENCE, WrappedFunction::new(|x| glu(x, 2)));
    check("unfold", IMAGE, Params::new(), |x, _| unfold(x, &window));
    check("fold", &[2, 12, 10], Params::new(), |x, _| fold(x, [5, 4], &window));
}
