//! On tiny random models, which `tests/language_models/check.py` writes with transformers' tokens.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

/// A copy of a model, with some fields of its configuration replaced.
fn model(name: &str, changes: Value) -> Result<TempDir> {
    let (copy, root) = (tempfile::tempdir()?, Path::new(env!("CARGO_MANIFEST_DIR")));
    for entry in fs::read_dir(root.join("../../tests/language_models").join(name))? {
        let entry = entry?;
        fs::copy(entry.path(), copy.path().join(entry.file_name()))?;
    }
    let path = copy.path().join("config.json");
    let mut config: Value = serde_json::from_slice(&fs::read(&path)?).unwrap();
    changes.as_object().unwrap().iter().for_each(|(key, value)| config[key] = value.clone());
    fs::write(path, config.to_string())?;
    Ok(copy)
}

fn printed(folder: &TempDir, arguments: &[&str]) -> Result<String> {
    let (start, mut out) = (["", "--model", folder.path().to_str().unwrap()], Vec::new());
    run(&Options::parse_from(start.iter().chain(arguments)), &mut out)?;
    Ok(String::from_utf8(out).unwrap().trim_end().to_owned())
}

fn has_expected_tokens(folder: &TempDir) -> Result<bool> {
    for line in fs::read_to_string(folder.path().join("expected.txt"))?.lines() {
        let (ids, expected) = line.split_once(' ').unwrap();
        if printed(folder, &["--ids", ids, "--tokens", "40"])? != expected {
            return Ok(false);
        }
    }
    Ok(true)
}

#[test]
fn both_families_give_the_tokens_of_transformers() -> Result<()> {
    assert!(has_expected_tokens(&model("qwen3", json!({}))?)?);
    assert!(has_expected_tokens(&model("llama3_old_sharded", json!({}))?)?);
    Ok(())
}

#[test]
fn bf16_stays_near_f32() -> Result<()> {
    for name in ["qwen3", "llama3_old_sharded"] {
        let folder = model(name, json!({}))?;
        // The positions go beyond 256, which bf16 cannot count.
        let ids = Vec::from_iter((0..320).map(|i| (7 * i * i + i) % 47));
        let logits = |dtype| {
            let decoder = Decoder::load(folder.path(), dtype)?;
            let (first, mut caches) = decoder.read(&ids[..300], decoder.caches(ids.len())?)?;
            let mut all = vec![first];
            for &id in &ids[300..] {
                let next;
                (next, caches) = decoder.read(&[id], caches)?;
                all.push(next);
            }
            Result::<Tensor>::Ok(stack(all, 0))
        };
        let (half, single) = (logits(DType::BF16)?, logits(F32)?);
        assert_eq!(half.dtype(), DType::BF16);
        let error = ((half.cast(F32) - &single).norm(..) / single.norm(..)).item()?;
        assert!(error < 8.0 * 2_f64.powi(-8), "{name}: {error}");
        let first = printed(&folder, &["--ids", "1,2,3", "--tokens", "1", "--bf16"])?;
        assert_eq!(first, printed(&folder, &["--ids", "1,2,3", "--tokens", "1"])?);
    }
    Ok(())
}

#[test]
fn rope_scaling_has_two_spellings_and_matters() -> Result<()> {
    let rope = json!({
        "rope_type": "llama3", "rope_theta": 100, "factor": 8, "low_freq_factor": 1,
        "high_freq_factor": 4, "original_max_position_embeddings": 32,
    });
    for absent in [Value::Null, json!({})] {
        let new = json!({"rope_scaling": absent, "rope_theta": null, "rope_parameters": rope});
        assert!(has_expected_tokens(&model("llama3_old_sharded", new)?)?);
    }
    assert!(!has_expected_tokens(&model("llama3_old_sharded", json!({"rope_scaling": null}))?)?);
    Ok(())
}

#[test]
fn an_end_token_stops_the_text() -> Result<()> {
    let (folder, arguments) = (model("qwen3", json!({}))?, ["--ids", "1,2,3", "--tokens", "3"]);
    let all = printed(&folder, &arguments)?;
    let first = all.split(',').next().unwrap();
    let generation = format!(r#"{{"eos_token_id": [99, {first}]}}"#);
    fs::write(folder.path().join("generation_config.json"), generation)?;
    assert_eq!(printed(&folder, &arguments)?, first);
    assert_eq!(printed(&folder, &[&arguments[..], &["--ignore-eos"]].concat())?, all);
    Ok(())
}

#[test]
fn a_prompt_goes_through_the_tokenizer() -> Result<()> {
    let (folder, arguments) =
        (model("qwen3", json!({}))?, ["--prompt", "w1 w2 w3", "--tokens", "4"]);
    assert!(printed(&folder, &arguments).unwrap_err().to_string().contains("tokenizer.json"));
    let words = Value::from_iter((0..48).map(|id| (format!("w{id}"), id)));
    let tokenizer = json!({
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": words, "unk_token": "w0"},
    });
    fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string())?;
    let ids = printed(&folder, &["--ids", "1,2,3", "--tokens", "4"])?;
    assert_eq!(
        printed(&folder, &arguments)?,
        format!("w1 w2 w3 w{}\n{ids}", ids.replace(',', " w"))
    );
    Ok(())
}

#[test]
fn what_is_not_supported_is_an_error_that_names_it() -> Result<()> {
    for (changes, cause) in [
        (json!({"model_type": "gemma"}), r#"model_type "gemma" is not supported"#),
        (json!({"model_type": null}), "model_type is missing"),
        (json!({"architectures": ["Qwen3Model"]}), "Qwen3Model"),
        (json!({"hidden_act": "gelu"}), r#"hidden_act "gelu""#),
        (json!({"use_sliding_window": true}), "use_sliding_window"),
        (json!({"layer_types": ["full_attention", "sliding_attention"]}), "sliding_attention"),
        (json!({"quantization_config": {"bits": 4}}), "quantization_config"),
        (json!({"rope_scaling": {"type": "linear", "factor": 2}}), r#""linear""#),
        (json!({"rope_parameters": {"rope_type": "yarn", "beta_fast": 3}}), r#""yarn""#),
        (json!({"rope_parameters": {"full_attention": {}}}), "full_attention is not supported"),
        (json!({"rope_parameters": {"rope_type": "llama3"}}), "is missing"),
        (json!({"rope_parameters": {"rope_theta": 0}}), "rope_theta must be positive"),
        (json!({"partial_rotary_factor": 0.5}), "partial_rotary_factor"),
        (json!({"max_position_embeddings": 64}), "the key-value cache would be full"),
        (json!({"num_attention_heads": 0}), "num_attention_heads"),
        (json!({"head_dim": 1_u64 << 40}), "head_dim must be at most 4096"),
        (json!({"num_key_value_heads": 3}), "does not divide"),
        (json!({"num_hidden_layers": 1}), "layers.1."),
        (json!({"tie_word_embeddings": false}), "lm_head.weight"),
    ] {
        let error = printed(&model("qwen3", changes)?, &["--ids", "1"]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = printed(&model("qwen3", json!({}))?, &["--ids", "1,48"]).unwrap_err();
    assert_eq!(error.to_string(), "the token 48 is outside the vocabulary of 48");
    Ok(())
}
