//! Lets a kernel walk several strided operands together, so that none is copied first.

use super::kernel::KernelBuilder;
use crate::ir::layout::{Layout, Shape};

/// `layout` over a `shape` that differs at most along `axis`, always at that axis's first element.
pub fn pinned(layout: &Layout, axis: usize, shape: &[usize]) -> Layout {
    let mut strides = layout.strides.clone();
    strides[axis] = 0;
    Layout::new(shape.into(), strides, layout.offset)
}

/// The layout in which an element's offset is its index along `axis`.
pub fn counting(shape: &[usize], axis: usize) -> Layout {
    Layout::new(shape.into(), (0..shape.len()).map(|other| isize::from(other == axis)).collect(), 0)
}

pub fn with_len(shape: &[usize], axis: usize, len: usize) -> Shape {
    let mut shape = Shape::from(shape);
    shape[axis] = len;
    shape
}

impl KernelBuilder {
    /// Lists the common shape of these layouts as `name`, and each one's strides under its own name.
    /// The rank is part of the source, so raising it to `min_rank` lets more shapes share a kernel.
    pub fn strided<const N: usize>(
        self,
        name: &str,
        min_rank: usize,
        operands: [(&str, Layout); N],
    ) -> Self {
        let names = operands.each_ref().map(|(name, _)| *name);
        let mut layouts = operands.map(|(_, layout)| layout);
        Layout::coalesce_together(&mut layouts);
        let missing = min_rank.saturating_sub(layouts[0].shape.len());
        let kernel = self.sizes(name, &[&vec![1; missing], &layouts[0].shape[..]].concat());
        names.iter().zip(&layouts).fold(kernel, |kernel, (name, layout)| {
            kernel.list(name, std::iter::repeat_n(0, missing).chain(layout.strides.iter().copied()))
        })
    }
}
