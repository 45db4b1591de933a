//! The attributes that convolutions and poolings share.

use luxel_core::internal::{WindowAxis, counted};
use luxel_layers::Window;

use super::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AutoPad {
    Explicit,
    Valid,
    /// An odd element of padding goes at the end.
    SameUpper,
    SameLower,
}

pub struct WindowOptions {
    pub auto_pad: AutoPad,
    pub kernel: Option<Vec<i64>>,
    strides: Option<Vec<i64>>,
    dilations: Option<Vec<i64>>,
    pads: Option<Vec<i64>>,
}

impl WindowOptions {
    pub fn read(attributes: &mut Attributes) -> Self {
        let choices = [
            ("NOTSET", AutoPad::Explicit),
            ("VALID", AutoPad::Valid),
            ("SAME_UPPER", AutoPad::SameUpper),
            ("SAME_LOWER", AutoPad::SameLower),
        ];
        let auto_pad = attributes.choice("auto_pad", &choices);
        let [kernel, strides, dilations, pads] =
            ["kernel_shape", "strides", "dilations", "pads"].map(|name| attributes.ints(name));
        if auto_pad != AutoPad::Explicit && pads.iter().flatten().any(|&pad| pad != 0) {
            attributes.refuse("both auto_pad and pads");
        }
        if let Some(rank) = kernel.as_ref().map(Vec::len).filter(|rank| !(1..=3).contains(rank)) {
            attributes.refuse(format_args!("a kernel of {}", counted(rank, "axis")));
        }
        Self { auto_pad, kernel, strides, dilations, pads }
    }

    pub fn is_same(&self) -> bool {
        matches!(self.auto_pad, AutoPad::SameUpper | AutoPad::SameLower)
    }

    pub fn is_dilated(&self) -> bool {
        self.dilations.iter().flatten().any(|&dilation| dilation != 1)
    }

    /// The checked options along each spatial axis of `x`, with the explicit padding alone.
    pub fn explicit_axes(&self, x: &Value, kernel: &[usize]) -> Result<Vec<WindowAxis>> {
        let rank = kernel.len();
        ensure!(x.rank() == rank + 2, Shape, "a kernel of shape {kernel:?} does not fit {x}");
        let list = |given: &Option<Vec<i64>>, name: &str, len: usize, default: usize| {
            let values = given.as_deref().map_or(Ok(vec![default; len]), shapes::lengths)?;
            ensure!(values.len() == len, Config, "expected {len} {name}, got {values:?}");
            Ok(values)
        };
        if let Some(declared) = &self.kernel {
            check_shape("a kernel", kernel, &shapes::lengths(declared)?)?;
        }
        let pads = list(&self.pads, "pads", 2 * rank, 0)?;
        let pads = Vec::from_iter((0..rank).map(|axis| (pads[axis], pads[rank + axis])));
        let window = Window::new(kernel)
            .stride(&list(&self.strides, "strides", rank, 1)?[..])
            .dilation(&list(&self.dilations, "dilations", rank, 1)?[..])
            .padding(&pads[..]);
        Ok(window.axes()?.to_vec())
    }

    /// The window that slides over `x`, with any automatic padding.
    pub fn sliding_axes(&self, x: &Value, kernel: &[usize]) -> Result<Vec<WindowAxis>> {
        let mut axes = self.explicit_axes(x, kernel)?;
        for (axis, &len) in axes.iter_mut().zip(&x.shape()[2..]).filter(|_| self.is_same()) {
            let last_start = len.div_ceil(axis.stride).saturating_sub(1) * axis.stride;
            let end = last_start + extent(axis);
            // The padding would be negative, which TensorFlow takes as none and ONNX Runtime as a shift.
            ensure!(len <= end + 1, Config, "auto_pad needs a kernel that spans the stride");
            let total = end.saturating_sub(len);
            axis.before =
                if self.auto_pad == AutoPad::SameUpper { total / 2 } else { total.div_ceil(2) };
            axis.after = total - axis.before;
        }
        Ok(axes)
    }
}

/// How many elements a window spans.
pub fn extent(axis: &WindowAxis) -> usize {
    axis.dilation.saturating_mul(axis.kernel - 1).saturating_add(1)
}

pub fn padded_len(axis: &WindowAxis, len: usize) -> usize {
    len.saturating_add(axis.before).saturating_add(axis.after)
}

/// The window of these axes, and the shape that it gives on an input of this shape.
pub fn window(axes: &[WindowAxis], shape: &[usize]) -> Result<(Window, Vec<usize>)> {
    let padded =
        Vec::from_iter(axes.iter().zip(&shape[2..]).map(|(axis, &len)| padded_len(axis, len)));
    check_size(&[&shape[..2], &padded].concat())?;
    // A stride beyond the input changes nothing, but a kernel would lay out its copy of the input by it.
    let strides = axes.iter().zip(&padded).map(|(axis, &len)| axis.stride.min(len.max(1)));
    let window = Window::new(Vec::from_iter(axes.iter().map(|axis| axis.kernel)))
        .stride(&Vec::from_iter(strides)[..])
        .dilation(&Vec::from_iter(axes.iter().map(|axis| axis.dilation))[..])
        .padding(&Vec::from_iter(axes.iter().map(|axis| (axis.before, axis.after)))[..]);
    let output = window.axes()?.output_shape(shape)?;
    Ok((window, output.to_vec()))
}
