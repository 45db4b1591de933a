//! Choosing the sizes at which to trace a function.

use std::panic::{AssertUnwindSafe, catch_unwind};

use luxel_core::internal::{ExportStyle, TensorInternals};
use luxel_core::{Error, ErrorKind, Result, Tensor, ensure};

use super::{Range, Size};
use crate::Function;
use crate::function::{Named, Traced, tensors, trace};
use crate::onnx::export::decompose::decompose;

/// The traces double with each further name.
const MAX_VARIABLES: usize = 5;

/// Sizes that a model's own axes seldom have, since equal lengths let the compiler drop operations. Any four in a
/// row have both parities.
const UNUSUAL: [i64; 30] = [
    11, 14, 13, 17, 22, 19, 23, 26, 29, 31, 34, 37, 41, 38, 43, 47, 46, 53, 59, 58, 61, 67, 62, 71,
    73, 74, 79, 83, 82, 89,
];

/// For a model that takes only a few sizes.
const SMALL: [i64; 9] = [7, 6, 5, 10, 9, 3, 4, 8, 2];

#[derive(Clone, Debug)]
pub struct DynamicAxis {
    pub input: usize,
    pub axis: usize,
    pub name: String,
}

/// The sizes of the traces. A variable is the length of all the axes that have one name.
#[derive(Clone)]
pub struct Probes {
    pub names: Vec<String>,
    /// Each variable's value at each probe. The grid comes first, with the first variable changing fastest.
    pub points: Vec<Vec<i64>>,
    /// The values that each variable takes in the grid.
    pub grid: Vec<Vec<i64>>,
    pub ranges: Vec<Range>,
}

impl Probes {
    pub fn variable(&self, variable: usize) -> Size {
        self.points.iter().map(|point| point[variable]).collect()
    }

    /// Whether a length depends on a variable.
    pub fn changes_with(&self, len: &Size, variable: usize) -> bool {
        len.at(0) != len.at(self.grid[..variable].iter().map(Vec::len).product())
    }

    /// Such as `batch = 11 and length = 22`.
    pub fn describe(&self, probe: usize) -> String {
        self.describe_point(&self.points[probe])
    }

    pub fn describe_point(&self, point: &[i64]) -> String {
        describe(&self.names, point)
    }

    /// The last probe, with one variable at a time made so much more than its least.
    pub fn small_points(&self, excesses: &[i64]) -> Vec<Vec<i64>> {
        let mut points = Vec::new();
        for (variable, range) in self.ranges.iter().enumerate() {
            for size in excesses
                .iter()
                .map(|excess| range.least + excess)
                .filter(|&size| size <= range.most)
            {
                let mut point = self.points[self.points.len() - 1].clone();
                point[variable] = size;
                points.push(point);
            }
        }
        points
    }

    /// The error for something that the file cannot follow from one size to another.
    pub fn refusal(&self, what: &str) -> Error {
        let names = self.names.join(" and ");
        Error::new(ErrorKind::Shape, format!("{names} cannot be dynamic: {what}"))
    }
}

fn describe(names: &[String], point: &[i64]) -> String {
    let pairs = names.iter().zip(point).map(|(name, size)| format!("{name} = {size}"));
    Vec::from_iter(pairs).join(" and ")
}

/// Traces a function at any sizes of its dynamic axes.
pub struct Prober<'a> {
    function: &'a Function<'a>,
    inputs: &'a Named,
    axes: &'a [DynamicAxis],
    pub names: Vec<String>,
    /// The sizes of the inputs that the user gave.
    pub example: Vec<i64>,
}

