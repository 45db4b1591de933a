//! Attention, its cache of keys and values, and rotary positions.

use luxel::KeyValueCache;
use luxel::functional::{AttentionOptions, attention};
use luxel::prelude::*;

use crate::call::Call;
use crate::case::Named;

fn options(inputs: &Named) -> AttentionOptions {
    let options = inputs.get("mask").into_iter().fold(Default::default(), AttentionOptions::mask);
    inputs.get("bias").into_iter().fold(options, AttentionOptions::bias)
}

pub fn plain(call: Call, inputs: &Named) -> Result<Tensor> {
    let options = options(inputs).scale(call.number("scale"));
    let options = match inputs.get("positions") {
        Some(positions) => options.causal_at(positions),
        None if call.flag("causal") => options.causal(),
        None => options,
    };
    attention(&inputs["q"], &inputs["k"], &inputs["v"], &options)
}

pub fn cached(call: Call, inputs: &Named) -> Result<Tensor> {
    let [q, k, v] = ["q", "k", "v"].map(|name| &inputs[name]);
    let [batch, heads, _, width] = k.dims();
    let cache = KeyValueCache::new([batch, heads, call.size("capacity"), width], k.dtype());
    let mut cache = cache.value_width(v.shape()[3]).to_device(&k.device())?;
    let (mut results, mut start) = (Vec::new(), 0);
    for count in call.sizes("chunks") {
        let [q, k, v] = [q, k, v].map(|x| x.slice(2, start..start + count));
        results.push(cache.attend(&q, &k, &v, &options(inputs))?);
        start += count;
    }
    Ok(concat(results, 2))
}

pub fn rotary(call: Call, inputs: &Named) -> Result<Tensor> {
    let frequencies: Vec<f64> =
        serde_json::from_value(call.0["frequencies"].clone()).expect("frequencies");
    let layer = RotaryEmbedding::new(2 * frequencies.len()).frequencies(frequencies);
    layer.rotate(&inputs["x"], &inputs["positions"])
}
