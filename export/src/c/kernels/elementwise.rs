//! Kernels that work on each element by itself, on views of any layout.

use luxel_core::internal::{Binary, Formula, Primitive, Step, Write};

use super::scalars::{binary, cast, comparison, select, statements, unary};
use crate::c::routine::{Kernel, Routine};
use crate::c::view::{View, nest};

impl Routine<'_> {
    /// Loops over views of one shape. `body` gets an element of each input, and then of each output.
    fn map(
        &mut self,
        label: &'static str,
        inputs: &[View],
        outputs: &[View],
        body: impl FnOnce(&[String], &[String]) -> String,
    ) {
        if outputs[0].layout.is_empty() {
            return;
        }
        let names =
            |letter: char, count: usize| (0..count).map(move |index| format!("{letter}{index}"));
        let names: Vec<_> = names('x', inputs.len()).chain(names('y', outputs.len())).collect();
        let layouts: Vec<_> =
            inputs.iter().chain(outputs).map(|view| view.layout.clone()).collect();
        let code = nest("i", &layouts, |indices| {
            let elements: Vec<_> =
                names.iter().zip(indices).map(|(name, at)| format!("{name}[{at}]")).collect();
            body(&elements[..inputs.len()], &elements[inputs.len()..])
        });
        let kernel = names
            .iter()
            .zip(inputs)
            .fold(Kernel::new(label), |kernel, (name, x)| kernel.reads(name, x));
        let written = names[inputs.len()..].iter().zip(outputs);
        self.call(
            written.fold(kernel, |kernel, (name, y)| kernel.writes(name, y)),
            outputs[0].scalar(),
            &code,
        );
    }

    pub fn formula(&mut self, formula: &Formula, inputs: &[View], outputs: &[View]) {
        self.map("formula", inputs, outputs, |x, y| {
            let (code, results) = statements(formula, outputs[0].scalar(), x);
            y.iter().zip(results).fold(code, |code, (y, result)| format!("{code}{y} = {result};\n"))
        });
    }

    /// Adds a bias to a product, and applies an activation, in place.
    pub fn epilogue(&mut self, activation: &Formula, bias: Option<View>, y: &View) {
        if bias.is_none() && matches!(activation.steps(), [Step::Input(_), Step::Copy(_)]) {
            return;
        }
        self.map("activation", bias.as_slice(), std::slice::from_ref(y), |bias, elements| {
            let sum = [&elements[..1], bias].concat().join(" + ");
            let (code, results) = statements(activation, y.scalar(), &[sum]);
            format!("{code}{} = {};\n", elements[0], results[0])
        });
    }

    pub fn elementwise(&mut self, primitive: &Primitive, inputs: &[View], y: &View) {
        let from = inputs[0].scalar();
        self.map("elementwise", inputs, std::slice::from_ref(y), |x, elements| {
            let value = match *primitive {
                Primitive::Unary(op) => unary(op, from, &x[0]),
                Primitive::Binary(op) => binary(op, from, &x[0], &x[1]),
                Primitive::Compare(op) => comparison(op, &x[0], &x[1]),
                Primitive::Select => select(y.scalar(), &x[0], &x[1], &x[2]),
                _ => cast(from, y.scalar(), &x[0]),
            };
            format!("{} = {value};\n", elements[0])
        });
    }

    /// Copies or adds, and converts if the types differ.
    pub fn copy(&mut self, x: &View, y: &View, write: Write) {
        self.map("copy", std::slice::from_ref(x), std::slice::from_ref(y), |from, to| {
            let value = cast(x.scalar(), y.scalar(), &from[0]);
            match write {
                Write::Replace => format!("{} = {value};\n", to[0]),
                Write::Add => {
                    format!("{} = {};\n", to[0], binary(Binary::Add, y.scalar(), &to[0], &value))
                }
            }
        });
    }

    pub fn zero(&mut self, y: &View) {
        self.map("zero", &[], std::slice::from_ref(y), |_, y| format!("{} = 0;\n", y[0]));
    }

    /// Fails unless every element is true.
    pub fn check(&mut self, holds: &View) {
        let body = nest("i", std::slice::from_ref(&holds.layout), |at| {
            format!("if (!holds[{}]) {{\nreturn ${{LIBRARY}}_CHECK_FAILED;\n}}\n", at[0])
        });
        self.call(Kernel::new("check").reads("holds", holds), holds.scalar(), &body);
    }
}
