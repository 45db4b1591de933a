//! The options of an ONNX export, and the steps from a function to its file.

use std::path::Path;

use luxel_core::{Error, ErrorKind, Result, ensure};
use luxel_io::internal::{naming, replace};
use prost::Message;
use rustc_hash::FxHashSet;

use super::any_size::for_any_size;
use super::graph::Graph;
use super::merge::merge;
use super::operators::write_graph;
use super::sizes::{DynamicAxis, Prober, Probes, Size};
use super::storage;
use super::writer::{BASE_OPSET, Writer, Written};
use crate::Function;
use crate::function::Named;
use crate::onnx::proto;

/// A protobuf message must be smaller than 2 GiB.
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

/// How many sets of probes are tried, since a size that equals one of the model's own can spoil a set.
const ATTEMPTS: usize = 4;

/// A function or a model, to be written as an ONNX file.
///
/// A model's parameters keep their paths as names. The opset is 18, or the lowest that has all the named
/// operators in use. The manual's page on ONNX export gives the limits.
///
/// ```
/// use luxel_core::{DType, Layer, Rng, Tensor};
/// use luxel_export::{Function, OnnxFile};
/// use luxel_layers::{Activation, mlp};
///
/// let model = mlp([2, 16, 1], Activation::Tanh);
/// let (ps, st) = model.setup(&mut Rng::new(0));
/// let function = Function::of_model(&model, &ps, &st, &Tensor::zeros([1, 2], DType::F32));
/// let bytes = OnnxFile::new(function).dynamic_batch().to_bytes()?;
/// # assert!(bytes.len() > 4 * 65);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct OnnxFile<'a> {
    function: Function<'a>,
    has_dynamic_batch: bool,
    /// The input's name, the axis and the axis's name.
    dynamic_axes: Vec<(String, usize, String)>,
    max_opset: i64,
    has_external_data: bool,
}

impl<'a> OnnxFile<'a> {
    /// A file whose inputs have exactly the function's shapes.
    pub fn new(function: Function<'a>) -> Self {
        Self {
            function,
            has_dynamic_batch: false,
            dynamic_axes: Vec::new(),
            max_opset: i64::MAX,
            has_external_data: false,
        }
    }

    /// Lets the first axis of every input that has axes take any length, and names it `batch`.
    #[must_use]
    pub fn dynamic_batch(self) -> Self {
        Self { has_dynamic_batch: true, ..self }
    }

    /// Lets an axis of the input with this name take any length. Axes with one `name` have one length.
    #[must_use]
    pub fn dynamic_axis(
        mut self,
        input: impl Into<String>,
        axis: usize,
        name: impl Into<String>,
    ) -> Self {
        self.dynamic_axes.push((input.into(), axis, name.into()));
        self
    }

    /// Composes the operators that are newer than this opset, which is at least 18, of older ones.
    #[must_use]
    pub fn max_opset(self, version: u32) -> Self {
        Self { max_opset: version.into(), ..self }
    }

    /// Has [`save`](Self::save) put the weights in a second file even if they would fit in the first.
    #[must_use]
    pub fn external_data(self) -> Self {
        Self { has_external_data: true, ..self }
    }

