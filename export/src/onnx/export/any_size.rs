//! The graph that serves every size, and the checks that it serves the small ones too.
//!
//! Small sizes cannot be probes: at a length of 1 the compiler drops reshapes and sums, and one of 2 or 3 often
//! equals another length, so the traces may not line up.

use luxel_core::internal::{Binary, FloatType, Primitive};
use luxel_core::{DType, Result};
use rustc_hash::FxHashSet;

use super::graph::{Graph, Node, Op};
use super::merge::merge;
use super::sizes::{Formula, Polynomial, Prober, Probes, Size};

/// Merges the traces at the probes, and compares the result with those at the other points.
pub fn for_any_size(
    prober: &Prober,
    probes: &Probes,
    others: impl Iterator<Item = Vec<i64>>,
    max_opset: i64,
) -> Result<Graph> {
    let traces = probes.points.iter().map(|point| prober.try_trace(point));
    let mut traces = traces.collect::<Result<Vec<_>>>().map_err(|error| {
        probes.refusal(&format!("the function fails {error}")).with_source(error)
    })?;
    let graph = merge(&traces, probes, max_opset)?;
    for point in others {
        // Where the function gives no result, the file need not either.
        let Ok(trace) = prober.try_trace(&point) else { continue };
        let mut extended = probes.clone();
        extended.points.push(point.clone());
        traces.push(trace);
        let alone = merge(&traces[traces.len() - 1..], probes, max_opset)?;
        let difference = rough_difference(&graph, &alone, probes, &point).or_else(|| {
            exact_difference(&merge(&traces, &extended, max_opset).ok()?, probes, &extended)
        });
        if let Some(what) = difference {
            return Err(probes.refusal(&format!("at {}, {what}", probes.describe_point(&point))));
        }
        traces.pop();
    }
    Ok(graph)
}

fn broken_pattern(number: f64) -> String {
    format!("the function uses the number {number}, which breaks its pattern")
}

/// Finds a number that follows a formula at the probes, but not at the point that `extended` adds to them.
/// Integers are left out, since a padding's indices wrap at a small size, where the file then fails by itself.
fn exact_difference(graph: &Graph, probes: &Probes, extended: &Probes) -> Option<String> {
    graph.all_nodes().into_iter().find_map(|node| {
        let Op::Fill(values) = &node.op else { return None };
        let (&last, others) = values.split_last().filter(|_| node.dtype != DType::I64)?;
        Formula::fit(others, node.dtype, probes)?;
        Formula::fit(values, node.dtype, extended).is_none().then(|| broken_pattern(last))
    })
}

/// Compares what the compiler leaves alone at any size: the outputs' shapes, the kinds of arithmetic and the
/// numbers. `small` is the function's graph at this point alone.
fn rough_difference(
    general: &Graph,
    small: &Graph,
    probes: &Probes,
    point: &[i64],
) -> Option<String> {
    let predicted = |len: &Size| Some(Polynomial::fit(len, probes)?.at(point));
    let fits = |(&a, &b): (&usize, &usize)| {
        let (expected, shape) = (&general.nodes[a].shape, &small.nodes[b].shape);
        let mut lens = expected.iter().map(predicted).zip(shape);
        expected.len() == shape.len()
            && lens.all(|(expected, len)| expected.is_none() || expected == len.fixed())
    };
    if general.outputs.len() != small.outputs.len()
        || !general.outputs.iter().zip(&small.outputs).all(fits)
    {
        return Some("the outputs' shapes break their pattern".to_owned());
    }
    let (general, small) = (general.all_nodes(), small.all_nodes());
    // Whatever is computed from an empty tensor drops out.
    let lens = FxHashSet::from_iter(general.iter().flat_map(|node| &node.shape));
    if lens
        .into_iter()
        .any(|len| len.fixed().is_none() && predicted(len).is_some_and(|len| len <= 0))
    {
        return None;
    }
    let kinds = [&general, &small]
        .map(|nodes| FxHashSet::from_iter(nodes.iter().filter_map(|node| arithmetic(node))));
    if let Some(name) = kinds[0].symmetric_difference(&kinds[1]).map(ToString::to_string).min() {
        return Some(format!(
            "the function differs from that at larger sizes in its use of {name}"
        ));
    }
    let expected = numbers_at(&general, probes, point)?;
    for node in small {
        let (Op::Fill(values), Some(float)) = (&node.op, FloatType::of(node.dtype)) else {
            continue;
        };
        let x = values[0];
        let is_close =
            |&other: &f64| other == x || (other / x - 1.0).abs() <= 8.0 * float.epsilon();
        if !x.is_nan() && !expected.iter().any(is_close) {
            return Some(broken_pattern(x));
        }
    }
    None
}

/// The node's operation, if the compiler keeps it at every size.
fn arithmetic(node: &Node) -> Option<&Primitive> {
    use Binary::{Atan2, Div, Pow, Sub};
    let Op::Primitive(primitive, _) = &node.op else { return None };
    matches!(primitive, Primitive::Unary(_) | Primitive::Binary(Sub | Div | Pow | Atan2))
        .then_some(primitive)
}

/// The numbers that the nodes hold at a point, if all are known. A constant that varies may shrink to any number.
fn numbers_at(nodes: &[&Node], probes: &Probes, point: &[i64]) -> Option<Vec<f64>> {
    let mut numbers = vec![0.0, 1.0];
    for node in nodes {
        match &node.op {
            Op::Fill(values) => numbers.push(Formula::fit(values, node.dtype, probes)?.at(point)),
            Op::Constant(_) if node.shape.iter().any(|len| len.fixed().is_none()) => return None,
            Op::Constant(all) if all.iter().any(|x| x.len() == 1) => return None,
            _ => {}
        }
    }
    Some(numbers)
}
