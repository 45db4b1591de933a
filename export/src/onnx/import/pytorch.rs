//! What PyTorch's newer exporter notes about the origin of each initializer.

use rustc_hash::FxHashMap;

use super::external::find;
use crate::onnx::proto;

/// A text with lines such as `p_fc_weight: PARAMETER target='fc.weight'`.
const SIGNATURE: &str = "pkg.torch.export.ExportedProgram.graph_signature";

/// A Python list of the names that a constant was computed from.
const FOLDED_FROM: &str = "pkg.onnxscript.optimizer.folded_from";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Parameter,
    Buffer,
    /// Computed from parameters, as a transposed weight is.
    FoldedParameter,
    /// Computed from no parameter, as a mask is.
    FoldedConstant,
}

/// The origins that a graph notes, by name. Other exporters note none.
pub fn origins(graph: &proto::Graph) -> FxHashMap<&str, Origin> {
    let Some(signature) = find(&graph.metadata_props, SIGNATURE) else {
        return FxHashMap::default();
    };
    let mut origins: FxHashMap<_, _> = signature.lines().filter_map(declared).collect();
    let folded = graph.value_info.iter().filter_map(|value| {
        let mut sources = quoted(find(&value.metadata_props, FOLDED_FROM)?);
        let is_trained = sources.any(|name| origins.get(name) == Some(&Origin::Parameter));
        Some((
            &*value.name,
            if is_trained { Origin::FoldedParameter } else { Origin::FoldedConstant },
        ))
    });
    for (name, origin) in Vec::from_iter(folded) {
        origins.entry(name).or_insert(origin);
    }
    origins
}

fn declared(line: &str) -> Option<(&str, Origin)> {
    let origin = match line.split_whitespace().nth(1)? {
        "PARAMETER" => Origin::Parameter,
        "BUFFER" | "CONSTANT_TENSOR" => Origin::Buffer,
        _ => return None,
    };
    Some((quoted(line).next()?, origin))
}

fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('\'').skip(1).step_by(2)
}
