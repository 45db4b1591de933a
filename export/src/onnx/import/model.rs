//! The imported model, as a layer.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use luxel_core::internal::{counted, try_vec};
use luxel_core::{
    DType, Description, Device, Error, ErrorKind, Layer, Params, Result, Rng, State, Tensor, Tree,
    ensure,
};
use luxel_io::internal::naming;

use super::build::{Builder, true_inputs};
use super::element::Precision;
use super::external::{Folder, file_len, read_range};
use super::graph::{Frame, Graph};
use super::port::{NamedLengths, OnnxPort};
use super::stabilise::fuse_log_sum_exp;
use super::value::Item;
use super::weights::Weights;
use super::wire;
use crate::Function;

/// A model from an ONNX file. It is an ordinary layer, so it can be differentiated to any order, compiled,
/// mapped, trained and exported.
///
/// - Input and output: the graph's only ones. [`by_name`](Self::by_name) takes and gives any number.
/// - Parameters: the file's weights, under their names, in the generator's precision. Running statistics and
///   PyTorch's buffers are frozen. Integers, scalars and whatever decides a shape stay constants.
/// - No state. The mode is the one that the model was exported in.
///
/// The model computes in the precision of its parameters, or of its inputs if it has none.
///
/// ```no_run
/// use luxel_core::{DType, Layer, Rng, Tensor};
/// use luxel_export::OnnxModel;
///
/// let model = OnnxModel::load("resnet18.onnx")?;
/// let (ps, st) = model.setup(&mut Rng::new(0));
/// let (logits, _) = model.apply(&Tensor::zeros([1, 3, 224, 224], DType::F32), &ps, &st)?;
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone)]
pub struct OnnxModel(Arc<Imported>);

struct Imported {
    inputs: Vec<OnnxPort>,
    outputs: Vec<OnnxPort>,
    dtype: DType,
    weights: Weights,
    graph: Graph,
}

impl OnnxModel {
    /// Reads a file, and any external data in its folder.
    ///
    /// # Errors
    ///
    /// If a file cannot be read, is not valid or goes beyond a limit, or external data lies outside the folder.
    /// If operators, attributes or types are not supported, the error lists them all.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        naming(path, || {
            let len = file_len(path)?;
            wire::check_file_len(len)?;
            Self::import(read_range(path, 0, len as usize)?, Some(Folder::of(path)?))
        })
    }

    /// Reads a file's contents, as from `include_bytes!`.
    ///
    /// # Errors
    ///
    /// Those of [`load`](Self::load), and any external data.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        wire::check_file_len(bytes.len() as u64)?;
        let mut owned = try_vec(bytes.len())?;
        owned.extend_from_slice(bytes);
        Self::import(owned, None)
    }

    fn import(bytes: Vec<u8>, folder: Option<Folder>) -> Result<Self> {
        let mut model = wire::decode(bytes.into())?;
        model.graph.iter_mut().for_each(fuse_log_sum_exp);
        let no_graph = || Error::new(ErrorKind::Format, "not an ONNX model, since it has no graph");
        let stored = model.graph.as_ref().ok_or_else(no_graph)?;
        let mut builder = Builder::new(&model, folder);
        let mut graph = builder.graph(stored)?;
        let mut port = |info| OnnxPort::declared(info, &mut builder.unsupported);
        let inputs: Vec<_> = true_inputs(stored).filter_map(&mut port).collect();
        let outputs: Vec<_> = stored.output.iter().filter_map(&mut port).collect();
        builder.unsupported.check()?;

        let weights = Weights::extract(&mut graph, stored, &builder.dataflow)?;
        let mut declared = inputs.iter().chain(&outputs).map(|port| port.element_type().dtype());
        let dtype =
            weights.dtype().or(declared.find(|dtype| dtype.is_float())).unwrap_or(DType::F32);
        Ok(Self(Arc::new(Imported { inputs, outputs, dtype, weights, graph })))
    }

    /// The graph's inputs, in its order, without those that have an initializer.
    pub fn inputs(&self) -> &[OnnxPort] {
        &self.0.inputs
    }

    /// The graph's outputs, in its order.
    pub fn outputs(&self) -> &[OnnxPort] {
        &self.0.outputs
    }

    /// The file's precision, which is that of its weights, or else of its first input or output of floats.
    ///
    /// With a generator of this precision, every value has the type that the file declares. With one of the other
    /// precision, all floats have that.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The same model, with the same parameters, on maps from the graph's names to tensors.
    pub fn by_name(self) -> OnnxModelByName {
        OnnxModelByName(self)
    }

    /// The model as a function to [export](crate::Function), with these parameters and the file's names. `like`
    /// has a tensor for each of its [`inputs`](Self::inputs), in their order, and the outputs keep theirs.
    pub fn function(&self, ps: &Params, like: &[Tensor]) -> Function<'_> {
        let (weights, ps) = (ps.named_leaves(), ps.clone());
        let apply = move |x: &Vec<Tensor>, weights: &[Tensor]| {
            let outputs = self.run(&Vec::from_iter(x), &ps.with_leaves(weights.iter().cloned()));
            outputs.map_err(|error| error.in_layer(self.label()))
        };
        Function::with_weights(apply, &like.to_vec(), weights)
            .input_names(self.inputs().iter().map(OnnxPort::name))
            .output_names(self.outputs().iter().map(OnnxPort::name))
    }

    fn label(&self) -> String {
        let names = |ports: &[OnnxPort]| {
            Vec::from_iter(ports.iter().map(|port| format!("{:?}", port.name()))).join(", ")
        };
        format!("OnnxModel({} → {})", names(self.inputs()), names(self.outputs()))
    }

    fn run(&self, inputs: &[&Tensor], ps: &Params) -> Result<Vec<Tensor>> {
        let Imported { dtype, weights, graph, .. } = &*self.0;
        let leaves = ps.leaves();
        let arguments = || leaves.iter().chain(inputs.iter().copied());
        let device = arguments().next().map_or(Device::Cpu, Tensor::device);
        for other in arguments().map(Tensor::device) {
            ensure!(
                other == device,
                Device,
                "the inputs and parameters are on both {device} and {other}"
            );
        }
        let precision = match arguments().map(Tensor::dtype).find(|dtype| dtype.is_float()) {
            Some(given) if given != *dtype => Precision::Uniform(given),
            _ => Precision::Declared,
        };
        let mut named = NamedLengths::default();
        let inputs = (self.inputs().iter().zip(inputs))
            .map(|(port, x)| port.accept(x, precision, &mut named).map(Item::from))
            .collect::<Result<_>>()?;
        let root =
            Frame::root(weights.bind(ps, precision)?.into_iter().collect(), precision, device);
        (self.outputs().iter().zip(graph.run(&root, inputs)?))
            .map(|(port, y)| port.deliver(y.value()?, precision, device))
            .collect()
    }

    fn run_single(&self, x: &Tensor, ps: &Params) -> Result<Tensor> {
        let (inputs, outputs) = (self.inputs().len(), self.outputs().len());
        ensure!(
            (inputs, outputs) == (1, 1),
            Structure,
            "the model has {} and {}, so use it through by_name()",
            counted(inputs, "input"),
            counted(outputs, "output")
        );
        Ok(self.run(&[x], ps)?.remove(0))
    }

    fn run_by_name(&self, given: &Named, ps: &Params) -> Result<Named> {
        let expected = Vec::from_iter(self.inputs().iter().map(OnnxPort::name));
        let inputs = Vec::from_iter(expected.iter().filter_map(|&name| given.get(name)));
        ensure!(
            inputs.len() == expected.len() && inputs.len() == given.len(),
            Structure,
            "expected the inputs {expected:?}, got {:?}",
            given.keys()
        );
        let names = self.outputs().iter().map(|port| port.name().to_owned());
        Ok(names.zip(self.run(&inputs, ps)?).collect())
    }
}

