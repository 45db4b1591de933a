//! Checks that a function is the same at small sizes as at the probes.
//!
//! Small sizes cannot be probes: at a length of 1 the compiler drops reshapes and sums, so the graphs would not
//! line up. This compares what that leaves alone: the outputs' shapes, the kinds of arithmetic and the numbers.

use luxel_core::Result;
use luxel_core::internal::{Binary, FloatType, Primitive};
use rustc_hash::FxHashSet;

use super::graph::{Graph, Node, Op};
use super::sizes::{Formula, Polynomial, Probes, Size};

/// `small` is the function's graph at this point alone.
pub fn check_small(general: &Graph, small: &Graph, probes: &Probes, point: &[i64]) -> Result<()> {
    let refusal =
        |what: String| Err(probes.refusal(&format!("at {}, {what}", probes.describe_point(point))));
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
        return refusal("the outputs' shapes break their pattern".to_owned());
    }
    let (general, small) = (general.all_nodes(), small.all_nodes());
    // Whatever is computed from an empty tensor drops out.
    let lens = FxHashSet::from_iter(general.iter().flat_map(|node| &node.shape));
    if lens
        .into_iter()
        .any(|len| len.fixed().is_none() && predicted(len).is_some_and(|len| len <= 0))
    {
        return Ok(());
    }
    let kinds = [&general, &small]
        .map(|nodes| FxHashSet::from_iter(nodes.iter().filter_map(|node| arithmetic(node))));
    if let Some(name) = kinds[0].symmetric_difference(&kinds[1]).map(ToString::to_string).min() {
        return refusal(format!(
            "the function differs from that at larger sizes in its use of {name}"
        ));
    }
    let Some(expected) = numbers_at(&general, probes, point) else { return Ok(()) };
    for node in small {
        let (Op::Fill(values), Some(float)) = (&node.op, FloatType::of(node.dtype)) else {
            continue;
        };
        let x = values[0];
        let is_close =
            |&other: &f64| other == x || (other / x - 1.0).abs() <= 8.0 * float.epsilon();
        if !x.is_nan() && !expected.iter().any(is_close) {
            return refusal(format!("the function uses the number {x}, which breaks its pattern"));
        }
    }
    Ok(())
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
