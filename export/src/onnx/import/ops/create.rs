//! Tensors made from attributes, shapes and a few numbers.

use super::prelude::*;
use luxel_core::internal::counted;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Constant", 0..=0, constant),
    Operator::new("ConstantOfShape", 1..=1, constant_of_shape).settings(&[0]),
    Operator::new("Shape", 1..=1, shape).template(0),
    Operator::new("Size", 1..=1, |_| single(size)).template(0),
    Operator::new("Range", 3..=3, range).settings(&[0, 1, 2]),
    Operator::new("EyeLike", 1..=1, eye_like).template(0),
    Operator::new("OneHot", 3..=3, one_hot).settings(&[1, 2]),
];

fn floats(tensor: Tensor) -> Value {
    Value { tensor, element: OnnxType::F32 }
}

fn constant(attributes: &mut Attributes) -> Kernel {
    let forms = [
        attributes.tensor("value"),
        attributes.float("value_float").map(|x| floats(x.into())),
        attributes.floats("value_floats").map(|x| floats(x.into())),
        attributes.int("value_int").map(|x| Value::integers(x.into())),
        attributes.ints("value_ints").map(|x| Value::integers(x.into())),
    ];
    let mut given = Vec::from_iter(forms.into_iter().flatten());
    // A form that is not supported is listed under its own name.
    if given.len() != 1 && attributes.unread.is_empty() {
        attributes.refuse(counted(given.len(), "value"));
    }
    let value = given.pop().unwrap_or_else(|| floats(0.0_f32.into()));
    single(move |call| Ok(value.cast(value.element, call.frame.precision)))
}

fn constant_of_shape(attributes: &mut Attributes) -> Kernel {
    let fill = attributes.tensor("value").unwrap_or_else(|| floats(0.0_f32.into()));
    if fill.tensor.len() != 1 {
        attributes.refuse(format_args!("a value of {fill}"));
    }
    single(move |call| {
        let shape = shapes::lengths(&call.read_ints(0)?)?;
        check_size(&shape)?;
        let fill = fill.cast(fill.element, call.frame.precision);
        Ok(fill.with(fill.tensor.reshape([]).broadcast_to(shape)))
    })
}

fn shape(attributes: &mut Attributes) -> Kernel {
    let (start, end) = (attributes.int_or("start", 0), attributes.int_or("end", i64::MAX));
    single(move |call| {
        let shape = call.unmoved(0)?.shape();
        let rank = shape.len() as i64;
        let [start, end] =
            [start, end].map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize);
        let lens = shape[start..end.max(start)].iter().map(|&len| len as i64);
        Ok(Value::integers(Vec::from_iter(lens).into()))
    })
}

fn size(call: &Call) -> Result<Value> {
    Ok(Value::integers((call.unmoved(0)?.tensor.len() as i64).into()))
}

fn range(attributes: &mut Attributes) -> Kernel {
    attributes.int_among("stash_type", &[1]);
    single(|call| {
        let first = call.numbers(0)?;
        let [start, _, step] = [0, 1, 2].map(|index| call.scalar_like(index, &first));
        let count = range_len(call, &first)?;
        let wide = if first.element.is_float() { DType::F64 } else { DType::I64 };
        let values = call.arange(count)?.cast(wide) * step?.cast(wide) + start?.cast(wide);
        Ok(first.rounding(values.cast(first.tensor.dtype())))
    })
}

fn range_len(call: &Call, first: &Value) -> Result<usize> {
    call.like(1, first)?;
    let step = call.read_float(2)?;
    ensure!(step != 0.0, Config, "the step is zero");
    if first.element.is_integer() {
        let span = i128::from(call.read_int(1)?) - i128::from(call.read_int(0)?);
        let step = call.read_int(2)?;
        let ahead = (span * i128::from(step.signum())).max(0).unsigned_abs();
        return Ok(ahead.div_ceil(step.unsigned_abs().into()).try_into().unwrap_or(usize::MAX));
    }
    let span = call.read_float(1)? - call.read_float(0)?;
    // The length must not depend on the precision that the model is run in.
    let span = if first.element == OnnxType::F64 { span } else { f64::from(span as f32) };
    ensure!(!(span / step).is_nan(), NotFinite, "a span of {span} has no steps of {step}");
    Ok((span / step).ceil() as usize)
}

fn eye_like(attributes: &mut Attributes) -> Kernel {
    let (element, offset) = (attributes.element("dtype"), attributes.int_or("k", 0));
    single(move |call| {
        let x = call.unmoved(0)?;
        let [rows, columns] = shapes::unpack(x.shape(), "a matrix")?;
        let diagonals = call.arange(columns)? - call.arange(rows)?.unsqueeze(1);
        let ones = Value::mask(diagonals.equal(Tensor::from(offset).moved(call.device)?));
        Ok(ones.cast(element.unwrap_or(x.element), call.frame.precision))
    })
}

fn one_hot(attributes: &mut Attributes) -> Kernel {
    let axis = attributes.int_or("axis", -1);
    let counts_from_end = attributes.opset >= 11;
    single(move |call| {
        let (labels, values) = (call.numbers(0)?.tensor.cast(DType::I64), call.value(2)?);
        check_shape("the values", values.shape(), &[2])?;
        let depth = shapes::length(call.read_float(1)? as i64)?;
        let axis = shapes::axis(axis, labels.rank() + 1)?;
        let labels = labels.unsqueeze(axis);
        check_size(&shapes::with_len(labels.shape(), axis, depth))?;
        let classes = call.arange(depth)?.along(axis, labels.rank());
        let mut is_hot = labels.equal(&classes);
        if counts_from_end {
            is_hot = is_hot | labels.equal(classes - depth as f64);
        }
        Ok(values.with(is_hot.select(values.tensor.at(0, 1), values.tensor.at(0, 0))))
    })
}
