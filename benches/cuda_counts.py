"""Counts what can be counted of the CUDA back end without a GPU, for docs/gpu-performance.md.

    python benches/cuda_counts.py [NAME...]

Each workload takes three steps on the stand-in driver, at the benchmark's size, and its result must
agree with the CPU's. The kernels that it loaded are then compiled to sm_90 machine code.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cuda_machine_code import measure_folder

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "cuda"
TOOLS = [WORK / "packages" / "nvidia" / "cu13" / "bin"]

STEPS = ["poly", "pinn", "laplace", "fourth", "ode", "rollout", "long_lstm"]
SOLVES = ["ensemble", "calibrate", "stiff", "sde"]
OPERATIONS = ["softmax", "layer_norm"]
CONVOLUTIONS = ["lenet", "conv", "residual"]

# The kernels that do a workload's multiply-adds, by their names in PTX.
PRODUCT_KERNELS = {"tiles", "contraction"}


def build():
    subprocess.run([ROOT / "scripts" / "build-stand-in"], check=True)
    command = ["cargo", "build", "--locked", "--features", "cuda", "--bench", "workloads"]
    command.append("--message-format=json-render-diagnostics")
    messages = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [path for line in messages.splitlines() if (path := json.loads(line).get("executable"))][-1]


def run(program, *arguments, **variables):
    environment = os.environ | variables
    result = subprocess.run([program, *arguments], env=environment, check=True, stdout=subprocess.PIPE)
    return json.loads(result.stdout)


def row(program, name):
    libraries = os.pathsep.join(str(WORK / "libraries" / folder) for folder in ["driver", "release"])
    with tempfile.TemporaryDirectory() as folder:
        settings = {"LD_LIBRARY_PATH": libraries, "STAND_IN_PTX_DIR": folder, "LUXEL_KERNEL_CACHE": "off"}
        counts = run(program, name, "--device", "cuda", "--count", **settings)
        kernels = measure_folder(Path(folder), TOOLS)
    expected = run(program, name)["check"]
    if not math.isclose(counts["check"], expected, rel_tol=1e-4):
        sys.exit(f"{name} gives {counts['check']} on CUDA, but {expected} on the CPU")
    multiplies = name in STEPS + CONVOLUTIONS
    shares = [x.share for x in kernels if multiplies and x.name in PRODUCT_KERNELS and x.share is not None]
    ends = sorted({round(100 * end(shares)) for end in (min, max)}) if shares else []
    share = " to ".join(map(str, ends)) + "%" if ends else ""
    spills = sum(kernel.spill_bytes for kernel in kernels)
    return f"| `{name}` | {counts['launches']} | {counts['waits']} | {share} | {spills} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=STEPS + SOLVES + OPERATIONS + CONVOLUTIONS)
    names, program = parser.parse_args().names, build()
    print("| workload | launches | waits | multiply-adds in inner loops | bytes spilled |")
    print("| --- | --- | --- | --- | --- |")
    for name in names:
        print(row(program, name), flush=True)


if __name__ == "__main__":
    main()
