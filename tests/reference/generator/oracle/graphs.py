"""The `graphs` group. Sparse matrices are made dense, and segments go through `scatter_reduce`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .case import Call
from .layers import Tensors
from .ops import activate

REDUCTIONS = {"sum": "sum", "mean": "mean", "max": "amax", "min": "amin"}


def segment(x: Tensor, index: Tensor, count: int, aggregation: str) -> Tensor:
    # PyTorch counts an initial value among the ties even where it is excluded, so this one is far away.
    shape, column = (count, *x.shape[1:]), (-1, *[1] * (x.ndim - 1))
    start = torch.full(shape, 1e30 if aggregation in ("max", "min") else 0, dtype=x.dtype)
    spread = index.reshape(column).expand(x.shape)
    y = start.scatter_reduce(0, spread, x, REDUCTIONS[aggregation], include_self=False)
    return torch.where(torch.bincount(index, minlength=count).reshape(column) > 0, y, 0)


def segment_softmax(x: Tensor, index: Tensor, count: int) -> Tensor:
    parts = [x[index == k].softmax(0) for k in range(count)]
    return torch.cat(parts)[index.argsort(stable=True).argsort()]


def matrix(rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    return values.new_zeros(shape).index_put((rows, columns), values, accumulate=True)


def graph_conv(call: Call, ps: Tensors, x: Tensor, sources: Tensor, targets: Tensor) -> Tensor:
    a = matrix(targets, sources, x.new_ones(len(sources)), (len(x), len(x)))
    if call["adjacency"] == "mean":
        a = a / a.sum(1, keepdim=True).clamp(min=1)
    else:
        a = a + torch.eye(len(x), dtype=x.dtype)
        scales = a.sum(1).rsqrt()
        a = scales[:, None] * a * scales
    return activate(F.linear(a @ x, ps["weight"], ps["bias"]), call["activation"])


def message_passing(
    call: Call, ps: Tensors, x: Tensor, sources: Tensor, targets: Tensor, e: Tensor | None = None
) -> Tensor:
    def dense(name: str, parts: list[Tensor]) -> Tensor:
        y = F.linear(torch.cat(parts, 1), ps[f"{name}.weight"], ps[f"{name}.bias"])
        return activate(y, call["activation"])

    messages = dense("message", [x[targets], x[sources], *([] if e is None else [e])])
    return dense("update", [x, segment(messages, targets, len(x), call["aggregation"])])


def apply(call: Call, inputs: Tensors, ps: Tensors) -> Tensor:
    op, x = call["op"], inputs["x"]
    if op == "segment_softmax":
        return segment_softmax(**inputs, count=call["count"])
    if op.startswith("segment_"):
        return segment(**inputs, count=call["count"], aggregation=op.removeprefix("segment_"))
    if op == "index_add":
        return x.index_add(call["axis"], inputs["index"], inputs["src"])
    if op == "scatter_reduce":
        return x.scatter_reduce(call["axis"], inputs["index"], inputs["src"], REDUCTIONS[call["aggregation"]])
    if op == "sparse_matmul":
        a = matrix(inputs["rows"], inputs["columns"], inputs["values"], (call["count"], len(x)))
        return torch.tensordot(a, x, 1)
    if op == "forces":
        return -torch.autograd.grad(message_passing(call, ps, **inputs).sum(), x, create_graph=True)[0]
    return {"graph_conv": graph_conv, "message_passing": message_passing}[op](call, ps, **inputs)
