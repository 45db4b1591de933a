//! A fused dense layer on ndarray views, with no other crate of Luxel's.

use luxel_lib_kernels::ndarray::{Array1, Array2};
use luxel_lib_kernels::{Cpu, Formula, Result};

fn main() -> Result<()> {
    let x = Array2::from_shape_fn([256, 64], |(i, j)| ((i + 3 * j) as f32).sin());
    let weight = Array2::from_shape_fn([32, 64], |(i, j)| 0.1 * ((5 * i + j) as f32).cos());
    let bias = Array1::from_elem(32, 0.5);

    let (cpu, swish) = (Cpu::new(), Formula::new(|x| x * x.sigmoid()));
    let y = cpu.dense(x.view(), weight.view(), Some(bias.view()), &swish)?;

    let plain = (x.dot(&weight.t()) + bias).mapv(|x| x / (1.0 + (-x).exp()));
    let difference = (y - plain).fold(0_f32, |most, x| most.max(x.abs()));
    println!("on {:?}, the result is within {difference:e} of ndarray's", cpu.instruction_set());
    Ok(())
}
