//! Sums of products, in index notation.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use luxel_lib_kernels::internal::{Shape, checked_len};

use crate::ensure;
use crate::error::{Error, ErrorKind, Result};
use crate::internals::TensorInternals;
use crate::tensor::Tensor;
use luxel_lib_kernels::internal::counted;

/// An axis of `...`, counted from its end, or a letter. They sort in the implicit output's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    Batch(Reverse<usize>),
    Letter(char),
}

/// A sum of products of float tensors, in NumPy's notation: `"bij,bjk->bik"`.
///
/// A letter repeated within one operand takes a diagonal. `...` stands for the other axes, which
/// broadcast. Without `->`, the output has those axes and then the letters that occur once, in
/// alphabetical order. Pairs are contracted by matrix products, the smallest result first.
///
/// ```
/// use luxel_core::{Tensor, einsum};
///
/// let (x, a) = (Tensor::from([1.0, 2.0]), Tensor::from([[1.0, 0.0], [3.0, 1.0]]));
/// assert_eq!(einsum("i,ij,j->", [&x, &a, &x])?.item()?, 11.0);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// If the notation is malformed or does not fit the tensors' shapes, or their types differ.
pub fn einsum(notation: &str, tensors: impl IntoIterator<Item: Borrow<Tensor>>) -> Result<Tensor> {
    let tensors: Vec<Tensor> = tensors.into_iter().map(|x| x.borrow().clone()).collect();
    evaluate(notation, tensors).map_err(|error| error.during(format_args!("einsum({notation:?})")))
}

fn evaluate(notation: &str, tensors: Vec<Tensor>) -> Result<Tensor> {
    let notation: String = notation.split_whitespace().collect();
    let (inputs, output) =
        notation.split_once("->").map_or((&*notation, None), |(a, b)| (a, Some(b)));
    let count = inputs.split(',').count();
    ensure!(
        count == tensors.len(),
        Config,
        "it has {}, but got {}",
        counted(count, "operand"),
        counted(tensors.len(), "tensor")
    );
    let mut terms = Vec::new();
    for (text, x) in inputs.split(',').zip(&tensors) {
        let (spec, first) = (x.spec(), tensors[0].spec());
        ensure!(
            spec.dtype.is_float() && spec.dtype == first.dtype,
            DType,
            "needs floats of one type, got {first} and {spec}"
        );
        let labels = parse(text, |letters| x.rank().saturating_sub(letters))?;
        ensure!(
            labels.len() == x.rank(),
            Shape,
            "{text:?} does not name the axes of shape {:?}",
            spec.shape
        );
        terms.push(Term { x: x.clone(), labels });
    }
    let lens = label_lens(&terms)?;
    let output = output_labels(output, &terms, &lens)?;
    let mut terms: Vec<_> = terms.into_iter().map(|term| term.normalised(&lens)).collect();

    while let Some((i, j, kept)) = cheapest_pair(&terms, &output, &lens) {
        let (b, a) = (terms.remove(j), terms.remove(i));
        checked_len(&kept.iter().map(|label| lens[label]).collect::<Shape>())?;
        terms.push(contract(a, b, &kept, &lens));
    }
    Ok(terms.remove(0).summed_to(|label| output.contains(label)).ordered(&output))
}

/// `batch_axes` gives the number of axes that `...` stands for, from the number of letters.
fn parse(text: &str, batch_axes: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let letters = |part: &str| -> Result<Vec<Label>> {
        let is_valid = part.chars().all(char::is_alphabetic);
        ensure!(is_valid, Config, "{text:?} may hold only letters and one \"...\"");
        Ok(part.chars().map(Label::Letter).collect())
    };
    let Some((before, after)) = text.split_once("...") else { return letters(text) };
    let (before, after) = (letters(before)?, letters(after)?);
    let batch = (0..batch_axes(before.len() + after.len())).rev().map(|i| Label::Batch(Reverse(i)));
    Ok(before.into_iter().chain(batch).chain(after).collect())
}

type Lens = BTreeMap<Label, usize>;

fn label_lens(terms: &[Term]) -> Result<Lens> {
    let mut lens = Lens::new();
    for (&label, &len) in terms.iter().flat_map(|term| term.labels.iter().zip(term.x.shape())) {
        let known = lens.entry(label).or_insert(len);
        match label {
            _ if *known == len => {}
            Label::Batch(_) if *known == 1 || len == 1 => *known *= len,
            _ => {
                let name = if let Label::Letter(letter) = label {
                    letter.to_string()
                } else {
                    "...".into()
                };
                let shapes: Vec<_> = terms.iter().map(|term| term.x.shape()).collect();
                let message =
                    format!("{name:?} has lengths {known} and {len} in shapes {shapes:?}");
                return Err(Error::new(ErrorKind::Shape, message));
            }
        }
    }
    Ok(lens)
}

