//! Luxel's own draws, since ONNX's would give other numbers: Philox4x32-10 in integer operators.

use std::f64::consts::TAU;

use luxel_core::DType;
use luxel_core::internal::Distribution;

use crate::onnx::export::sizes::{Size, product};
use crate::onnx::export::writer::Value;
use crate::onnx::proto::data_type;

const ROUNDS: usize = 10;
const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
const KEY_INCREMENTS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];

/// ONNX's number for `u64`, which Luxel does not have.
const UINT64: i32 = 13;

/// `keys` is `[.., 2]`, each pair a key and the number of a draw.
pub fn draw<'w>(
    keys: Value<'w>,
    distribution: Distribution,
    dtype: DType,
    shape: &[Size],
) -> Value<'w> {
    let (batch, each) = shape.split_at(keys.rank() - 1);
    let keys = keys.reshape(&[product(batch), 2.into()]);
    let (key, number) = (keys.narrow(1, 0, 1), keys.narrow(1, 1, 1));
    let bits = |number| bits(key, number, &product(each));
    let double = |number| fraction(bits(number), f64::MANTISSA_DIGITS, DType::F64);
    let draws = match (distribution, dtype) {
        (Distribution::Uniform, DType::I64) => bits(number),
        (Distribution::Uniform, DType::F32) => fraction(bits(number), f32::MANTISSA_DIGITS, dtype),
        (Distribution::Uniform, _) => double(number),
        (Distribution::Normal, _) => {
            let radius = (2.0 * (1.0 - double(number)).log()).abs().sqrt();
            (radius * (TAU * double(number + 1.0)).unary("Cos")).cast(dtype)
        }
        (Distribution::Bernoulli(probability), _) => {
            double(number).less(f64::from_bits(probability))
        }
    };
    draws.reshape(shape)
}

/// So many leading bits, as a number below 1.
fn fraction(bits: Value, digits: u32, dtype: DType) -> Value {
    shifted(bits, "RIGHT", 64 - digits).cast(dtype) / (1_u64 << digits) as f64
}

/// 64 bits for each of so many elements, from columns of keys and numbers. Two elements share a counter.
fn bits<'w>(key: Value<'w>, number: Value<'w>, count: &Size) -> Value<'w> {
    let low = |word: Value<'w>| word.binary("BitwiseAnd", f64::from(u32::MAX));
    let high = |word: Value<'w>| shifted(word, "RIGHT", 32);
    let xor = |a: Value<'w>, b: Value<'w>| a.binary("BitwiseXor", b);
    let elements = key.writer.range(count);
    let counter = elements / 2.0;
    let words = [low(counter), high(counter), low(number), high(number)];
    let words = words.map(|word| word.expand(&key.shape_with(1, count)));
    let [a, b, c, d] = key.writer.repeat(&ROUNDS.into(), words, |round, [a, b, c, d]| {
        let keys = [(key, KEY_INCREMENTS[0]), (high(key), KEY_INCREMENTS[1])];
        let [first, second] = keys.map(|(key, step)| low(low(key) + round * f64::from(step)));
        let (of_a, of_c) = (a * f64::from(MULTIPLIERS[0]), c * f64::from(MULTIPLIERS[1]));
        [xor(xor(high(of_c), b), first), low(of_c), xor(xor(high(of_a), d), second), low(of_a)]
    });
    let joined = |low, high| xor(shifted(high, "LEFT", 32), low);
    elements.equal(2.0 * counter).select(joined(a, b), joined(c, d))
}

/// ONNX shifts only unsigned integers.
fn shifted<'w>(word: Value<'w>, direction: &str, places: u32) -> Value<'w> {
    let writer = word.writer;
    let cast = |x: Value<'w>, to: i32| writer.node("Cast", &[x]).int("to", to).alike();
    let inputs = [word, writer.integer(places.into())].map(|x| cast(x, UINT64));
    cast(writer.node("BitShift", &inputs).text("direction", direction).alike(), data_type::INT64)
}
