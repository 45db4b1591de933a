//! Random draws, with the same bits as Luxel's own.

use luxel_core::internal::Distribution;

use crate::c::routine::{Kernel, Routine};
use crate::c::syntax::Scalar;
use crate::c::view::{View, counted};

impl Routine<'_> {
    pub fn random(&mut self, distribution: Distribution, keys: &View, y: &View) {
        let (keys, count) = (self.contiguous(keys), keys.layout.len() / 2);
        let each = y.layout.len() / count;
        let bits = |draw: &str| format!("luxel_philox_i64(key, {draw}, (uint64_t)i)");
        let fraction = |draw: &str, digits: u32| {
            format!("(double)({} >> {}) / {:?}", bits(draw), 64 - digits, (1_u64 << digits) as f64)
        };
        let value = match (distribution, y.scalar()) {
            (Distribution::Uniform, Scalar::F32) => fraction("draw", f32::MANTISSA_DIGITS),
            (Distribution::Uniform, Scalar::F64) => fraction("draw", f64::MANTISSA_DIGITS),
            (Distribution::Uniform, _) => bits("draw"),
            (Distribution::Normal, _) => format!(
                "sqrt(-2 * log1p(-{})) * cos({:?} * ({}))",
                fraction("draw", f64::MANTISSA_DIGITS),
                std::f64::consts::TAU,
                fraction("draw + 1", f64::MANTISSA_DIGITS)
            ),
            (Distribution::Bernoulli(probability), _) => {
                let probability = Scalar::F64.literal(f64::from_bits(probability));
                format!("{} < {probability}", fraction("draw", f64::MANTISSA_DIGITS))
            }
        };
        let draws = counted("i", each, &format!("y[pair * {each} + i] = (${{type}})({value});\n"));
        let body = format!(
            "const uint64_t key = (uint64_t)keys[2 * pair], draw = (uint64_t)keys[2 * pair + 1];\n{draws}"
        );
        self.call(
            Kernel::new("random").reads("keys", &keys).writes("y", y),
            y.scalar(),
            &counted("pair", count, &body),
        );
    }
}
