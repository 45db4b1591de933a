//! A list of launches, with the memory that they need.

use std::cell::Cell;

use cust::sys::CUstream;

use super::checks::Check;
use super::gpu::Gpu;
use super::kernel::KernelBuilder;
use super::launch::{KernelLaunch, Launch};
use super::memory::Buffer;
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::layout::Layout;
use crate::memory::array::{Array, Memory};
use crate::memory::storage::Slice;

/// The most that every driver takes as a kernel's arguments.
const MAX_ARGUMENT_BYTES: usize = 4096;

/// As many as fit those, with their positions.
const ADDRESSES_PER_LAUNCH: usize = 240;

pub const BLOCK_THREADS: usize = 256;

/// Beyond this, each block loops.
pub const MAX_BLOCKS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Data {
    /// It may be a [late](super::launch::late_address) one.
    Address(u64),
    /// The bytes of the one value at every index, from the lowest up.
    Value(u64),
}

/// A kernel's operand.
#[derive(Clone)]
pub struct View {
    pub data: Data,
    pub dtype: DType,
    pub layout: Layout,
}

impl View {
    pub fn of(array: &Array) -> Self {
        let data = match &*array.memory {
            Memory::Device(memory) => Data::Address(memory.address),
            Memory::Host(storage) | Memory::Fill(_, storage) => {
                Data::Value(match storage.slice() {
                    Slice::F32(values) => values[0].to_bits().into(),
                    Slice::F64(values) => values[0].to_bits(),
                    Slice::F16(values) => values[0].to_bits().into(),
                    Slice::BF16(values) => values[0].to_bits().into(),
                    Slice::I64(values) => values[0] as u64,
                    Slice::U8(values) => values[0].into(),
                    Slice::Bool(values) => values[0].into(),
                })
            }
        };
        Self { data, dtype: array.spec().dtype, layout: array.layout.clone() }
    }

    pub fn row_major(buffer: &Buffer, shape: &[usize]) -> Self {
        Self {
            data: Data::Address(buffer.address()),
            dtype: buffer.dtype,
            layout: Layout::row_major(shape.into()),
        }
    }

    pub fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// That of the first element, or its value's bytes if it has no memory.
    pub fn address(&self) -> u64 {
        let (Data::Address(address) | Data::Value(address)) = self.start();
        address
    }

    /// The first element.
    pub fn start(&self) -> Data {
        match self.data {
            Data::Address(base) => {
                Data::Address(base + (self.layout.offset * self.dtype.size()) as u64)
            }
            value => value,
        }
    }
}

pub struct Work {
    pub gpu: &'static Gpu,
    pub launches: Vec<Launch>,
    /// It must outlast the issuing of the launches.
    held: Vec<Buffer>,
    /// Temporaries that a later operation of this list may use again.
    spare: Vec<(usize, View)>,
    in_use: Vec<(usize, View)>,
    pub checks: Vec<Check>,
    pub are_checks_clear: Cell<bool>,
}

impl Work {
    pub fn new(gpu: &'static Gpu) -> Self {
        Self {
            gpu,
            launches: Vec::new(),
            held: Vec::new(),
            spare: Vec::new(),
            in_use: Vec::new(),
            checks: Vec::new(),
            are_checks_clear: Cell::new(false),
        }
    }

    /// Row-major memory that lasts as long as this list.
    pub fn hold(&mut self, dtype: DType, shape: &[usize]) -> Result<View> {
        self.held.push(self.gpu.allocate(dtype, shape.iter().product())?);
        Ok(View::row_major(&self.held[self.held.len() - 1], shape))
    }

    pub fn keep(&mut self, buffer: Buffer) {
        self.held.push(buffer);
    }

    /// Takes over the checks of a list without launches, and their memory.
    pub fn take_checks(&mut self, other: Self) {
        self.checks.extend(other.checks);
        self.held.extend(other.held);
    }

