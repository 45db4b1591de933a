//! Connectionist temporal classification (Graves et al., 2006), by its forward recursion.

use luxel_ad::scan;
use luxel_core::internal::{TensorInternals, counted, in_f32};
use luxel_core::{DType, PadMode, Result, Tensor, concat, ensure, stack};

use super::Reduction;
use crate::labels::below;

/// The logarithm of the probability of what cannot happen.
const NEVER: f64 = f64::NEG_INFINITY;

/// The options of [`ctc_loss`]. By default class 0 is the blank, and the result is the mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct CtcOptions {
    blank: usize,
    reduction: Reduction,
    zeroes_infinity: bool,
}

impl CtcOptions {
    /// Sets the class that stands for no label.
    pub fn blank(self, class: usize) -> Self {
        Self { blank: class, ..self }
    }

    /// Sets how the samples' terms are combined. As in PyTorch, the mean first divides each by its
    /// target's length, or by 1 if that is empty.
    pub fn reduction(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// Gives 0 in place of ∞ for a target that no alignment spells.
    pub fn zero_infinity(self) -> Self {
        Self { zeroes_infinity: true, ..self }
    }
}

/// The negative log-probability that a sequence of predictions spells its target, once its repeats
/// are merged and its blanks dropped.
///
/// `logits` are `[batch, time, classes]`: **batch first**, unlike PyTorch's. Log-probabilities serve
/// as well. `targets` are `[batch, labels]`, and both lengths are `[batch]`, all of `i64`. Whatever
/// lies beyond a sample's lengths is ignored, even NaN or a label that is no class.
///
/// A target needs a step for each label, and one more between equal neighbours. With fewer its term
/// is ∞, and that term's derivatives are zero.
///
/// ```
/// # use luxel_core::{DType::F64, Tensor};
/// use luxel_training::{CtcOptions, ctc_loss};
///
/// // Of the four equally likely paths, three spell "1": 1 1, blank 1, and 1 blank.
/// let (logits, targets) = (Tensor::zeros([1, 2, 2], F64), Tensor::from([[1_i64]]));
/// let (steps, labels) = (Tensor::from([2_i64]), Tensor::from([1_i64]));
/// let loss = ctc_loss(&logits, &targets, &steps, &labels, &CtcOptions::default())?;
/// assert!((loss.item()? + 0.75_f64.ln()).abs() < 1e-12);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// If the shapes, types or devices do not fit, the blank is not a class, a length is negative or
/// beyond its axis, or a label is the blank or not a class. Inside a compiled function, a bad length
/// or label is reported as an index out of range.
#[doc(alias = "CTCLoss")]
pub fn ctc_loss(
    logits: &Tensor,
    targets: &Tensor,
    input_lengths: &Tensor,
    target_lengths: &Tensor,
    options: &CtcOptions,
) -> Result<Tensor> {
    if logits.dtype().is_half() {
        return in_f32("ctc_loss", [logits], |[x]| {
            ctc_loss(x, targets, input_lengths, target_lengths, options)
        });
    }
    let terms = check(logits, targets, [input_lengths, target_lengths], options.blank)
        .and_then(|()| terms(logits, targets, [input_lengths, target_lengths], options.blank))
        .map_err(|error| error.during("ctc_loss"))?;
    let terms = if options.zeroes_infinity {
        terms.equal(f64::INFINITY).select(0.0, &terms)
    } else {
        terms
    };
    Ok(match options.reduction {
        Reduction::Mean => (terms / target_lengths.cast(logits.dtype()).at_least(1.0)).mean(..),
        Reduction::Sum => terms.sum(..),
        Reduction::None => terms,
    })
}

fn terms(
    logits: &Tensor,
    targets: &Tensor,
    [input_lengths, target_lengths]: [&Tensor; 2],
    blank: usize,
) -> Result<Tensor> {
    let [batch, steps, classes] = [0, 1, 2].map(|axis| logits.shape()[axis]);
    let is_step = within("input", input_lengths, steps)?.unsqueeze(2);
    let is_label = within("target", target_lengths, targets.shape()[1])?;
    let states = states(targets, &is_label, classes, blank)?;
    let count = states.shape()[1];
    // A path may skip a blank, unless that keeps two equal labels apart.
    let may_skip = states.not_equal(shifted(&states, 2, blank as f64));
    // Replacing the padding first keeps a NaN there out of the derivatives.
    let scores = is_step.select(logits, 0.0).log_softmax(2);
    let scores = scores.gather(2, &states.unsqueeze(1).broadcast_to([batch, steps, count]))?;

    // The carry is the log-probability of all the paths so far that end in each state.
    let advance = |paths: &Tensor, [scores, is_step]: &[Tensor; 2]| {
        let skipping = may_skip.select(shifted(paths, 2, NEVER), NEVER);
        let arriving = stack([paths, &shifted(paths, 1, NEVER), &skipping], 0).logsumexp(0);
        Ok((is_step.select(arriving + scores, paths), ()))
    };
    let start =
        logits.zeros_shaped([batch, 1]).pad([(0, 0), (0, count - 1)], PadMode::Constant(NEVER));
    let (paths, ()) = scan(advance, &start, &[scores, is_step].map(|x| x.swap_axes(0, 1)))?;

    // A whole path ends in the last label or in the blank after it.
    let last_blank = 2.0 * is_label.cast(DType::I64).sum(1).unsqueeze(1);
    let endings =
        [paths.gather(1, &last_blank)?, shifted(&paths, 1, NEVER).gather(1, &last_blank)?];
    Ok(-concat(endings, 1).logsumexp(1))
}

/// Which of `count` positions lie within each sample's length.
fn within(name: &str, lengths: &Tensor, count: usize) -> Result<Tensor> {
    let lengths = below(lengths, count + 1, None, |length, sample| {
        format!("the {name} length {length} of sample {sample} is not from 0 to {count}")
    })?;
    Ok(Tensor::arange(count).on(lengths.device()).less(lengths.unsqueeze(1)))
}

/// The class of each state that a path goes through: the labels, with a blank on both sides of each.
fn states(targets: &Tensor, is_label: &Tensor, classes: usize, blank: usize) -> Result<Tensor> {
    let (batch, width, filler) = (targets.shape()[0], targets.shape()[1], blank as f64);
    let labels = is_label.select(targets, filler);
    let is_blank = is_label & labels.equal(filler);
    let labels = below(&labels, classes, Some(&is_blank), |label, position| {
        let fault = if label == filler {
            "the blank".to_owned()
        } else {
            format!("not one of {}", counted(classes, "class"))
        };
        let (sample, position) = (position / width, position % width);
        format!("label {label} at position {position} of sample {sample} is {fault}")
    })?;
    let pairs = stack([labels.full_like(filler), labels], 2).reshape([batch, 2 * width]);
    Ok(pairs.pad([(0, 0), (0, 1)], PadMode::Constant(filler)))
}

/// Each row, moved so many places towards its end.
fn shifted(rows: &Tensor, places: usize, filler: f64) -> Tensor {
    rows.pad([(0, 0), (places, 0)], PadMode::Constant(filler)).slice(1, ..rows.shape()[1])
}

fn check(logits: &Tensor, targets: &Tensor, lengths: [&Tensor; 2], blank: usize) -> Result<()> {
    let given = logits.spec();
    ensure!(
        logits.rank() == 3,
        Shape,
        "expected logits of shape [batch, time, classes], got {:?}",
        given.shape
    );
    ensure!(given.dtype.is_float(), DType, "the logits must be floats, got {given}");
    let (batch, classes) = (given.shape[0], given.shape[2]);
    ensure!(
        blank < classes,
        Config,
        "the blank {blank} is not one of {}",
        counted(classes, "class")
    );
    for (name, x, rank, wanted) in [
        ("targets", targets, 2, ", labels"),
        ("input lengths", lengths[0], 1, ""),
        ("target lengths", lengths[1], 1, ""),
    ] {
        let spec = x.spec();
        ensure!(
            x.rank() == rank && spec.shape[0] == batch,
            Shape,
            "logits of shape {:?}, batch first, need {name} of shape [{batch}{wanted}], got {:?}",
            given.shape,
            spec.shape
        );
        ensure!(spec.dtype == DType::I64, DType, "the {name} must be i64, got {spec}; cast them");
        let (a, b) = (given.device, spec.device);
        ensure!(a == b, Device, "the logits are on {a} but the {name} are on {b}");
    }
    Ok(())
}
