"""Problems of the `graphs` group. Each has an empty segment or an isolated node."""

import numpy as np

from oracle.case import Arrays

from .draw import SMOOTH, Draw, Family, Problem

AGGREGATIONS = ("sum", "mean", "max", "min")


def all_but_one(d: Draw, shape: list[int], count: int) -> np.ndarray:
    return (d.indices(shape, count - 1) + d.integer(0, count - 1)) % count


def trailing(d: Draw) -> list[int]:
    return d.cover("trailing", ([], [d.integer(4, 7)], [2, d.integer(2, 3)]))


def segment(d: Draw, op: str, values: str = "normal") -> Problem:
    count, shape = d.integer(3, 5), [d.integer(7, 19), *trailing(d)]
    x = {"normal": d.normal(shape), "ties": d.among(shape, (-1, 0, 2)), "extreme": d.extreme(shape)}[values]
    return Problem({"op": op, "count": count}, {"x": x, "index": all_but_one(d, shape[:1], count)})


def scatter(d: Draw, op: str) -> Problem:
    shape = d.shape(1, 3)
    axis = d.axis(shape)
    updates = [d.integer(3, 9) if i == axis else n for i, n in enumerate(shape)]
    call = {"op": op, "axis": axis}
    if op == "scatter_reduce":
        call["aggregation"] = d.cover("aggregation", AGGREGATIONS)
    index = all_but_one(d, [updates[axis]] if op == "index_add" else updates, shape[axis])
    return Problem(call, {"x": d.normal(shape), "index": index, "src": d.normal(updates)})


def sparse_matmul(d: Draw) -> Problem:
    (rows, columns), entries = d.integers(2, 3, 6), [d.integer(8, 16)]
    inputs = {
        "x": d.normal([columns, *trailing(d)]),
        "rows": all_but_one(d, entries, rows),
        "columns": all_but_one(d, entries, columns),
        "values": d.normal(entries),
    }
    return Problem({"op": "sparse_matmul", "count": rows}, inputs)


def graph(d: Draw, width: int) -> Arrays:
    nodes = d.integer(4, 7)
    sources, targets = all_but_one(d, [2, d.integer(6, 14)], nodes)
    return {"x": d.normal([nodes, width]), "sources": sources, "targets": targets}


def dense(d: Draw, prefix: str, inputs: int, outputs: int) -> Arrays:
    return {
        f"{prefix}weight": d.normal([outputs, inputs], inputs**-0.5),
        f"{prefix}bias": d.normal([outputs], 0.3),
    }


def graph_conv(d: Draw, adjacency: str) -> Problem:
    inputs, outputs = d.cover("widths", ((4, 6), (6, 4)))
    call = {"op": "graph_conv", "adjacency": adjacency, "activation": d.activation()}
    return Problem(call, graph(d, inputs), dense(d, "", inputs, outputs))


def message_passing(d: Draw, op: str) -> Problem:
    (width, message, outputs), extra = d.integers(3, 2, 4), d.cover("edge features", (0, 2))
    inputs = graph(d, width)
    if extra:
        inputs["e"] = d.normal([len(inputs["sources"]), extra])
    params = dense(d, "message.", 2 * width + extra, message) | dense(d, "update.", width + message, outputs)
    activation = d.activation(d.choice(SMOOTH))
    call = {"op": op, "aggregation": d.cover("aggregation", AGGREGATIONS), "activation": activation}
    return Problem(call, inputs, params)


FAMILIES = [
    *(Family(f"segment_{name}", 3, segment, (f"segment_{name}",)) for name in (*AGGREGATIONS, "softmax")),
    *(Family(f"segment_{name}_ties", 2, segment, (f"segment_{name}", "ties")) for name in ("max", "min")),
    Family("segment_softmax_extreme", 2, segment, ("segment_softmax", "extreme")),
    Family("index_add", 3, scatter, ("index_add",)),
    Family("scatter_reduce", 4, scatter, ("scatter_reduce",)),
    Family("sparse_matmul", 3, sparse_matmul),
    *(Family(f"graph_conv_{name}", 2, graph_conv, (name,)) for name in ("mean", "normalised")),
    *(Family(op, 4, message_passing, (op,)) for op in ("message_passing", "forces")),
]
