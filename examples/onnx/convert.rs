//! Imports a model, and exports it as ONNX or as C.

use std::collections::BTreeMap;
use std::path::Path;

use luxel::export::{
    CLibrary, Function, OnnxDim, OnnxFile, OnnxModel, OnnxModelByName, OnnxPort, OnnxType,
};
use luxel::extend::trace;
use luxel::prelude::{Layer, Params, Rng, State, Tensor};

use crate::Result;

/// The lengths for dynamic axes to start from. The first that the model takes serves.
const LENGTHS: [usize; 3] = [1, 32, 224];

#[derive(clap::Args)]
pub struct Sizes {
    /// Fixes the length of the dynamic axes with this name
    #[arg(long = "size", value_name = "NAME=LENGTH", value_parser = named_length)]
    given: Vec<(String, usize)>,
}

fn named_length(text: &str) -> std::result::Result<(String, usize), String> {
    let parsed =
        text.rsplit_once('=').and_then(|(name, len)| Some((name.to_owned(), len.parse().ok()?)));
    parsed.ok_or_else(|| "expected NAME=LENGTH".to_owned())
}

/// A model on lists, so that its inputs and outputs keep the file's order.
struct InOrder(OnnxModelByName);

impl Layer<Vec<Tensor>, Vec<Tensor>> for InOrder {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        self.0.setup(rng)
    }

    fn apply(
        &self,
        x: &Vec<Tensor>,
        ps: &Params,
        st: &State,
    ) -> luxel::Result<(Vec<Tensor>, State)> {
        let model = self.0.model();
        let (y, st) =
            self.0.apply(&names(model.inputs()).zip(x.iter().cloned()).collect(), ps, st)?;
        Ok((names(model.outputs()).map(|name| y[&name].clone()).collect(), st))
    }
}

fn names(ports: &[OnnxPort]) -> impl Iterator<Item = String> {
    ports.iter().map(|port| port.name().to_owned())
}

/// An axis of an input, with the name that it has or is given.
struct Dynamic {
    input: String,
    axis: usize,
    name: String,
}

/// The name of an axis whose length is open. Unnamed axes in one place are taken to go together.
fn axis_name(axis: usize, dim: &OnnxDim) -> String {
    if let OnnxDim::Named(name) = dim { name.clone() } else { format!("axis_{axis}") }
}

struct Imported {
    layer: InOrder,
    ps: Params,
    fixed: BTreeMap<String, usize>,
    /// The axes that are not fixed.
    dynamic: Vec<Dynamic>,
}

impl Imported {
    fn load(path: &Path, sizes: &Sizes) -> Result<Self> {
        let (model, mut dynamic) = (OnnxModel::load(path)?, Vec::new());
        for port in model.inputs() {
            let dims = port.dims().ok_or_else(|| format!("the input {port} declares no shape"))?;
            let open = dims.iter().enumerate().filter(|(_, dim)| !matches!(dim, OnnxDim::Fixed(_)));
            dynamic.extend(open.map(|(axis, dim)| Dynamic {
                input: port.name().to_owned(),
                axis,
                name: axis_name(axis, dim),
            }));
        }
        let fixed = BTreeMap::from_iter(sizes.given.iter().cloned());
        if let Some(unknown) =
            fixed.keys().find(|&name| dynamic.iter().all(|axis| axis.name != *name))
        {
            let known = Vec::from_iter(dynamic.iter().map(|axis| &axis.name));
            return Err(
                format!("there is no dynamic axis {unknown:?}; the model has {known:?}").into()
            );
        }
        dynamic.retain(|axis| !fixed.contains_key(&axis.name));
        for port in model.inputs().iter().chain(model.outputs()) {
            let (declared, held) = (port.element_type(), port.element_type().dtype());
            if !matches!(
                declared,
                OnnxType::F32 | OnnxType::F64 | OnnxType::I64 | OnnxType::U8 | OnnxType::Bool
            ) {
                eprintln!("note: {:?} is {declared} in the model, and becomes {held}", port.name());
            }
        }
        let (ps, _) = model.setup(&mut Rng::new(0).with_dtype(model.dtype()));
        Ok(Self { layer: InOrder(model.by_name()), ps, fixed, dynamic })
    }

    /// Inputs with this length on each axis that is still dynamic.
    fn like(&self, dynamic_len: usize) -> Vec<Tensor> {
        let len = |(axis, dim): (usize, &OnnxDim)| match dim {
            OnnxDim::Fixed(len) => *len,
            _ => self.fixed.get(&axis_name(axis, dim)).copied().unwrap_or(dynamic_len),
        };
        let like = |port: &OnnxPort| {
            let shape = Vec::from_iter(port.dims().unwrap_or_default().iter().enumerate().map(len));
            Tensor::zeros(shape, port.element_type().dtype())
        };
        self.layer.0.model().inputs().iter().map(like).collect()
    }

    fn takes(&self, like: &Vec<Tensor>) -> bool {
        trace(|x| Ok(self.layer.apply(x, &self.ps, &State::new())?.0), like).is_ok()
    }

    fn function(&self, like: &Vec<Tensor>) -> Function<'_> {
        let model = self.layer.0.model();
        Function::of_model(&self.layer, &self.ps, &State::new(), like)
            .input_names(names(model.inputs()))
            .output_names(names(model.outputs()))
    }
}

pub fn copy(model: &Path, copy: &Path, sizes: &Sizes) -> Result<()> {
    let imported = Imported::load(model, sizes)?;
    let examples = LENGTHS.map(|len| imported.like(len));
    let like = examples.iter().find(|like| imported.takes(like)).unwrap_or(&examples[0]);
    let file = OnnxFile::new(imported.function(like));
    let file =
        imported.dynamic.iter().fold(file, |file, x| file.dynamic_axis(&x.input, x.axis, &x.name));
    let advice =
        if imported.dynamic.is_empty() { "" } else { "\n--size NAME=LENGTH fixes a dynamic axis" };
    Ok(file.save(copy).map_err(|error| format!("{error}{advice}"))?)
}

pub fn to_c(model: &Path, folder: &Path, sizes: &Sizes) -> Result<()> {
    let imported = Imported::load(model, sizes)?;
    for Dynamic { input, axis, name } in &imported.dynamic {
        eprintln!(
            "note: axis {axis} of {input:?}, {name:?}, gets the length 1; --size changes that"
        );
    }
    Ok(CLibrary::new("model").function("run", imported.function(&imported.like(1))).save(folder)?)
}
