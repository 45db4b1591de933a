//! The steps from a function to a written graph that is right at every size in its ranges.

use luxel_core::{Result, ensure};
use rustc_hash::FxHashSet;

use super::any_size::for_any_size;
use super::graph::Graph;
use super::merge::merge;
use super::operators::write_graph;
use super::sizes::{Prober, Probes, Range, Size};
use super::trial::try_at_small_sizes;
use super::writer::{Value, Writer, Written};
use crate::Function;
use crate::function::{Named, Traced};

/// How many sets of probes are tried, since a size that equals one of the model's own can spoil a set.
const ATTEMPTS: usize = 4;

/// The user's bounds on a variable.
#[derive(Clone, Debug)]
pub struct Lengths {
    pub name: String,
    pub least: i64,
    pub most: Option<i64>,
}

pub struct Conversion<'a> {
    function: &'a Function<'a>,
    prober: &'a Prober<'a>,
    inputs: Named,
    /// The trace at the user's own sizes.
    example: Traced,
    max_opset: i64,
}

impl<'a> Conversion<'a> {
    pub fn new(function: &'a Function, prober: &'a Prober, max_opset: i64) -> Result<Self> {
        let (inputs, example) = (function.inputs()?, prober.trace(&prober.example)?);
        check_names(&inputs, &example.outputs)?;
        Ok(Self { function, prober, inputs, example, max_opset })
    }

    pub fn run(&self, lengths: &[Lengths]) -> Result<Written> {
        let (prober, first) = (self.prober, self.first_ranges(lengths)?);
        if first.is_empty() {
            let probes = prober.probes(&[], 0);
            return self.write(
                &merge(std::slice::from_ref(&self.example), &probes, self.max_opset)?,
                &probes,
            );
        }
        // A stored table is as long as the largest probe, so a range grows only once it is known to need none.
        let (mut written, mut probes) = self.within(&first)?;
        let extend = |(variable, &range): (usize, &Range)| {
            let is_final = range.is_final || written.tabled.contains(&variable);
            if is_final { range } else { prober.extended_range(variable, &probes) }
        };
        let extended = Vec::from_iter(first.iter().enumerate().map(extend));
        if extended != first {
            drop(written);
            (written, probes) = self.within(&extended).map_err(|error| {
                error
                    .during("the function changes at a great length, which `lengths` can leave out")
            })?;
        }
        try_at_small_sizes(self.function, prober, &probes, &written)?;
        Ok(written)
    }

    fn first_ranges(&self, lengths: &[Lengths]) -> Result<Vec<Range>> {
        let Prober { names, example, .. } = self.prober;
        for Lengths { name, .. } in lengths {
            ensure!(
                names.contains(name),
                Config,
                "`lengths` names {name:?}, but the dynamic axes are {names:?}"
            );
        }
        let range = |(variable, name): (usize, &String)| {
            let own = lengths.iter().rfind(|lengths| lengths.name == *name);
            let ((least, most), len) =
                (own.map_or((1, None), |own| (own.least, own.most)), example[variable]);
            let is_within = (least..=most.unwrap_or(i64::MAX)).contains(&len.max(1));
            ensure!(
                is_within,
                Config,
                "the example has {name} = {len}, which is outside its `lengths`"
            );
            Ok(self.prober.first_range(variable, least, most))
        };
        names.iter().enumerate().map(range).collect()
    }

    fn within(&self, ranges: &[Range]) -> Result<(Written, Probes)> {
        let prober = self.prober;
        let attempt = |attempt: usize| {
            let probes = prober.probes(ranges, attempt);
            // A real difference may have spoilt the earlier probes, so their sizes are still checked.
            let earlier = (0..attempt).flat_map(|earlier| prober.probes(ranges, earlier).points);
            let others = probes
                .small_points(&[0, 1, 2])
                .into_iter()
                .chain([prober.example.clone()])
                .chain(earlier);
            let graph = for_any_size(prober, &probes, others, self.max_opset)?;
            Ok((self.write(&graph, &probes)?, probes))
        };
        let attempts =
            if ranges.iter().all(|range| range.most > range.least) { ATTEMPTS } else { 1 };
        attempt(0).or_else(|error| (1..attempts).find_map(|index| attempt(index).ok()).ok_or(error))
    }

    fn write(&self, graph: &Graph, probes: &Probes) -> Result<Written> {
        let (inputs, outputs) = (&self.inputs, &self.example.outputs);
        let writer =
            Writer::new(probes, inputs.iter().chain(outputs).map(|(name, _)| name.clone()));
        let at_probes: Vec<_> =
            probes.points.iter().map(|point| self.prober.inputs_at(point)).collect();
        let mut arguments = Vec::new();
        for (index, (name, like)) in inputs.iter().enumerate() {
            let len =
                |axis| Size::from_iter(at_probes.iter().map(|all| all[index].shape()[axis] as i64));
            arguments.push(writer.input(name, like.dtype(), (0..like.rank()).map(len).collect()));
        }
        // The inputs wait for the check so that its message comes first, and the outputs so that it always runs.
        let check = writer.check_ranges();
        let checked = |x| check.into_iter().fold(x, Value::after);
        let weights = self.function.weights.iter().map(|(name, x)| writer.weight(name, x));
        let arguments = Vec::from_iter(arguments.into_iter().map(checked).chain(weights));
        let results = write_graph(&writer, graph, &arguments)?.into_iter().map(checked);
        writer.finish(&Vec::from_iter(outputs.iter().map(|(name, _)| &name[..]).zip(results)))
    }
}

fn check_names(inputs: &Named, outputs: &Named) -> Result<()> {
    ensure!(
        !outputs.is_empty(),
        Structure,
        "an ONNX file needs an output, but the function gives no tensor"
    );
    let mut seen = FxHashSet::default();
    for (name, _) in inputs.iter().chain(outputs) {
        ensure!(!name.is_empty(), Config, "an input or an output has an empty name");
        ensure!(
            seen.insert(name),
            Config,
            "{name:?} names more than one input or output; use `input_names` or `output_names`"
        );
    }
    Ok(())
}
