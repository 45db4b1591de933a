//! Convolution, its two gradients and its fused form.

use std::sync::Arc;

use luxel_lib_kernels::internal::tuning::*;
use luxel_lib_kernels::internal::{Array, ConvOptions, Fused, Primitive};
use luxel_lib_kernels::{Cpu, DType};
use proptest::prelude::*;

use crate::support::*;

const X: usize = 0;
const WEIGHT: usize = 1;
const Y: usize = 2;

/// The inputs of the kernel whose result has this role.
fn given(role: usize) -> [usize; 2] {
    [[Y, WEIGHT], [X, Y], [X, WEIGHT]][role]
}

/// Channels are counted within a group.
#[derive(Clone, Debug)]
struct Conv {
    batch: usize,
    groups: usize,
    inputs: usize,
    outputs: usize,
    sliding: Sliding,
}

impl Conv {
    fn new(inputs: usize, outputs: usize, slides: &[Slide]) -> Self {
        Self { batch: 1, groups: 1, inputs, outputs, sliding: Sliding(slides.to_vec()) }
    }

    fn options(&self) -> Arc<ConvOptions> {
        Arc::new(ConvOptions { window: self.sliding.window().axes().unwrap(), groups: self.groups })
    }

    fn shape(&self, role: usize) -> Vec<usize> {
        let Self { batch, groups, inputs, outputs, .. } = *self;
        let leading =
            [[batch, groups * inputs], [groups * outputs, inputs], [batch, groups * outputs]];
        [&leading[role][..], &self.sliding.spaces()[role]].concat()
    }

    /// All three kernels are gradients of `Σ x · weight · y`, each in one role given the other two.
    fn naive(&self, role: usize, given: [usize; 2], values: &[Vec<f64>]) -> Vec<f64> {
        let (links, lens) = (self.sliding.links(), self.sliding.lens());
        let mut sums = vec![0.0; self.shape(role).iter().product()];
        for image in 0..self.batch * self.groups {
            for (o, i) in (0..self.outputs).flat_map(|o| (0..self.inputs).map(move |i| (o, i))) {
                let filter = (image % self.groups * self.outputs + o) * self.inputs + i;
                let planes = [image * self.inputs + i, filter, image * self.outputs + o];
                for link in &links {
                    let at = |role: usize| planes[role] * lens[role] + link[role];
                    sums[at(role)] += values[0][at(given[0])] * values[1][at(given[1])];
                }
            }
        }
        sums
    }

    fn check(&self, role: usize, mut draw: Draw) {
        let image = draw.array(&self.shape(given(role)[0]));
        // The other factor meets the padding, which the reference skips, so it must be finite.
        if draw.fill == Fill::Special {
            draw.fill = Fill::Fractions;
        }
        self.check_on(role, [&image, &draw.array(&self.shape(given(role)[1]))]);
    }

    fn check_on(&self, role: usize, inputs: [&Array; 2]) {
        let (options, [_, taps, positions]) = (self.options(), self.sliding.lens());
        let (primitive, terms) = match role {
            Y => (Primitive::Conv(options), self.inputs * taps),
            WEIGHT => (Primitive::ConvWeightGradient(options), self.batch * positions),
            _ => {
                let space = self.shape(X)[2..].into();
                (Primitive::ConvInputGradient { options, space }, self.outputs * taps)
            }
        };
        let reference = |values: &[Vec<f64>]| self.naive(role, given(role), values);
        check(&primitive, &inputs, &Expected::sums(&self.shape(role), &inputs, terms, &reference));
    }

    fn check_fused(&self, has_bias: bool, activation: usize, mut draw: Draw) {
        let (options, shape) = (self.options(), self.shape(Y));
        let [x, weight, bias] =
            [&self.shape(X), &self.shape(WEIGHT), &shape[1..2]].map(|shape| draw.array(shape));
        let (bias, activation) = (has_bias.then_some(&bias), &activations()[activation]);
        let inputs: Vec<_> = [&x, &weight].into_iter().chain(bias).collect();
        for cpu in Cpu::available() {
            let context = (self, draw, cpu.instruction_set());
            let fused = on_each_pool(&shape, draw.dtype, &context, &|| {
                Array::apply_fused(cpu, Fused::Conv(&options, activation), &inputs).unwrap()
            });
            let y = Array::apply(cpu, &Primitive::Conv(options.clone()), &[&x, &weight]).unwrap();
            assert_same_bits(&fused, &bias_then_activation(cpu, &y, bias, activation), &context);
        }
    }

