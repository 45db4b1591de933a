//! Numbers as values: constants, and what the file computes from its inputs' shapes.

use luxel_core::{DType, Tensor};

use super::{Source, Value, Writer};
use crate::onnx::export::sizes::{Polynomial, Size};

impl Writer {
    /// A constant without axes.
    pub fn number(&self, value: f64, dtype: DType) -> Value<'_> {
        self.constant(&Tensor::full([], value, dtype))
    }

    pub fn integer(&self, value: i64) -> Value<'_> {
        self.constant(&Tensor::from(value))
    }

    pub fn zeros(&self, dtype: DType, shape: &[Size]) -> Value<'_> {
        self.number(0.0, dtype).expand(shape)
    }

    pub fn axes(&self, axes: &[usize]) -> Value<'_> {
        self.sizes(&Vec::from_iter(axes.iter().map(|&axis| axis.into())))
    }

    /// 0, 1 and so on, as integers.
    pub fn range(&self, len: &Size) -> Value<'_> {
        let inputs = [self.integer(0), self.size(len), self.integer(1)];
        self.outside_loops(|| self.node("Range", &inputs).shaped(vec![len.clone()]))
    }

    /// An integer without axes.
    pub fn size(&self, size: &Size) -> Value<'_> {
        match size.fixed() {
            Some(value) => self.integer(value),
            None => self.outside_loops(|| self.computed(size).reshape(&[])),
        }
    }

    /// A vector of integers.
    pub fn sizes(&self, sizes: &[Size]) -> Value<'_> {
        let part = |run: &[Size]| match run.iter().map(Size::fixed).collect::<Option<Vec<_>>>() {
            Some(values) => self.constant(&Tensor::from(values)),
            None => self.computed(&run[0]),
        };
        if sizes.is_empty() {
            return part(sizes);
        }
        let runs = sizes.chunk_by(|a, b| a.fixed().and(b.fixed()).is_some());
        self.outside_loops(|| self.concat(&Vec::from_iter(runs.map(part)), 0))
    }

    /// Whether a length stays above zero if the dynamic axes do.
    pub fn is_never_zero(&self, len: &Size) -> bool {
        let ones = vec![1; self.probes.names.len()];
        Polynomial::fit(len, &self.probes).is_none_or(|len| len.at(&ones) > 0)
    }

    /// A vector of one integer.
    fn computed(&self, size: &Size) -> Value<'_> {
        let Some(Polynomial(terms)) = Polynomial::fit(size, &self.probes) else {
            let samples = self.samples(|probe| size.at(probe));
            let why = format!(
                "{} needs a length that is no polynomial: {samples}",
                self.operation.borrow()
            );
            return self.unknown(why, DType::I64, vec![Size::ONE]);
        };
        let term = |(factor, variables): (i64, Vec<usize>)| {
            let factor = (factor != 1 || variables.is_empty()).then(|| self.integer(factor));
            let factors = variables.into_iter().map(|variable| self.variable(variable));
            factors.chain(factor).reduce(|a, b| a * b)
        };
        terms
            .into_iter()
            .filter_map(term)
            .reduce(|a, b| a + b)
            .expect("a size that varies has a term")
    }

    /// The length of the first axis that has this variable's name.
    fn variable(&self, variable: usize) -> Value<'_> {
        let len = self.probes.variable(variable);
        let found = self.entries.borrow().iter().enumerate().find_map(|(index, entry)| {
            let axis = entry.shape.iter().position(|other| *other == len)?;
            matches!(entry.source, Source::Input).then_some((index, axis))
        });
        let (input, axis) = found.expect("a variable is the length of an input's axis");
        let shape =
            self.node("Shape", &[self.value(input)]).int("start", axis).int("end", axis + 1);
        shape.gives(DType::I64, vec![Size::ONE])
    }

    /// A number's values at a few probes, for an error.
    pub fn samples<T: std::fmt::Display>(&self, at: impl Fn(usize) -> T) -> String {
        let probes = [0, 1, self.probes.points.len() - 2];
        probes.map(|probe| format!("{} at {}", at(probe), self.probes.describe(probe))).join(", ")
    }

    /// Writes into the main graph, whose values every body can read.
    fn outside_loops<T>(&self, write: impl FnOnce() -> T) -> T {
        let bodies = self.scopes.borrow_mut().split_off(1);
        let result = write();
        self.scopes.borrow_mut().extend(bodies);
        result
    }
}
