"""Times single operations in Luxel and in PyTorch, and prints a table. Run it from the project's root."""

import argparse
import json
import subprocess
import time
from collections.abc import Callable

import torch

# After the shape: the kernel, stride, dilation and channel multiplier; nothing; the factor; k.
CASES = """
depthwise:32x512x4x4:3:1:1:1 depthwise:32x256x7x7:7:1:1:1 depthwise:32x128x16x16:5:1:1:1
depthwise:8x32x112x112:3:1:1:1 depthwise:8x96x56x56:3:2:1:1 depthwise:5x37x19x23:3:1:1:1
depthwise:1x144x28x28:3:1:1:1 depthwise:8x64x33x33:3:1:2:1 depthwise:16x32x14x14:3:1:1:4
depthwise:16x3x128x128:5:1:1:1 depthwise:16x256x500:15:1:1:1 depthwise:4x32x12x12x12:3:1:1:1
batch_norm:32x512x4x4: batch_norm:32x256x7x7: batch_norm:32x128x16x16: batch_norm:8x32x112x112:
batch_norm:5x37x19x23: batch_norm:256x512: batch_norm:16x256x500: batch_norm:4x32x12x12x12:
upsample:32x256x4x4:2 upsample:16x128x16x16:2 upsample:4x32x112x112:2 upsample:5x37x19x23:3
upsample:4x3x128x128:4 upsample:16x64x500:2 upsample:2x32x12x12x12:2
top_k:1x50000:40 top_k:256x1000:5 top_k:4096x64:8 top_k:16x10000:2000
""".split()

FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def least_seconds(call: Callable[[], object]) -> float:
    start, times = time.perf_counter(), []
    while len(times) < 10 or time.perf_counter() - start < 0.1:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def layer(name: str, x: torch.Tensor, options: list[int]) -> torch.nn.Module:
    channels, axes = x.shape[1], x.ndim - 2
    if name == "depthwise":
        kernel, stride, dilation, multiplier = options
        conv = getattr(torch.nn, f"Conv{axes}d")
        padding = dilation * (kernel // 2)
        return conv(channels, multiplier * channels, kernel, stride, padding, dilation, channels)
    if name == "conv":
        outputs, kernel, stride = options
        return getattr(torch.nn, f"Conv{axes}d")(channels, outputs, kernel, stride, kernel // 2)
    if name == "batch_norm":
        return getattr(torch.nn, f"BatchNorm{max(axes, 1)}d")(channels)
    mode = ["linear", "bilinear", "trilinear"][axes - 1]
    return torch.nn.Upsample(scale_factor=options[0], mode=mode)


def time_torch(case: str) -> list[float]:
    """Seconds for the value, and for the value and its gradient, with the channels last."""
    name, shape, *rest = case.split(":")
    x, options = torch.randn(*map(int, shape.split("x"))), [int(n) for n in rest if n]
    if name == "top_k":
        return [least_seconds(lambda: torch.topk(x, options[0]))]
    memory_format = FORMATS.get(x.ndim, torch.preserve_format)
    module, x = layer(name, x, options), x.to(memory_format=memory_format).requires_grad_()
    if x.ndim in FORMATS:
        module = module.to(memory_format=memory_format)
    with torch.no_grad():
        value, dy = least_seconds(lambda: module(x)), torch.randn_like(module(x))
    inputs = [x, *module.parameters()]
    return [value, least_seconds(lambda: torch.autograd.grad(module(x), inputs, dy))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="whole cases, or names such as depthwise")
    parser.add_argument("--luxel", help="the built benchmark, in place of cargo")
    args = parser.parse_args()
    cases = [c for c in CASES if not args.cases or c.split(":")[0] in args.cases]
    command = [args.luxel] if args.luxel else "cargo bench -q --bench operations --".split()

    print("| µs | PyTorch | eager | compiled | with gradients: PyTorch | eager | compiled |")
    print("| --- " * 7 + "|")
    for case in cases + [case for case in args.cases if ":" in case]:
        ours = json.loads(subprocess.check_output([*command, case]))
        cells = []
        for index, theirs in enumerate(time_torch(case)):
            own = ours[2 * index : 2 * index + 2]
            cells += [f"{1e6 * theirs:.0f}", *(f"{1e6 * t:.0f} ({theirs / t:.1f}×)" for t in own)]
        print(f"| {case} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