    fn check_all(&self) {
        for draw in Draw::each(FLOATS) {
            [X, WEIGHT, Y].into_iter().for_each(|role| self.check(role, draw));
            if draw.fill == Fill::Fractions {
                self.check_fused(true, 1, draw);
            }
        }
    }
}

fn convs() -> impl Strategy<Value = Conv> {
    (lens(3), 1..=3_usize, lens(4), lens(TILE_ROWS + 1), slidings(4)).prop_map(
        |(batch, groups, inputs, outputs, sliding)| Conv {
            batch,
            groups,
            inputs,
            outputs,
            sliding,
        },
    )
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn forward(conv in convs(), draw in draws(FLOATS)) {
        conv.check(Y, draw);
    }

    #[test]
    fn input_gradient(conv in convs(), draw in draws(FLOATS)) {
        conv.check(X, draw);
    }

    #[test]
    fn weight_gradient(conv in convs(), draw in draws(FLOATS)) {
        conv.check(WEIGHT, draw);
    }

    #[test]
    fn fused_has_the_bits_of_its_primitives(
        conv in convs(),
        has_bias: bool,
        activation in 0..2_usize,
        draw in draws(FLOATS),
    ) {
        conv.check_fused(has_bias, activation, draw);
    }
}

fn same(len: usize) -> Slide {
    Slide { padding: (1, 1), ..Slide::new(len, 3) }
}

#[test]
fn empty_batches_channels_and_images() {
    let conv = Conv { groups: 2, ..Conv::new(3, 4, &[same(12); 2]) };
    Conv { batch: 0, ..conv.clone() }.check_all();
    Conv { inputs: 0, ..conv.clone() }.check_all();
    Conv { outputs: 0, ..conv }.check_all();
    Conv::new(3, 4, &[Slide { padding: (2, 2), ..same(0) }, same(40)]).check_all();
}

#[test]
fn inputs_that_no_window_reads_get_a_zero_gradient() {
    let sparse = Slide { stride: 4, dilation: 2, ..Slide::new(CONV_POSITIONS / 3, 2) };
    Conv::new(2, 3, &[sparse; 2]).check_all();
}

#[test]
fn positions_around_each_vector_strip_and_block() {
    for len in ladder(STRIP_DEPTH.max(CONV_POSITIONS)) {
        Conv::new(2, 3, &[same(len)]).check_all();
    }
}

#[test]
fn channels_around_each_tile_band_and_strip() {
    let edges = [TILE_ROWS, 16, BAND_ROWS, STRIP_COLUMNS, 2 * STRIP_COLUMNS];
    for channels in edges.into_iter().flat_map(around) {
        Conv { groups: 2, ..Conv::new(2, channels, &[same(5); 2]) }.check_all();
        Conv { groups: 2, ..Conv::new(channels, 2, &[same(5); 2]) }.check_all();
    }
}

#[test]
fn sums_around_the_depth_that_registers_hold() {
    for channels in around(2 * STRIP_DEPTH) {
        Conv::new(channels, 3, &[Slide::new(19, 1)]).check_all();
        Conv::new(3, channels, &[Slide::new(19, 1)]).check_all();
    }
}

#[test]
fn batches_around_the_partial_sums_of_the_weight_gradient() {
    for batch in around(MAX_PARTIAL_SUMS) {
        Conv { batch, ..Conv::new(2, 3, &[same(7)]) }.check_all();
    }
    // A weight this large gets fewer partial sums than samples.
    let wide = Conv { batch: 3, ..Conv::new(700, 700, &[Slide::new(2, 1)]) };
    Draw::each(FLOATS).for_each(|draw| wide.check(WEIGHT, draw));
}

#[test]
fn work_around_each_grain() {
    let (channels, len) = (16, CONV_POSITIONS);
    let per_grain = GRAIN_PRODUCTS / (channels * channels * len);
    let copies_per_grain = GRAIN_ELEMENTS / (channels * len);
    for batch in around(2 * per_grain).into_iter().chain([5 * per_grain.max(copies_per_grain)]) {
        Conv { batch, ..Conv::new(channels, channels, &[Slide::new(len, 1)]) }.check_all();
    }
}

