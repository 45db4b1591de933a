//! The options of an ONNX export.

use std::ops::{Bound, RangeBounds};
use std::path::Path;

use luxel_core::{Error, ErrorKind, Result, ensure};
use luxel_io::internal::{naming, replace};

use super::conversion::{Conversion, Lengths};
use super::encode::{beside_its_data, fits_in_one_file, in_one_file};
use super::sizes::{DynamicAxis, Prober};
use super::writer::{BASE_OPSET, Written};
use crate::Function;
use crate::function::Named;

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
#[must_use]
pub struct OnnxFile<'a> {
    function: Function<'a>,
    has_dynamic_batch: bool,
    /// The input's name, the axis and the axis's name.
    dynamic_axes: Vec<(String, usize, String)>,
    lengths: Vec<Lengths>,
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
            lengths: Vec::new(),
            max_opset: i64::MAX,
            has_external_data: false,
        }
    }

    /// Lets the first axis of every input that has axes take any length, and names it `batch`.
    pub fn dynamic_batch(self) -> Self {
        Self { has_dynamic_batch: true, ..self }
    }

    /// Lets an axis of the input with this name take any length. Axes with one `name` have one length.
    pub fn dynamic_axis(
        mut self,
        input: impl Into<String>,
        axis: usize,
        name: impl Into<String>,
    ) -> Self {
        self.dynamic_axes.push((input.into(), axis, name.into()));
        self
    }

    /// Says which lengths the dynamic axes of this name must take, as in `2..` or `..=8192`. The export checks the
    /// function at both ends, and the file's run fails outside them.
    pub fn lengths(mut self, name: impl Into<String>, range: impl RangeBounds<usize>) -> Self {
        let bound =
            |bound: Bound<&usize>, inwards: i64| match bound.map(|&len| len.min(1 << 40) as i64) {
                Bound::Included(len) => Some(len),
                Bound::Excluded(len) => Some(len + inwards),
                Bound::Unbounded => None,
            };
        let (least, most) =
            (bound(range.start_bound(), 1).unwrap_or(1).max(1), bound(range.end_bound(), -1));
        self.lengths.push(Lengths { name: name.into(), least, most });
        self
    }

    /// Composes the operators that are newer than this opset, which is at least 18, of older ones.
    pub fn max_opset(self, version: u32) -> Self {
        Self { max_opset: version.into(), ..self }
    }

    /// Has [`save`](Self::save) put the weights in a second file even if they would fit in the first.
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
        let written = self.convert()?;
        ensure!(
            fits_in_one_file(&written),
            Config,
            "an ONNX file holds at most 2 GiB; use `save`, which puts the weights in a second file"
        );
        in_one_file(&written)
    }

    /// Writes the file, and replaces an old one only when the new one is whole. Weights of more than 2 GiB go to
    /// a second file, whose name has `.data` added.
    ///
    /// # Errors
    ///
    /// Those of [`to_bytes`](Self::to_bytes) but for the size, and a file that cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, written) = (path.as_ref(), self.convert()?);
        let bytes = if self.has_external_data || !fits_in_one_file(&written) {
            beside_its_data(&written, path)?
        } else {
            in_one_file(&written)?
        };
        naming(path, || replace(path, |file| Ok(file.write_all(&bytes)?)))
    }

    fn convert(&self) -> Result<Written> {
        let max_opset = self.max_opset;
        ensure!(
            max_opset >= BASE_OPSET,
            Config,
            "the opset must be at least {BASE_OPSET}, got {max_opset}"
        );
        let inputs = self.function.inputs()?;
        let axes = self.axes(&inputs)?;
        let prober = Prober::new(&self.function, &inputs, &axes)?;
        Conversion::new(&self.function, &prober, max_opset)?.run(&self.lengths)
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
