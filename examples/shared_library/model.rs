//! The network. A file holds only its tensors, so training and the library both build it here.

use luxel::prelude::*;

pub const INPUTS: usize = 2;
pub const OUTPUTS: usize = 1;

/// Maps a pendulum's angle and angular velocity to its angular acceleration.
pub fn model() -> impl Layer + 'static {
    mlp([INPUTS, 16, 16, OUTPUTS], Tanh)
}
