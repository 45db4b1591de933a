//! What a device must be able to do. `cpu` and `cuda` implement it, and `runtime` chooses one.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::Result;
use crate::ir::formula::Formula;
use crate::ir::fused::Fused;
use crate::ir::primitive::Primitive;
use crate::ir::program::{Access, Program, Source};
use crate::ir::spec::Spec;
use crate::memory::array::{Array, Memory};
use crate::memory::storage::Storage;

/// One device's kernels. Every array that it is given is on that device, unless a method says
/// otherwise, and has been checked by the shape rules.
pub trait Backend {
    /// A task's result, `out`, in row-major order.
    fn run(&self, task: Task, inputs: &[&Array], out: &Spec) -> Result<Memory>;

    /// Replaces `targets` with a formula's outputs, in place where a target is writable. The inputs
    /// are `targets` and then `others`. After an error the targets are unchanged.
    fn update(
        &self,
        formula: &Formula,
        targets: &mut [&mut Array],
        others: &[&Array],
    ) -> Result<()>;

    /// `Primitive::Scatter` of `(updates, index)`, in a target that is writable.
    fn scatter(&self, target: &mut Array, inputs: [&Array; 2], axis: usize) -> Result<()>;

    /// Copies a row-major array from the host.
    fn upload(&self, array: &Array) -> Result<Memory>;

    /// Copies a row-major array to the host.
    fn download(&self, array: &Array) -> Result<Storage>;

    /// Prepares a program for many runs.
    fn load(&self, program: &Program) -> Box<dyn Runner>;

    /// Waits for all the work that has been given.
    fn synchronize(&self) -> Result<()>;

    /// Describes the hardware and the libraries in use.
    fn report(&self) -> Result<String>;
}

/// What a back end keeps of one program from run to run. Any number of threads may use it at once.
pub trait Runner: Send + Sync {
    /// Runs the program that was loaded.
    fn run(&self, program: &Program, arguments: Arguments) -> Result<Vec<Array>>;

    /// Like `run`, and may write to the inputs that nothing else can see.
    fn run_owned(
        &self,
        program: &Program,
        inputs: Vec<Array>,
        constants: &[Array],
        host: Host,
    ) -> Result<Vec<Array>>;

    /// Roughly the host memory of what was prepared.
    fn code_bytes(&self) -> usize;
}

/// Work with one result.
#[derive(Clone, Copy)]
pub enum Task<'a> {
    /// Into row-major order.
    Copy,
    Primitive(&'a Primitive),
    Fused(Fused<'a>),
}

/// Runs the function with this number, for a `Kernel::Host`.
pub type Host<'a> = &'a dyn Fn(usize, Vec<Array>) -> Result<Vec<Array>>;

/// What one run of a program reads. Each array is row-major or a fill.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub inputs: &'a [&'a Array],
    pub constants: &'a [Array],
    pub host: Host<'a>,
}

impl Arguments<'_> {
    /// The arrays behind some accesses. `take` gives a slot's memory, and is asked once for each.
    pub fn arrays(
        self,
        accesses: &[Access],
        mut take: impl FnMut(usize) -> Result<Memory>,
    ) -> Result<Vec<Array>> {
        let mut taken: SmallVec<[Option<Arc<Memory>>; 32]> = SmallVec::new();
        let mut arrays = Vec::with_capacity(accesses.len());
        for Access { source, layout } in accesses {
            arrays.push(match *source {
                Source::Input(index) => self.inputs[index].row_major_view(layout),
                Source::Constant(index) => self.constants[index].row_major_view(layout),
                Source::Slot(slot) => {
                    taken.resize(taken.len().max(slot + 1), None);
                    let memory = match &taken[slot] {
                        Some(memory) => memory,
                        None => taken[slot].insert(Arc::new(take(slot)?)),
                    };
                    Array::shared(memory.clone(), layout.clone())
                }
            });
        }
        Ok(arrays)
    }
}

/// Which kernel multiplies matrices on a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CudaMatmul {
    /// cuBLAS if it is installed and starts, and otherwise Luxel's own.
    #[default]
    Auto,
    /// cuBLAS, in full precision.
    Cublas,
    /// cuBLAS on tensor cores, which round each `f32` factor to about three digits.
    Tf32,
    /// Luxel's own, which is slower.
    Builtin,
}
