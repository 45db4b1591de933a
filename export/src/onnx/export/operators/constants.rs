//! Constants, and formulas for those that change with the dynamic axes.
//!
//! A trace computes at once whatever does not depend on the inputs' values, such as `arange(n)` or a causal mask.
//! So these are recognised by their elements at every probe.

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Tensor};

use crate::diagonals::runs_of_diagonals;
use crate::onnx::export::graph::Span;
use crate::onnx::export::sizes::{Formula, PowerLaw, Size};
use crate::onnx::export::writer::{Value, Writer};

/// One number, without axes.
pub fn number<'w>(writer: &'w Writer, at_probes: &[f64], dtype: DType) -> Value<'w> {
    let times_factor = |y: Value<'w>, (variable, (offset, exponent)): (usize, (f64, f64))| {
        let base = writer.size(&writer.probes.variable(variable)).cast(DType::F64) + offset;
        if exponent == 0.0 { y } else { y * base.binary("Pow", exponent) }
    };
    match Formula::fit(at_probes, dtype, &writer.probes) {
        Some(Formula::Fixed(value)) => writer.number(value, dtype),
        Some(Formula::Whole(size, _)) => writer.size(&size).cast(dtype),
        Some(Formula::Power(PowerLaw { coefficient, factors })) => {
            let coefficient = writer.number(coefficient, DType::F64);
            factors.into_iter().enumerate().fold(coefficient, times_factor).cast(dtype)
        }
        None => {
            let samples = writer.samples(|probe| at_probes[probe]);
            writer.unknown(
                format!("a number follows no simple formula: {samples}"),
                dtype,
                Vec::new(),
            )
        }
    }
}

/// A value that broadcasts to the constant.
pub fn tensor<'w>(writer: &'w Writer, at_probes: &[Tensor]) -> Value<'w> {
    let samples = Samples::new(writer, at_probes.to_vec());
    samples.formula().unwrap_or_else(|| {
        let shapes = writer.samples(|probe| at_probes[probe].spec().to_string());
        let why = format!("a constant's elements follow no simple pattern: it is {shapes}");
        writer.unknown(why, at_probes[0].dtype(), samples.shape)
    })
}

/// A constant at each probe.
struct Samples<'w> {
    writer: &'w Writer,
    all: Vec<Tensor>,
    shape: Vec<Size>,
}

fn is_same(a: &Tensor, b: &Tensor) -> bool {
    let are_bits_equal = |a: &Tensor, b: &Tensor| {
        let (a, b) = (a.contiguous().ok()?, b.contiguous().ok()?);
        Some(a.array().ok()?.has_same_bits(b.array().ok()?))
    };
    a.spec() == b.spec() && are_bits_equal(a, b) == Some(true)
}

/// The element with this index on one axis, and 0 on the others.
fn element(x: &Tensor, axis: Option<usize>, index: usize) -> f64 {
    let at = |x: Tensor, other| x.at(0, if Some(other) == axis { index } else { 0 });
    (0..x.rank()).fold(x.clone(), at).item().unwrap_or(f64::NAN)
}

impl<'w> Samples<'w> {
    fn new(writer: &'w Writer, all: Vec<Tensor>) -> Self {
        let len = |axis| all.iter().map(|x| x.shape()[axis] as i64).collect();
        Self { writer, shape: (0..all[0].rank()).map(len).collect(), all }
    }

    fn map(&self, f: impl Fn(usize, &Tensor) -> Tensor) -> Self {
        Self::new(self.writer, self.all.iter().enumerate().map(|(probe, x)| f(probe, x)).collect())
    }

    /// Whether this gives the constant at every probe, up to a broadcast.
    fn is(&self, expected: impl Fn(usize, &Tensor) -> Tensor) -> bool {
        let mut all = self.all.iter().enumerate();
        all.all(|(probe, x)| {
            is_same(x, &expected(probe, x).cast(x.dtype()).broadcast_to(x.shape()))
        })
    }

