//! Arrays in generated code, and loops over them.

use luxel_core::internal::{Layout, Shape};

use super::syntax::Scalar;

/// A place in memory: an expression for a pointer, and so many elements after it.
#[derive(Clone, PartialEq, Eq)]
pub struct Pointer {
    pub base: String,
    pub offset: usize,
    pub scalar: Scalar,
}

#[derive(Clone)]
pub struct View {
    pub buffer: Pointer,
    pub layout: Layout,
}

impl Pointer {
    pub fn new(base: impl Into<String>, scalar: Scalar) -> Self {
        Self { base: base.into(), offset: 0, scalar }
    }

    /// The pointer to the element that is so many further on.
    pub fn expression(&self, offset: usize) -> String {
        match self.offset + offset {
            0 => self.base.clone(),
            offset => format!("{} + {offset}", self.base),
        }
    }

    /// The first element.
    pub fn element(&self) -> String {
        let base =
            if self.base.contains(' ') { format!("({})", self.base) } else { self.base.clone() };
        format!("{base}[{}]", self.offset)
    }

    /// The place `count` strides on, where `count` is an expression.
    pub fn advanced(&self, count: &str, stride: usize) -> Self {
        match stride {
            0 => self.clone(),
            _ => {
                Self { base: format!("{} + {}", self.base, times(count, stride as isize)), ..*self }
            }
        }
    }

    pub fn view(&self, layout: Layout) -> View {
        View { buffer: self.clone(), layout }
    }

    pub fn row_major(&self, shape: &[usize]) -> View {
        self.view(Layout::row_major(shape.into()))
    }
}

impl View {
    pub fn scalar(&self) -> Scalar {
        self.buffer.scalar
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    pub fn with_layout(&self, layout: Layout) -> Self {
        self.buffer.view(layout)
    }

    /// The elements at index zero of these axes.
    pub fn first_along(&self, axes: &[usize]) -> Layout {
        let mut shape = Shape::from_slice(self.shape());
        axes.iter().for_each(|&axis| shape[axis] = 1);
        self.layout.with_shape(shape)
    }
}

pub fn times(counter: &str, stride: isize) -> String {
    if stride == 1 { counter.to_owned() } else { format!("{counter} * {stride}") }
}

pub fn counted(counter: &str, len: usize, body: &str) -> String {
    format!("for (ptrdiff_t {counter} = 0; {counter} < {len}; {counter}++) {{\n{body}}}\n")
}

/// Loops over layouts of one shape, on as few axes as they allow. `body` gets each layout's index, which
/// counts from its first element.
pub fn nest(counter: &str, layouts: &[Layout], body: impl FnOnce(&[String]) -> String) -> String {
    let mut layouts = layouts.to_vec();
    Layout::coalesce_together(&mut layouts);
    let shape = &layouts[0].shape;
    let axes: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
    let index = |layout: &Layout| {
        let moving = axes.iter().filter(|&&axis| layout.strides[axis] != 0);
        let terms: Vec<_> =
            moving.map(|&axis| times(&format!("{counter}{axis}"), layout.strides[axis])).collect();
        if terms.is_empty() { "0".to_owned() } else { terms.join(" + ") }
    };
    let body = body(&Vec::from_iter(layouts.iter().map(index)));
    axes.iter()
        .rev()
        .fold(body, |body, &axis| counted(&format!("{counter}{axis}"), shape[axis], &body))
}
