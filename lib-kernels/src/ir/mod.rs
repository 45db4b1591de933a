//! The intermediate representation: what is computed, as plain data that knows no device's kernels.
//!
//! | module | what it describes |
//! | --- | --- |
//! | `dtype`, `device`, `layout`, `spec` | An array, apart from its values. |
//! | `ops`, `window`, `linalg`, `fourier` | The options of operations. |
//! | `primitive`, `infer` | The closed list of operations, and their shape rules. |
//! | `formula`, `term`, `fused` | Elementwise functions, and the kernels that apply one to their result. |
//! | `operator` | Whole operations that only the CPU has a kernel for. |
//! | `program`, `trips`, `donation` | A compiled function: instructions on buffers, loops, and the inputs that it can take over. |

pub mod device;
pub mod donation;
pub mod dtype;
pub mod formula;
pub mod fourier;
pub mod fused;
pub mod infer;
pub mod layout;
pub mod linalg;
pub mod memo;
pub mod operator;
pub mod ops;
pub mod primitive;
pub mod program;
pub mod spec;
pub mod term;
pub mod trips;
pub mod window;
