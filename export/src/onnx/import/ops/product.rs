//! Matrix products and sums of products.

use luxel_core::einsum;
use luxel_core::extend::trace;
use luxel_layers::Activation;
use luxel_layers::functional::dense;

use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::onnx::import::limits::MAX_RANK;

pub const OPERATORS: &[Operator] = &[
    Operator::new("MatMul", 2..=2, |_| single(matmul)),
    Operator::new("Gemm", 2..=3, gemm),
    Operator::new("Einsum", 1..=MAX_RANK, sum_of_products),
];

/// NumPy's `matmul`.
fn product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (a_batch, a_matrix) = a.shape().split_at(a.rank().saturating_sub(2));
    let (b_batch, b_matrix) = b.shape().split_at(b.rank().saturating_sub(2));
    let fits = a.rank() > 0 && a_matrix.last() == b_matrix.first();
    ensure!(fits, Shape, "cannot multiply shape {:?} by shape {:?}", a.shape(), b.shape());
    let batch = shapes::broadcast(&[a_batch, b_batch])?;
    let (rows, columns) = (&a_matrix[..a_matrix.len() - 1], &b_matrix[1..]);
    let shape = [&batch, rows, columns].concat();
    check_size(&shape)?;
    if !b_batch.is_empty() {
        shapes::element_count(&[&batch, a_matrix].concat())?;
        shapes::element_count(&[&batch, b_matrix].concat())?;
    }
    if a.dtype().is_float() {
        return Ok(a.matmul(b));
    }
    // There is no integer kernel, and floats would round.
    let a = if rows.is_empty() { a.unsqueeze(0) } else { a.clone() };
    let b = if columns.is_empty() { b.unsqueeze(1) } else { b.clone() };
    let (a, b) = (a.unsqueeze(a.rank()), b.unsqueeze(b.rank() - 2));
    let rank = shapes::broadcast(&[a.shape(), b.shape()])?.len();
    Ok((a * b).sum(rank - 2).reshape(shape))
}

fn matmul(call: &Call) -> Result<Value> {
    let a = call.numbers(0)?;
    Ok(a.rounding(product(&a.tensor, &call.like(1, &a)?)?))
}

fn gemm(attributes: &mut Attributes) -> Kernel {
    let (alpha, beta) = (attributes.float_or("alpha", 1.0), attributes.float_or("beta", 1.0));
    let transposes_a = attributes.int_or("transA", 0) != 0;
    let transposes_b = attributes.int_or("transB", 0) != 0;
    single(move |call| {
        let first = call.floats(0)?;
        let scaled = |factor: f64, x: Tensor| if factor == 1.0 { x } else { factor * x };
        let (a, b) = (&first.tensor, call.like(1, &first)?);
        shapes::unpack::<2>(b.shape(), "a matrix as the second input")?;
        let a = if transposes_a && a.rank() > 1 { a.transpose() } else { a.clone() };
        let c = call.optional_like(2, &first)?.filter(|_| beta != 0.0).map(|c| scaled(beta, c));
        // This is how PyTorch writes a linear layer.
        if transposes_b && alpha == 1.0 && c.iter().all(|c| c.shape() == &b.shape()[..1]) {
            check_size(&[&a.shape()[..a.rank().saturating_sub(1)], &b.shape()[..1]].concat())?;
            return Ok(first.rounding(dense(&a, &b, c.as_ref(), &Activation::Identity)?));
        }
        let y = scaled(alpha, product(&a, &if transposes_b { b.transpose() } else { b })?);
        let Some(c) = c else { return Ok(first.rounding(y)) };
        shapes::check_broadcasts_to(c.shape(), y.shape())?;
        Ok(first.rounding(y + c))
    })
}

fn sum_of_products(attributes: &mut Attributes) -> Kernel {
    let equation = attributes.required("equation", Attributes::text);
    if !equation.is_ascii() {
        attributes.refuse(format_args!("equation = {equation:?}"));
    }
    single(move |call| {
        let first = call.floats(0)?;
        let operands = (0..call.inputs.len()).map(|index| call.like(index, &first));
        let operands = stretched(&equation, operands.collect::<Result<_>>()?)?;
        // A trace gives the shape of each partial product, without computing it.
        let plan = trace(|operands: &Vec<Tensor>| einsum(&equation, operands), &operands)?;
        for result in plan.equations().flat_map(|step| step.outputs()) {
            check_size(result.shape())?;
        }
        Ok(first.rounding(einsum(&equation, &operands)?))
    })
}

/// Broadcasts each axis of length one to the length that its letter has elsewhere, which `einsum` does not do.
fn stretched(equation: &str, operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let terms = equation.split("->").next().unwrap_or_default().split(',');
    let lettered_axes = |(term, x): (&str, &Tensor)| {
        let term = term.replace(' ', "");
        let (front, back) = term.split_once("...").unwrap_or((&term, ""));
        Vec::from_iter(
            front.chars().zip(0..x.rank()).chain(back.chars().rev().zip((0..x.rank()).rev())),
        )
    };
    let letters =
        Vec::from_iter(terms.chain(std::iter::repeat("")).zip(&operands).map(lettered_axes));
    let mut lens = FxHashMap::default();
    for (letters, x) in letters.iter().zip(&operands) {
        lens.extend(
            letters
                .iter()
                .map(|&(letter, axis)| (letter, x.shape()[axis]))
                .filter(|&(_, len)| len != 1),
        );
    }
    let stretch = |(letters, x): (&Vec<(char, usize)>, Tensor)| {
        let mut shape = x.shape().to_vec();
        for (letter, axis) in letters.iter().filter(|(_, axis)| x.shape()[*axis] == 1) {
            shape[*axis] = lens.get(letter).copied().unwrap_or(1);
        }
        shapes::element_count(&shape)?;
        Ok(x.broadcast_to(shape))
    };
    letters.iter().zip(operands).map(stretch).collect()
}
