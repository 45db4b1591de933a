//! Operations on single numbers, as expressions that mean what Luxel's kernels do.

use luxel_core::internal::{Binary, Comparison, Formula, Step, Unary};

use crate::c::syntax::Scalar;

fn helper(name: &str, scalar: Scalar, arguments: &[&str]) -> String {
    format!("luxel_{name}_{}({})", scalar.suffix(), arguments.join(", "))
}

pub fn select(scalar: Scalar, condition: &str, a: &str, b: &str) -> String {
    if scalar.is_float() {
        helper("select", scalar, &[condition, a, b])
    } else {
        format!("({condition} ? {a} : {b})")
    }
}

pub fn unary(op: Unary, scalar: Scalar, x: &str) -> String {
    let libm = |name: &str| format!("{}({x})", scalar.libm(name));
    let negated = || binary(Binary::Sub, scalar, "0", x);
    match op {
        Unary::Neg if scalar.is_float() => format!("-{x}"),
        Unary::Neg => negated(),
        Unary::Abs if scalar.is_float() => libm("fabs"),
        Unary::Abs | Unary::Relu if scalar == Scalar::U8 => x.to_owned(),
        Unary::Abs => select(scalar, &format!("{x} > 0"), x, &negated()),
        Unary::Sign if scalar == Scalar::U8 => format!("{x} > 0"),
        Unary::Sign => {
            select(scalar, &format!("{x} > 0"), "1", &select(scalar, &format!("{x} < 0"), "-1", x))
        }
        Unary::Square => binary(Binary::Mul, scalar, x, x),
        Unary::Relu => select(scalar, &format!("{x} <= 0"), "0", x),
        Unary::Round => libm("rint"),
        Unary::RoundToF16 | Unary::RoundToBf16 => unreachable!("half precision was refused"),
        Unary::Exp => helper("exp", scalar, &[x]),
        Unary::Tanh => helper("tanh", scalar, &[x]),
        Unary::Sigmoid => helper("sigmoid", scalar, &[x]),
        Unary::Floor
        | Unary::Ceil
        | Unary::Sqrt
        | Unary::Expm1
        | Unary::Log
        | Unary::Log1p
        | Unary::Erf
        | Unary::Sin
        | Unary::Cos
        | Unary::Asin
        | Unary::Acos
        | Unary::Atan
        | Unary::Sinh
        | Unary::Cosh
        | Unary::Asinh
        | Unary::Acosh
        | Unary::Atanh => libm(&format!("{op:?}").to_lowercase()),
    }
}

pub fn binary(op: Binary, scalar: Scalar, a: &str, b: &str) -> String {
    let arithmetic = |sign: char| match scalar {
        Scalar::F32 | Scalar::F64 => format!("{a} {sign} {b}"),
        // Integers wrap, which C promises only for unsigned ones.
        Scalar::I64 | Scalar::U8 => {
            format!("({})((uint64_t){a} {sign} (uint64_t){b})", scalar.name())
        }
        // Padding a mask adds it to zeros.
        Scalar::Bool => format!("{a} || {b}"),
    };
    let extreme = |sign: char| {
        let or_nan = if scalar.is_float() { format!(" | ({a} != {a})") } else { String::new() };
        select(scalar, &format!("({a} {sign} {b}){or_nan}"), a, b)
    };
    match op {
        Binary::Add => arithmetic('+'),
        Binary::Sub => arithmetic('-'),
        Binary::Mul => arithmetic('*'),
        Binary::Div => arithmetic('/'),
        Binary::Pow => format!("{}({a}, {b})", scalar.libm("pow")),
        Binary::Atan2 => format!("{}({a}, {b})", scalar.libm("atan2")),
        Binary::Maximum => extreme('>'),
        Binary::Minimum => extreme('<'),
    }
}

pub fn comparison(op: Comparison, a: &str, b: &str) -> String {
    let sign = match op {
        Comparison::Equal => "==",
        Comparison::NotEqual => "!=",
        Comparison::Less => "<",
        Comparison::LessEqual => "<=",
    };
    format!("{a} {sign} {b}")
}

/// Whether `x` replaces `best` in a search for the first maximum or the first NaN.
pub fn beats(scalar: Scalar, x: &str, best: &str) -> String {
    if scalar.is_float() { helper("beats", scalar, &[x, best]) } else { format!("({x} > {best})") }
}

pub fn cast(from: Scalar, to: Scalar, x: &str) -> String {
    let saturated = |least, most| helper("saturate", to, &[&format!("(double){x}"), least, most]);
    match to {
        _ if from == to => x.to_owned(),
        Scalar::Bool => format!("{x} != 0"),
        Scalar::I64 if from.is_float() => saturated("INT64_MIN", "INT64_MAX"),
        Scalar::U8 if from != Scalar::Bool => saturated("0", "UINT8_MAX"),
        Scalar::F32 | Scalar::F64 | Scalar::I64 | Scalar::U8 => format!("({}){x}", to.name()),
    }
}

/// Statements that compute a formula from these expressions, and the name of each of its outputs.
pub fn statements(formula: &Formula, scalar: Scalar, inputs: &[String]) -> (String, Vec<String>) {
    let name = |id: usize| format!("v{id}");
    let statement = |(id, step): (usize, &Step)| {
        let value = match *step {
            Step::Input(index) => inputs[index].clone(),
            Step::Constant(bits) => scalar.literal(f64::from_bits(bits)),
            Step::Copy(x) => name(x),
            Step::Unary(op, x) => unary(op, scalar, &name(x)),
            Step::Binary(op, [a, b]) => binary(op, scalar, &name(a), &name(b)),
            Step::Compare(op, [a, b]) => {
                select(scalar, &comparison(op, &name(a), &name(b)), "1", "0")
            }
            Step::Select([mask, a, b]) => {
                select(scalar, &format!("v{mask} != 0"), &name(a), &name(b))
            }
        };
        format!("const {} v{id} = {value};\n", scalar.name())
    };
    let outputs = formula.outputs().iter().map(|&id| name(id)).collect();
    (formula.steps().iter().enumerate().map(statement).collect(), outputs)
}
