//! Image classifiers with batch normalisation.

use luxel::prelude::*;

use crate::problem::Problem;
use crate::workloads::{Step, classification};

const MIXER_DEPTH: usize = 4;

/// Like the peers', it has no parameters and no running statistics.
fn norm(channels: usize) -> BatchNorm {
    BatchNorm::new(channels).without_affine().without_tracking()
}

fn head(channels: usize) -> Chain {
    chain![GlobalPool::mean(), Flatten, Dense::new(channels, 10)]
}

/// A ConvMixer: patches, then depthwise and pointwise convolutions in turn.
pub fn mixer(problem: Problem, batch: usize, width: usize) -> Step {
    let normed = |conv: Conv| chain![conv.activation(Gelu), norm(width)];
    let block = |_| {
        chain![
            SkipConnection::new(normed(Conv::new(width, width, [5, 5]).padding(2).groups(width))),
            normed(Conv::new(width, width, [1, 1])),
        ]
    };
    let blocks: Chain = (0..MIXER_DEPTH).map(block).collect();
    let model = chain![normed(Conv::new(3, width, [2, 2]).stride(2)), blocks, head(width)];
    classification(problem, model, &[batch, 3, 32, 32])
}

/// Three stages, each a convolution and a residual block. The last two halve the image.
pub fn residual(problem: Problem, batch: usize, width: usize) -> Step {
    let stage = |inputs, outputs, stride| {
        let conv = |inputs| Conv::new(inputs, outputs, [3, 3]).padding(1);
        let inner =
            chain![conv(outputs), norm(outputs).activation(Relu), conv(outputs), norm(outputs)];
        chain![
            conv(inputs).stride(stride),
            norm(outputs).activation(Relu),
            SkipConnection::new(inner),
            Relu,
        ]
    };
    let model = chain![
        stage(3, width, 1),
        stage(width, 2 * width, 2),
        stage(2 * width, 4 * width, 2),
        head(4 * width),
    ];
    classification(problem, model, &[batch, 3, 32, 32])
}