    /// The file's contents, with the weights in them.
    ///
    /// # Errors
    ///
    /// Those of the function, an operation that ONNX cannot express, a name that is empty or given twice, an axis
    /// that cannot be dynamic, and weights of more than 2 GiB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let written = self.write()?;
        ensure!(
            fits_in_one_file(&written),
            Config,
            "an ONNX file holds at most 2 GiB; use `save`, which puts the weights in a second file"
        );
        in_one_file(written)
    }

    /// Writes the file, and replaces an old one only when the new one is whole. Weights of more than 2 GiB go to
    /// a second file, whose name has `.data` added.
    ///
    /// # Errors
    ///
    /// Those of [`to_bytes`](Self::to_bytes) but for the size, and a file that cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, written) = (path.as_ref(), self.write()?);
        let bytes = if self.has_external_data || !fits_in_one_file(&written) {
            beside_its_data(written, path)?
        } else {
            in_one_file(written)?
        };
        naming(path, || replace(path, |file| Ok(file.write_all(&bytes)?)))
    }

    fn write(&self) -> Result<Written> {
        let max_opset = self.max_opset;
        ensure!(
            max_opset >= BASE_OPSET,
            Config,
            "the opset must be at least {BASE_OPSET}, got {max_opset}"
        );
        let inputs = self.function.inputs()?;
        let axes = self.axes(&inputs)?;
        let prober = Prober::new(&self.function, &inputs, &axes)?;
        let example = prober.trace(&prober.example)?;
        check_names(&inputs, &example.outputs)?;
        if axes.is_empty() {
            let (traces, probes) = ([example], prober.probes(&[], 0));
            let graph = merge(&traces, &probes, max_opset)?;
            return self.write_graph(&graph, &traces[0].outputs, &prober, &probes);
        }
        let limits = prober.limits();
        let attempt = |attempt: usize| {
            let probes = prober.probes(&limits, attempt);
            // A real difference may have spoilt the earlier probes, so their sizes are still checked.
            let earlier = (0..attempt).flat_map(|earlier| prober.probes(&limits, earlier).points);
            let others =
                probes.small_points().into_iter().chain([prober.example.clone()]).chain(earlier);
            let graph = for_any_size(&prober, &probes, others, max_opset)?;
            self.write_graph(&graph, &example.outputs, &prober, &probes)
        };
        attempt(0).or_else(|error| (1..ATTEMPTS).find_map(|index| attempt(index).ok()).ok_or(error))
    }

    fn write_graph(
        &self,
        graph: &Graph,
        outputs: &Named,
        prober: &Prober,
        probes: &Probes,
    ) -> Result<Written> {
        let inputs = self.function.inputs()?;
        let writer =
            Writer::new(probes, inputs.iter().chain(outputs).map(|(name, _)| name.clone()));
        let at_probes: Vec<_> = probes.points.iter().map(|point| prober.inputs_at(point)).collect();
        let mut arguments = Vec::new();
        for (index, (name, like)) in inputs.iter().enumerate() {
            let len =
                |axis| Size::from_iter(at_probes.iter().map(|all| all[index].shape()[axis] as i64));
            arguments.push(writer.input(name, like.dtype(), (0..like.rank()).map(len).collect()));
        }
        arguments.extend(self.function.weights.iter().map(|(name, x)| writer.weight(name, x)));
        let results = write_graph(&writer, graph, &arguments)?;
        writer.finish(&Vec::from_iter(outputs.iter().map(|(name, _)| &name[..]).zip(results)))
    }

    /// A named axis takes the place of the batch.
    fn axes(&self, inputs: &Named) -> Result<Vec<DynamicAxis>> {
        let with_axes = inputs.iter().filter(|(_, x)| self.has_dynamic_batch && x.rank() > 0);
        let batches = with_axes.map(|(input, _)| (input.clone(), 0, "batch".to_owned()));
        let mut axes = Vec::<DynamicAxis>::new();
        for (wanted, axis, name) in batches.chain(self.dynamic_axes.iter().cloned()) {
            let Some(input) = inputs.iter().position(|(other, _)| *other == wanted) else {
                let names = Vec::from_iter(inputs.iter().map(|(name, _)| name));
                let message = format!("there is no input {wanted:?}; the inputs are {names:?}");
                return Err(Error::new(ErrorKind::Config, message));
            };
            let shape = inputs[input].1.shape();
            ensure!(
                axis < shape.len(),
                Shape,
                "the input {wanted} of shape {shape:?} has no axis {axis}"
            );
            ensure!(
                !name.is_empty(),
                Config,
                "axis {axis} of {wanted} needs a name that is not empty"
            );
            axes.retain(|other| (other.input, other.axis) != (input, axis));
            axes.push(DynamicAxis { input, axis, name });
        }
        Ok(axes)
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

fn fits_in_one_file(written: &Written) -> bool {
    // A tensor's shape and tags take less than this.
    const HEADER_BYTES: usize = 256;
    let tensors = written.constants.iter();
    let bytes =
        tensors.map(|(name, x)| storage::byte_count(x).saturating_add(name.len() + HEADER_BYTES));
    bytes.fold(written.graph.encoded_len() + HEADER_BYTES, usize::saturating_add)
        <= MAX_MESSAGE_BYTES
}

fn in_one_file(written: Written) -> Result<Vec<u8>> {
    let tensors = written.constants.iter().map(|(name, x)| storage::embedded(name, x));
    let initializer = tensors.collect::<Result<_>>()?;
    Ok(encoded(written, initializer))
}

/// Writes the data's file, and gives the contents of the model's.
fn beside_its_data(written: Written, path: &Path) -> Result<Vec<u8>> {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else {
        let message = format!("{}: external data needs a file name in UTF-8", path.display());
        return Err(Error::new(ErrorKind::Config, message));
    };
    let (location, mut initializer) = (format!("{name}.data"), Vec::new());
    let data = path.with_file_name(&location);
    naming(&data, || {
        replace(&data, |file| {
            initializer = storage::external(&written.constants, &location, file)?;
            Ok(())
        })
    })?;
    Ok(encoded(written, initializer))
}

fn encoded(Written { graph, opset, .. }: Written, initializer: Vec<proto::Tensor>) -> Vec<u8> {
    // These came out with the opsets.
    let ir_version = match opset {
        ..=18 => 8,
        19..=20 => 9,
        21..=22 => 10,
        23.. => 11,
    };
    let model = proto::Model {
        ir_version,
        producer_name: "luxel".to_owned(),
        producer_version: env!("CARGO_PKG_VERSION").to_owned(),
        graph: Some(proto::Graph { initializer, ..graph }),
        opset_import: vec![proto::OperatorSet { domain: String::new(), version: opset }],
    };
    model.encode_to_vec()
}
