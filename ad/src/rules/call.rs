//! The rules of a `Call`. Each gives another call, so that they nest like the primitives'.

use std::sync::Arc;

use luxel_core::internal::{
    Attempt, Call, Derivation, Flat, Op, Recording, Rule, Spec, TensorInternals, attempt,
};
use luxel_core::{Error, ErrorKind, Result, Tensor, Tree};

use super::batch::repeated;
use super::mapped::MappedRules;
use super::transpose::{check_zero, not_linear};
use crate::control;
use crate::forward::{or_zeros, push_forward, record};
use crate::linear::transpose;
use crate::vmap::map_leaves;

fn specs<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Vec<Spec> {
    tensors.into_iter().map(|x| x.spec().owned()).collect()
}

/// The items whose flag has this value.
pub fn flagged<'a, T>(
    items: &'a [T],
    flags: &'a [bool],
    value: bool,
) -> impl Iterator<Item = &'a T> {
    items.iter().zip(flags).filter(move |(_, flag)| **flag == value).map(|(item, _)| item)
}

/// The inverse of `flagged`.
pub fn interleaved(flags: &[bool], set: &[Tensor], unset: &[Tensor]) -> Vec<Tensor> {
    let (mut set, mut unset) = (set.iter(), unset.iter());
    flags.iter().filter_map(|&flag| if flag { set.next() } else { unset.next() }).cloned().collect()
}

/// A call that is differentiated by running `body` again.
pub fn recomputed(
    outputs: Vec<Spec>,
    body: impl Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static,
) -> Call {
    Call::new("checkpoint", Arc::new(body), Rule::Recompute(None), outputs)
}

/// Applies a derivative of a recomputed call. What `body` gives as `None` stays so, since an array
/// of zeros would turn an infinite slope into NaN.
fn apply_derivative(
    call: &Call,
    derivation: Derivation,
    inputs: &[&Tensor],
    outputs: Vec<Spec>,
    body: impl Fn(&[Tensor]) -> Result<Vec<Option<Tensor>>> + Send + Sync + 'static,
) -> Result<Vec<Option<Tensor>>> {
    let derivative = call.derived(derivation, || {
        let (mut zero_outputs, like): (_, Vec<_>) =
            (Vec::new(), outputs.iter().map(Tensor::like).collect());
        // If a rule reads values, any output may be other than zero.
        let find_zeros = |x: &[Tensor]| {
            zero_outputs.extend(
                body(x)?.iter().enumerate().filter(|(_, y)| y.is_none()).map(|(index, _)| index),
            );
            Ok(Vec::new())
        };
        let inputs: Vec<_> = inputs.iter().copied().cloned().collect();
        let _ = attempt(|| Recording::trace(&inputs, find_zeros));
        Call { zero_outputs, ..recomputed(outputs, move |x| Ok(or_zeros(&like, body(x)?))) }
    });
    let mut results: Vec<_> =
        derivative.apply(inputs)?.into_iter().map(|y| y.dtype().is_float().then_some(y)).collect();
    derivative.zero_outputs.iter().for_each(|&index| results[index] = None);
    Ok(results)
}

/// Whether the operation is the derivative of a `custom_vjp`, which can only be transposed, or a loop
/// around one.
pub fn is_reverse_only(op: &Op) -> bool {
    let Op::Call(call) = op else { return false };
    match &call.rule {
        Rule::Scan(scan) => scan.body.graph.steps().iter().any(|step| is_reverse_only(&step.op)),
        rule => matches!(rule, Rule::Linear { constants: 1.., tangents: None, .. }),
    }
}