impl Layer for OnnxModel {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        (self.0.weights.params(rng.dtype()), State::new())
    }

    fn apply(&self, x: &Tensor, ps: &Params, st: &State) -> Result<(Tensor, State)> {
        Ok((self.run_single(x, ps).map_err(|error| error.in_layer(self.label()))?, st.clone()))
    }

    fn describe(&self) -> Description {
        Description::new(self.label())
    }
}

impl fmt::Debug for OnnxModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnnxModel")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}

type Named = BTreeMap<String, Tensor>;

/// An [`OnnxModel`] that takes all of its inputs by name, and gives all of its outputs by name.
///
/// ```no_run
/// use std::collections::BTreeMap;
///
/// use luxel_core::{Layer, Rng, Tensor};
/// use luxel_export::OnnxModel;
///
/// let model = OnnxModel::load("encoder.onnx")?.by_name();
/// let (ps, st) = model.setup(&mut Rng::new(0));
/// let inputs = BTreeMap::from([
///     ("input_ids".into(), Tensor::from([[101_i64, 7592, 102]])),
///     ("attention_mask".into(), Tensor::from([[1_i64, 1, 1]])),
/// ]);
/// let (outputs, _) = model.apply(&inputs, &ps, &st)?;
/// println!("{}", outputs["last_hidden_state"]);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct OnnxModelByName(OnnxModel);

impl OnnxModelByName {
    /// The model, which knows its inputs and outputs.
    pub fn model(&self) -> &OnnxModel {
        &self.0
    }
}

impl Layer<BTreeMap<String, Tensor>, BTreeMap<String, Tensor>> for OnnxModelByName {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        self.0.setup(rng)
    }

    fn apply(&self, x: &Named, ps: &Params, st: &State) -> Result<(Named, State)> {
        Ok((self.0.run_by_name(x, ps).map_err(|error| error.in_layer(self.0.label()))?, st.clone()))
    }

    fn describe(&self) -> Description {
        self.0.describe()
    }
}