#[test]
fn every_option_at_once_on_many_threads() {
    let slide = |len| Slide { len, kernel: 3, stride: 2, dilation: 3, padding: (1, 4) };
    for slides in [&[slide(2500)][..], &[slide(47), slide(58)], &[slide(9), same(12), slide(25)]] {
        Conv { batch: 3, groups: 2, ..Conv::new(7, 9, slides) }.check_all();
    }
}

#[test]
fn small_images_put_channels_along_the_vectors() {
    for channels in around(STRIP_COLUMNS).into_iter().chain([16]) {
        Conv {
            batch: BAND_ROWS / 4 + 1,
            groups: 2,
            ..Conv::new(channels, channels, &[same(2); 2])
        }
        .check_all();
    }
    let strided = Slide { stride: 2, ..same(3) };
    Conv { batch: 4 * BAND_ROWS + 1, ..Conv::new(32, 33, &[strided, Slide::new(2, 2)]) }
        .check_all();
    Conv { batch: BAND_ROWS, ..Conv::new(2 * STRIP_DEPTH + 1, 16, &[Slide::new(1, 1)]) }
        .check_all();
}

#[test]
fn three_by_three_windows_over_many_channels() {
    let padded = |len, padding| Slide { padding, ..same(len) };
    let even = Conv { batch: 2, ..Conv::new(32, 32, &[same(16), same(30)]) };
    let odd = Conv { batch: 3, groups: 2, ..Conv::new(33, 35, &[same(13), padded(29, (0, 0))]) };
    let lopsided = Conv::new(24, STRIP_COLUMNS + 35, &[padded(14, (3, 0)), padded(27, (0, 2))]);
    let small = Conv { batch: 9, ..Conv::new(STRIP_COLUMNS + 3, 48, &[same(7); 2]) };
    [even, odd, lopsided, small].iter().for_each(Conv::check_all);
}

#[test]
fn an_infinity_among_many_channels_reaches_only_its_windows() {
    let conv = Conv { batch: 2, ..Conv::new(32, 32, &[same(16), same(30)]) };
    let (shape, primitive) = (conv.shape(X), Primitive::Conv(conv.options()));
    let mut x = vec![1.0; shape.iter().product()];
    x[5 * 30 + 7] = f64::INFINITY;
    for &dtype in FLOATS {
        let inputs =
            [&array(&x, &shape, dtype), &Array::full(&conv.shape(WEIGHT), 1.0, dtype).unwrap()];
        let y = conv.naive(Y, [X, WEIGHT], &inputs.map(values));
        assert_eq!(y.iter().filter(|y| y.is_infinite()).count(), 9 * 32);
        check(&primitive, &inputs, &Expected::exactly(&conv.shape(Y), dtype, y));
    }
}

#[test]
fn filters_that_repeat_one_faint_tap() {
    let slides = [(1, 0), (0, 1)].map(|padding| Slide { padding, ..same(8) });
    let draw =
        Draw { rng: SplitMix(7253509142703609627), ..Draw::new(DType::F32, Fill::Fractions) };
    Conv { batch: 4, groups: 2, ..Conv::new(12, 10, &slides) }
        .check(X, draw.laid_out(Layout::Cropped, Layout::FirstBroadcast));

    // A constant image makes the terms equal, so that their roundings add up however many they are.
    let draw = Draw { rng: SplitMix(2286), ..draw }.laid_out(Layout::Splat, Layout::FirstBroadcast);
    Conv { batch: 3, ..Conv::new(10, 32, &[Slide::new(8, 3); 2]) }.check(X, draw);
}

