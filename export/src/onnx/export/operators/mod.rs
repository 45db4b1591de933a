//! How ONNX computes each node of a graph.
//!
//! The choices follow ONNX Runtime's CPU kernels. Where one is missing for a type, or treats NaN or ties in
//! another way than Luxel, the operation is composed of others.

mod constants;
mod elementwise;
mod fourier;
mod functions;
mod index;
mod linalg;
mod loops;
mod named;
mod products;
mod random;
mod recurrent;
mod reduce;
mod windows;

use luxel_core::internal::{Binary, Primitive};
use luxel_core::{DType, Result};
pub use named::{first_opset, has_operator};

use super::graph::{Graph, Node, Op, Span};
use super::sizes::Size;
use super::writer::{Value, Writer};

/// Writes a graph on these inputs, and gives its outputs.
pub fn write_graph<'w>(
    writer: &'w Writer,
    graph: &Graph,
    inputs: &[Value<'w>],
) -> Result<Vec<Value<'w>>> {
    let mut translation = Translation { writer, graph, uses: graph.uses(), values: Vec::new() };
    for node in &graph.nodes {
        writer.operation.replace(node.op.name());
        let values = translation.node(node, inputs)?;
        translation.values.push(values);
    }
    Ok(graph.outputs.iter().map(|&id| translation.whole(id)).collect())
}

struct Translation<'w, 'g> {
    writer: &'w Writer,
    graph: &'g Graph,
    uses: Vec<usize>,
    /// Each node's results, in their compact form.
    values: Vec<Vec<Value<'w>>>,
}

