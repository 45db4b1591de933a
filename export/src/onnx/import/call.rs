//! A kernel, and the checked view that it has of its arguments.

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Device, Error, ErrorKind, Result, Tensor, ensure};

use super::element::OnnxType;
use super::graph::Frame;
use super::limits::MAX_LIST_LEN;
use super::shapes::check_size;
use super::value::{Item, Value};

/// An operator with its attributes.
pub type Kernel = Box<dyn Fn(&Call) -> Result<Vec<Item>> + Send + Sync>;

/// A kernel of one result.
pub fn single<Y: Into<Item>>(f: impl Fn(&Call) -> Result<Y> + Send + Sync + 'static) -> Kernel {
    Box::new(move |call| Ok(vec![f(call)?.into()]))
}

/// A kernel of several results. It may give more than the node asks for.
pub fn several(f: impl Fn(&Call) -> Result<Vec<Value>> + Send + Sync + 'static) -> Kernel {
    Box::new(move |call| Ok(f(call)?.into_iter().map(Item::from).collect()))
}

pub struct Call<'a> {
    pub inputs: Vec<Option<&'a Item>>,
    /// How many results the node asks for.
    pub outputs: usize,
    pub frame: &'a Frame<'a>,
    /// Constants and shapes stay on the CPU until they meet a tensor that is elsewhere.
    pub device: Device,
}

impl<'a> Call<'a> {
    pub fn new(inputs: Vec<Option<&'a Item>>, outputs: usize, frame: &'a Frame<'a>) -> Self {
        let mut values = inputs.iter().flatten().flat_map(|item| item.values());
        let is_elsewhere = values.any(|value| value.tensor.device() != Device::Cpu);
        Self {
            inputs,
            outputs,
            frame,
            device: if is_elsewhere { frame.device } else { Device::Cpu },
        }
    }

    pub fn has(&self, index: usize) -> bool {
        self.inputs.get(index).is_some_and(Option::is_some)
    }

    /// What `read` gives for an input, unless the node leaves that out.
    pub fn optional<T>(
        &self,
        index: usize,
        read: impl FnOnce(&Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        self.has(index).then(|| read(self, index)).transpose()
    }

    pub fn item(&self, index: usize) -> Result<&'a Item> {
        let missing = || Error::new(ErrorKind::Structure, format!("input {index} is missing"));
        self.inputs.get(index).copied().flatten().ok_or_else(missing)
    }

    /// An input, on whichever device it is.
    pub fn unmoved(&self, index: usize) -> Result<&'a Value> {
        self.item(index)?.value()
    }

    /// An input of any type, on the call's device.
    pub fn value(&self, index: usize) -> Result<Value> {
        self.unmoved(index)?.moved(self.device)
    }

    fn typed(&self, index: usize, noun: &str, fits: fn(OnnxType) -> bool) -> Result<&'a Value> {
        let value = self.unmoved(index)?;
        ensure!(fits(value.element), DType, "input {index} must hold {noun}, got {value}");
        Ok(value)
    }

    pub fn floats(&self, index: usize) -> Result<Value> {
        self.typed(index, "floats", OnnxType::is_float)?.moved(self.device)
    }

    pub fn integers(&self, index: usize) -> Result<Value> {
        self.typed(index, "integers", OnnxType::is_integer)?.moved(self.device)
    }

    pub fn numbers(&self, index: usize) -> Result<Value> {
        self.typed(index, "numbers", |element| element != OnnxType::Bool)?.moved(self.device)
    }

    pub fn mask(&self, index: usize) -> Result<Value> {
        self.typed(index, "bools", |element| element == OnnxType::Bool)?.moved(self.device)
    }

    /// An input of the same type as another.
    pub fn like(&self, index: usize, other: &Value) -> Result<Tensor> {
        let (value, element) = (self.value(index)?, other.element);
        ensure!(value.element == element, DType, "input {index} must hold {element}, got {value}");
        Ok(value.tensor)
    }

    pub fn optional_like(&self, index: usize, other: &Value) -> Result<Option<Tensor>> {
        self.optional(index, |call, index| call.like(index, other))
    }

    /// One element of the same type as another input, without axes.
    pub fn scalar_like(&self, index: usize, other: &Value) -> Result<Tensor> {
        self.check_scalar(index)?;
        Ok(self.like(index, other)?.reshape([]))
    }

    pub fn check_scalar(&self, index: usize) -> Result<()> {
        let value = self.unmoved(index)?;
        ensure!(value.tensor.len() == 1, Shape, "input {index} must have one element, got {value}");
        Ok(())
    }

    /// The elements of an input that decides a shape or an option, and so cannot be traced.
    pub fn read_ints(&self, index: usize) -> Result<Vec<i64>> {
        readable(index, self.typed(index, "integers", OnnxType::is_integer)?)?.to_vec()
    }

    /// Like `read_ints`, for elements of any type.
    pub fn read_floats(&self, index: usize) -> Result<Vec<f64>> {
        readable(index, self.unmoved(index)?)?.cast(DType::F64).to_vec()
    }

    pub fn read_int(&self, index: usize) -> Result<i64> {
        self.check_scalar(index)?;
        Ok(self.read_ints(index)?[0])
    }

    pub fn read_float(&self, index: usize) -> Result<f64> {
        self.check_scalar(index)?;
        Ok(self.read_floats(index)?[0])
    }

    /// A list from an input, or from the attribute that older opsets have in its place.
    pub fn read_ints_or(
        &self,
        index: usize,
        attribute: &Option<Vec<i64>>,
    ) -> Result<Option<Vec<i64>>> {
        Ok(self.optional(index, Self::read_ints)?.or_else(|| attribute.clone()))
    }

    /// The integers below `count`, on the call's device.
    pub fn arange(&self, count: usize) -> Result<Tensor> {
        check_size(&[count])?;
        Tensor::arange(count).moved(self.device)
    }
}

fn readable(index: usize, value: &Value) -> Result<Tensor> {
    let is_short = value.tensor.len() <= MAX_LIST_LEN;
    ensure!(is_short, Shape, "input {index} must be a short list, got {value}");
    value.tensor.array().map_err(|error| {
        error.during(format_args!("input {index} decides a shape or an option"))
    })?;
    Ok(value.tensor.untraced())
}
