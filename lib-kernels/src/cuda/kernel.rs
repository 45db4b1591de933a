//! Writes a kernel's signature and its arguments together, so that they cannot disagree.
//!
//! Sizes and strides are arguments, so one compiled kernel serves all shapes.

use std::fmt::{Display, Write};

use super::launch::binding_of;
use super::work::{BLOCK_THREADS, Data, View};
use crate::ir::dtype::DType;

/// While every size and offset is below this, sums of a few fit 32 bits, which divide far faster.
const MAX_NARROW: u64 = 1 << 28;

pub fn type_name(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 => "float",
        DType::F64 => "double",
        DType::I64 => "long long",
        DType::U8 => "unsigned char",
        DType::Bool => "bool",
        DType::F16 => "F16",
        DType::BF16 => "Bf16",
    }
}

/// A multiplier in the low half and a shift in the high half, which divide any number below 2³¹ by `len` (Granlund and
/// Montgomery, "Division by Invariant Integers using Multiplication", 1994). A kernel with a longer axis does not use it.
fn reciprocal(len: usize) -> u64 {
    let len = (len as u64).clamp(1, MAX_NARROW);
    let shift = u64::from(len.next_power_of_two().ilog2());
    shift << 32 | (1_u64 << (31 + shift)).div_ceil(len)
}

/// A kernel's arguments, each of eight bytes, and what its body sees of them.
#[derive(Clone, Default)]
pub struct KernelBuilder {
    pub arguments: Vec<u64>,
    /// The positions of the arguments that are late addresses.
    pub late: Vec<usize>,
    /// Those of its `extern __shared__` array.
    pub shared_bytes: usize,
    name: Option<&'static str>,
    header: String,
    fields: String,
    opening: String,
    largest: u64,
    bounds: Option<[usize; 2]>,
}

impl KernelBuilder {
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts a line of C++ in front of the body.
    pub fn define(mut self, line: impl Display) -> Self {
        writeln!(self.opening, "{line}").expect("a string has room");
        self
    }

    /// Gives the kernel the name that a profiler shows.
    pub fn named(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    pub fn name(&self) -> &'static str {
        self.name.unwrap_or("kernel")
    }

    /// Puts C++ in front of the kernel.
    pub fn include(mut self, code: impl AsRef<str>) -> Self {
        self.header += code.as_ref();
        self
    }

    pub fn with_shared(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Notes an offset that an `Index` must hold.
    pub fn reach(&mut self, elements: usize) {
        self.largest = self.largest.max(elements as u64);
    }

    /// Names the element type `T`.
    pub fn of(dtype: DType) -> Self {
        Self::new().define(format_args!("using T = {};", type_name(dtype)))
    }

    /// Promises the size of a block, and lets the kernel take the registers that so many blocks on
    /// one multiprocessor leave it. Every kernel has bounds, by default one block of `BLOCK_THREADS`. Without
    /// any, ptxas saves registers by waiting for each load before it issues the next.
    pub fn launch_bounds(self, threads: usize, blocks: usize) -> Self {
        Self { bounds: Some([threads, blocks]), ..self }
    }

    fn field(mut self, declaration: impl Display, values: impl IntoIterator<Item = u64>) -> Self {
        writeln!(self.fields, "{declaration};").expect("a string has room");
        self.arguments.extend(values);
        self
    }

    pub fn size(mut self, name: &str, value: usize) -> Self {
        self.largest = self.largest.max(value as u64);
        self.field(format_args!("long long {name}"), [value as u64])
            .define(format_args!("const Index {name} = p.{name};"))
    }

    /// A list of at least one size or stride.
    pub fn list(self, name: &str, values: impl IntoIterator<Item = isize>) -> Self {
        self.list_of_kind("List", name, Vec::from_iter(values), std::iter::empty())
    }

    fn list_of_kind(
        mut self,
        kind: &str,
        name: &str,
        values: Vec<isize>,
        further: impl Iterator<Item = u64>,
    ) -> Self {
        self.largest = values
            .iter()
            .fold(self.largest, |largest, value| largest.max(value.unsigned_abs() as u64));
        self.field(
            format_args!("{kind}<Index, {}> {name}", values.len()),
            values.iter().map(|&value| value as u64).chain(further),
        )
        .define(format_args!("const auto& {name} = p.{name};"))
    }

    /// A shape, which `unravel` divides by quickly.
    pub fn sizes(self, name: &str, values: &[usize]) -> Self {
        let lens = values.iter().map(|&value| value as isize).collect();
        self.list_of_kind("Sizes", name, lens, values.iter().map(|&len| reciprocal(len)))
    }

    /// Values that are not indices.
    pub fn words(self, name: &str, values: &[u64]) -> Self {
        self.field(
            format_args!("unsigned long long {name}[{}]", values.len()),
            values.iter().copied(),
        )
        .define(format_args!("const auto& {name} = p.{name};"))
    }

    /// Notes that the argument at this position is a view's start.
    fn note_start(&mut self, position: usize, view: &View) {
        if matches!(view.start(), Data::Address(address) if binding_of(address).is_some()) {
            self.late.push(position);
        }
    }

    /// An array of this length, which begins with each view's address or value.
    pub fn starts<'a>(
        mut self,
        name: &str,
        views: impl Iterator<Item = &'a View>,
        len: usize,
    ) -> Self {
        let mut words = vec![0; len];
        for (index, view) in views.enumerate() {
            self.note_start(self.arguments.len() + index, view);
            words[index] = view.address();
        }
        self.words(name, &words)
    }

    /// A pointer to a view's first element, or its value if it has no memory.
    pub fn view(mut self, name: &str, view: &View) -> Self {
        let reach: usize =
            view.layout.axes().map(|(len, stride)| len * stride.unsigned_abs()).sum();
        self.largest = self.largest.max(reach as u64);
        self.note_start(self.arguments.len(), view);
        let element = type_name(view.dtype);
        match view.start() {
            Data::Address(address) => self
                .field(format_args!("{element}* {name}"), [address])
                .define(format_args!("{element}* const {name} = p.{name};")),
            Data::Value(bits) => self
                .field(format_args!("Value<{element}> {name}"), [bits])
                .define(format_args!("const auto& {name} = p.{name};")),
        }
    }

    /// If the arguments `are_in_memory`, the kernel takes only their address.
    pub fn source(&self, body: &str, are_in_memory: bool) -> String {
        let Self { header, fields, opening, .. } = self;
        let [threads, blocks] = self.bounds.unwrap_or([BLOCK_THREADS, 1]);
        let name = self.name();
        let index = if self.largest < MAX_NARROW { "int" } else { "long long" };
        let signature = if are_in_memory {
            "(const Arguments* table) {\nconst Arguments& p = *table;"
        } else {
            "(const __grid_constant__ Arguments p) {"
        };
        format!(
            "using Index = {index};\n{header}struct Arguments {{\n{fields}}};\nextern \"C\" __global__ void __launch_bounds__({threads}, {blocks}) {name}{signature}\n{opening}{body}}}\n"
        )
    }
}
