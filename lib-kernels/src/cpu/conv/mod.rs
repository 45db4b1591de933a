//! Convolution and its two gradients, as products that read the image through a [`Grid`].

mod bands;
mod col2im;
mod correlation;
mod depthwise;
mod few_outputs;
mod filters;
mod grid;
mod halving;
mod in_place;
mod strided;
mod weight_gradient;
mod winograd;

use col2im::Col2im;
use correlation::Correlation;
use depthwise::Depthwise;
use grid::{Grid, Sweep};
use halving::Halving;
use in_place::InPlace;
use strided::Strided;
use winograd::{ByChannels, Winograd};

use super::copy::RowMajor;
use super::epilogue::Epilogue;
use super::ranges::unravel;
use super::scalar::Real;
use super::simd::Cpu;
use crate::error::Result;
use crate::ir::primitive::ConvOptions;
use crate::ir::window::{WindowAxis, space_in_3d};
use crate::memory::buffer::Buffer;
use crate::memory::cache::check_room;
use crate::memory::storage::View;

/// One side of a convolution.
#[derive(Clone, Copy)]
struct Side {
    /// Channels in each group.
    channels: usize,
    space: [usize; 3],
    /// The distance in the weight from one of these channels to the next.
    weight_stride: usize,
    is_input: bool,
}

impl Side {
    fn plane_len(self) -> usize {
        self.space.iter().product()
    }
}

/// The sizes of a convolution from `x` to `y`.
pub struct Conv {
    cpu: Cpu,
    axes: [WindowAxis; 3],
    batch: usize,
    groups: usize,
    x: Side,
    y: Side,
}

impl Conv {
    pub fn new(cpu: Cpu, options: &ConvOptions, x: &[usize], y: &[usize]) -> Self {
        let (axes, groups) = (options.window.in_3d(), options.groups);
        let taps: usize = axes.iter().map(|axis| axis.kernel).product();
        let side = |shape: &[usize], weight_stride, is_input| Side {
            channels: shape[1] / groups,
            space: space_in_3d(shape),
            weight_stride,
            is_input,
        };
        Self {
            cpu,
            axes,
            batch: x[0],
            groups,
            x: side(x, taps, true),
            y: side(y, x[1] / groups * taps, false),
        }
    }

    fn len(&self, side: Side) -> usize {
        self.batch * self.groups * side.channels * side.plane_len()
    }

    /// The kernels list offsets for each term of an output, and for so many positions.
    fn check_room_for_offsets(&self, positions: usize) -> Result<()> {
        /// The lists of a tap: in its sweep, in the grid and among the terms.
        const TAP_BYTES: usize = 128;
        let offsets = size_of::<[usize; 2]>();
        let terms = self.x.channels.max(self.y.channels) * offsets + TAP_BYTES;
        check_room(self.x.weight_stride, terms).and(check_room(positions, offsets))
    }

    fn grid(&self, sweeps: &[Sweep; 3], from: Side) -> Result<Grid> {
        Grid::new(sweeps, self.axes.map(|axis| axis.kernel), from.space)
    }

    fn forward_sweeps(&self) -> [Sweep; 3] {
        [0, 1, 2].map(|axis| Sweep::forward(self.axes[axis], self.y.space[axis]))
    }

    fn forward_phases(&self) -> [Vec<Sweep>; 3] {
        self.forward_sweeps().map(|sweep| vec![sweep])
    }

    /// Along each axis, the sweep of each place within a stride.
    fn backward_phases(&self) -> [Vec<Sweep>; 3] {
        [0, 1, 2].map(|i| {
            let (axis, len) = (self.axes[i], self.x.space[i]);
            (0..axis.stride.min(len)).map(|first| Sweep::backward(axis, first, len)).collect()
        })
    }

