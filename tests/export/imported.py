"""Runs a model through the `onnx` example, whose path is in LUXEL_ONNX, and compares its outputs."""

import ctypes
import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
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


def example(*arguments):
    done = subprocess.run([EXAMPLE, *arguments], capture_output=True, text=True, timeout=300)
    if done.returncode == 1:
        raise Refused(done.stderr.strip())
    assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr}"


def size_options(path, inputs):
    """The options that fix a model's dynamic axes at the inputs' lengths."""
    graph = onnx.load(path, load_external_data=False).graph
    return [
        f"--size={dim.dim_param or f'axis_{axis}'}={length}"
        for port in graph.input
        if port.name in inputs
        for axis, (dim, length) in enumerate(zip(port.type.tensor_type.shape.dim, inputs[port.name].shape))
        if not dim.HasField("dim_value")
    ]


def run_copy(path, inputs, *options):
    """ONNX Runtime's outputs for the model after Luxel has imported and exported it."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.onnx")
        example("copy", path, copy, *options)
        onnx.checker.check_model(copy, full_check=True)
        return run_onnxruntime(copy, inputs)


def run_c(path, inputs, like):
    """The outputs of the model as C. They have the names, types and shapes of `like`."""
    with tempfile.TemporaryDirectory() as folder:
        example("c", path, folder, *size_options(path, inputs))
        build = "cc -std=c99 -O1 -Wall -Wextra -Werror -shared -fPIC model.c -lm -o model.so"
        subprocess.run(build.split(), cwd=folder, check=True)
        library = ctypes.CDLL(Path(folder, "model.so"))
    library.model_run_scratch_bytes.restype = ctypes.c_size_t
    scratch = np.empty(library.model_run_scratch_bytes() // 8 + 1)
    outputs = {name: np.zeros(y.shape, y.dtype) for name, y in like.items()}
    arrays = [*map(np.ascontiguousarray, inputs.values()), *outputs.values(), scratch]
    status = library.model_run(*(ctypes.c_void_p(array.ctypes.data) for array in arrays))
    assert status == 0, f"the status is {status}"
    return outputs


def run_luxel(model, inputs, compiled=False):
    """The outputs by name. The model is a path, or a file's bytes."""
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "in.npz"), Path(folder, "out.npz")
        if isinstance(model, bytes):
            Path(folder, "model.onnx").write_bytes(model)
            model = Path(folder, "model.onnx")
        save_arrays(given, inputs)
        example("run", model, given, results, *["--compile"] * compiled)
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
