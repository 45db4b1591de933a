//! Hugging Face's `save_torch_state_dict` wrote the two shards and their index.

use luxel::io::safetensors;
use luxel::prelude::*;

#[test]
fn an_index_opens_as_one_file() -> Result<()> {
    let index = super::file("shards/model.safetensors.index.json");
    let tensors = safetensors::read(&index)?;
    let weight = Tensor::arange(6).reshape([2, 3]).cast(F32);
    assert_eq!(tensors["embed.weight"], weight);
    assert_eq!(tensors["head.bias"], Tensor::from([0.5_f32, -0.5]));
    assert_eq!(tensors["norm.running_mean"], Tensor::from([1.0_f32, 2.0, 3.0]));
    assert_eq!(tensors["norm.count"], Tensor::from(7_i64));

    let template = safetensors::read_params(&index)?.map_leaves(Tensor::zeros_like);
    assert_eq!(safetensors::load(&index, &template)?["embed.weight"], weight);
    Ok(())
}
