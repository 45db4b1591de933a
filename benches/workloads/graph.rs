//! A network that classifies the nodes of one large graph.

use luxel::graph::{Graph, GraphConv, SparseMatrix};
use luxel::prelude::*;

use crate::problem::Problem;
use crate::workloads::{Step, training};

const NEIGHBOURS: i64 = 10;

#[derive(Clone, Layer)]
#[layer(input = (Tensor, SparseMatrix))]
struct Network {
    first: GraphConv,
    second: GraphConv,
    head: Dense,
}

impl Network {
    fn forward(&self, this: &Fields, input: &(Tensor, SparseMatrix)) -> Result<Tensor> {
        let hidden = (this.call(&self.first, input)?, input.1.clone());
        this.call(&self.head, &this.call(&self.second, &hidden)?)
    }
}

pub fn graph(mut problem: Problem, nodes: usize, width: usize) -> Step {
    let conv = GraphConv::new(width, width).activation(Relu);
    let model = Network { first: conv.clone(), second: conv, head: Dense::new(width, 10) };
    let (start, x, labels) =
        (problem.setup(&model), problem.input([nodes, width]), problem.labels(nodes));
    let edges = 0..nodes as i64 * NEIGHBOURS;
    let scattered = |edge: i64| (edge * edge % 1_000_003 * 7919 + edge) % nodes as i64;
    let sources = problem.constant(Vec::from_iter(edges.clone().map(scattered)));
    let targets = problem.constant(Vec::from_iter(edges.map(|edge| edge / NEIGHBOURS)));
    let adjacency = Graph::new(&sources, &targets, nodes)
        .and_then(|graph| graph.mean_adjacency(x.dtype()))
        .expect("the edges join nodes");
    training(&problem, model, start, ((x, adjacency), labels), supervised(cross_entropy))
}
