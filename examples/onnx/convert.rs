//! Imports a model, and exports it as ONNX or as C.

use std::collections::BTreeMap;
use std::path::Path;

use luxel::export::{CLibrary, OnnxDim, OnnxFile, OnnxModel, OnnxPort, OnnxType};
use luxel::extend::trace;
use luxel::prelude::{ErrorKind, Layer, Params, Rng, State, Tensor};

use crate::Result;

/// The lengths for dynamic axes to start from. The first that the model takes serves.
const LENGTHS: [usize; 3] = [1, 32, 224];

/// The most elements of an imported model's tensor.
const MAX_ELEMENTS: usize = 1 << 31;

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

/// An axis of an input, with the name that it has or is given.
struct Dynamic {
    input: String,
    axis: usize,
    name: String,
}

/// The name of an axis whose length is open. One without a name is named by its position, so it is
/// assumed to have the length of the other inputs' unnamed axes there.
fn axis_name(axis: usize, dim: &OnnxDim) -> String {
    if let OnnxDim::Named(name) = dim { name.clone() } else { format!("axis_{axis}") }
}

struct Imported {
    model: OnnxModel,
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
        Ok(Self { model, ps, fixed, dynamic })
    }

    /// Inputs with this length on each axis that is still dynamic.
    fn like(&self, dynamic_len: usize) -> Result<Vec<Tensor>> {
        let len = |(axis, dim): (usize, &OnnxDim)| match dim {
            OnnxDim::Fixed(len) => *len,
            _ => self.fixed.get(&axis_name(axis, dim)).copied().unwrap_or(dynamic_len),
        };
        let like = |port: &OnnxPort| {
            let shape = Vec::from_iter(port.dims().unwrap_or_default().iter().enumerate().map(len));
            if shape.iter().fold(1_usize, |count, &len| count.saturating_mul(len.max(1)))
                > MAX_ELEMENTS
            {
                return Err(format!(
                    "the input {:?} of shape {shape:?} has over {MAX_ELEMENTS} elements",
                    port.name()
                )
                .into());
            }
            Ok(Tensor::zeros(shape, port.element_type().dtype()))
        };
        self.model.inputs().iter().map(like).collect()
    }

    fn takes(&self, like: &[Tensor]) -> bool {
        let names = self.model.inputs().iter().map(|port| port.name().to_owned());
        let (layer, named) =
            (self.model.clone().by_name(), names.zip(like.iter().cloned()).collect());
        trace(|x| Ok(layer.apply(x, &self.ps, &State::new())?.0), &named).is_ok()
    }
}

pub fn copy(model: &Path, copy: &Path, sizes: &Sizes) -> Result<()> {
    let imported = Imported::load(model, sizes)?;
    let taken =
        LENGTHS.iter().flat_map(|&len| imported.like(len)).find(|like| imported.takes(like));
    let like = taken.map_or_else(|| imported.like(LENGTHS[0]), Ok)?;
    let file = OnnxFile::new(imported.model.function(&imported.ps, &like));
    let file =
        imported.dynamic.iter().fold(file, |file, x| file.dynamic_axis(&x.input, x.axis, &x.name));
    file.save(copy).map_err(|error| match error.kind() {
        ErrorKind::Shape if !imported.dynamic.is_empty() => {
            format!("{error}\n--size NAME=LENGTH fixes a dynamic axis").into()
        }
        _ => error.into(),
    })
}

pub fn to_c(model: &Path, folder: &Path, sizes: &Sizes) -> Result<()> {
    let imported = Imported::load(model, sizes)?;
    for Dynamic { input, axis, name } in &imported.dynamic {
        eprintln!(
            "note: axis {axis} of {input:?}, {name:?}, gets the length 1; --size changes that"
        );
    }
    let function = imported.model.function(&imported.ps, &imported.like(1)?);
    Ok(CLibrary::new("model").function("run", function).save(folder)?)
}
