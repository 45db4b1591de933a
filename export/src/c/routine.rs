//! The body of one exported function: calls of kernels, on buffers in the caller's scratch.

use luxel_core::internal::{Layout, Write};

use super::syntax::Scalar;
use super::unit::{Unit, can_fail};
use super::view::{Pointer, View};

/// A number of elements of each type, in the order of [`Scalar::ALL`].
pub type Scratch = [usize; Scalar::ALL.len()];

/// Buffers start at multiples of this many elements, so that vectors are aligned if the scratch is.
const ALIGNMENT: usize = 16;

pub struct Routine<'a> {
    pub unit: &'a mut Unit,
    pub code: String,
    in_use: Scratch,
    pub scratch: Scratch,
    /// How many loops are around the next statement.
    pub depth: usize,
}

/// A static function, and what one call passes to it.
pub struct Kernel {
    label: &'static str,
    parameters: Vec<String>,
    arguments: Vec<String>,
}

impl Kernel {
    pub fn new(label: &'static str) -> Self {
        Self { label, parameters: Vec::new(), arguments: Vec::new() }
    }

    /// Adds a pointer to a view's first element.
    pub fn reads(self, name: &str, view: &View) -> Self {
        self.with_pointer("const ", name, view)
    }

    /// Like `reads`. No other parameter may reach the same elements.
    pub fn writes(self, name: &str, view: &View) -> Self {
        self.with_pointer("", name, view)
    }

    fn with_pointer(mut self, qualifier: &str, name: &str, view: &View) -> Self {
        self.parameters.push(format!("{qualifier}{} *LUXEL_RESTRICT {name}", view.scalar().name()));
        self.arguments.push(view.buffer.expression(view.layout.offset));
        self
    }
}

impl<'a> Routine<'a> {
    pub fn new(unit: &'a mut Unit) -> Self {
        Self { unit, code: String::new(), in_use: [0; _], scratch: [0; _], depth: 0 }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.code.extend([line.as_ref(), "\n"]);
    }

    /// A buffer that lasts until the end of the [`scoped`](Self::scoped) around it. Sizes saturate, and are
    /// checked when the function is complete.
    pub fn allocate(&mut self, scalar: Scalar, len: usize) -> Pointer {
        let used = &mut self.in_use[scalar as usize];
        let offset = if len < ALIGNMENT {
            *used
        } else {
            used.saturating_add(ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT
        };
        *used = offset.saturating_add(len.max(1));
        self.scratch[scalar as usize] = self.scratch[scalar as usize].max(*used);
        let offset = offset.min(isize::MAX as usize);
        Pointer { base: format!("scratch->{}", scalar.suffix()), offset, scalar }
    }

    pub fn temporary(&mut self, scalar: Scalar, shape: &[usize]) -> View {
        self.allocate(scalar, shape.iter().product()).row_major(shape)
    }

    pub fn scoped<R>(&mut self, write: impl FnOnce(&mut Self) -> R) -> R {
        let before = self.in_use;
        let result = write(self);
        self.in_use = before;
        result
    }

    /// Calls a kernel with this body, in which `${type}` and its relatives stand for `scalar`.
    pub fn call(&mut self, kernel: Kernel, scalar: Scalar, body: &str) {
        let name =
            self.unit.kernel(kernel.label, kernel.parameters.join(", "), scalar.specialise(body));
        let call = format!("{name}({})", kernel.arguments.join(", "));
        if can_fail(body) {
            self.line(format!("if ((status = {call}) != 0) {{\nreturn status;\n}}"));
        } else {
            self.line(format!("{call};"));
        }
    }

    /// The view in row-major memory, copied only if it is not.
    pub fn contiguous(&mut self, x: &View) -> View {
        if let Some(range) = x.layout.contiguous_range() {
            return x.with_layout(Layout::row_major(x.shape().into()).with_offset(range.start));
        }
        let copy = self.temporary(x.scalar(), x.shape());
        self.copy(x, &copy, Write::Replace);
        copy
    }
}
