//! Continues a text with a published language model of the Llama or Qwen3 family.

mod config;
mod decoder;
mod model;
#[cfg(test)]
mod tests;

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{ArgGroup, Parser};
use luxel::prelude::*;
use tokenizers::Tokenizer;

use config::invalid;
use decoder::Decoder;

/// Continues a prompt greedily. The last line holds the new tokens' ids.
#[derive(Parser)]
#[command(name = "language_model", group(ArgGroup::new("input").required(true).args(["prompt", "ids"])))]
struct Options {
    /// A folder with config.json and safetensors weights, and with tokenizer.json for --prompt
    #[arg(long, value_name = "DIR")]
    model: PathBuf,
    /// The text to continue, as it is: no chat template is added
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The tokens to continue, such as 1,2,3
    #[arg(long, value_delimiter = ',', allow_negative_numbers = true)]
    ids: Vec<i64>,
    /// The most new tokens
    #[arg(long, value_name = "N", default_value_t = 64)]
    tokens: u32,
    /// Keeps the weights, the activations and the cache in bf16, and not in f32
    #[arg(long)]
    bf16: bool,
    /// Goes on after a token that ends the text
    #[arg(long)]
    ignore_eos: bool,
}

fn main() -> ExitCode {
    let outcome =
        run(&Options::parse(), &mut stdout()).inspect_err(|error| eprintln!("error: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(options: &Options, out: &mut impl Write) -> Result<()> {
    let start = Instant::now();
    let mut decoder = Decoder::load(&options.model, if options.bf16 { DType::BF16 } else { F32 })?;
    if options.ignore_eos {
        decoder.config.end_ids.clear();
    }
    let tokenizer = options.prompt.as_ref().map(|_| read_tokenizer(&options.model)).transpose()?;
    let prompt = match tokenizer.as_ref().zip(options.prompt.as_deref()) {
        Some((tokenizer, text)) => {
            let encoding = tokenizer.encode(text, true).map_err(invalid)?;
            encoding.get_ids().iter().map(|&id| id.into()).collect()
        }
        None => options.ids.clone(),
    };
    let loaded = start.elapsed().as_secs_f64();

    // A token's text depends on those before it, so the stream sees the prompt too.
    let mut stream = tokenizer.as_ref().map(|tokenizer| tokenizer.decode_stream(true));
    let mut print = |id: i64| -> Result<()> {
        if let Some(stream) = &mut stream {
            write!(out, "{}", stream.step(id as u32).map_err(invalid)?.unwrap_or_default())?;
        }
        Ok(out.flush()?)
    };
    prompt.iter().try_for_each(|&id| print(id))?;
    let mut times = Vec::new();
    let ids = decoder.generate(&prompt, options.tokens as usize, |id| {
        times.push(start.elapsed().as_secs_f64());
        print(id)
    })?;
    if tokenizer.is_some() {
        writeln!(out)?;
    }
    // The second token's time includes compiling the plan that all later ones use.
    if let [first, second, .., last] = times[..] {
        let (waited, rate) = (first - loaded, (times.len() - 2) as f64 / (last - second));
        eprintln!(
            "loaded in {loaded:.2} s, first token after {waited:.2} s, then {rate:.1} tokens/s"
        );
    }
    Ok(writeln!(out, "{}", Vec::from_iter(ids.iter().map(i64::to_string)).join(","))?)
}

fn read_tokenizer(folder: &Path) -> Result<Tokenizer> {
    let path = folder.join("tokenizer.json");
    let failure = |error| invalid(error).during(format_args!("{path:?}"));
    let mut tokenizer = Tokenizer::from_file(&path).map_err(failure)?;
    tokenizer.with_padding(None).with_truncation(None).map_err(failure)?;
    Ok(tokenizer)
}
