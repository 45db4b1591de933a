"""Times one sample of the `export_c` example's network, as C and in ONNX Runtime.

Usage: python exported_latency.py DIR, after cargo run --example export_c -- --out DIR
"""

import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np
import onnxruntime

CALLS = 20_000


def microseconds(call):
    return 1e6 * min(timeit.repeat(call, number=CALLS, repeat=7)) / CALLS


def in_onnxruntime(path):
    """With its buffers bound ahead, on one thread, which is its fastest form from Python."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    point = onnxruntime.OrtValue.ortvalue_from_numpy(np.array([0.3, -0.2], np.float32))
    binding.bind_ortvalue_input("x", point)
    results = [
        onnxruntime.OrtValue.ortvalue_from_shape_and_type(y.shape, np.float32) for y in session.get_outputs()
    ]
    for output, result in zip(session.get_outputs(), results):
        binding.bind_ortvalue_output(output.name, result)
    return microseconds(lambda: session.run_with_iobinding(binding))


folder = Path(sys.argv[1])
for compiler in ["gcc", "clang"]:
    print(f"{compiler}:", flush=True)
    subprocess.run(
        f"{compiler} -std=c99 -O3 -march=native *.c -lm && ./a.out", shell=True, cwd=folder, check=True
    )
print(f"ONNX Runtime {onnxruntime.__version__}:")
for name in ["value", "jacobian"]:
    print(f"{name}: {in_onnxruntime(folder / f'{name}.onnx'):.3f} us")
