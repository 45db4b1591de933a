//! The group `graphs`.

use luxel::graph::{
    Aggregation, Graph, GraphConv, MessagePassing, SparseMatrix, index_add, scatter_reduce,
    segment_max, segment_mean, segment_min, segment_softmax, segment_sum,
};
use luxel::prelude::*;

use crate::call::{Call, missing};
use crate::case::{Named, under};

pub fn apply(call: Call, all: &Named) -> Result<Tensor> {
    let inputs = under(all, "in.");
    let (x, index) = (&inputs["x"], || &inputs["index"]);
    let ps =
        under(all, "param.").into_iter().fold(Params::new(), |ps, (name, x)| ps.with(&name, x));
    let graph = || Graph::new(&inputs["sources"], &inputs["targets"], x.shape()[0]);
    let activation = || call.call("activation").activation();
    let dense = |name: &str| -> Result<Dense> {
        let shape = ps[format!("{name}.weight").as_str()].shape();
        Ok(Dense::new(shape[1], shape[0]).activation(activation()?))
    };
    let passing = || -> Result<_> {
        Ok(MessagePassing::new(dense("message")?, dense("update")?).aggregation(aggregation(call)))
    };
    match call.op() {
        "segment_sum" => segment_sum(x, index(), call.size("count")),
        "segment_mean" => segment_mean(x, index(), call.size("count")),
        "segment_max" => segment_max(x, index(), call.size("count")),
        "segment_min" => segment_min(x, index(), call.size("count")),
        "segment_softmax" => segment_softmax(x, index(), call.size("count")),
        "index_add" => index_add(x, call.size("axis"), index(), &inputs["src"]),
        "scatter_reduce" => {
            scatter_reduce(x, call.size("axis"), index(), &inputs["src"], aggregation(call))
        }
        "sparse_matmul" => {
            let shape = [call.size("count"), x.shape()[0]];
            SparseMatrix::new(&inputs["rows"], &inputs["columns"], &inputs["values"], shape)?
                .matmul(x)
        }
        "graph_conv" => {
            let adjacency = match call.text("adjacency") {
                "mean" => graph()?.mean_adjacency(x.dtype())?,
                _ => graph()?.normalised_adjacency(x.dtype())?,
            };
            let layer = GraphConv::new(x.shape()[1], ps["bias"].len()).activation(activation()?);
            Ok(layer.apply(&(x.clone(), adjacency), &ps, &State::new())?.0)
        }
        "message_passing" => {
            let input = (x.clone(), inputs.get("e").cloned(), graph()?);
            Ok(passing()?.apply(&input, &ps, &State::new())?.0)
        }
        "forces" => {
            let (layer, graph) = (passing()?, graph()?);
            let energy = |x: &Tensor| {
                let input = (x.clone(), inputs.get("e").cloned(), graph.clone());
                Ok(layer.apply(&input, &ps, &State::new())?.0.sum(..))
            };
            Ok(-grad(energy, x)?)
        }
        other => Err(missing(format_args!("the operation {other}"))),
    }
}

fn aggregation(call: Call) -> Aggregation {
    match call.text("aggregation") {
        "sum" => Aggregation::Sum,
        "mean" => Aggregation::Mean,
        "max" => Aggregation::Max,
        "min" => Aggregation::Min,
        other => panic!("{other} is not an aggregation"),
    }
}
