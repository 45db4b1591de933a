//! Statements in which each thread computes its own elements.

use super::cost::DRAW;
use super::places::{Location, Operand, Place};
use super::statement::{Statement, position};
use super::writer::{Team, Use, Writer};
use crate::cuda::kernel::type_name;
use crate::cuda::map::{
    BATCH, MAX_BATCHED_INPUTS, constant_data, grid_batch, in_batches, statements,
};
use crate::cuda::random::draw;
use crate::cuda::work::View;
use crate::ir::dtype::DType;
use crate::ir::formula::Formula;
use crate::ir::primitive::Distribution;
use crate::ir::program::Write;

impl Writer<'_> {
    /// Runs code that computes `y0`, `y1` and so on in `T` from `x0`, `x1` and so on, which are
    /// elements of operands of one size. An output may be one of the inputs.
    pub fn map(&mut self, inputs: &[Operand], outputs: &[Operand], code: &str) {
        self.map_in(Statement::default(), inputs, outputs, code);
    }

    /// Like `map`, in a statement that has other operands already.
    pub fn map_in(
        &mut self,
        mut statement: Statement,
        inputs: &[Operand],
        outputs: &[Operand],
        code: &str,
    ) {
        let count = outputs[0].layout.len();
        if count == 0 {
            return;
        }
        statement.line(format_args!("using T = {};", type_name(outputs[0].dtype())));
        let (mut loads, mut stores) = (Vec::new(), String::new());
        for (index, x) in inputs.iter().enumerate() {
            self.bind(&mut statement, &format!("in{index}"), x, Use::ReadOwn);
            loads.push((type_name(x.dtype()), format!("in{index}[{}]", position("i", &x.layout))));
        }
        for (index, y) in outputs.iter().enumerate() {
            self.bind(&mut statement, &format!("out{index}"), y, Use::WriteOwn);
            stores += &format!("out{index}[{}] = y{index};\n", position("i", &y.layout));
        }
        let waits =
            inputs.len() <= MAX_BATCHED_INPUTS && inputs.iter().any(|x| !x.place.is_shared());
        let spread = match self.team {
            Team::Block(threads) if count >= BATCH * threads => Some(["thread_index()", "THREADS"]),
            Team::Grid if grid_batch(count) > 1 => {
                Some(["blockIdx.x * blockDim.x + threadIdx.x", "gridDim.x * blockDim.x"])
            }
            _ => None,
        };
        if let Some([thread, threads]) = spread.filter(|_| waits && i32::try_from(count).is_ok()) {
            let member = format!("if (const unsigned i = first + member * {threads}; i < {count})");
            statement.line(format_args!(
                "#pragma unroll 1\nfor (unsigned first = {thread}; first < {count}; first += {BATCH} * {threads}) {{\n{}}}",
                in_batches(BATCH, &member, &loads, &[code, &stores].concat())
            ));
        } else {
            let load = |(n, (element, value)): (usize, &(&str, String))| {
                format!("const {element} x{n} = {value};\n")
            };
            let loads: String = loads.iter().enumerate().map(load).collect();
            self.for_each(&mut statement, count, &format!("{loads}{code}{stores}"));
        }
        self.push(statement);
    }

    pub fn expression(&mut self, value: &str, inputs: &[Operand], out: Operand) {
        self.map(inputs, &[out], &format!("const T y0 = {value};\n"));
    }

    pub fn copy(&mut self, x: Operand, out: Operand, write: Write) {
        match write {
            Write::Replace => self.expression("x0", &[x], out),
            Write::Add => self.expression("plus(x0, T(x1))", &[out.clone(), x], out),
        }
    }

    pub fn zero(&mut self, out: Operand) {
        self.expression("0", &[], out);
    }

    /// The code of a formula, whose constants become arguments.
    pub fn formula(&mut self, formula: &Formula, dtype: DType) -> String {
        statements(formula, |value| {
            self.pointer(&Place::new(Location::Argument(constant_data(value, dtype)), dtype))
                + "[0]"
        })
    }

    /// Copies conditions, and sets a word if one of them fails.
    pub fn check(&mut self, holds: Operand, failed: &View, out: Operand) {
        let failed = self.pointer(&Place::of(failed));
        self.map(&[holds], &[out], &format!("if (!x0) signal({failed}, 1);\nconst T y0 = x0;\n"));
    }

    /// The elements of a draw that `(key, counter, index)` name.
    pub fn draw(&mut self, distribution: Distribution, inputs: &[Operand], out: Operand) {
        let value = self.drawn(distribution, "x0, x1, x2");
        self.map_in(Statement::costing(DRAW), inputs, &[out], &format!("const T y0 = {value};\n"));
    }

    /// `keys` is `[.., 2]`, and `out` has `each` elements for each pair.
    pub fn random(
        &mut self,
        distribution: Distribution,
        keys: &Operand,
        each: usize,
        out: Operand,
    ) {
        let (mut statement, last) = (Statement::costing(DRAW), keys.shape().len() - 1);
        self.bind(&mut statement, "keys", keys, Use::ReadAny);
        let pair = position("pair", &keys.layout.only_axes(0..last));
        let counter = keys.layout.strides[last];
        let value = self.drawn(distribution, &format!("key, counter, i % {each}u"));
        let code = format!(
            "const auto pair = i / {each}u;\nconst long long key = keys[{pair}], counter = keys[{pair} + {counter}];\n\
             const T y0 = {value};\n"
        );
        self.map_in(statement, &[], &[out], &code);
    }

    fn drawn(&mut self, distribution: Distribution, arguments: &str) -> String {
        let (function, probability) = draw(distribution);
        let data = constant_data(probability, DType::F64);
        let probability = self.pointer(&Place::new(Location::Argument(data), DType::F64));
        format!("{function}({arguments}, {probability}[0])")
    }
}
