//! Which nodes a graph's edges join, and the joining and padding of graphs.

use std::borrow::Borrow;

use luxel_core::internal::{TensorInternals, counted};
use luxel_core::{DType, Result, Tensor, Tree, concat, ensure};

use super::indices::{expect_indices, occurrences, within};
use super::sparse::SparseMatrix;

/// The directed edges of a graph, or of a batch of graphs. Features are separate tensors, with a
/// row for each node or edge.
///
/// Messages go from an edge's source to its target, so an undirected edge is listed both ways. It
/// is a tree with the leaves `sources`, `targets` and `membership`.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::graph::*;
/// let pair = Graph::new(&Tensor::from([0_i64]), &Tensor::from([1_i64]), 2)?;
/// let batch = Graph::batch([&pair, &pair])?.padded(6, 3, 3)?;
/// assert_eq!(batch.targets(), &Tensor::from([1_i64, 3, 5]));
/// assert_eq!(batch.membership(), &Tensor::from([0_i64, 0, 1, 1, 2, 2]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Graph {
    sources: Tensor,
    targets: Tensor,
    membership: Tensor,
    #[tree(skip)]
    graph_count: usize,
}

impl Graph {
    /// One graph of so many nodes, with an edge from each source to its target.
    ///
    /// # Errors
    ///
    /// If the sources and the targets are not vectors of `i64` of one length, or an edge names a
    /// node that does not exist.
    pub fn new(sources: &Tensor, targets: &Tensor, nodes: usize) -> Result<Self> {
        let checked = |name: &str, ends: &Tensor| {
            expect_indices(&format!("{name}s"), ends, sources.len(), sources)
                .and_then(|()| {
                    within(ends, nodes, |edge, node| {
                        format!("the {name} of edge {edge} is node {node}, but the graph has {}, numbered from 0", counted(nodes, "node"))
                    })
                })
                .map_err(|error| error.during("Graph::new"))
        };
        Ok(Self {
            sources: checked("source", sources)?,
            targets: checked("target", targets)?,
            membership: sources.zeros_shaped([nodes]),
            graph_count: 1,
        })
    }

    /// Joins graphs into one, with no edges between them. Nodes and edges keep their order, so
    /// their features are joined by `concat` along axis 0.
    ///
    /// # Errors
    ///
    /// If there are no graphs, or they are on several devices.
    pub fn batch(graphs: impl IntoIterator<Item: Borrow<Self>>) -> Result<Self> {
        let mut parts: [Vec<Tensor>; 3] = Default::default();
        let (mut nodes, mut graph_count) = (0, 0);
        for graph in graphs {
            let graph = graph.borrow();
            let device = graph.sources.device();
            let first = parts[0].first().map_or(device, Tensor::device);
            ensure!(
                first == device,
                Device,
                "Graph::batch: graphs are on both {first} and {device}"
            );
            parts[0].push(&graph.sources + nodes as f64);
            parts[1].push(&graph.targets + nodes as f64);
            parts[2].push(&graph.membership + graph_count as f64);
            nodes += graph.node_count();
            graph_count += graph.graph_count;
        }
        ensure!(!parts[0].is_empty(), Shape, "Graph::batch: needs at least one graph");
        let [sources, targets, membership] = parts.map(|part| concat(part, 0));
        Ok(Self { sources, targets, membership, graph_count })
    }

    /// Pads to these numbers of nodes, edges and graphs, so that one compiled plan serves batches
    /// of many sizes.
    ///
    /// The new nodes belong to the last graph, and the new edges are loops at the last node. So no
    /// message reaches a real node or graph. Pad the features with zeros at their end.
    ///
    /// # Errors
    ///
    /// If a number is too small. Any new edge needs a new node, and any new node needs a new graph.
    pub fn padded(&self, nodes: usize, edges: usize, graphs: usize) -> Result<Self> {
        let least_edges = self.edge_count();
        let least_nodes = self.node_count() + usize::from(edges > least_edges);
        let least_graphs = self.graph_count + usize::from(nodes > self.node_count());
        ensure!(
            edges >= least_edges,
            Shape,
            "Graph::padded: needs at least {}, got {edges}",
            counted(least_edges, "edge")
        );
        ensure!(
            nodes >= least_nodes,
            Shape,
            "Graph::padded: needs at least {}, counting one for any new edges, got {nodes}",
            counted(least_nodes, "node")
        );
        ensure!(
            graphs >= least_graphs,
            Shape,
            "Graph::padded: needs at least {}, counting one for any new nodes, got {graphs}",
            counted(least_graphs, "graph")
        );
        let extended = |indices: &Tensor, len: usize, limit: usize| {
            let last = indices.zeros_shaped([len - indices.len()]) + limit.saturating_sub(1) as f64;
            concat([indices, &last], 0)
        };
        Ok(Self {
            sources: extended(&self.sources, edges, nodes),
            targets: extended(&self.targets, edges, nodes),
            membership: extended(&self.membership, nodes, graphs),
            graph_count: graphs,
        })
    }

    /// The node at which each edge starts.
    pub fn sources(&self) -> &Tensor {
        &self.sources
    }

    /// The node at which each edge ends.
    pub fn targets(&self) -> &Tensor {
        &self.targets
    }

    /// The graph to which each node belongs: the segments for pooling a batch.
    pub fn membership(&self) -> &Tensor {
        &self.membership
    }

    /// The number of nodes, in all the graphs.
    pub fn node_count(&self) -> usize {
        self.membership.len()
    }

    /// The number of edges, in all the graphs.
    pub fn edge_count(&self) -> usize {
        self.sources.len()
    }

    /// The number of graphs in the batch.
    pub fn graph_count(&self) -> usize {
        self.graph_count
    }

    /// D⁻¹A, whose product gives each node the mean over the sources of its edges, or zero if no
    /// edge ends at it.
    ///
    /// # Errors
    ///
    /// If the type is not a float.
    pub fn mean_adjacency(&self, dtype: DType) -> Result<SparseMatrix> {
        let degrees = self.degrees("mean_adjacency", &self.targets, dtype)?;
        let values = degrees.index_select(0, &self.targets)?.reciprocal();
        Ok(self.matrix(self.targets.clone(), self.sources.clone(), values))
    }

    /// D^(−½) (A + I) D^(−½), where D counts the edges of A + I that end at each node (Kipf and
    /// Welling, 2017). Every node gets a loop, even one that has a loop already.
    ///
    /// # Errors
    ///
    /// If the type is not a float.
    pub fn normalised_adjacency(&self, dtype: DType) -> Result<SparseMatrix> {
        let loops = Tensor::arange(self.node_count()).moved(self.sources.device())?;
        let [targets, sources] = [&self.targets, &self.sources].map(|x| concat([x, &loops], 0));
        let scales = self.degrees("normalised_adjacency", &targets, dtype)?.rsqrt();
        let values = scales.index_select(0, &targets)? * scales.index_select(0, &sources)?;
        Ok(self.matrix(targets, sources, values))
    }

    fn degrees(&self, caller: &str, targets: &Tensor, dtype: DType) -> Result<Tensor> {
        ensure!(dtype.is_float(), DType, "{caller}: needs a type of floats, got {dtype}");
        Ok(occurrences(targets, self.node_count())?.cast(dtype))
    }

    fn matrix(&self, rows: Tensor, columns: Tensor, values: Tensor) -> SparseMatrix {
        SparseMatrix { rows, columns, values, shape: [self.node_count(); 2] }
    }
}
