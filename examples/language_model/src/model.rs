//! The Llama and Qwen3 families, with the names that transformers gives their tensors.

use luxel::KeyValueCache;
use luxel::functional::AttentionOptions;
use luxel::prelude::*;

use crate::config::Config;

/// From some new tokens, `[count]`, and a cache for each block, to the last token's logits and the new caches.
#[derive(Clone, Layer)]
#[layer(input = (Tensor, Vec<KeyValueCache>), output = (Tensor, Vec<KeyValueCache>))]
pub struct Transformer {
    embed_tokens: Embedding,
    layers: Vec<Block>,
    norm: RmsNorm,
    lm_head: Dense,
}

impl Transformer {
    pub fn new(config: &Config) -> Self {
        Self {
            embed_tokens: Embedding::new(config.vocabulary, config.width),
            layers: vec![Block::new(config); config.layers],
            norm: norm(config, config.width),
            lm_head: linear(config.width, config.vocabulary, false),
        }
    }

    fn forward(
        &self,
        this: &Fields,
        (ids, caches): &(Tensor, Vec<KeyValueCache>),
    ) -> Result<(Tensor, Vec<KeyValueCache>)> {
        let (mut x, mut caches) = (this.call(&self.embed_tokens, ids)?, caches.clone());
        // The blocks share these, so a plan computes their sines and cosines once.
        let positions = caches[0].positions(ids.len());
        for (block, cache) in self.layers.iter().zip(&mut caches) {
            (x, *cache) = this.call(block, &(x, positions.clone(), cache.clone()))?;
        }
        let last = this.call(&self.norm, &x.at(0, ids.len() - 1))?;
        Ok((this.call(&self.lm_head, &last)?, caches))
    }
}

/// The tokens' features, `[count, width]`, their positions, and the cache.
type Tokens = (Tensor, Tensor, KeyValueCache);

#[derive(Clone, Layer)]
#[layer(input = Tokens, output = (Tensor, KeyValueCache))]
struct Block {
    input_layernorm: RmsNorm,
    self_attn: Attention,
    post_attention_layernorm: RmsNorm,
    mlp: Mlp,
}

impl Block {
    fn new(config: &Config) -> Self {
        Self {
            input_layernorm: norm(config, config.width),
            self_attn: Attention::new(config),
            post_attention_layernorm: norm(config, config.width),
            mlp: Mlp::new(config),
        }
    }

    fn forward(
        &self,
        this: &Fields,
        (x, positions, cache): &Tokens,
    ) -> Result<(Tensor, KeyValueCache)> {
        let tokens = (this.call(&self.input_layernorm, x)?, positions.clone(), cache.clone());
        let (attended, cache) = this.call(&self.self_attn, &tokens)?;
        let x = x + attended;
        Ok((&x + this.call(&self.mlp, &this.call(&self.post_attention_layernorm, &x)?)?, cache))
    }
}

#[derive(Clone, Layer)]
#[layer(input = Tokens, output = (Tensor, KeyValueCache))]
struct Attention {
    q_proj: Dense,
    k_proj: Dense,
    v_proj: Dense,
    o_proj: Dense,
    q_norm: Option<RmsNorm>,
    k_norm: Option<RmsNorm>,
    #[layer(skip)]
    rotary: RotaryEmbedding,
    #[layer(skip)]
    head_width: usize,
}

impl Attention {
    fn new(config: &Config) -> Self {
        let &Config { width, head_width, has_attention_bias: has_bias, .. } = config;
        let head_norm = config.has_head_norms.then(|| norm(config, head_width));
        Self {
            q_proj: linear(width, config.heads * head_width, has_bias),
            k_proj: linear(width, config.key_heads * head_width, has_bias),
            v_proj: linear(width, config.key_heads * head_width, has_bias),
            o_proj: linear(config.heads * head_width, width, has_bias),
            q_norm: head_norm.clone(),
            k_norm: head_norm,
            rotary: RotaryEmbedding::new(head_width).frequencies(config.frequencies.clone()),
            head_width,
        }
    }

    fn forward(
        &self,
        this: &Fields,
        (x, positions, cache): &Tokens,
    ) -> Result<(Tensor, KeyValueCache)> {
        let (count, mut cache) = (positions.len(), cache.clone());
        let heads = |projection: &Dense, norm: &Option<RmsNorm>| {
            let y = this.call(projection, x)?;
            let y = y.reshape([count, y.shape()[1] / self.head_width, self.head_width]);
            norm.iter().try_fold(y.swap_axes(0, 1), |y, norm| this.call(norm, &y))
        };
        let q = self.rotary.rotate(&heads(&self.q_proj, &self.q_norm)?, positions)?;
        let k = self.rotary.rotate(&heads(&self.k_proj, &self.k_norm)?, positions)?;
        let y = cache.attend(&q, &k, &heads(&self.v_proj, &None)?, &AttentionOptions::default())?;
        Ok((this.call(&self.o_proj, &y.swap_axes(0, 1).flatten_from(1))?, cache))
    }
}

#[derive(Clone, Layer)]
struct Mlp {
    gate_proj: Dense,
    up_proj: Dense,
    down_proj: Dense,
}

impl Mlp {
    fn new(&Config { width, hidden, has_mlp_bias, .. }: &Config) -> Self {
        Self {
            gate_proj: linear(width, hidden, has_mlp_bias).activation(Swish),
            up_proj: linear(width, hidden, has_mlp_bias),
            down_proj: linear(hidden, width, has_mlp_bias),
        }
    }

    fn forward(&self, this: &Fields, x: &Tensor) -> Result<Tensor> {
        this.call(&self.down_proj, &(this.call(&self.gate_proj, x)? * this.call(&self.up_proj, x)?))
    }
}

fn linear(inputs: usize, outputs: usize, has_bias: bool) -> Dense {
    let layer = Dense::new(inputs, outputs);
    if has_bias { layer } else { layer.without_bias() }
}

fn norm(config: &Config, width: usize) -> RmsNorm {
    RmsNorm::new([width]).epsilon(config.epsilon)
}
