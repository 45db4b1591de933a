//! Turns log Σ eˣ, where a file spells it out in three nodes, into the one operator.
//!
//! As written it overflows for a large x, and a sum that is close to one has lost the digits of its logarithm.

use rustc_hash::FxHashMap;

use crate::onnx::proto::{Graph, Node};

pub fn fuse_log_sum_exp(graph: &mut Graph) {
    // `exponents` maps an `Exp`'s result to its input. `sums` maps the sum of such a result to its node, changed
    // to read that input.
    let (mut exponents, mut sums) =
        (FxHashMap::<String, String>::default(), FxHashMap::<String, Node>::default());
    for node in &mut graph.node {
        let subgraphs =
            node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_deref_mut());
        subgraphs.for_each(fuse_log_sum_exp);
        let ([input, others @ ..], [output], "") =
            (&node.input[..], &node.output[..], &*node.domain)
        else {
            continue;
        };
        match &*node.op_type {
            "Exp" => _ = exponents.insert(output.clone(), input.clone()),
            "ReduceSum" if node.attribute.iter().all(|attribute| attribute.g.is_none()) => {
                if let Some(exponent) = exponents.remove(input) {
                    let input = [&[exponent], others].concat();
                    sums.insert(output.clone(), Node { input, ..node.clone() });
                }
            }
            "Log" if others.is_empty() && node.attribute.is_empty() => {
                if let Some(Node { input, attribute, .. }) = sums.remove(input) {
                    *node = Node {
                        op_type: "ReduceLogSumExp".into(),
                        input,
                        attribute,
                        ..std::mem::take(node)
                    };
                }
            }
            _ => {}
        }
    }
}
