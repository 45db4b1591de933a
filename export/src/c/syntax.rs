//! How types, numbers and blocks are written in C.

use luxel_core::DType;
use luxel_core::internal::FloatType;

/// An element type, as C holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    F64,
    I64,
    F32,
    U8,
    Bool,
}

impl Scalar {
    /// The widest come first, so that a struct of arrays needs no padding between them.
    pub const ALL: [Self; 5] = [Self::F64, Self::I64, Self::F32, Self::U8, Self::Bool];

    pub fn of(dtype: DType) -> Self {
        match FloatType::of(dtype) {
            Some(FloatType::F32) => Self::F32,
            Some(FloatType::F64) => Self::F64,
            None if dtype == DType::I64 => Self::I64,
            None if dtype == DType::U8 => Self::U8,
            None if dtype == DType::Bool => Self::Bool,
            Some(FloatType::F16 | FloatType::BF16) | None => unreachable!("{dtype} has no C type"),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F64 => "double",
            Self::I64 => "int64_t",
            Self::F32 => "float",
            Self::U8 => "uint8_t",
            Self::Bool => "bool",
        }
    }

    /// What the names of its helper functions end in, and the name of its array in the scratch.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::F64 => "f64",
            Self::I64 => "i64",
            Self::F32 => "f32",
            Self::U8 => "u8",
            Self::Bool => "mask",
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The type of a long sum. In a `float`, small terms that follow a large one would be lost.
    pub fn wide(self) -> Self {
        if self == Self::F32 { Self::F64 } else { self }
    }

    /// The name of a function of libm for this type.
    pub fn libm(self, name: &str) -> String {
        if self == Self::F32 { format!("{name}f") } else { name.to_owned() }
    }

    /// The shortest decimal that reads back exactly. C++ has had hexadecimal floats only since 2017.
    pub fn literal(self, value: f64) -> String {
        let rounded = if self == Self::F32 { f64::from(value as f32) } else { value };
        let sign = if value < 0.0 { "-" } else { "" };
        match self {
            Self::F32 | Self::F64 if rounded.is_nan() => format!("({})NAN", self.name()),
            Self::F32 | Self::F64 if rounded.is_infinite() => {
                format!("{sign}({})INFINITY", self.name())
            }
            Self::F32 => format!("{:?}f", value as f32),
            Self::F64 => format!("{value:?}"),
            Self::I64 | Self::U8 | Self::Bool => integer(value as i64),
        }
    }

    /// Puts this type in the places that a template leaves for it.
    pub fn specialise(self, template: &str) -> String {
        let places = [
            ("type", self.name()),
            ("suffix", self.suffix()),
            ("wide", self.wide().name()),
            ("libm", &self.libm("")),
        ];
        fill(template, &places)
    }
}

pub fn integer(value: i64) -> String {
    // C reads a negative number as the negation of a positive one, and this has none.
    if value == i64::MIN { "INT64_MIN".to_owned() } else { value.to_string() }
}

/// Replaces each `${name}`.
pub fn fill(template: &str, places: &[(&str, impl AsRef<str>)]) -> String {
    places.iter().fold(template.to_owned(), |text, (name, value)| {
        text.replace(&format!("${{{name}}}"), value.as_ref())
    })
}

/// Declares the sizes that a template reads.
pub fn sizes(sizes: &[(&str, usize)]) -> String {
    let sizes: Vec<_> = sizes.iter().map(|(name, size)| format!("{name} = {size}")).collect();
    format!("const ptrdiff_t {};\n", sizes.join(", "))
}

/// Indents lines by their braces. Generated blocks open at the end of a line and close at the start of one.
pub fn indented(code: &str) -> String {
    let (mut text, mut depth) = (String::new(), 0);
    for line in code.lines().map(str::trim) {
        depth -= usize::from(line.starts_with('}'));
        if !line.is_empty() && !line.starts_with('#') {
            text += &"    ".repeat(depth);
        }
        text.extend([line, "\n"]);
        depth += usize::from(line.ends_with('{'));
    }
    text
}

/// Joins items with commas, and starts a new line with `line_break` before one would pass the width.
pub fn wrapped(items: impl IntoIterator<Item = impl AsRef<str>>, line_break: &str) -> String {
    const WIDTH: usize = 100;
    let (mut text, mut line_start) = (String::new(), 0);
    for item in items {
        if !text.is_empty() {
            text.push(',');
            if text.len() - line_start + item.as_ref().len() < WIDTH {
                text.push(' ');
            } else {
                text += line_break;
                line_start = text.len();
            }
        }
        text += item.as_ref();
    }
    text
}
