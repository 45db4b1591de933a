//! Compiles and loads kernels, each once.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::{Mutex, OnceLock};

use cust::sys::{self, CUjit_option};
use rustc_hash::FxHashMap;

use super::gpu::Gpu;
use super::nvrtc::{Image, Nvrtc};
use super::status::{During, with_log};
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::sync::lock;

const PRELUDE: &str =
    concat!(include_str!("kernels/prelude.cu"), include_str!("kernels/halves.cu"));

/// Volta's. The kernels take their arguments as `__grid_constant__`, which older GPUs lack.
const MIN_CAPABILITY: i32 = 70;

const JIT_LOG_BYTES: usize = 4096;

/// A loaded kernel. It stays loaded, since a graph may refer to it.
#[derive(Clone, Copy)]
pub struct Function(pub sys::CUfunction);

// SAFETY: a function belongs to a context, not to a thread, and never changes.
unsafe impl Send for Function {}

pub struct Compiler {
    pub nvrtc: &'static Nvrtc,
    pub architecture: i32,
    /// Whether that is the GPU's own, so that its machine code runs there.
    is_exact: bool,
    /// Set once the driver has refused PTX and taken machine code.
    pub ptx_refusal: OnceLock<Error>,
    /// By their source.
    functions: Mutex<FxHashMap<String, Function>>,
}

impl Compiler {
    /// For a GPU whose compute capability, times ten, is this.
    pub fn new(capability: i32) -> Result<Self> {
        let (major, minor) = (capability / 10, capability % 10);
        ensure!(
            capability >= MIN_CAPABILITY,
            Device,
            "a GPU of compute capability {major}.{minor} is too old: Luxel needs 7.0 (Volta) or later"
        );
        let nvrtc = Nvrtc::get()?;
        let usable = nvrtc.architectures()?.into_iter().filter(|&version| version <= capability);
        let architecture = usable.max().ok_or_else(|| {
            Error::new(ErrorKind::Device, format!(
                "{} is too new for a GPU of compute capability {major}.{minor}: `pip install nvidia-cuda-nvrtc-cu12`, and put that library's folder first on LD_LIBRARY_PATH",
                nvrtc.path.display()
            ))
        })?;
        Ok(Self {
            nvrtc,
            architecture,
            is_exact: architecture == capability,
            ptx_refusal: OnceLock::new(),
            functions: Mutex::default(),
        })
    }

    fn compile(&self, source: &str, image: Image) -> Result<Vec<u8>> {
        let target = match image {
            Image::Ptx => "compute",
            Image::Cubin => "sm",
        };
        // Products are rounded before they are added, as on the CPU, unless a kernel calls `fma`.
        let options = [
            &format!("--gpu-architecture={target}_{}", self.architecture),
            "--fmad=false",
            "--std=c++17",
            "--device-as-default-execution-space",
        ];
        self.nvrtc.compile(&[PRELUDE, source].concat(), &options, image)
    }
}

impl Gpu {
    /// The function named `kernel` in this source.
    pub(super) fn function(&self, source: String) -> Result<Function> {
        if let Some(&function) = lock(&self.compiler.functions).get(&source) {
            return Ok(function);
        }
        let function = self.compile_and_load(&source)?;
        Ok(*lock(&self.compiler.functions).entry(source).or_insert(function))
    }

    /// A driver refuses the PTX of any newer NVRTC, but takes machine code from its whole major
    /// version. It also takes machine code where its JIT is missing or turned off.
    fn compile_and_load(&self, source: &str) -> Result<Function> {
        const PTX: &str = "loading a kernel's PTX, which may need a newer driver or an older NVRTC";
        let compiler = &self.compiler;
        let load_cubin =
            || self.load(&compiler.compile(source, Image::Cubin)?, "loading its machine code");
        if compiler.ptx_refusal.get().is_some() {
            return load_cubin();
        }
        match self.load(&compiler.compile(source, Image::Ptx)?, PTX) {
            Err(refusal) if compiler.is_exact => {
                let both = |error| Error::new(ErrorKind::Device, format!("{refusal}\n{error}"));
                let function = load_cubin().map_err(both)?;
                compiler.ptx_refusal.get_or_init(|| refusal);
                Ok(function)
            }
            loaded => loaded,
        }
    }

    fn load(&self, image: &[u8], action: &str) -> Result<Function> {
        self.bind()?;
        let mut log = [0_u8; JIT_LOG_BYTES];
        let mut options = [
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER,
            CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ];
        // A number is passed in the place of a pointer.
        let mut values: [*mut c_void; 2] =
            [log.as_mut_ptr().cast(), without_provenance_mut(JIT_LOG_BYTES)];
        let (mut module, mut function) = (null_mut(), null_mut());
        let _no_capture = lock(&self.capture);
        // SAFETY: the image is NVRTC's, each option has its value, and the log has that size.
        unsafe {
            sys::cuModuleLoadDataEx(
                &mut module,
                image.as_ptr().cast(),
                options.len() as u32,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        }
        .during(action)
        .map_err(|error| with_log(error, &log))?;
        // SAFETY: the module is loaded, and the name is a C string.
        unsafe { sys::cuModuleGetFunction(&mut function, module, c"kernel".as_ptr()) }
            .during(action)?;
        Ok(Function(function))
    }
}
