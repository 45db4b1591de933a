//! The small functions that kernels call. A file gets only those that it uses, since others would draw warnings.

use std::f64::consts::LN_2;

use super::syntax::{Scalar, fill};

macro_rules! helpers {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("helpers/", $name, ".c")))),+] };
}

/// Each may call only those before it.
const HELPERS: &[(&str, &str)] = helpers!(
    "select",
    "multiply_add",
    "any",
    "beats",
    "saturate",
    "power_of_two",
    "reduce_exp",
    "exp",
    "tanh",
    "sigmoid",
    "is_pivot",
    "substitute",
    "householder",
    "jacobi",
    "orient",
    "fourier",
    "philox"
);

/// The definitions of the helpers that this code calls, as `luxel_<name>_<suffix>`.
pub fn definitions_for(code: &str) -> String {
    let mut definitions = String::new();
    for (name, template) in HELPERS.iter().rev() {
        for scalar in Scalar::ALL {
            let call = format!("luxel_{name}_{}(", scalar.suffix());
            if code.contains(&call) || definitions.contains(&call) {
                definitions = format!("{}\n{definitions}", specialised(template, scalar));
            }
        }
    }
    definitions
}

fn specialised(template: &str, scalar: Scalar) -> String {
    // The two parts of log 2 are those of Cody and Waite's reduction: a multiple of the first is exact.
    let (bits, mantissa, bias, ln_2, degree, epsilon) = match scalar {
        Scalar::F32 => (32, 23, 127, [0.693145751953125, 1.4286068e-6], 7, "FLT_EPSILON"),
        Scalar::F64 => {
            (64, 52, 1023, [0.6931471805598903, 5.497923018708371e-14], 13, "DBL_EPSILON")
        }
        Scalar::I64 | Scalar::U8 | Scalar::Bool => return scalar.specialise(template),
    };
    let number = |value: f64| scalar.literal(value);
    let coefficient = |power: u32| number(1.0 / (1..=power).map(f64::from).product::<f64>());
    let step =
        |power| format!("p = luxel_multiply_add_${{suffix}}(p, r, {});\n", coefficient(power));
    let steps: String = (2..degree).rev().map(step).collect();
    let places = [
        ("bits", format!("uint{bits}_t")),
        ("mantissa", mantissa.to_string()),
        ("bias", bias.to_string()),
        ("ln_2_high", number(ln_2[0])),
        ("ln_2_low", number(ln_2[1])),
        ("underflow", number(-f64::from(bias + mantissa + 2) * LN_2)),
        ("overflow", number(f64::from(bias + 2) * LN_2)),
        ("series", format!("${{type}} p = {};\n{}", coefficient(degree), steps.trim_end())),
        ("epsilon", epsilon.to_owned()),
        ("LIBM", scalar.libm("").to_uppercase()),
    ];
    scalar.specialise(&fill(template, &places))
}
