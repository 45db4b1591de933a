"""Compares the `language_model` example's tokens with transformers', in f32.

It makes tiny random models of each supported kind. `--model DIR` adds a published one, on text. `--write`
keeps two of the tiny ones beside this file, for the example's own tests.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

EXAMPLE = "cargo run --quiet --release --example language_model --"
SIZES = {
    "vocab_size": 48,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
BIASES = {"attention_bias": True, "mlp_bias": True}
MODELS = {
    "llama": ("llama", {"num_key_value_heads": 4}),
    "llama_tied": ("llama", {"tie_word_embeddings": True, "num_key_value_heads": 1, "rms_norm_eps": 0.1}),
    "llama_eos": ("llama", {"eos_token_id": [5, 11, 17, 23]}),
    "llama3": ("llama", {"head_dim": 8, "rope_parameters": LLAMA3}),
    "llama3_old_sharded": ("llama", {"head_dim": 8, "rope_parameters": LLAMA3, **BIASES}),
    "qwen3": ("qwen3", {"head_dim": 6, "tie_word_embeddings": True, "rope_parameters": {"rope_theta": 50.0}}),
    "qwen3_old_sharded": ("qwen3", {"head_dim": 8, "attention_bias": True, "rope_theta": 1e6}),
}
KEPT = ("llama3_old_sharded", "qwen3")
PROMPTS = ([7], [1, 2, 3], [(7 * i * i + i) % 47 for i in range(300)])
TEXTS = (
    "The capital of France is",
    "<|im_start|>user\nExplain gravity in 3 lines: naïve café 日本語 🙂<|im_end|>\n<|im_start|>assistant\n",
    "".join(f"{i} squared is {i * i}. " for i in range(60)),
)


def make(name, folder):
    kind, options = MODELS[name]
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **(SIZES | options)))
    # The default weights are so small that the tokens would hardly depend on attention.
    for path, weight in model.named_parameters():
        weight.data.normal_(1.0 if "norm" in path else 0.0, 0.15 if "embed" in path else 0.4)
    model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="8KB" if "sharded" in name else "1GB")
    if "old" in name:
        config = json.loads((folder / "config.json").read_text())
        rope = config.pop("rope_parameters")
        config["rope_theta"] = rope.pop("rope_theta")
        config["rope_scaling"] = None if rope["rope_type"] == "default" else rope
        (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def compare(example, folder, ids, given):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    x = torch.tensor([ids])
    y = model.generate(x, attention_mask=torch.ones_like(x), max_new_tokens=40, do_sample=False)
    expected = ",".join(map(str, y[0, len(ids) :].tolist()))
    command = [*example.split(), "--model", folder, "--tokens", "40", *given]
    found = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1]
    assert found == expected, f"{folder}: got {found}, expected {expected}"
    print(f"{folder.name}: the same tokens after a prompt of {len(ids)}")
    return expected


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--example", default=EXAMPLE, help="the command that runs the example")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as temporary:
        for name in MODELS:
            folder, lines = Path(temporary, name), []
            make(name, folder)
            for ids in PROMPTS:
                listed = ",".join(map(str, ids))
                lines.append(f"{listed} {compare(args.example, folder, ids, ['--ids', listed])}\n")
            if args.write and name in KEPT:
                (folder / "expected.txt").write_text("".join(lines))
                shutil.copytree(folder, Path(__file__).parent / name, dirs_exist_ok=True)
    for text in TEXTS if args.model else ():
        ids = AutoTokenizer.from_pretrained(args.model)(text).input_ids
        compare(args.example, args.model, ids, ["--prompt", text])


if __name__ == "__main__":
    main()
