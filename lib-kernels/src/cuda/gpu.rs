//! Finding and starting a GPU.

use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

use cust::context::{Context, CurrentContext};
use cust::device::{Device, DeviceAttribute};
use cust::stream::{Stream, StreamFlags};
use cust::sys::{self, CUstream};

use super::blas::Blas;
use super::compiler::Compiler;
use super::driver;
use super::inbox::Inbox;
use super::kernel::KernelBuilder;
use super::memory::Allocator;
use super::program::Programs;
use super::staging::Staging;
use super::status::During;
use crate::error::{Error, Result, ensure};

/// One GPU. It lasts as long as the process.
pub struct Gpu {
    pub(super) ordinal: usize,
    /// The compute capability, times ten.
    pub(super) capability: i32,
    /// The most shared memory that a block can have.
    pub(super) shared_bytes: usize,
    pub(super) memory_bytes: usize,
    pub(super) stream: Stream,
    /// The stream on which graphs are captured. Holding it also keeps out what would wait for the
    /// whole device, which a capture does not allow.
    pub(super) capture: Mutex<Handle<sys::CUstream_st>>,
    /// Why the first capture that failed did so.
    pub(super) capture_failure: OnceLock<Error>,
    pub(super) staging: Mutex<Staging>,
    pub(super) inbox: Inbox,
    pub(super) allocator: Allocator,
    pub(super) compiler: Compiler,
    pub(super) blas: Blas,
    pub(super) programs: Programs,
    /// It comes last, so that after a failed start it outlives all that belongs to it.
    context: Context,
}

/// One of the driver's or cuBLAS's objects.
pub struct Handle<T>(pub *mut T);

// SAFETY: these objects belong to a context, not to a thread.
unsafe impl<T> Send for Handle<T> {}

type Gpus = Vec<OnceLock<Result<Gpu>>>;

static GPUS: OnceLock<Result<Gpus>> = OnceLock::new();

fn gpus() -> Result<&'static Gpus> {
    let list = || {
        driver::library()?;
        cust::init(cust::CudaFlags::empty()).during("starting")?;
        Ok((0..Device::num_devices().during("counting the GPUs")?)
            .map(|_| OnceLock::new())
            .collect())
    };
    GPUS.get_or_init(list).as_ref().map_err(Error::clone)
}

pub fn device_count() -> Result<usize> {
    Ok(gpus()?.len())
}

pub fn release_cached_memory() {
    let started = GPUS.get().into_iter().flatten().flatten().filter_map(OnceLock::get).flatten();
    started.for_each(Gpu::release_cached_memory);
}

impl Gpu {
    pub fn get(ordinal: usize) -> Result<&'static Self> {
        let gpus = gpus()?;
        ensure!(
            ordinal < gpus.len(),
            Device,
            "there is no cuda:{ordinal}, since the driver lists {} GPUs",
            gpus.len()
        );
        gpus[ordinal].get_or_init(|| Self::start(ordinal)).as_ref().map_err(Error::clone)
    }

    fn start(ordinal: usize) -> Result<Self> {
        let device = Device::get_device(ordinal as u32).during("finding the GPU")?;
        let attribute =
            |attribute| device.get_attribute(attribute).during("asking for the GPU's version");
        let capability = 10 * attribute(DeviceAttribute::ComputeCapabilityMajor)?
            + attribute(DeviceAttribute::ComputeCapabilityMinor)?;
        let compiler = Compiler::new(capability)?;
        let (mut shared_bytes, most) =
            (0, sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
        // SAFETY: the device exists, and the pointer is valid. cust's own list lacks this attribute.
        unsafe { sys::cuDeviceGetAttribute(&mut shared_bytes, most, device.as_raw()) }
            .during("asking for the GPU's shared memory")?;
        let context = Context::new(device).during("creating a context")?;
        let stream = Stream::new(StreamFlags::DEFAULT, None).during("creating a stream")?;
        // cust drops this flag, and then any use of the default stream would break a capture.
        let mut capture: CUstream = null_mut();
        // SAFETY: the context is current, and the pointer is valid.
        unsafe {
            sys::cuStreamCreateWithPriority(&mut capture, StreamFlags::NON_BLOCKING.bits(), 0)
        }
        .during("creating a stream")?;
        let (allocator, blas, programs) = Default::default();
        let gpu = Self {
            ordinal,
            capability,
            shared_bytes: shared_bytes as usize,
            memory_bytes: device.total_memory().during("asking for the GPU's memory")?,
            stream,
            capture: Mutex::new(Handle(capture)),
            capture_failure: OnceLock::new(),
            staging: Mutex::new(Staging::new()?),
            inbox: Inbox::new()?,
            allocator,
            compiler,
            blas,
            programs,
            context,
        };
        // A driver that is too old for NVRTC shows here, and not in the middle of a run.
        let empty = KernelBuilder::new();
        gpu.try_compiler(empty.name(), &empty.source("", false))?;
        Ok(gpu)
    }

    /// Makes this GPU the calling thread's.
    pub(super) fn bind(&self) -> Result<()> {
        CurrentContext::set_current(&self.context).during("choosing the context")
    }

    pub(super) fn wait(&self) -> Result<()> {
        self.bind()?;
        self.stream.synchronize().during("running its kernels")
    }
}