#[test]
fn a_faint_tap_keeps_its_digits_at_the_border() {
    // With this padding, each corner of the result meets one tap.
    for (role, padding, kept) in [(Y, (2, 2), 0), (X, (0, 0), 1)] {
        let slides = [Slide { padding, ..same(8) }; 2];
        for (inputs, outputs) in [(12, 10), (136, 24), (24, 136)] {
            let conv = Conv { batch: 4, groups: 2, ..Conv::new(inputs, outputs, &slides) };
            let (shape, mut draw) = (conv.shape(WEIGHT), Draw::new(DType::F32, Fill::Fractions));
            let channels = [outputs, inputs];
            for (tap, scale) in [(0, 1e-3), (8, 1e-6)] {
                let mut weight = values(&draw.array(&shape));
                // Only the last channel of the last group is faint.
                for (index, filter) in weight.chunks_mut(9).enumerate().skip(outputs * inputs) {
                    let place = [index / inputs % outputs, index % inputs];
                    if place[1 - kept] < 2 {
                        // Nearly dead channels come first, and their taps are balanced.
                        filter.iter_mut().for_each(|tap| *tap *= scale);
                    } else if place[kept] == channels[kept] - 1 {
                        filter[tap] *= scale;
                    }
                }
                let image = draw.array(&conv.shape(given(role)[0]));
                conv.check_on(role, [&image, &array(&weight, &shape, draw.dtype)]);
            }
        }
    }
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn depthwise(
        (batch, groups, outputs) in (1..4_usize, 1..20_usize, 1..4_usize),
        sliding in slidings(4),
        draw in draws(FLOATS),
    ) {
        let conv = Conv { batch, groups, inputs: 1, outputs, sliding };
        [X, WEIGHT, Y].into_iter().for_each(|role| conv.check(role, draw));
        conv.check_fused(true, groups % 2, draw);
    }

    #[test]
    fn three_by_three_windows_over_few_channels(
        (batch, groups, inputs, outputs) in (1..9_usize, 1..3_usize, 10..35_usize, 10..35_usize),
        axes in [(3..15_usize, (0..3_usize, 0..3_usize)), (3..15_usize, (0..3_usize, 0..3_usize))],
        draw in draws(FLOATS),
    ) {
        let sliding = Sliding(axes.map(|(len, padding)| Slide { padding, ..same(len) }).into());
        let conv = Conv { batch, groups, inputs, outputs, sliding };
        conv.check([X, WEIGHT, Y][inputs % 3], draw);
        if outputs % 4 == 0 {
            conv.check_fused(batch % 2 == 0, 1, draw);
        }
    }
}

#[test]
fn depthwise_planes_that_are_cut_into_bands() {
    let strided = |len, stride| Slide { stride, ..same(len) };
    let dilated = |len| Slide { dilation: 9, padding: (11, 2), ..same(len) };
    let cases: [&[Slide]; 8] = [
        &[same(BAND_VECTORS + 1)],
        &[strided(2 * BAND_VECTORS + 1, 3)],
        &[same(61), same(53)],
        &[strided(75, 2), strided(66, 2)],
        &[dilated(70), dilated(50)],
        &[strided(3, 2), strided(2 * BAND_VECTORS, 2)],
        &[strided(21, 2), same(13), strided(17, 4)],
        &[strided(3, 2), strided(80, 2), same(77)],
    ];
    for (index, slides) in cases.into_iter().enumerate() {
        Conv { groups: 5, ..Conv::new(1, 1 + index % 2, slides) }.check_all();
    }
}

#[test]
fn depthwise_channels_and_multipliers_around_each_limit() {
    for groups in around(MAX_LANES).into_iter().chain([1, 3, 24, 128]) {
        Conv { batch: 37, groups, ..Conv::new(1, 1, &[same(4); 2]) }.check_all();
    }
    for outputs in around(MAX_DEPTHWISE_MULTIPLIER) {
        Conv { batch: 3, groups: 7, ..Conv::new(1, outputs, &[same(5); 2]) }.check_all();
    }
    // Each partial sum of the weight's gradient is long.
    Conv { batch: 1100, groups: 16, ..Conv::new(1, 1, &[same(2)]) }.check_all();
    let far = Slide { dilation: 1 << 18, padding: (0, 1 << 18), ..Slide::new(9, 2) };
    Conv { groups: 6, ..Conv::new(1, 1, &[far]) }.check_all();
}

#[test]
fn three_by_three_windows_in_patches_of_bands_and_of_images() {
    Conv::new(16, 16, &[same(45), same(37)]).check_all();
    Conv { batch: 37, groups: 2, ..Conv::new(13, 26, &[same(7), same(8)]) }.check_all();
    Conv { batch: 5, ..Conv::new(64, 80, &[same(8); 2]) }.check_all();
}

#[test]
fn depthwise_three_by_three_windows_on_planes_around_a_vector() {
    let planes = [[1, 8], [9, 1], [3, 3], [4, 4], [1, 17], [5, 7], [2, 16], [3, 47], [67, 65]];
    for (index, lens) in planes.into_iter().enumerate() {
        let conv = Conv::new(1, 1, &lens.map(same));
        Conv { batch: 1 + index % 3, groups: 3 + index % 2, ..conv }.check_all();
    }
    Conv { batch: 600, groups: 2, ..Conv::new(1, 1, &[same(13); 2]) }.check_all();
}

