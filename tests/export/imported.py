"""Runs a model through the `onnx` example, whose path is in LUXEL_ONNX, and compares its outputs."""

import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = os.environ.get("LUXEL_ONNX", ROOT / "target/debug/examples/onnx")


class Refused(Exception):
    """The example gave an error. Any other failure, such as a panic, is an AssertionError."""


def save_arrays(path, arrays):
    """Unlike numpy.savez, this takes any names."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)


def run_luxel(model, inputs, compiled=False):
    """The outputs by name. The model is a path, or a file's bytes."""
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "in.npz"), Path(folder, "out.npz")
        if isinstance(model, bytes):
            Path(folder, "model.onnx").write_bytes(model)
            model = Path(folder, "model.onnx")
        save_arrays(given, inputs)
        command = [EXAMPLE, "run", model, given, results, *["--compile"] * compiled]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        if done.returncode == 1:
            raise Refused(done.stderr.strip())
        assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr}"
        with np.load(results) as outputs:
            return dict(outputs)


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs)))


def assert_same(actual, expected, rtol, atol):
    """Names, types, shapes and integers must be equal, and floats close."""
    assert actual.keys() == expected.keys(), f"got the outputs {list(actual)}, not {list(expected)}"
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], wanted, rtol, atol, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(actual[name], wanted, err_msg=name, strict=True)