    fn varying_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.shape.len()).filter(|&axis| self.shape[axis].fixed().is_none())
    }

    /// The result has the constant's rank, and a length of one where it repeats.
    fn formula(&self) -> Option<Value<'w>> {
        if self.all.iter().all(|x| is_same(x, &self.all[0])) {
            return Some(self.writer.constant(&self.all[0]));
        }
        let repeats =
            |&axis: &usize| self.shape[axis] != Size::ONE && self.is(|_, x| x.slice(axis, ..1));
        if let Some(axis) = (0..self.shape.len()).find(repeats) {
            return self.map(|_, x| x.slice(axis, ..1)).formula();
        }
        let found = self.single().or_else(|| self.ramp()).or_else(|| self.band());
        Some(
            found
                .or_else(|| self.unflattened())
                .or_else(|| self.prefix())?
                .with_rank(self.shape.len()),
        )
    }

    fn single(&self) -> Option<Value<'w>> {
        let (values, dtype) =
            (Vec::from_iter(self.all.iter().map(|x| element(x, None, 0))), self.all[0].dtype());
        let is_exact = dtype.is_float() || Size::of_floats(values.iter().copied()).is_some();
        (is_exact && self.all.iter().all(|x| x.len() == 1))
            .then(|| number(self.writer, &values, dtype))
    }

    /// Whole numbers that change evenly along each axis.
    fn ramp(&self) -> Option<Value<'w>> {
        let (writer, rank) = (self.writer, self.shape.len());
        let at = |axis, index| Size::of_floats(self.all.iter().map(|x| element(x, axis, index)));
        let first = at(None, 0)?;
        let mut slopes = Vec::new();
        for axis in (0..rank).filter(|&axis| self.shape[axis] != Size::ONE) {
            self.all.iter().all(|x| x.shape()[axis] > 1).then_some(())?;
            slopes.push((axis, &at(Some(axis), 1)? - &first));
        }
        let expected = |probe, x: &Tensor| {
            let term = |(axis, slope): &(usize, Size)| {
                Tensor::arange(x.shape()[*axis]).along(*axis, rank) * Tensor::from(slope.at(probe))
            };
            slopes.iter().map(term).fold(Tensor::from(first.at(probe)), |a, b| a + b)
        };
        let term = |(axis, slope): &(usize, Size)| {
            let indices = writer.range(&self.shape[*axis]).along(*axis, rank);
            if *slope == Size::ONE { indices } else { indices * writer.size(slope) }
        };
        let terms =
            slopes.iter().map(term).chain((first != Size::ZERO).then(|| writer.size(&first)));
        let dtype = self.all[0].dtype();
        (dtype != DType::Bool && self.is(expected))
            .then(|| terms.reduce(|a, b| a + b))?
            .map(|y| y.cast(dtype))
    }

    /// A matrix of a few runs of diagonals, such as a causal mask or a sliding window's.
    fn band(&self) -> Option<Value<'w>> {
        let (writer, rank, largest) = (self.writer, self.shape.len(), self.largest());
        let long = Vec::from_iter((0..rank).filter(|&axis| self.shape[axis] != Size::ONE));
        let [rows, columns] = long[..] else { return None };
        let values = largest.cast(DType::F64).to_vec().ok()?;
        let runs = runs_of_diagonals(&values, largest.shape()[columns])?;
        let part = |value: f64| Tensor::full([], value, largest.dtype());
        let expected = |_, x: &Tensor| {
            let [i, j] =
                [rows, columns].map(|axis| Tensor::arange(x.shape()[axis]).along(axis, rank));
            let from = |lower, &(first, value): &(i64, f64)| {
                j.less(&i + first as f64).select(lower, part(value))
            };
            runs[1..].iter().fold(part(runs[0].1), from)
        };
        self.is(expected).then(|| {
            let [i, j] =
                [rows, columns].map(|axis| writer.range(&self.shape[axis]).along(axis, rank));
            let from = |lower, &(first, value): &(i64, f64)| {
                (j - i).less(writer.integer(first)).select(lower, writer.constant(&part(value)))
            };
            runs[1..].iter().fold(writer.constant(&part(runs[0].1)), from)
        })
    }

    fn largest(&self) -> &Tensor {
        self.all.iter().max_by_key(|x| x.len()).expect("there is a probe")
    }

    /// A pattern in which an axis is two that were merged, one of them dynamic.
    fn unflattened(&self) -> Option<Value<'w>> {
        let probes = &self.writer.probes;
        let with_split = |axis: usize, pair: [Size; 2]| {
            let mut shape = self.shape.clone();
            shape.splice(axis..=axis, pair);
            let split = self.map(|probe, x| {
                x.reshape(Vec::from_iter(shape.iter().map(|len| len.at(probe) as usize)))
            });
            Some(split.formula()?.expand(&shape).reshape(&self.shape))
        };
        self.varying_axes().find_map(|axis| {
            (0..probes.names.len()).map(|variable| probes.variable(variable)).find_map(|len| {
                let rest = self.shape[axis].divided_by(&len).filter(|rest| *rest != Size::ONE)?;
                with_split(axis, [len.clone(), rest.clone()])
                    .or_else(|| with_split(axis, [rest, len]))
            })
        })
    }

    /// The beginning of one table, such as that of rotary angles. It ends at the largest probe.
    fn prefix(&self) -> Option<Value<'w>> {
        let (table, probes) = (self.largest(), &self.writer.probes);
        let follows =
            |&variable: &usize| self.shape.iter().any(|len| probes.changes_with(len, variable));
        let variables = Vec::from_iter((0..probes.names.len()).filter(follows));
        variables.iter().all(|&variable| probes.ranges[variable].may_have_tables).then_some(())?;
        let fits = |x: &Tensor| x.shape().iter().zip(table.shape()).all(|(len, most)| len <= most);
        let cut = |_, x: &Tensor| {
            self.varying_axes().fold(table.clone(), |y, axis| y.slice(axis, ..x.shape()[axis]))
        };
        (self.all.iter().all(fits) && self.is(cut)).then(|| {
            self.writer.tabled.borrow_mut().extend(variables);
            let region = Vec::from_iter(self.shape.iter().cloned().map(Span::whole));
            // The check's message says why a longer input fails, which a slice's would not.
            let check = self.writer.check_ranges();
            check.into_iter().fold(self.writer.constant(table), Value::after).slice(&region)
        })
    }
}
