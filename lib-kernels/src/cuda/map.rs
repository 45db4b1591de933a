//! Elementwise kernels, generated for each function, on views of any layout.

use super::kernel::{KernelBuilder, type_name};
use super::work::{Data, View, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::formula::{Formula, Step};
use crate::ir::layout::{Layout, Shape};
use crate::ir::ops::{Binary, Comparison, Unary};
use crate::ir::primitive::Primitive;
use crate::ir::program::Write;

/// The constants that a kernel has in its source, since they make its arithmetic simpler.
const LITERALS: [f64; 4] = [0.0, 0.5, 1.0, 2.0];

/// A thread that has many elements loads this many before it uses them, to wait only once.
pub const BATCH: usize = 4;

/// More inputs than this are enough loads at once.
pub const MAX_BATCHED_INPUTS: usize = 4;

/// With fewer elements, batches would leave too few threads to fill the GPU.
const MIN_BATCHED: usize = 1 << 19;

/// The elements for each thread of a grid that has so many in all.
pub fn grid_batch(len: usize) -> usize {
    if len >= MIN_BATCHED { BATCH } else { 1 }
}

/// Code that does the loads, each a type and a value, for each `member` of a batch, and then runs `code` for each on
/// `x0`, `x1` and so on. `condition` tests whether a member exists, and names what the others need of it.
pub fn in_batches(batch: usize, condition: &str, loads: &[(&str, String)], code: &str) -> String {
    let [mut arrays, mut fill, mut take] = [const { String::new() }; 3];
    for (n, (element, value)) in loads.iter().enumerate() {
        arrays += &format!("{element} batch{n}[{batch}];\n");
        fill += &format!("batch{n}[member] = {value};\n");
        take += &format!("const {element} x{n} = batch{n}[member];\n");
    }
    let members =
        format!("#pragma unroll\nfor (int member = 0; member < {batch}; member++)\n{condition}");
    format!("{arrays}{members} {{\n{fill}}}\n{members} {{\n{take}{code}}}\n")
}

fn unary(op: Unary, x: &str) -> String {
    let name = match op {
        Unary::Neg => "negated".to_owned(),
        Unary::Abs => "magnitude".to_owned(),
        Unary::Round => "rint".to_owned(),
        Unary::RoundToF16 => "F16".to_owned(),
        Unary::RoundToBf16 => "Bf16".to_owned(),
        _ => format!("{op:?}").to_lowercase(),
    };
    format!("{name}({x})")
}

pub fn binary(op: Binary, a: &str, b: &str) -> String {
    let name = match op {
        Binary::Add => "plus",
        Binary::Sub => "minus",
        Binary::Mul => "times",
        Binary::Div => return format!("{a} / {b}"),
        Binary::Pow => "pow",
        Binary::Atan2 => "atan2",
        Binary::Maximum => "greater",
        Binary::Minimum => "lesser",
    };
    format!("{name}({a}, {b})")
}

fn comparison(op: Comparison, a: &str, b: &str) -> String {
    let sign = match op {
        Comparison::Equal => "==",
        Comparison::NotEqual => "!=",
        Comparison::Less => "<",
        Comparison::LessEqual => "<=",
    };
    format!("{a} {sign} {b}")
}

/// The value of an elementwise primitive on `x0`, `x1` and so on.
pub fn expression(primitive: &Primitive) -> String {
    match *primitive {
        Primitive::Unary(op) => unary(op, "x0"),
        Primitive::Binary(op) => binary(op, "x0", "x1"),
        Primitive::Compare(op) => comparison(op, "x0", "x1"),
        Primitive::Select => "x0 ? x1 : x2".to_owned(),
        _ => "convert<T>(x0)".to_owned(),
    }
}

/// A number as an operand of the type in which a formula runs.
pub fn constant_data(value: f64, dtype: DType) -> Data {
    Data::Value(if dtype == DType::F64 { value.to_bits() } else { (value as f32).to_bits().into() })
}

/// Statements that compute a formula in `T`, from `x0`, `x1` and so on to `y0`, `y1` and so on.
/// `argument` gives the code for a constant, so that another value needs no new kernel.
pub fn statements(formula: &Formula, mut argument: impl FnMut(f64) -> String) -> String {
    let name = |id: usize| format!("v{id}");
    let step = |(id, step): (usize, &Step)| {
        let value = match *step {
            Step::Input(index) => format!("x{index}"),
            Step::Constant(bits) if LITERALS.contains(&f64::from_bits(bits).abs()) => {
                format!("{:?}", f64::from_bits(bits))
            }
            Step::Constant(bits) => argument(f64::from_bits(bits)),
            Step::Copy(x) => name(x),
            Step::Unary(op, x) => unary(op, &name(x)),
            Step::Binary(op, [a, b]) => binary(op, &name(a), &name(b)),
            Step::Compare(op, [a, b]) => comparison(op, &name(a), &name(b)),
            Step::Select([mask, a, b]) => format!("v{mask} != 0 ? v{a} : v{b}"),
        };
        format!("const T v{id} = {value};\n")
    };
    let output = |(index, id)| format!("const T y{index} = v{id};\n");
    formula
        .steps
        .iter()
        .enumerate()
        .map(step)
        .chain(formula.outputs.iter().enumerate().map(output))
        .collect()
}

impl KernelBuilder {
    /// The kernel with a formula's constants as further arguments, and the formula's `statements`.
    pub fn formula(mut self, formula: &Formula, dtype: DType) -> (Self, String) {
        let code = statements(formula, |value| {
            let (name, layout) =
                (format!("constant{}", self.arguments.len()), Layout::splat(Shape::new()));
            self = std::mem::take(&mut self)
                .view(&name, &View { data: constant_data(value, dtype), dtype, layout });
            name + "[0]"
        });
        (self, code)
    }
}

impl Work {
    /// Runs statements like those of `statements` on views of one shape. An output may be one of
    /// the inputs.
    fn map(
        &mut self,
        kernel: KernelBuilder,
        inputs: &[View],
        outputs: &[View],
        statements: &str,
    ) -> Result<()> {
        let views = || inputs.iter().chain(outputs);
        let mut layouts: Vec<_> = views().map(|view| view.layout.clone()).collect();
        Layout::coalesce_together(&mut layouts);
        let mut kernel = kernel.named("elementwise").sizes("shape", &layouts[0].shape);
        let (mut loads, mut stores) = (Vec::new(), String::new());
        for (index, (view, layout)) in views().zip(&layouts).enumerate() {
            let (name, strides) = (format!("data{index}"), format!("strides{index}"));
            kernel = kernel.view(&name, view).list(&strides, layout.strides.iter().copied());
            let element = format!("{name}[offset(at, {strides})]");
            match index.checked_sub(inputs.len()) {
                None => loads.push((type_name(view.dtype), element)),
                Some(output) => stores += &format!("{element} = y{output};\n"),
            }
        }
        let len = layouts[0].len();
        let batch = if inputs.len() <= MAX_BATCHED_INPUTS { grid_batch(len) } else { 1 };
        let member =
            "if (const auto at = unravel(i + member * count, shape); i + member * count < len)";
        let body = in_batches(batch, member, &loads, &[statements, &stores].concat());
        // Each member of a batch starts where a warp's loads are aligned.
        self.for_each(len.div_ceil(batch).next_multiple_of(32), kernel.size("len", len), &body)
    }

    pub fn formula(&mut self, formula: &Formula, inputs: &[View], outputs: &[View]) -> Result<()> {
        let (kernel, code) =
            KernelBuilder::of(outputs[0].dtype).formula(formula, outputs[0].dtype.widened());
        self.map(kernel, inputs, outputs, &code)
    }

    fn expression(&mut self, value: &str, inputs: &[View], out: &View) -> Result<()> {
        self.map(
            KernelBuilder::of(out.dtype),
            inputs,
            std::slice::from_ref(out),
            &format!("const T y0 = {value};\n"),
        )
    }

    pub fn elementwise(
        &mut self,
        primitive: &Primitive,
        inputs: &[View],
        out: &View,
    ) -> Result<()> {
        self.expression(&expression(primitive), inputs, out)
    }

    pub fn copy(&mut self, x: &View, out: &View, write: Write) -> Result<()> {
        match write {
            Write::Replace => self.expression("x0", std::slice::from_ref(x), out),
            Write::Add => self.expression("plus(x0, x1)", &[out.clone(), x.clone()], out),
        }
    }

    pub fn zero(&mut self, out: &View) -> Result<()> {
        self.expression("0", &[], out)
    }

    /// The view in row-major memory, copied only if it is not.
    pub fn row_major(&mut self, x: &View) -> Result<View> {
        if matches!(x.data, Data::Address(_)) && x.layout.contiguous_range().is_some() {
            return Ok(
                x.with_layout(Layout::row_major(x.shape().into()).with_offset(x.layout.offset))
            );
        }
        let copy = self.temporary(x.dtype, x.shape())?;
        self.copy(x, &copy, Write::Replace).and(Ok(copy))
    }
}