pub fn tangents(
    call: &Arc<Call>,
    x: &[Tensor],
    y: &[Tensor],
    dx: &[Option<Tensor>],
) -> Result<Vec<Option<Tensor>>> {
    let name = call.name;
    let with_zeros = || or_zeros(&x.to_vec(), dx.to_vec());
    let dy = match &call.rule {
        Rule::Recompute(_) => {
            let (body, is_active): (_, Vec<_>) =
                (call.body.clone(), dx.iter().map(Option::is_some).collect());
            let (key, inputs): (_, Vec<_>) = (
                Derivation::Tangents(is_active.clone()),
                x.iter().chain(dx.iter().flatten()).collect(),
            );
            return apply_derivative(call, key, &inputs, call.outputs.clone(), move |inputs| {
                let (x, dx) = inputs.split_at(is_active.len());
                let [active, fixed] = [true, false]
                    .map(|value| flagged(x, &is_active, value).cloned().collect::<Vec<_>>());
                let (_, recording) = record(
                    |active| body(&interleaved(&is_active, active, &fixed)),
                    &active,
                    Tree::leaves,
                )?;
                push_forward(&recording, dx.iter().cloned())
            });
        }
        Rule::Jvp(rule) | Rule::Linear { tangents: Some(rule), .. } => {
            let dy = rule(&[x, y, &with_zeros()].concat())?;
            if !dx.iter().flatten().any(Tensor::has_values) {
                dy.iter().try_for_each(check_zero)?;
            }
            dy
        }
        Rule::Custom(rules) => {
            let dy = rules.jvp(x, y, dx)?;
            if !dx.iter().flatten().any(Tensor::has_values) {
                dy.iter().flatten().try_for_each(check_zero)?;
            }
            return Ok(dy.into_iter().map(|dy| dy.filter(|dy| dy.dtype().is_float())).collect());
        }
        Rule::Scan(scan) => return control::derivative::tangents(scan, x, dx),
        Rule::Vjp(rule) => {
            let rule = Rule::Linear {
                constants: x.len() + y.len(),
                transpose: rule.clone(),
                tangents: None,
            };
            let body = Arc::new(move |_: &[Tensor]| Err(no_forward_mode(name)));
            let batched_inputs =
                call.batched_inputs.as_ref().map(|x| [&x[..], &vec![true; y.len()], x].concat());
            let linear = Arc::new(Call {
                batched_inputs,
                ..Call::new(name, body, rule, call.outputs.clone())
            });
            linear.apply(&x.iter().chain(y).chain(&with_zeros()).collect::<Vec<_>>())?
        }
        Rule::Linear { constants: 0, .. } => {
            call.apply(&with_zeros().iter().collect::<Vec<_>>())?
        }
        Rule::Linear { .. } => return Err(no_forward_mode(name)),
        Rule::Missing(reason) => return Err(Error::new(ErrorKind::Transform, *reason).during(name)),
    };
    Ok(dy.into_iter().map(|dy| dy.dtype().is_float().then_some(dy)).collect())
}

fn no_forward_mode(name: &str) -> Error {
    let message = "it has no forward mode; use grad or vjp, or give the rule through custom_jvp";
    Error::new(ErrorKind::Transform, message).during(name)
}

/// For each input that `is_linear`, its cotangent.
pub fn cotangents(
    call: &Arc<Call>,
    x: &[Tensor],
    is_linear: &[bool],
    dy: &[Option<Tensor>],
) -> Result<Vec<Option<Tensor>>> {
    match &call.rule {
        Rule::Recompute(_) => {
            let (body, flags, is_seeded): (_, _, Vec<_>) =
                (call.body.clone(), is_linear.to_vec(), dy.iter().map(Option::is_some).collect());
            let like: Vec<_> = flagged(x, is_linear, true).map(Tensor::zeros_like).collect();
            let key = Derivation::Cotangents(flags.clone(), is_seeded.clone());
            let inputs: Vec<_> = flagged(x, is_linear, false).chain(dy.iter().flatten()).collect();
            let dx = apply_derivative(call, key, &inputs, specs(&like), move |inputs| {
                let (constants, dy) = inputs.split_at(flags.len() - like.len());
                let seeded = |dx: &[Tensor]| {
                    Ok(flagged(&body(&interleaved(&flags, dx, constants))?, &is_seeded, true)
                        .cloned()
                        .collect())
                };
                transpose(&Recording::trace(&like, seeded)?, dy)
            });
            let mut dx = dx?.into_iter();
            Ok(is_linear
                .iter()
                .map(|&is_linear| if is_linear { dx.next().flatten() } else { None })
                .collect())
        }
        Rule::Linear { constants, transpose, .. } if !is_linear[..*constants].contains(&true) => {
            let dy =
                or_zeros(&call.outputs.iter().map(Tensor::like).collect::<Vec<_>>(), dy.to_vec());
            let (constants, linear) = x.split_at(*constants);
            let inputs = [constants, &dy].concat();
            let batched_inputs = call.batched_inputs.as_ref().and_then(|flags| {
                let (fixed, linear) = flags.split_at(constants.len());
                linear.iter().all(|&flag| flag).then(|| [fixed, &vec![true; dy.len()]].concat())
            });
            let as_call = |rule| {
                let call = Call {
                    is_opaque: call.is_opaque,
                    meaning: call.meaning,
                    batched_inputs,
                    ..Call::new(call.name, transpose.clone(), rule, specs(linear))
                };
                Arc::new(call).apply(&inputs.iter().collect::<Vec<_>>())
            };
            let dx = if constants.is_empty() {
                as_call(Rule::Linear {
                    constants: 0,
                    transpose: call.body.clone(),
                    tangents: None,
                })?
            } else if inputs.iter().all(Tensor::has_values) {
                transpose(&inputs)?
            } else {
                // A rule that reads values cannot be traced, but can be run on each member.
                match attempt(|| transpose(&inputs))? {
                    Attempt::Traced(dx) => dx,
                    Attempt::NeedsValues => {
                        as_call(Rule::Missing("its rule reads values, and so has no derivative"))?
                    }
                }
            };
            Ok(constants.iter().map(|_| None).chain(dx.into_iter().map(Some)).collect())
        }
        Rule::Scan(scan) => control::derivative::cotangents(scan, x, is_linear, dy),
        Rule::Custom(_) if dy.iter().all(Option::is_none) => Ok(vec![None; x.len()]),
        Rule::Custom(rules) => {
            let known = |(x, &is_linear): (&Tensor, &bool)| {
                if is_linear { x.zeros_like() } else { x.clone() }
            };
            rules.transpose(&x.iter().zip(is_linear).map(known).collect::<Vec<_>>(), is_linear, dy)
        }
        Rule::Linear { .. } | Rule::Jvp(_) | Rule::Vjp(_) | Rule::Missing(_) => {
            Err(not_linear(call.name))
        }
    }
}

