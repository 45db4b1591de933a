//! A model's `config.json`, with transformers' defaults. What this example does not compute is refused.

use std::f64::consts::TAU;
use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;

use luxel::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub struct Config {
    pub vocabulary: usize,
    pub width: usize,
    pub hidden: usize,
    pub layers: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_width: usize,
    /// The most tokens in a text.
    pub context: usize,
    pub epsilon: f64,
    pub is_tied: bool,
    pub has_head_norms: bool,
    pub has_attention_bias: bool,
    pub has_mlp_bias: bool,
    /// Those of the rotary embedding.
    pub frequencies: Vec<f64>,
    /// The tokens that end a text.
    pub end_ids: Vec<i64>,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let mut config = read_json(&folder.join("config.json"), Self::parse)?;
        let generation = folder.join("generation_config.json");
        if generation.exists() {
            config.end_ids = read_json(&generation, end_ids)?;
        }
        Ok(config)
    }

    pub fn parse(json: &Value) -> Result<Self> {
        let is_qwen = required::<String>(json, "model_type")? == "qwen3";
        refuse_unsupported(json, is_qwen)?;
        let size = |name| bounded(name, required(json, name)?);
        let size_or =
            |name, default| optional(json, name)?.map_or(Ok(default), |x| bounded(name, x));
        let flag = |name| optional(json, name).map(|flag| flag == Some(true));
        let (width, heads) = (size("hidden_size")?, size("num_attention_heads")?);
        let key_heads = size_or("num_key_value_heads", heads)?;
        if !heads.is_multiple_of(key_heads) {
            return Err(invalid(format!(
                "num_key_value_heads, {key_heads}, does not divide num_attention_heads, {heads}"
            )));
        }
        let head_width = size_or("head_dim", if is_qwen { 128 } else { width / heads })?;
        Ok(Self {
            vocabulary: size("vocab_size")?,
            width,
            hidden: size("intermediate_size")?,
            layers: size("num_hidden_layers")?,
            heads,
            key_heads,
            head_width,
            context: size_or("max_position_embeddings", if is_qwen { 32_768 } else { 2048 })?,
            epsilon: optional(json, "rms_norm_eps")?.unwrap_or(1e-6),
            is_tied: flag("tie_word_embeddings")?,
            has_head_norms: is_qwen,
            has_attention_bias: flag("attention_bias")?,
            has_mlp_bias: !is_qwen && flag("mlp_bias")?,
            frequencies: frequencies(json, head_width)?,
            end_ids: end_ids(json)?,
        })
    }
}

/// The limits are many times those of published models, and keep a damaged file from exhausting the memory.
fn bounded(name: &str, size: NonZeroUsize) -> Result<usize> {
    let most = match name {
        "max_position_embeddings" => 1 << 27,
        "vocab_size" | "hidden_size" | "intermediate_size" => 1 << 22,
        _ => 1 << 12,
    };
    if size.get() > most {
        return Err(invalid(format!("{name} must be at most {most}, got {size}")));
    }
    Ok(size.get())
}

fn refuse_unsupported(json: &Value, is_qwen: bool) -> Result<()> {
    only(json, "model_type", &[json!("llama"), json!("qwen3")])?;
    let class = if is_qwen { "Qwen3ForCausalLM" } else { "LlamaForCausalLM" };
    only(json, "architectures", &[json!([class])])?;
    only(json, "hidden_act", &[json!("silu"), json!("swish")])?;
    only(json, "quantization_config", &[])?;
    only(json, "quantization", &[])?;
    only(json, "is_causal", &[json!(true)])?;
    only(json, "rope_interleaved", &[json!(false)])?;
    only(json, "partial_rotary_factor", &[json!(1), json!(1.0)])?;
    only(json, "use_sliding_window", &[json!(false)])?;
    // Qwen3 may name a window that it does not use.
    if !is_qwen {
        only(json, "sliding_window", &[])?;
    }
    let kinds: Vec<Value> = optional(json, "layer_types")?.unwrap_or_default();
    kinds.iter().try_for_each(|kind| {
        only(&json!({"layer_types": kind}), "layer_types", &[json!("full_attention")])
    })
}

