//! The operators. Each file has a table of its own, and then their kernels.

mod activation;
mod arithmetic;
mod attention;
mod control;
mod conv;
mod create;
mod elementwise;
mod fourier;
mod gather;
mod grid;
mod integer;
mod join;
mod loops;
mod loss;
mod norm;
mod pool;
mod product;
mod recurrent;
mod reduce;
mod reshape;
mod resize;
mod scatter;
mod sequence;
mod slice;
mod softmax;
mod window;

use luxel_core::internal::counted;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::attributes::Attributes;
use super::call::Kernel;
use super::limits::MAX_LIST_LEN;

const TABLES: &[&[Operator]] = &[
    activation::OPERATORS,
    arithmetic::OPERATORS,
    attention::OPERATORS,
    control::OPERATORS,
    conv::OPERATORS,
    create::OPERATORS,
    elementwise::OPERATORS,
    fourier::OPERATORS,
    gather::OPERATORS,
    grid::OPERATORS,
    integer::OPERATORS,
    join::OPERATORS,
    loops::OPERATORS,
    loss::OPERATORS,
    norm::OPERATORS,
    pool::OPERATORS,
    product::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    reshape::OPERATORS,
    resize::OPERATORS,
    scatter::OPERATORS,
    sequence::OPERATORS,
    slice::OPERATORS,
    softmax::OPERATORS,
];

/// The most inputs or outputs of an operator that takes any number.
const MANY: usize = MAX_LIST_LEN;

pub fn find(name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<FxHashMap<&str, &Operator>> = LazyLock::new(|| {
        TABLES.iter().copied().flatten().map(|operator| (operator.name, operator)).collect()
    });
    BY_NAME.get(name).copied()
}

pub struct Operator {
    pub name: &'static str,
    inputs: RangeInclusive<usize>,
    most_outputs: usize,
    build: fn(&mut Attributes) -> Kernel,
    /// The first opset that is supported. It is set where an older one means something else by the same
    /// attributes. Other old forms are refused for their attributes.
    pub since: i64,
    /// The inputs that decide a shape or an option, and so must not be traced.
    pub settings: &'static [usize],
    /// The inputs that are running statistics, and so must not be trained.
    pub statistics: &'static [usize],
    /// An input of which only the shape or the type is used.
    pub template: Option<usize>,
}

impl Operator {
    const fn new(
        name: &'static str,
        inputs: RangeInclusive<usize>,
        build: fn(&mut Attributes) -> Kernel,
    ) -> Self {
        Self {
            name,
            inputs,
            most_outputs: 1,
            build,
            since: 1,
            settings: &[],
            statistics: &[],
            template: None,
        }
    }

    const fn outputs(self, most_outputs: usize) -> Self {
        Self { most_outputs, ..self }
    }

    const fn since(self, since: i64) -> Self {
        Self { since, ..self }
    }

    const fn settings(self, settings: &'static [usize]) -> Self {
        Self { settings, ..self }
    }

    const fn statistics(self, statistics: &'static [usize]) -> Self {
        Self { statistics, ..self }
    }

    const fn template(self, index: usize) -> Self {
        Self { template: Some(index), ..self }
    }

    pub fn is_variadic(&self) -> bool {
        self.most_outputs == MANY
    }

    pub fn kernel(&self, mut attributes: Attributes) -> Kernel {
        let Attributes { inputs, outputs, .. } = attributes;
        if !self.inputs.contains(&inputs) {
            attributes.refuse(counted(inputs, "input"));
        }
        if outputs > self.most_outputs {
            attributes.refuse(counted(outputs, "output"));
        }
        let kernel = (self.build)(&mut attributes);
        attributes.refuse_unread();
        kernel
    }
}

/// What every file of operators uses.
mod prelude {
    pub use luxel_core::internal::TensorInternals;
    pub use luxel_core::{DType, Error, ErrorKind, Result, Tensor, ensure};

    pub(super) use super::{MANY, Operator};
    pub use crate::onnx::import::attributes::Attributes;
    pub use crate::onnx::import::call::{Call, Kernel, several, single};
    pub use crate::onnx::import::element::OnnxType;
    pub(super) use crate::onnx::import::shapes;
    pub use crate::onnx::import::shapes::{check_shape, check_size};
    pub use crate::onnx::import::value::{Item, Value};
}
