"""Writes the files in `models`: what both of PyTorch's exporters make of some small models, and PyTorch's own
values and derivatives in float64. It needs torch, torchvision, onnx and onnxscript.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "export"))
import torch_models

NAMES = ["mlp", "unet", "lstm", "gru", "causal_encoder"]


def without_debug_notes(model):
    """They are most of a file, and hold the paths of the machine that made it."""
    for node in model.graph.node:
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    weights = {weight.name for weight in model.graph.initializer}
    kept = [value for value in model.graph.value_info if value.name in weights]
    model.graph.ClearField("value_info")
    model.graph.value_info.extend(kept)
    return model


def derivatives(case):
    """Those of the sum of the output's sines: once in the parameters, and twice in the input."""
    module = case.module.double()
    x = case.inputs(2, 3)[0].double().requires_grad_()
    direction = torch.randn_like(x)
    with sdpa_kernel(SDPBackend.MATH):
        y = module(x)
    parameters = dict(module.named_parameters())
    slope, *slopes = torch.autograd.grad(y.sin().sum(), [x, *parameters.values()], create_graph=True)
    (curvature,) = torch.autograd.grad((slope * direction).sum(), x)
    arrays = {"x": x, "y": y, "direction": direction, "gradient": slope, "curvature": curvature}
    arrays |= {f"gradient of {name}": slope for name, slope in zip(parameters, slopes)}
    return {name: array.detach().numpy() for name, array in arrays.items()}


def main():
    for name in NAMES:
        case = torch_models.build(getattr(torch_models, name))
        for exporter in ["torchscript", "dynamo"]:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "model.onnx")
                torch_models.export(case, path, dynamo=exporter == "dynamo", dynamic=exporter != "dynamo")
                onnx.save(without_debug_notes(onnx.load(path)), HERE / f"models/{name}.{exporter}.onnx")
        np.savez_compressed(HERE / f"models/{name}.npz", **derivatives(case))


if __name__ == "__main__":
    main()
