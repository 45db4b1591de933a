//! A model with its weights, which continues a text greedily.

use std::path::Path;

use luxel::KeyValueCache;
use luxel::io::safetensors::LoadOptions;
use luxel::prelude::*;

use crate::config::{Config, invalid};
use crate::model::Transformer;

/// A long prompt is read in chunks of this many tokens, which bounds the memory of its activations.
const CHUNK: usize = 256;

type Caches = Vec<KeyValueCache>;

pub struct Decoder {
    pub config: Config,
    ps: Params,
    step: Compiled<(Params, Tensor, Caches), (Tensor, Caches)>,
}

impl Decoder {
    pub fn load(folder: &Path, dtype: DType) -> Result<Self> {
        let config = Config::read(folder)?;
        let model = Transformer::new(&config);
        let (mut ps, st) = luxel::template(&model, &mut Rng::new(0).with_dtype(dtype));
        if config.is_tied {
            ps.tie("embed_tokens.weight", "lm_head.weight")?;
        }
        let [single, index] =
            ["model.safetensors", "model.safetensors.index.json"].map(|name| folder.join(name));
        // Old files also store the rotary frequencies.
        let rename = |name: &str| {
            (!name.ends_with("rotary_emb.inv_freq"))
                .then(|| name.trim_start_matches("model.").to_owned())
        };
        let weights = if index.exists() && !single.exists() { index } else { single };
        let (ps, _) = LoadOptions::new().rename(rename).load(weights, &ps)?;
        let step = compile(move |(ps, ids, caches): &(Params, Tensor, Caches)| {
            Ok(model.apply(&(ids.clone(), caches.clone()), ps, &st)?.0)
        });
        Ok(Self { config, ps, step })
    }

    /// An empty cache for each block.
    pub fn caches(&self, capacity: usize) -> Result<Caches> {
        let Config { key_heads, head_width, layers, context, .. } = self.config;
        if capacity > context {
            return Err(invalid(format!(
                "the key-value cache would be full: the prompt and the new tokens are {capacity}, \
                 and max_position_embeddings is {context}"
            )));
        }
        let dtype = self.ps["norm.weight"].dtype();
        Ok(vec![KeyValueCache::new([key_heads, capacity, head_width], dtype); layers])
    }

    /// The logits of the token after these. The plan owns the caches, so it writes to them in place.
    pub fn read(&self, ids: &[i64], caches: Caches) -> Result<(Tensor, Caches)> {
        self.step.call_owned((self.ps.clone(), ids.to_vec().into(), caches))
    }

    /// Up to `count` new tokens, each of which `emit` sees at once. They end early with one of `end_ids`.
    pub fn generate(
        &self,
        prompt: &[i64],
        count: usize,
        mut emit: impl FnMut(i64) -> Result<()>,
    ) -> Result<Vec<i64>> {
        let Config { vocabulary, ref end_ids, .. } = self.config;
        if prompt.is_empty() {
            return Err(invalid("the prompt has no tokens"));
        } else if let Some(id) = prompt.iter().find(|id| !(0..vocabulary as i64).contains(id)) {
            return Err(invalid(format!(
                "the token {id} is outside the vocabulary of {vocabulary}"
            )));
        }
        let mut caches = self.caches(prompt.len() + count)?;
        let (mut ids, mut read) = (prompt.to_vec(), 0);
        while ids.len() < prompt.len() + count {
            let chunk = &ids[read..ids.len().min(read + CHUNK)];
            read += chunk.len();
            let logits;
            (logits, caches) = self.read(chunk, caches)?;
            if read == ids.len() {
                let next = likeliest(&logits)?;
                ids.push(next);
                emit(next)?;
                if end_ids.contains(&next) {
                    break;
                }
            }
        }
        Ok(ids.split_off(prompt.len()))
    }
}

fn likeliest(logits: &Tensor) -> Result<i64> {
    let id = logits.argmax(0).item()? as usize;
    // A NaN counts as the maximum.
    if !logits.at(0, id).item()?.is_finite() {
        return Err(Error::new(ErrorKind::NotFinite, "the model's logits are not finite"));
    }
    Ok(id as i64)
}