#[test]
fn depthwise_three_by_three_windows_that_halve_the_image() {
    let halving = |len| Slide { stride: 2, ..same(len) };
    let widths = (4..11).chain([15, 16, 17, 18, 31, 32, 33, 34, 56, 65]);
    for (index, width) in widths.enumerate() {
        let conv = Conv::new(1, 1, &[halving(1 + index % 5), halving(width)]);
        Conv { batch: 1 + index % 3, groups: 5, ..conv }.check_all();
    }
    Conv { batch: 1, groups: 4, ..Conv::new(1, 1, &[halving(531), halving(18)]) }.check_all();
    Conv { batch: 600, groups: 2, ..Conv::new(1, 1, &[halving(5), halving(17)]) }.check_all();
}

#[test]
fn depthwise_rows_of_taps_that_share_their_loads() {
    for (kernel, stride) in [(3, 2), (5, 1), (6, 1), (6, 2), (7, 1), (7, 2), (10, 2), (15, 1)] {
        for len in 8..12 {
            let slide =
                Slide { stride, padding: (kernel / 2, kernel / 2), ..Slide::new(len, kernel) };
            Conv { groups: 9, ..Conv::new(1, 1, &[same(3), slide]) }.check_all();
        }
    }
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn strides_over_many_channels(
        (batch, inputs, outputs) in (3..6_usize, 2..70_usize, 3..70_usize),
        mut sliding in slidings(3),
        (len, kernel, stride) in (5..18_usize, 2..5_usize, 2..4_usize),
        draw in draws(FLOATS),
    ) {
        sliding.0.truncate(1);
        sliding.0.push(Slide { stride, padding: (kernel / 2, len % 2), ..Slide::new(len, kernel) });
        let conv = Conv { batch, groups: 1, inputs, outputs, sliding };
        [X, Y].into_iter().for_each(|role| conv.check(role, draw));
        conv.check_fused(batch % 2 == 0, outputs % 2, draw);
    }
}

#[test]
fn strides_over_many_channels_in_bands() {
    let strided = |len| Slide { stride: 2, ..same(len) };
    Conv::new(16, 30, &[strided(75), strided(62)]).check_all();
    for (inputs, outputs) in [(2, 3), (3, 8), (4, 6)] {
        Conv { batch: 4, ..Conv::new(inputs, outputs, &[strided(9), strided(15)]) }.check_all();
    }
    Conv { batch: 4, ..Conv::new(45, 16, &[strided(BAND_VECTORS + 7)]) }.check_all();
    Conv { batch: 4, ..Conv::new(12, 13, &[strided(5), same(3), strided(8)]) }.check_all();
}

#[test]
fn few_outputs_on_rows_around_each_vector() {
    for width in [8, 16, 32].into_iter().flat_map(around) {
        let slides = [same(5), Slide { stride: 2, dilation: 2, ..same(2 * width + 2) }];
        for outputs in [1, 3, 4, 7] {
            Conv { batch: 3, groups: 2, ..Conv::new(2, outputs, &slides) }.check_all();
        }
    }
    // Several blocks for each sample, and several pieces for each partial sum.
    let tall = Conv { batch: 300, ..Conv::new(2, 2, &[Slide::new(70, 2), Slide::new(9, 2)]) };
    Draw::each(FLOATS).for_each(|draw| tall.check(WEIGHT, draw));
}

#[test]
fn wide_kernels_on_small_images() {
    let slide = |len, kernel, padding| Slide { padding, ..Slide::new(len, kernel) };
    for slides in [
        &[slide(12, 5, (0, 0)), slide(12, 5, (0, 0))][..],
        &[slide(7, 6, (1, 0)), slide(19, 13, (0, 2))],
        &[slide(6, 6, (0, 0)), slide(5, 4, (3, 0))],
        &[slide(40, 30, (0, 1))],
    ] {
        for (inputs, outputs) in [(6, 16), (2, 37), (11, 20)] {
            Conv { batch: 5, groups: 2, ..Conv::new(inputs, outputs, slides) }.check_all();
        }
    }
}
