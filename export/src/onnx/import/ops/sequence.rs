//! Sequences of tensors, which PyTorch writes for `split`, `unbind` and lists in scripted loops.

use std::sync::Arc;

use super::join::{joined, parts, stacked};
use super::prelude::*;
use crate::onnx::import::limits::MAX_LIST_LEN;

pub const OPERATORS: &[Operator] = &[
    Operator::new("SequenceEmpty", 0..=0, empty),
    Operator::new("SequenceConstruct", 1..=MANY, |_| single(construct)),
    Operator::new("SequenceInsert", 2..=3, |_| single(insert)).settings(&[2]),
    Operator::new("SequenceAt", 2..=2, |_| single(at)).settings(&[1]),
    Operator::new("SequenceLength", 1..=1, |_| single(length)).template(0),
    Operator::new("SplitToSequence", 1..=2, split).settings(&[1]),
    Operator::new("ConcatFromSequence", 1..=1, concatenate),
];

fn sequence<'a>(call: &Call<'a>) -> Result<&'a [Value]> {
    match call.item(0)? {
        Item::Sequence(values) => Ok(values),
        Item::Tensor(x) => {
            Err(Error::new(ErrorKind::DType, format!("expected a sequence, got {x}")))
        }
    }
}

fn check_len(len: usize) -> Result<()> {
    ensure!(
        len <= MAX_LIST_LEN,
        Memory,
        "a sequence has at most {MAX_LIST_LEN} tensors, got {len}"
    );
    Ok(())
}

fn place(index: i64, len: usize) -> Result<usize> {
    shapes::position(index, len).ok_or_else(|| {
        Error::new(ErrorKind::Index, format!("a sequence of {len} has no position {index}"))
    })
}

fn empty(attributes: &mut Attributes) -> Kernel {
    // Each tensor carries its own type.
    attributes.element("dtype");
    single(|_| Ok(Item::Sequence(Arc::default())))
}

fn construct(call: &Call) -> Result<Item> {
    let values = (0..call.inputs.len()).map(|index| call.unmoved(index).cloned());
    Ok(Item::Sequence(values.collect::<Result<_>>()?))
}

fn insert(call: &Call) -> Result<Item> {
    let mut values = sequence(call)?.to_vec();
    check_len(values.len() + 1)?;
    let index = match call.optional(2, Call::read_int)? {
        Some(index) if index != values.len() as i64 => place(index, values.len())?,
        _ => values.len(),
    };
    values.insert(index, call.unmoved(1)?.clone());
    Ok(Item::Sequence(values.into()))
}

fn at(call: &Call) -> Result<Value> {
    let values = sequence(call)?;
    Ok(values[place(call.read_int(1)?, values.len())?].clone())
}

fn length(call: &Call) -> Result<Value> {
    Ok(Value::integers((sequence(call)?.len() as i64).into()))
}

fn split(attributes: &mut Attributes) -> Kernel {
    let (axis, keeps) = (attributes.int_or("axis", 0), attributes.flag("keepdims", true));
    single(move |call| {
        let x = call.value(0)?;
        let axis = shapes::axis(axis, x.rank())?;
        let given = call.optional(1, Call::unmoved)?;
        if given.is_some_and(|lens| lens.rank() > 0) {
            return Ok(Item::Sequence(
                parts(&x, axis, &shapes::lengths(&call.read_ints(1)?)?)?.into(),
            ));
        }
        let each = shapes::length(call.optional(1, Call::read_int)?.unwrap_or(1))?;
        ensure!(each > 0, Shape, "the parts cannot have a length of zero");
        check_len(x.shape()[axis].div_ceil(each))?;
        let drops_axis = given.is_none() && !keeps;
        let parts = if drops_axis { x.tensor.unstack(axis) } else { x.tensor.chunks(axis, each) };
        Ok(Item::Sequence(parts.into_iter().map(|part| x.with(part)).collect()))
    })
}

fn concatenate(attributes: &mut Attributes) -> Kernel {
    let axis = attributes.required("axis", Attributes::int);
    let join = if attributes.flag("new_axis", false) { stacked } else { joined };
    single(move |call| {
        let parts = sequence(call)?.iter().map(|part| part.moved(call.device));
        join(&parts.collect::<Result<Vec<_>>>()?, axis)
    })
}
