"""Checks ONNX files and runs them in ONNX Runtime, for the tests of Luxel's export.

Each line of input is a folder with `model.onnx` and `inputs.npz`. The answer is a line that holds an error,
or is empty if `outputs.npz` has been written. Arrays are named by their positions.
"""

import functools
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


@functools.lru_cache(maxsize=1)
def load(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run(folder):
    session = load(folder / "model.onnx")
    with np.load(folder / "inputs.npz") as given:
        inputs = {x.name: given[str(index)] for index, x in enumerate(session.get_inputs())}
    outputs = session.run(None, inputs)
    np.savez(folder / "outputs.npz", **{str(index): y for index, y in enumerate(outputs)})


for line in sys.stdin:
    try:
        run(Path(line.rstrip("\n")))
        print(flush=True)
    except Exception as error:
        print(repr(error), flush=True)
