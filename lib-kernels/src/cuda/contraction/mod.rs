//! Sums of products over a nest of loops, which is what matrix products, convolutions and their
//! gradients all are. Each index is an affine function of the loops' counters, and a factor is zero
//! outside its shape.
//!
//! | kernel | for | sizes are |
//! | --- | --- | --- |
//! | `small` | little work, where compiling would cost more than running | arguments |
//! | `direct` | a thin factor, which gives a tile too little reuse | constants |
//! | `tiles` | the rest, as an implicit GEMM | constants |
//!
//! The choice, and with it the order of each sum, depends on the shapes alone.

mod affine;
mod direct;
mod places;
mod small;
mod tiles;

use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;

pub use affine::{Access, Affine, Nest, Role};

use super::kernel::KernelBuilder;
use super::work::{MAX_BLOCKS, View, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::formula::Formula;
use crate::ir::layout::Layout;
use crate::ir::ops::Reduction;
use crate::sync::lock;

/// The most terms in a plain `f32` sum. The sums of such pieces are added with compensation.
const PIECE_TERMS: usize = 32;

/// Split-K gives each part at least this many terms.
const MIN_PART_TERMS: usize = 64;

/// One thread adds up to this many parts of a result, and a reduction adds more.
const MAX_SERIAL_PARTS: usize = 32;

/// The cost models describe an H100, whatever the GPU, so that all GPUs add in one order.
const MULTIPROCESSORS: usize = 132;
const LAUNCH_CYCLES: usize = 4000;

/// So many threads fit a multiprocessor with all the registers that a thread can have.
const RESIDENT_THREADS: usize = 256;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Contraction {
    pub nest: Nest,
    /// It does not depend on the columns, and is never read outside its shape.
    pub left: Access,
    /// It does not depend on the rows.
    pub right: Access,
    /// A row-major array. A result outside its shape is dropped.
    pub out: Access,
    /// The index on axis 1 of `out`, by which a bias is read.
    pub channel: Affine,
    /// Up to this many rows or columns are too few for a tile.
    pub max_thin: usize,
}

/// What is done to a sum before it is stored.
#[derive(Default)]
pub struct Epilogue<'a> {
    /// It is row-major.
    pub bias: Option<View>,
    pub activation: Option<&'a Formula>,
}

/// A kernel's body for one contraction. It calls `store(offset, channel, part, sum)`.
struct Plan {
    body: String,
    blocks: usize,
    threads: usize,
    /// Split-K cuts each sum into so many.
    parts: usize,
    /// Whether neighbouring threads have the parts of one result.
    are_parts_adjacent: bool,
}

impl Contraction {
    /// The parts that a sum may be cut into. Their results are added for the whole of `out`.
    fn max_parts(&self) -> usize {
        let writes_all = self.out.bounds(&self.nest).is_empty()
            && self.nest.results() == self.out.shape().product();
        if writes_all { (self.nest.len(Role::Term) / MIN_PART_TERMS).max(1) } else { 1 }
    }

    /// Plans are kept, as their kernels are, so that eager code searches once for each shape.
    fn plan(&self, dtype: DType) -> Arc<Plan> {
        type Plans = FxHashMap<(Contraction, DType), Arc<Plan>>;
        static PLANS: LazyLock<Mutex<Plans>> = LazyLock::new(Mutex::default);
        let is_thin = self.nest.len(Role::Row).min(self.nest.len(Role::Column)) <= self.max_thin;
        let plan = if is_thin { direct::plan } else { tiles::plan };
        let mut plans = lock(&PLANS);
        plans.entry((self.clone(), dtype)).or_insert_with(|| Arc::new(plan(self, dtype))).clone()
    }
}

