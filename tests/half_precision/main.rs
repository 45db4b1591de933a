//! `f16` and `bf16`. Each reference case also runs in them, under the transforms.

mod files;
mod kernels;
mod layers;
mod tensors;
mod training;

use luxel::DType;

const HALVES: [DType; 2] = [DType::F16, DType::BF16];
