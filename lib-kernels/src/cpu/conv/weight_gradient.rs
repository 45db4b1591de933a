//! A convolution's gradient in its weight: a sum over samples and positions, with the output
//! channels along the vectors.

use super::Conv;
use super::depthwise::Depthwise;
use super::halving::Halving;
use super::in_place::InPlace;
use super::winograd::{ByChannels, Winograd};
use crate::cpu::copy::{RowMajor, copy};
use crate::cpu::gemm::microkernel::{Factors, Terms, multiply};
use crate::cpu::gemm::pack::{Matrix, pack, packed_width};
use crate::cpu::gemm::sum_parts;
use crate::cpu::long_sum::sum_in_pieces;
use crate::cpu::parallel::for_each_chunk;
use crate::cpu::ranges::{pieces, unravel};
use crate::cpu::scalar::Real;
use crate::cpu::shared::Block;
use crate::cpu::tuning::{
    GRAIN_PRODUCTS, MAX_PARTIAL_ELEMENTS, MAX_PARTIAL_SUMS, REDUCTION_FAN, STRIP_COLUMNS,
    STRIP_DEPTH,
};
use crate::error::Result;
use crate::ir::layout::Layout;
use crate::ir::program::Write;
use crate::memory::buffer::Buffer;
use crate::memory::storage::View;

impl Conv {
    pub fn weight_gradient<T: Real>(&self, x: View<T>, dy: View<T>) -> Result<Buffer<T>> {
        let (groups, outputs, rows) = (self.groups, self.y.channels, self.y.weight_stride);
        if groups * outputs * rows == 0 || self.batch == 0 {
            return Buffer::zeros(groups * outputs * rows);
        }
        let (x, dy) = (RowMajor::new(x)?, RowMajor::new(dy)?);
        if let Some(in_place) = InPlace::new::<T>(self) {
            return in_place.weight_gradient(&x, &dy);
        }
        if let Some(halving) = Halving::new::<T>(self) {
            return halving.weight_gradient(&x, &dy);
        }
        if let Some(depthwise) = Depthwise::forward::<T>(self) {
            return depthwise.weight_gradient(&x, &dy);
        }
        self.check_room_for_offsets(self.y.plane_len())?;
        // Strips are equally wide, so that one list of terms serves them all.
        let strips = outputs.div_ceil(STRIP_COLUMNS);
        let width = packed_width::<T>(self.cpu, outputs.div_ceil(strips));
        let winograd = Winograd::new::<T>(self, [self.x, self.y], &self.forward_sweeps());
        if let Some(by_channels) = winograd.and_then(ByChannels::new)
            && let Some(gradient) = by_channels.weight_gradient(&x, &dy)?
        {
            return Ok(gradient);
        }
        let winograd = winograd.filter(Winograd::pays);
        if winograd.is_none() && self.has_few_outputs::<T>() {
            return self.weight_gradient_by_dots(&x, &dy);
        }
        let sums = match winograd
            .map(|winograd| winograd.weight_gradient([&x, &dy], [strips, width]))
            .transpose()?
            .flatten()
        {
            Some(sums) => sums,
            None => self.weight_gradient_in_strips([&x, &dy], [strips, width])?,
        };
        let by_output = Layout::row_major([groups * strips, rows, width].into_iter().collect())
            .permuted(&[0, 2, 1]);
        let padded = copy(View { data: &sums, layout: &by_output })?;
        if strips * width == outputs {
            return Ok(padded);
        }
        let unpadded = Layout::row_major([groups, strips * width * rows].into_iter().collect())
            .with_shape([groups, outputs * rows].into_iter().collect());
        copy(View { data: &padded, layout: &unpadded })
    }

    /// `[groups, strips, inputs, taps, width]`.
    fn weight_gradient_in_strips<T: Real>(
        &self,
        [x, dy]: [&[T]; 2],
        [strips, width]: [usize; 2],
    ) -> Result<Buffer<T>> {
        let (cpu, groups, outputs, rows) =
            (self.cpu, self.groups, self.y.channels, self.y.weight_stride);
        let (len, positions) = (groups * outputs * rows, self.y.plane_len());
        let grid = self.grid(&self.forward_sweeps(), self.x)?;
        let image = grid.lay_out(cpu, x, self.batch * groups * self.x.channels)?;
        let row_starts = grid.tap_starts(self.x.channels);

        let depth = positions.div_ceil(positions.div_ceil(STRIP_DEPTH));
        let blocks: Vec<(_, Terms)> = pieces(0..positions, depth)
            .map(|block| {
                (
                    block.clone(),
                    block
                        .enumerate()
                        .map(|(k, output)| [grid.position(output), k * width])
                        .collect(),
                )
            })
            .collect();
        let (shares, part_len) = (self.batch * blocks.len(), groups * strips * rows * width);
        let most = (MAX_PARTIAL_ELEMENTS / len).min(self.batch * positions / STRIP_DEPTH);
        let parts = most.clamp(1, MAX_PARTIAL_SUMS).min(shares);

        let mut sums = Buffer::new(parts * part_len)?;
        let grain = GRAIN_PRODUCTS / (rows * width * depth).saturating_mul(shares / parts);
        for_each_chunk(&mut sums, rows * width, grain, |units, sums| {
            let mut packed = Buffer::scratch(depth * width);
            for (unit, sums) in units.zip(sums.chunks_exact_mut(rows * width)) {
                let [part, group, strip] = unravel(unit, [parts, groups, strips]);
                let mut sums = Block::new(sums, [rows, width], width);
                let own = part * shares / parts..(part + 1) * shares / parts;
                sum_in_pieces(own, REDUCTION_FAN, &mut sums, |shares, sums| {
                    let mut write = Write::Replace;
                    for share in shares {
                        let image_index = share / blocks.len() * groups + group;
                        let (block, terms) = &blocks[share % blocks.len()];
                        let dy = Matrix {
                            data: &dy[image_index * outputs * positions..],
                            row_stride: 1,
                            column_stride: positions,
                        };
                        let columns = width.min(outputs - strip * width);
                        pack(
                            cpu,
                            dy.from(block.start, strip * width),
                            [block.len(), columns],
                            &mut packed,
                            width,
                        );
                        let a = &image[image_index * self.x.channels * grid.channel_len..];
                        multiply(
                            cpu,
                            Factors { a, b: &packed, terms },
                            |row| row_starts[row],
                            sums,
                            write,
                        );
                        write = Write::Add;
                    }
                });
            }
        });
        sum_parts(cpu, sums, part_len)
    }
}