    pub fn forward<T: Real>(
        &self,
        x: View<T>,
        weight: View<T>,
        epilogue: Epilogue<T>,
    ) -> Result<Buffer<T>> {
        let (x, weight) = (RowMajor::new(x)?, RowMajor::new(weight)?);
        let mut y = Buffer::new(self.len(self.y))?;
        if let Some(in_place) = InPlace::new::<T>(self) {
            in_place.correlate(&x, &weight, &mut y, epilogue);
        } else if let Some(halving) = Halving::new::<T>(self) {
            halving.correlate(&x, &weight, &mut y, epilogue);
        } else if let Some(depthwise) =
            Depthwise::forward::<T>(self).filter(Depthwise::fills_vectors)
        {
            depthwise.correlate(&x, &weight, &mut y, epilogue)?;
        } else if let Some(strided) =
            Strided::new::<T>(self, [self.x, self.y], || self.forward_phases())
        {
            strided.correlate(&x, &weight, &mut y, epilogue)?;
        } else if !y.is_empty() {
            self.check_room_for_offsets(0)?;
            self.correlate(
                (&x, self.x),
                &weight,
                (&mut y, self.y),
                &self.forward_sweeps(),
                epilogue,
            )?;
        }
        Ok(y)
    }

    /// Inputs at the same place within a stride form a plain convolution of `dy`, of their own.
    pub fn input_gradient<T: Real>(&self, dy: View<T>, weight: View<T>) -> Result<Buffer<T>> {
        let (dy, weight) = (RowMajor::new(dy)?, RowMajor::new(weight)?);
        let mut dx = Buffer::new(self.len(self.x))?;
        if let Some(in_place) = InPlace::new::<T>(self) {
            return in_place.input_gradient(&dy, &weight, &mut dx).and(Ok(dx));
        }
        if let Some(halving) = Halving::new::<T>(self) {
            halving.input_gradient(&dy, &weight, &mut dx);
            return Ok(dx);
        }
        if let Some(depthwise) = Depthwise::backward::<T>(self).filter(Depthwise::fills_vectors) {
            return depthwise.correlate(&dy, &weight, &mut dx, Epilogue::NONE).and(Ok(dx));
        }
        if let Some(strided) = Strided::new::<T>(self, [self.y, self.x], || self.backward_phases())
        {
            return strided.correlate(&dy, &weight, &mut dx, Epilogue::NONE).and(Ok(dx));
        }
        if let Some(col2im) = Col2im::new::<T>(self) {
            col2im.input_gradient(&dy, &weight, &mut dx);
            return Ok(dx);
        }
        if !dx.is_empty() {
            self.check_room_for_offsets(0)?;
        }
        let places = [0, 1, 2].map(|axis| self.axes[axis].stride.min(self.x.space[axis]));
        for place in 0..places.iter().product::<usize>().min(dx.len()) {
            let first = unravel(place, places);
            let sweeps =
                [0, 1, 2].map(|i| Sweep::backward(self.axes[i], first[i], self.x.space[i]));
            self.correlate((&dy, self.y), &weight, (&mut dx, self.x), &sweeps, Epilogue::NONE)?;
        }
        Ok(dx)
    }

    /// Writes the elements of `out` that the sweeps reach.
    fn correlate<T: Real>(
        &self,
        (source, from): (&[T], Side),
        weight: &[T],
        (out, to): (&mut [T], Side),
        sweeps: &[Sweep; 3],
        epilogue: Epilogue<T>,
    ) -> Result<()> {
        let winograd = Winograd::new::<T>(self, [from, to], sweeps);
        let is_accurate = || winograd.is_some_and(|winograd| !winograd.has_faint_tap(weight));
        let is_done = match (winograd.and_then(ByChannels::new), winograd.filter(Winograd::pays)) {
            (Some(by_channels), _) => {
                is_accurate() && by_channels.run(source, weight, out, epilogue)?
            }
            (None, Some(by_tiles)) => {
                is_accurate() && by_tiles.run(source, weight, out, epilogue)?
            }
            (None, None) => false,
        };
        if is_done {
            return Ok(());
        }
        let grid = &self.grid(sweeps, from)?;
        let image = &grid.lay_out(self.cpu, source, self.batch * self.groups * from.channels)?;
        Correlation { conv: self, from, to, sweeps, grid, image, weight, epilogue }.run(out)
    }
}
