"""What both of PyTorch's exporters write must give ONNX Runtime's values: eager, compiled, copied and as C.

With LUXEL_EXHAUSTIVE set, this tries every opset with fixed and with dynamic axes, and a model from
Hugging Face, which it downloads.
"""

import os
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import torch
from imported import Refused, assert_same, run_c, run_copy, run_luxel, run_onnxruntime, size_options
from torch_models import MODELS, build, export

IS_EXHAUSTIVE = "LUXEL_EXHAUSTIVE" in os.environ
NEWEST_TORCHSCRIPT_OPSET = 20


def exports(case):
    """Whether to use the newer exporter, whether axes are dynamic, and the opset."""
    if not IS_EXHAUSTIVE:
        return [(False, True, case.oldest_opset), (False, False, None), (True, True, None)]
    opsets = [(False, opset) for opset in range(case.oldest_opset, NEWEST_TORCHSCRIPT_OPSET + 1)]
    opsets += [(True, opset) for opset in [18, 21, 23]]
    return [(dynamo, dynamic, opset) for dynamo, opset in opsets for dynamic in [False, True]]


def example_inputs(case, path, dynamic):
    """Inputs of other lengths than the model was exported with, where the file allows that."""
    ports = onnx.load(path, load_external_data=False).graph.input

    def allows(inputs):
        dims = [dim for port in ports for dim in port.type.tensor_type.shape.dim]
        lengths = [length for x in inputs for length in x.shape]
        return all(dim.dim_value in (0, length) for dim, length in zip(dims, lengths))

    sizes = [(3, 5), (3, 3), (2, 5), (2, 3)] if dynamic else [(2, 3)]
    inputs = next(filter(allows, (case.inputs(*size) for size in sizes)))
    return {port.name: x.numpy() for port, x in zip(ports, inputs)}


def expected_outputs(case, path, inputs):
    try:
        return run_onnxruntime(path, inputs)
    except Exception as error:
        # ONNX Runtime does not broadcast an Attention node's mask over the queries, so PyTorch stands in.
        if "attn_mask" not in str(error):
            raise
        (output,) = onnx.load(path, load_external_data=False).graph.output
        return {output.name: case.module(*map(torch.from_numpy, inputs.values())).detach().numpy()}


class TorchModels(unittest.TestCase):
    def check(self, case, path, inputs):
        expected = expected_outputs(case, path, inputs)
        scale = max(np.abs(y).max() for y in expected.values())
        for compiled in [False, True]:
            assert_same(run_luxel(path, inputs, compiled), expected, rtol=0, atol=1e-5 * scale)
        assert_same(run_c(path, inputs, expected), expected, rtol=0, atol=1e-5 * scale)
        try:
            copied = run_copy(path, inputs)
        except Refused as refusal:
            print(f"{type(case.module).__name__} is copied at fixed sizes: {refusal}")
            copied = run_copy(path, inputs, *size_options(path, inputs))
        assert_same(copied, expected, rtol=0, atol=1e-5 * scale)

    def test_exports(self):
        for model in MODELS:
            case = build(model)
            for dynamo, dynamic, opset in exports(case):
                subtest = self.subTest(model.__name__, dynamo=dynamo, dynamic=dynamic, opset=opset)
                with subtest, tempfile.TemporaryDirectory() as folder:
                    # The newer exporter puts the weights in a file of their own.
                    path = Path(folder, "model.onnx")
                    export(case, path, dynamo, dynamic, opset)
                    self.check(case, path, example_inputs(case, path, dynamic))

    @unittest.skipUnless(IS_EXHAUSTIVE, "it downloads 90 MB")
    def test_sentence_encoder(self):
        from huggingface_hub import hf_hub_download

        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        tokens = np.random.default_rng(0).integers(1000, 30000, (3, 24))
        mask = (np.arange(24) < np.array([[24], [11], [3]])).astype(np.int64)
        inputs = {"input_ids": tokens * mask, "attention_mask": mask, "token_type_ids": 0 * mask}
        expected = run_onnxruntime(path, inputs)
        for compiled in [False, True]:
            actual = run_luxel(path, inputs, compiled)
            print("largest difference:", max(np.abs(actual[name] - y).max() for name, y in expected.items()))
            assert_same(actual, expected, rtol=0, atol=1e-4)
        assert_same(run_copy(path, inputs), expected, rtol=0, atol=1e-4)


if __name__ == "__main__":
    unittest.main()
