//! A small U-Net, which also reads each image's level of noise.

use luxel::prelude::*;

/// The width of the vector that stands for a level of noise.
const LEVEL_WIDTH: usize = 32;

fn conv(inputs: usize, outputs: usize) -> Conv {
    Conv::new(inputs, outputs, [3, 3]).padding(1)
}

/// A residual block, whose channels the level of noise scales and shifts.
#[derive(Clone, Layer)]
#[layer(input = (Tensor, Tensor))]
struct Block {
    first: Chain,
    modulation: Dense,
    second: Conv,
}

impl Block {
    /// It starts as the identity.
    fn new(channels: usize) -> Self {
        Self {
            first: chain![conv(channels, channels), GroupNorm::new(4, channels).without_affine()],
            modulation: Dense::new(LEVEL_WIDTH, 2 * channels),
            second: conv(channels, channels).weight_init(Init::zeros()),
        }
    }

    fn forward(&self, this: &Fields, (x, level): &(Tensor, Tensor)) -> Result<Tensor> {
        let modulation = this.call(&self.modulation, level)?.unsqueeze(2).unsqueeze(3);
        let [scale, shift] = modulation.split(1, [x.shape()[1]; 2]);
        let hidden = this.call(&self.first, x)? * (1.0 + scale) + shift;
        Ok(x + this.call(&self.second, &(&hidden * hidden.sigmoid()))?)
    }
}

/// From images `[batch, 1, height, width]` and their angles `[batch]` to images of that shape. The
/// height and the width are halved twice, so they must be multiples of 4.
#[derive(Clone, Layer)]
#[layer(input = (Tensor, Tensor))]
pub struct UNet {
    level: Chain,
    stem: Conv,
    encoders: [Block; 2],
    downs: [Conv; 2],
    middle: [Block; 2],
    ups: [Chain; 2],
    decoders: [Block; 2],
    head: Conv,
}

impl UNet {
    /// The number of channels, a multiple of 4, doubles at each coarser resolution.
    pub fn new(channels: usize) -> Self {
        let widths = [channels, 2 * channels];
        Self {
            level: chain![
                SinusoidalEmbedding::new(LEVEL_WIDTH).base(100.0),
                Dense::new(LEVEL_WIDTH, LEVEL_WIDTH).activation(Swish),
            ],
            stem: conv(1, channels),
            encoders: widths.map(Block::new),
            downs: widths.map(|width| conv(width, 2 * width).stride(2)),
            middle: [4 * channels; 2].map(Block::new),
            ups: widths.map(|width| chain![conv(2 * width, width), Upsample::by(2)]),
            decoders: widths.map(Block::new),
            head: conv(channels, 1).weight_init(Init::zeros()),
        }
    }

    fn forward(&self, this: &Fields, (images, angles): &(Tensor, Tensor)) -> Result<Tensor> {
        // The factor lets the fastest sine turn a few times over the range of the angles.
        let level = this.call(&self.level, &(20.0 * angles))?;
        let block = |block: &Block, x: Tensor| this.call(block, &(x, level.clone()));
        let (mut x, mut skips) = (this.call(&self.stem, images)?, Vec::new());
        for (encoder, down) in self.encoders.iter().zip(&self.downs) {
            let skip = block(encoder, x)?;
            x = this.call(down, &skip)?;
            skips.push(skip);
        }
        x = self.middle.iter().try_fold(x, |x, middle| block(middle, x))?;
        for ((up, decoder), skip) in self.ups.iter().zip(&self.decoders).zip(skips).rev() {
            x = block(decoder, this.call(up, &x)? + skip)?;
        }
        this.call(&self.head, &x)
    }
}
