"""Times greedy decoding in the `language_model` example, transformers and llama.cpp, on the same weights.

Each runs in a process of its own, in turn, and the best round counts. benches/README.md has the method.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROMPT = list(range(100, 116))
THREADS = len(os.sched_getaffinity(0))
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    **{f"self_attn.{x}_proj": f"attn_{x}" for x in "qkv"},
    "self_attn.o_proj": "attn_output",
    **{f"mlp.{x}_proj": f"ffn_{x}" for x in ("gate", "up", "down")},
}


def measured(command):
    """What a command prints on either stream, and its peak resident memory in MB."""
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(map(str, command), stdout=subprocess.PIPE, stderr=errors, text=True)
        out = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        if status:
            sys.exit(f"{command[0]} failed:\n{errors.read()}")
        return out, errors.read(), usage.ru_maxrss * 1024 / 1e6


def luxel(args, dtype):
    command = [args.example, "--model", args.model, "--ids", ",".join(map(str, PROMPT)), "--ignore-eos"]
    _, errors, peak = measured([*command, "--tokens", args.tokens, *(["--bf16"] if dtype == "bf16" else [])])
    load, _, rate = map(float, re.findall(r"\d+\.\d+", errors.splitlines()[-1]))
    return rate, load, peak


def transformers(args, dtype):
    out, _, peak = measured([sys.executable, __file__, args.model, "--tokens", args.tokens, "--child", dtype])
    return *json.loads(out), peak


def llama_cpp(args, dtype):
    command = [args.llama_bench, "-m", args.folder / f"{dtype}.gguf", "-t", THREADS, "-o", "json", "-r", 1]
    out, _, peak = measured([*command, "-p", 0, "-d", len(PROMPT), "-n", args.tokens])
    return json.loads(out)[0]["avg_ts"], float("nan"), peak


def time_transformers(args):
    import torch
    from transformers import AutoModelForCausalLM

    class Clock(list):
        def put(self, _):
            self.append(time.perf_counter())

        def end(self):
            pass

    torch.set_num_threads(THREADS)
    start = time.perf_counter()
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[args.child]
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype)
    load, times, count = time.perf_counter() - start, Clock(), args.tokens
    x = torch.tensor([PROMPT])
    model.generate(x, max_new_tokens=count, min_new_tokens=count, do_sample=False, streamer=times)
    # The first time is the prompt's. As in the example, the rate counts from the second new token.
    print(json.dumps([(count - 2) / (times[-1] - times[2]), load]))


def write_gguf(args):
    """A plain Llama without a tokenizer, which is all that llama-bench needs."""
    import gguf
    import torch
    from safetensors.torch import load_file

    config = json.loads((args.model / "config.json").read_text())
    assert config["model_type"] == "llama" and not config.get("rope_scaling"), "expected a plain Llama"
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    for dtype in ("f32", "bf16"):
        writer = gguf.GGUFWriter(args.folder / f"{dtype}.gguf", "llama")
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(config["vocab_size"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_head_count(heads["q"])
        writer.add_head_count_kv(heads["k"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
        for name, x in load_file(args.model / "model.safetensors").items():
            for old, new in GGUF_NAMES.items():
                name = name.replace(old, new)
            # llama.cpp interleaves the rotary pairs.
            if turned := re.search(r"attn_([qk])\.weight", name):
                x = x.unflatten(0, (heads[turned[1]], 2, -1)).transpose(1, 2).reshape(x.shape)
            if dtype == "bf16" and x.ndim == 2:
                raw = x.bfloat16().view(torch.uint8).numpy()
                writer.add_tensor(name, raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
            else:
                writer.add_tensor(name, x.float().numpy())
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--llama-bench", help="the path of that program; without it, llama.cpp is left out")
    parser.add_argument("--example", help="the built example; by default it is built now")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return write_gguf(args) if args.child == "gguf" else time_transformers(args)
    if not args.example:
        subprocess.run(["cargo", "build", "--release", "--example", "language_model"], check=True)
        args.example = Path(os.environ.get("CARGO_TARGET_DIR", "target"), "release/examples/language_model")
    peers = [luxel, transformers, llama_cpp] if args.llama_bench else [luxel, transformers]
    results = {(peer, dtype): [] for dtype in ("bf16", "f32") for peer in peers}
    with tempfile.TemporaryDirectory() as folder:
        args.folder = Path(folder)
        # A child's peak memory starts at its parent's, so this process imports nothing large.
        if args.llama_bench:
            measured([sys.executable, __file__, args.model, "--child", "gguf", "--folder", folder])
        for _ in range(args.rounds):
            for (peer, dtype), rounds in results.items():
                rounds.append(peer(args, dtype))
    print(f"| on {THREADS} threads | tokens/s | load, s | peak, MB |\n| --- | --- | --- | --- |")
    for (peer, dtype), rounds in results.items():
        rates, loads, peaks = zip(*rounds)
        row = f"| {peer.__name__}, {dtype} | {max(rates):.1f} | {min(loads):.2f} | {max(peaks):.0f} |"
        print(row.replace("nan", "-"))


if __name__ == "__main__":
    main()