impl<'a> Prober<'a> {
    pub fn new(function: &'a Function, inputs: &'a Named, axes: &'a [DynamicAxis]) -> Result<Self> {
        let (mut names, mut example) = (Vec::new(), Vec::new());
        for DynamicAxis { input, axis, name } in axes {
            let (input, like) = &inputs[*input];
            let len = like.shape()[*axis] as i64;
            if !names.contains(name) {
                names.push(name.clone());
                example.push(len);
            }
            let other =
                names.iter().zip(&example).find(|&(other, &first)| other == name && first != len);
            if let Some((_, first)) = other {
                let message = format!(
                    "the axes named {name} must have one length, but axis {axis} of {input} has {len} and another has {first}"
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
        }
        let count = names.len();
        ensure!(
            count <= MAX_VARIABLES,
            Config,
            "dynamic axes may have at most {MAX_VARIABLES} names, got {count}"
        );
        Ok(Self { function, inputs, axes, names, example })
    }

    /// Zeros for the inputs, at these values of the variables.
    pub fn inputs_at(&self, point: &[i64]) -> Vec<Tensor> {
        let mut specs: Vec<_> = self.inputs.iter().map(|(_, x)| x.spec().owned()).collect();
        for (name, &len) in self.names.iter().zip(point) {
            for axis in self.axes.iter().filter(|axis| axis.name == *name) {
                specs[axis.input].shape[axis.axis] = len as usize;
            }
        }
        specs.iter().map(Tensor::like).collect()
    }

    /// The graph's inputs are the function's, and then its weights.
    pub fn trace(&self, point: &[i64]) -> Result<Traced> {
        let like = [self.inputs_at(point), tensors(&self.function.weights)].concat();
        let call = |all: &[Tensor]| {
            let (inputs, weights) = all.split_at(self.inputs.len());
            self.function.call_with(inputs, weights)
        };
        let is_for_any_size = !self.names.is_empty();
        ExportStyle { keeps_names: true, batches_loops: true, is_for_any_size }
            .apply(|| trace(call, &like, Some(decompose)))
    }

    /// Like `trace`, at sizes that the user did not choose. Tensor arithmetic panics at those that do not fit.
    pub fn try_trace(&self, point: &[i64]) -> Result<Traced> {
        let traced = catch_unwind(AssertUnwindSafe(|| self.trace(point))).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map_or("it panics", String::as_str);
            Err(Error::new(ErrorKind::Shape, message))
        });
        traced.map_err(|error| error.during(format_args!("at {}", describe(&self.names, point))))
    }

    /// Each attempt gets other sizes.
    pub fn probes(&self, ranges: &[Range], attempt: usize) -> Probes {
        let count = self.names.len();
        // A third node lets a number be a square, but would take too many traces for many variables.
        let nodes = if count <= 2 { 3 } else { 2 };
        let mut unusual = UNUSUAL;
        unusual.rotate_left(attempt * 9 % UNUSUAL.len());
        let mut small = SMALL;
        small.rotate_left(attempt % SMALL.len());
        let mut unused = [&unusual[..], &small].concat();

        let mut grid = vec![Vec::new(); count];
        let mut tightest_first = Vec::from_iter(0..count);
        tightest_first.sort_by_key(|&variable| ranges[variable].most - ranges[variable].least);
        for variable in tightest_first {
            let Range { least, most, .. } = ranges[variable];
            for _ in 0..=nodes {
                // If none is left, the trace at a size beyond the limit says why.
                let next = unused.iter().position(|&size| size + least - 1 < most);
                grid[variable].push(unused.remove(next.unwrap_or(0)) + least - 1);
            }
        }
        let check: Vec<_> = grid.iter_mut().filter_map(Vec::pop).collect();

        let mut points = vec![Vec::new()];
        for nodes in &grid {
            let with = |&size| points.iter().map(move |point| [&point[..], &[size]].concat());
            points = nodes.iter().flat_map(with).collect();
        }
        for (variable, range) in ranges.iter().enumerate() {
            let mut large = check.clone();
            large[variable] = (range.most - attempt as i64).max(check[variable]);
            points.push(large);
        }
        if count > 0 {
            points.push(check);
        }
        Probes { names: self.names.clone(), points, grid, ranges: ranges.to_vec() }
    }
}