impl<'w> Translation<'w, '_> {
    /// A node's value, which may still lack its broadcast, and be `bool` where the node has floats that are 0 or 1.
    fn compact(&self, id: usize) -> Value<'w> {
        self.values[id][0]
    }

    /// In the node's type, but perhaps without its broadcast.
    fn typed(&self, id: usize) -> Value<'w> {
        self.compact(id).cast(self.graph.nodes[id].dtype)
    }

    /// In the node's shape, but perhaps as `bool`.
    fn expanded(&self, id: usize) -> Value<'w> {
        self.compact(id).expand(&self.graph.nodes[id].shape)
    }

    fn whole(&self, id: usize) -> Value<'w> {
        let x = self.typed(id);
        if x.is_sequence() { x } else { x.expand(&self.graph.nodes[id].shape) }
    }

    fn all_whole(&self, ids: &[usize]) -> Vec<Value<'w>> {
        ids.iter().map(|&id| self.whole(id)).collect()
    }

    fn node(&self, node: &Node, inputs: &[Value<'w>]) -> Result<Vec<Value<'w>>> {
        let (writer, arguments) = (self.writer, &node.arguments[..]);
        Ok(vec![match &node.op {
            Op::Input(index) => inputs[*index],
            Op::Constant(at_probes) => constants::tensor(writer, at_probes),
            Op::Fill(at_probes) => constants::number(writer, at_probes, node.dtype),
            Op::Primitive(primitive, regions) => self.primitive(primitive, regions, node)?,
            Op::Mask => self.compact(arguments[0]).cast(DType::Bool),
            Op::Check => {
                let holds = self.compact(arguments[0]);
                holds & writer.fail_if(!holds, "a check does not hold")
            }
            Op::Named(composite) => {
                return Ok(named::write(composite, &self.all_whole(arguments), &node.shape));
            }
            Op::Loop(scan) => return loops::write(writer, scan, &self.all_whole(arguments)),
            Op::Result(index) => self.values[arguments[0]][*index],
        }])
    }

    fn primitive(
        &self,
        primitive: &Primitive,
        regions: &[Vec<Span>],
        node: &Node,
    ) -> Result<Value<'w>> {
        use Primitive as P;
        let Node { arguments, shape, dtype, .. } = node;
        let whole = |index: usize| self.whole(arguments[index]);
        let typed = |index: usize| self.typed(arguments[index]);
        let compact = |index: usize| self.compact(arguments[index]);
        let expanded = || self.expanded(arguments[0]);
        Ok(match primitive {
            P::Unary(op) => functions::unary(*op, typed(0)),
            P::Binary(op) => self.fused(*op, node).unwrap_or_else(|| self.binary(*op, arguments)),
            P::Compare(op) => self.compare(*op, arguments),
            P::Select => self.select(arguments),
            P::Cast(to) => elementwise::cast(compact(0), *to),

            P::Reduce { op, axes } => reduce::reduce(*op, expanded(), axes, *dtype),
            P::ArgMax { axis } => reduce::argmax(whole(0), *axis),
            P::ArgSort { axis, descending } => reduce::argsort(whole(0), *axis, *descending),
            P::TopK { axis, .. } => reduce::top_k(whole(0), *axis, &shape[*axis]),
            P::CumSum { axis } => reduce::cumsum(whole(0), *axis),

            P::Reshape(_) => self.reshape(arguments[0], shape),
            P::Broadcast(_) => elementwise::without_leading_ones(compact(0)),
            P::Permute(axes) => compact(0).with_rank(axes.len()).permute(axes),
            P::Flip(axes) => expanded().flip(axes),
            P::Slice(_) => expanded().slice(&regions[0]),
            P::Assemble { .. } => index::assemble(&self.all_whole(arguments), regions, shape),
            P::Concat { axis } => self.writer.concat(&self.all_whole(arguments), *axis),

            P::Gather { axis, is_trusted } => {
                index::gather(whole(0), *axis, index::checked(compact(1), *is_trusted), shape)
            }
            P::ScatterAdd { axis, is_trusted, .. } => {
                index::scatter_add(whole(0), *axis, index::checked(compact(1), *is_trusted), shape)
            }
            P::Scatter { axis } => {
                index::scatter(whole(0), *axis, index::checked(compact(2), false), whole(1))
            }

            P::MatMul { transposed } => self.matmul(arguments, *transposed, shape),
            P::Conv(options) => windows::conv(whole(0), whole(1), options, shape),
            P::ConvInputGradient { options, .. } => {
                windows::conv_transpose(whole(0), whole(1), options, shape)
            }
            P::ConvWeightGradient(options) => {
                windows::weight_gradient(whole(0), whole(1), options, shape)
            }
            P::MaxPoolIndex(window) => windows::max_pool_index(whole(0), window, shape),
            P::SumPool(window) => windows::sum_pool(whole(0), window, shape),
            P::SumUnpool { window, .. } => windows::sum_unpool(whole(0), window, shape),

            P::Lu { is_checked } => linalg::lu(whole(0), *is_checked),
            P::Cholesky { is_checked } => linalg::cholesky(whole(0), *is_checked),
            P::Solve { system, transposed } => {
                linalg::solve(&self.all_whole(arguments), *system, *transposed)
            }
            P::Decompose(_) => unreachable!("the trace has loops in its place"),
            P::Fft(transform) => fourier::fft(whole(0), *transform, shape),
            P::Random { distribution, .. } => random::draw(whole(0), *distribution, *dtype, shape),
        })
    }

    /// One operator for this one and the one before it, if ONNX has that.
    fn fused(&self, op: Binary, node: &Node) -> Option<Value<'w>> {
        let [a, b] = node.arguments[..] else { return None };
        match op {
            Binary::Add => self.with_bias(a, b).or_else(|| self.with_bias(b, a)),
            Binary::Div => self.mean(a, b),
            _ => None,
        }
    }

    /// The node behind any reshapes, if nothing else reads it or them.
    fn sole_source(&self, id: usize) -> Option<&Node> {
        let node = Some(&self.graph.nodes[id]).filter(|_| self.uses[id] == 1)?;
        let is_reshape = matches!(node.op, Op::Primitive(Primitive::Reshape(_), _));
        if is_reshape { self.sole_source(node.arguments[0]) } else { Some(node) }
    }

    /// A number stays one, and a broadcast stays pending if only axes of length one come or go.
    fn reshape(&self, id: usize, shape: &[Size]) -> Value<'w> {
        let (x, old) = (self.compact(id), &self.graph.nodes[id].shape);
        let is_long = |len: &&Size| **len != Size::ONE;
        if x.is_empty() || !old.iter().filter(is_long).eq(shape.iter().filter(is_long)) {
            return if x.rank() == 0 { x } else { self.expanded(id).reshape(shape) };
        }
        let stored = x.with_rank(old.len()).shape();
        let mut kept = old.iter().zip(stored).filter(|(len, _)| is_long(len)).map(|(_, len)| len);
        let len = |len: &Size| if is_long(&len) { kept.next() } else { None }.unwrap_or(Size::ONE);
        x.reshape(&Vec::from_iter(shape.iter().map(len)))
    }
}