impl Epilogue<'_> {
    fn is_empty(&self) -> bool {
        self.bias.is_none() && self.activation.is_none_or(Formula::is_identity)
    }

    /// A kernel that computes in `dtype`, and has `out` and `finish(sum, channel)`.
    fn kernel(&self, dtype: DType, out: &View) -> KernelBuilder {
        let kernel = KernelBuilder::of(dtype).view("out", out);
        let (kernel, sum) = match &self.bias {
            // An ordinary load would wait for the store before it, which might overlap it.
            Some(bias) => (kernel.view("bias", bias), "sum + __ldg(bias + channel)"),
            None => (kernel, "sum"),
        };
        let (kernel, activation) =
            kernel.formula(self.activation.unwrap_or(&Formula::identity()), dtype);
        kernel.define(format_args!(
            "const auto finish = [&](T sum, auto channel) {{\nconst T x0 = {sum};\n{activation}return y0;\n}};"
        ))
    }
}

impl Work {
    /// The factors must be in memory. Half precision is read where it lies, and summed in `f32`.
    pub fn contract(
        &mut self,
        contraction: &Contraction,
        [left, right]: [&View; 2],
        epilogue: &Epilogue,
        out: &View,
    ) -> Result<()> {
        let dtype = out.dtype.widened();
        let with_factors = |kernel: KernelBuilder| {
            kernel.named("contraction").view("left", left).view("right", right)
        };
        if small::suits(&contraction.nest) {
            return self.contract_small(contraction, with_factors(epilogue.kernel(dtype, out)));
        }
        let plan = contraction.plan(dtype);
        let launch = |work: &mut Self, kernel: KernelBuilder, store: &str| {
            let kernel = with_factors(kernel).launch_bounds(plan.threads, RESIDENT_THREADS / plan.threads).define(format_args!(
                "const auto store = [&](auto offset, auto channel, auto part, T sum) {{ {store}; }};"
            ));
            let grid_rows = plan.blocks.div_ceil(MAX_BLOCKS - 1);
            work.launch(
                kernel,
                &plan.body,
                [plan.blocks.div_ceil(grid_rows), grid_rows],
                plan.threads,
            )
        };
        if plan.parts == 1 {
            return launch(self, epilogue.kernel(dtype, out), "out[offset] = finish(sum, channel)");
        }
        let mut shape = [plan.parts, out.layout.len()];
        let axis = usize::from(plan.are_parts_adjacent);
        shape.swap(0, axis);
        let partial = self.temporary(dtype, &shape)?;
        let [part_step, result_step] = [axis, 1 - axis].map(|axis| partial.layout.strides[axis]);
        let store =
            format!("partial[Index(part) * {part_step} + Index(offset) * {result_step}] = sum");
        launch(self, KernelBuilder::of(dtype).view("partial", &partial), &store)?;
        self.add_parts(&partial, axis, epilogue, out)
    }

    /// Ends split-K. `partial` is a matrix, with the parts along `axis`.
    fn add_parts(
        &mut self,
        partial: &View,
        axis: usize,
        epilogue: &Epilogue,
        out: &View,
    ) -> Result<()> {
        let parts = partial.shape()[axis];
        if parts > MAX_SERIAL_PARTS {
            let mut shape = partial.layout.shape.clone();
            shape[axis] = 1;
            if epilogue.is_empty() && out.dtype == partial.dtype {
                let layout = Layout::row_major(shape).with_offset(out.layout.offset);
                return self.reduce(Reduction::Sum, partial, &[axis], &out.with_layout(layout));
            }
            let sums = self.temporary(partial.dtype, &shape)?;
            self.reduce(Reduction::Sum, partial, &[axis], &sums)?;
            return self.add_parts(&sums, axis, epilogue, out);
        }
        let kernel = epilogue
            .kernel(partial.dtype, out)
            .named("add_parts")
            .view("partial", partial)
            .list("steps", [axis, 1 - axis].map(|axis| partial.layout.strides[axis]))
            .size("parts", parts)
            .size("channels", out.shape()[1])
            .size("plane", out.shape()[2..].iter().product());
        self.for_each(out.layout.len(), kernel, include_str!("../kernels/add_parts.cu"))
    }
}