fn output_labels(text: Option<&str>, terms: &[Term], lens: &Lens) -> Result<Vec<Label>> {
    let is_batch = |label: &Label| matches!(label, Label::Batch(_));
    let Some(text) = text else {
        let uses = |label: &Label| {
            terms.iter().flat_map(|term| &term.labels).filter(|&l| l == label).count()
        };
        return Ok(lens
            .keys()
            .copied()
            .filter(|label| is_batch(label) || uses(label) == 1)
            .collect());
    };
    let labels = parse(text, |_| lens.keys().filter(|label| is_batch(label)).count())?;
    let is_valid = labels
        .iter()
        .enumerate()
        .all(|(i, label)| lens.contains_key(label) && !labels[..i].contains(label));
    ensure!(
        is_valid,
        Config,
        "each letter of the output {text:?} must occur once there, and in an operand"
    );
    Ok(labels)
}

/// The two terms whose product is smallest, and the labels that it must keep.
fn cheapest_pair(
    terms: &[Term],
    output: &[Label],
    lens: &Lens,
) -> Option<(usize, usize, Vec<Label>)> {
    let pairs = (0..terms.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
    let candidates = pairs.map(|(i, j)| {
        let is_in = |k: usize, label: &Label| terms[k].labels.contains(label);
        let is_needed = |label: &Label| {
            output.contains(label) || (0..terms.len()).any(|k| k != i && k != j && is_in(k, label))
        };
        (
            i,
            j,
            lens.keys()
                .copied()
                .filter(|l| (is_in(i, l) || is_in(j, l)) && is_needed(l))
                .collect::<Vec<_>>(),
        )
    });
    candidates.min_by_key(|(_, _, kept)| {
        kept.iter().fold(1_usize, |len, label| len.saturating_mul(lens[label]))
    })
}

fn contract(a: Term, b: Term, kept: &[Label], lens: &Lens) -> Term {
    let a = a.summed_to(|label| kept.contains(label) || b.labels.contains(label));
    let b = b.summed_to(|label| kept.contains(label) || a.labels.contains(label));
    let (shared, rows): (Vec<_>, Vec<_>) =
        a.labels.iter().partition(|label| b.labels.contains(label));
    let (batch, inner): (Vec<_>, Vec<_>) = shared.iter().partition(|label| kept.contains(label));
    let columns: Vec<_> =
        b.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
    let grouped = |term: Term, groups: [&[Label]; 3]| {
        term.ordered(&groups.concat())
            .reshape(groups.map(|group| group.iter().map(|label| lens[label]).product()))
    };
    let (a, b) = (grouped(a, [&batch, &rows, &inner]), grouped(b, [&batch, &inner, &columns]));
    let product = if inner.is_empty() { a * b } else { a.matmul(&b) };
    let labels = [batch, rows, columns].concat();
    Term { x: product.reshape(labels.iter().map(|label| lens[label]).collect::<Shape>()), labels }
}

/// A tensor with a label for each axis.
struct Term {
    x: Tensor,
    labels: Vec<Label>,
}

impl Term {
    /// Broadcasts, and takes diagonals until no label repeats.
    fn normalised(self, lens: &Lens) -> Self {
        let Self { x, mut labels } = self;
        let mut x = x.broadcast_to(labels.iter().map(|label| lens[label]).collect::<Shape>());
        while let Some((i, j)) = (0..labels.len())
            .find_map(|j| Some((labels[..j].iter().position(|&l| l == labels[j])?, j)))
        {
            let last = labels.len() - 1;
            x = x.move_axis(j, last).move_axis(i, last).diagonal(0);
            labels.remove(j);
            labels[i..].rotate_left(1);
        }
        Self { x, labels }
    }

    fn summed_to(mut self, keeps: impl Fn(&Label) -> bool) -> Self {
        let axes: Shape =
            (0..self.labels.len()).filter(|&axis| !keeps(&self.labels[axis])).collect();
        self.labels.retain(keeps);
        if axes.is_empty() { self } else { Self { x: self.x.sum(&axes[..]), ..self } }
    }

    /// The tensor with its axes in the order of these labels, which are its own.
    fn ordered(self, labels: &[Label]) -> Tensor {
        self.x.permute(
            labels
                .iter()
                .filter_map(|label| self.labels.iter().position(|l| l == label))
                .collect::<Shape>(),
        )
    }
}