    /// Row-major memory that lasts until `end_operation`.
    pub fn temporary(&mut self, dtype: DType, shape: &[usize]) -> Result<View> {
        let bytes = shape.iter().product::<usize>().saturating_mul(dtype.size());
        let fitting = self
            .spare
            .iter()
            .enumerate()
            .filter(|(_, (size, _))| *size >= bytes)
            .min_by_key(|(_, (size, _))| *size);
        let (size, view) = match fitting {
            Some((index, _)) => self.spare.swap_remove(index),
            None => (bytes, self.hold(dtype, shape)?),
        };
        self.in_use.push((size, view.clone()));
        Ok(View { dtype, layout: Layout::row_major(shape.into()), ..view })
    }

    pub fn end_operation(&mut self) {
        self.spare.append(&mut self.in_use);
    }

    pub fn launch(
        &mut self,
        kernel: KernelBuilder,
        body: &str,
        blocks: [usize; 2],
        threads: usize,
    ) -> Result<()> {
        let are_in_memory = size_of_val(&kernel.arguments[..]) > MAX_ARGUMENT_BYTES;
        let function = self.gpu.function(kernel.name(), kernel.source(body, are_in_memory));
        let KernelBuilder { mut arguments, mut late, shared_bytes, .. } = kernel;
        if are_in_memory {
            arguments = vec![self.argument_table(&arguments, &std::mem::take(&mut late))?];
        }
        self.launches.push(Launch::Kernel(KernelLaunch {
            function,
            blocks: blocks.map(|count| count.min(MAX_BLOCKS - 1) as u32),
            threads: threads as u32,
            shared_bytes,
            arguments,
            late,
            has_asked_for_shared: Cell::new(false),
        }));
        Ok(())
    }

    /// The address of arguments in memory. It adds the launches that write the late ones there.
    fn argument_table(&mut self, arguments: &[u64], late: &[usize]) -> Result<u64> {
        let words: Vec<_> = arguments.iter().map(|&word| word as i64).collect();
        let buffer = self.gpu.upload_slice(Slice::I64(&words), words.len())?;
        let table = View::row_major(&buffer, &[words.len()]);
        self.keep(buffer);
        for late in late.chunks(ADDRESSES_PER_LAUNCH) {
            let address =
                |&at: &usize| View { data: Data::Address(arguments[at]), ..table.clone() };
            let mut positions = Vec::from_iter(late.iter().map(|&at| at as u64));
            positions.resize(ADDRESSES_PER_LAUNCH, 0);
            let kernel =
                KernelBuilder::new().view("table", &table).words("positions", &positions).starts(
                    "addresses",
                    Vec::from_iter(late.iter().map(address)).iter(),
                    ADDRESSES_PER_LAUNCH,
                );
            self.for_each(late.len(), kernel, "table[positions[i]] = addresses[i];\n")?;
        }
        Ok(table.address())
    }

    /// Runs `body` for each `i` below `count`.
    pub fn for_each(&mut self, count: usize, kernel: KernelBuilder, body: &str) -> Result<()> {
        self.for_each_on(MAX_BLOCKS, count, kernel, body)
    }

    /// Like `for_each`, on at most so many blocks.
    pub fn for_each_on(
        &mut self,
        blocks: usize,
        count: usize,
        kernel: KernelBuilder,
        body: &str,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let body = format!(
            "for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {{\n{body}}}\n"
        );
        self.launch(
            kernel.size("count", count),
            &body,
            [count.div_ceil(BLOCK_THREADS).min(blocks), 1],
            count.next_multiple_of(32).min(BLOCK_THREADS),
        )
    }

    /// Gives the launches to a stream, without waiting for them.
    pub fn issue(&self, stream: CUstream, bindings: &[u64]) -> Result<()> {
        self.gpu.bind()?;
        self.launches.iter().try_for_each(|launch| launch.issue(self.gpu, stream, bindings))
    }

    /// Issues the launches on the GPU's stream, and checks their data. `bindings` has their late addresses.
    pub fn run(&self, bindings: &[u64]) -> Result<()> {
        self.clear_checks()?;
        self.issue(self.gpu.stream.as_inner(), bindings)?;
        self.judge_checks()
    }

    /// Runs launches that have no late address.
    pub fn finish(self) -> Result<()> {
        self.run(&[])
    }
}