/// Applies the call to a batch, which is the first axis of the flagged inputs and of all outputs.
pub fn on_batches(
    call: &Call,
    x: &[&Tensor],
    is_batched: Vec<bool>,
    size: usize,
) -> Result<Vec<Tensor>> {
    let owned = || x.iter().copied().cloned().collect::<Vec<_>>();
    if let Rule::Scan(scan) = &call.rule {
        return control::batch::on_batches(scan, &owned(), &is_batched, size);
    } else if let Rule::Custom(rules) = &call.rule
        && let Some(y) = rules.batch(&owned(), &is_batched, size)?
    {
        return Ok(y);
    }
    let derivation = Derivation::Batched(is_batched.clone(), size);
    call.derived(derivation, || batched(call, is_batched, size)).apply(x)
}

fn batched(call: &Call, is_batched: Vec<bool>, size: usize) -> Call {
    let all = vec![true; call.outputs.len()];
    let mapped = |f: &Flat, flags: &[&[bool]]| -> Flat {
        let (f, flags) = (f.clone(), flags.concat());
        Arc::new(move |x| map_leaves(|x| f(x), x, &flags, size))
    };
    // An input that all members share gets the sum of their cotangents.
    let summed = |f: Flat, flags: &[bool]| -> Flat {
        let flags = flags.to_vec();
        let total = |(dx, &is_batched): (Tensor, &bool)| match dx {
            _ if is_batched => dx,
            _ if dx.dtype().is_float() => dx.sum(0),
            _ => dx.zeros_shaped(&dx.shape()[1..]),
        };
        Arc::new(move |x| Ok(f(x)?.into_iter().zip(&flags).map(total).collect()))
    };
    let rule = match &call.rule {
        Rule::Recompute(_) | Rule::Missing(_) => call.rule.clone(),
        Rule::Scan(_) => unreachable!("a loop has a rule of its own"),
        Rule::Custom(rules) => Rule::Custom(Arc::new(MappedRules {
            member: rules.clone(),
            is_batched: is_batched.clone(),
            size,
        })),
        Rule::Jvp(rule) => Rule::Jvp(mapped(rule, &[&is_batched, &all, &is_batched])),
        Rule::Vjp(rule) => Rule::Vjp(summed(
            mapped_or_looped(call, rule, [&is_batched[..], &all, &all].concat(), size),
            &is_batched,
        )),
        Rule::Linear { constants, transpose, tangents } => {
            let (fixed, linear) = is_batched.split_at(*constants);
            Rule::Linear {
                constants: *constants,
                tangents: tangents
                    .as_ref()
                    .map(|rule| mapped(rule, &[&is_batched, &all, &is_batched])),
                transpose: summed(
                    mapped_or_looped(call, transpose, [fixed, &all].concat(), size),
                    linear,
                ),
            }
        }
    };
    let outputs: Vec<_> =
        call.outputs.iter().map(|spec| repeated(&Tensor::like(spec), size)).collect();
    let batched_inputs = Some(is_batched.clone());
    let (specs, each) = (specs(&outputs), mapped_or_looped(call, &call.body, is_batched, size));
    let body: Flat = if size == 0 { Arc::new(move |_| Ok(outputs.clone())) } else { each };
    let Call { is_opaque, meaning, .. } = *call;
    Call { is_opaque, meaning, batched_inputs, ..Call::new(call.name, body, rule, specs) }
}

/// Maps a function that may read values, by running it on each member if it cannot be traced.
fn mapped_or_looped(call: &Call, f: &Flat, is_batched: Vec<bool>, size: usize) -> Flat {
    let (f, is_opaque) = (f.clone(), call.is_opaque);
    Arc::new(move |x| {
        let mapped = || map_leaves(|x| f(x), x, &is_batched, size);
        if !is_opaque && size == 0 {
            return mapped();
        } else if !is_opaque && let Attempt::Traced(y) = attempt(mapped)? {
            return Ok(y);
        }
        let member = |i: usize| {
            x.iter()
                .zip(&is_batched)
                .map(move |(x, &is_batched)| if is_batched { x.at(0, i) } else { x.clone() })
        };
        Tree::stack_trees(
            &(0..size).map(|i| f(&member(i).collect::<Vec<_>>())).collect::<Result<Vec<_>>>()?,
        )
    })
}