/// Older files have `rope_scaling` beside `rope_theta`, and newer ones put both in `rope_parameters`.
fn frequencies(json: &Value, width: usize) -> Result<Vec<f64>> {
    const KNOWN: [&str; 8] = [
        "factor",
        "high_freq_factor",
        "low_freq_factor",
        "original_max_position_embeddings",
        "partial_rotary_factor",
        "rope_theta",
        "rope_type",
        "type",
    ];
    let has_scaling = ![Value::Null, json!({})].contains(&json["rope_scaling"]);
    let name = if has_scaling { "rope_scaling" } else { "rope_parameters" };
    let rope = &Value::Object(optional(json, name)?.unwrap_or_default());
    let kind = if rope["rope_type"].is_null() { "type" } else { "rope_type" };
    only(rope, kind, &[json!("default"), json!("llama3")]).map_err(|error| error.during(name))?;
    only(rope, "partial_rotary_factor", &[json!(1), json!(1.0)])?;
    if let Some(key) =
        rope.as_object().and_then(|rope| rope.keys().find(|key| !KNOWN.contains(&key.as_str())))
    {
        return Err(invalid(format!("{name}: {key} is not supported")));
    }
    // The first of these places that has the number decides it.
    let positive = |places: &[&Value], name: &str| {
        let place = places.iter().find(|place| !place[name].is_null()).unwrap_or(&rope);
        let number: f64 = required(place, name)?;
        if number > 0.0 {
            Ok(number)
        } else {
            Err(invalid(format!("{name} must be positive, got {number}")))
        }
    };
    let base = positive(&[rope, json, &json!({"rope_theta": 10_000})], "rope_theta")?;
    let plain = (0..width / 2).map(|pair| base.powf(-2.0 * pair as f64 / width as f64));
    if rope[kind] != "llama3" {
        return Ok(plain.collect());
    }
    // Llama 3 slows down the pairs that made few turns within the context that it was first trained on.
    let context = positive(&[json, rope], "original_max_position_embeddings")?;
    let factor = positive(&[rope], "factor")?;
    let (few, many) =
        (positive(&[rope], "low_freq_factor")?, positive(&[rope], "high_freq_factor")?);
    if many < few {
        return Err(invalid(format!("high_freq_factor, {many}, is below low_freq_factor, {few}")));
    }
    let scaled = |frequency: f64| {
        let kept = ((context * frequency / TAU - few) / (many - few)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / factor)
    };
    Ok(plain.map(scaled).collect())
}

fn end_ids(json: &Value) -> Result<Vec<i64>> {
    match json["eos_token_id"].as_i64() {
        Some(id) => Ok(vec![id]),
        None => Ok(optional(json, "eos_token_id")?.unwrap_or_default()),
    }
}

fn read_json<T>(path: &Path, parse: impl Fn(&Value) -> Result<T>) -> Result<T> {
    let read = || parse(&serde_json::from_slice(&fs::read(path)?).map_err(invalid)?);
    read().map_err(|error| error.during(format_args!("{path:?}")))
}

fn optional<T: DeserializeOwned>(json: &Value, name: &str) -> Result<Option<T>> {
    serde_json::from_value(json[name].clone()).map_err(|error| invalid(error).during(name))
}

fn required<T: DeserializeOwned>(json: &Value, name: &str) -> Result<T> {
    optional(json, name)?.ok_or_else(|| invalid(format!("{name} is missing")))
}

/// Refuses a field that is set, unless to one of these values.
fn only(json: &Value, name: &str, supported: &[Value]) -> Result<()> {
    if json[name].is_null() || supported.contains(&json[name]) {
        return Ok(());
    }
    let choices = Vec::from_iter(supported.iter().map(Value::to_string)).join(" or ");
    let advice = if choices.is_empty() { String::new() } else { format!("; expected {choices}") };
    Err(invalid(format!("{name} {} is not supported{advice}", json[name])))
}

pub fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::Config, message.to_string())
}
