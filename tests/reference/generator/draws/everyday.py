"""Problems of the `ops` group for NumPy's everyday functions."""

import numpy as np

from .draw import Draw, Family, Problem


def roll(d: Draw) -> Problem:
    shape = d.shape()
    shift = d.cover("shift", (-23, -1, 2, 40))
    return Problem({"op": "roll", "axis": d.axis(shape), "shift": shift}, {"x": d.normal(shape)})


def repeat(d: Draw) -> Problem:
    shape = d.shape()
    count = d.cover("count", (0, 2, 3))
    return Problem({"op": "repeat", "axis": d.axis(shape), "count": count}, {"x": d.normal(shape)})


def tile(d: Draw) -> Problem:
    shape = d.shape(2, 3)
    counts = d.integers(len(shape) + d.cover("extra", (-1, 0, 1)), 1, 2)
    return Problem({"op": "tile", "counts": [*counts[1:], 3]}, {"x": d.normal(shape)})


def pad_symmetric(d: Draw) -> Problem:
    shape = d.shape(1, 2)
    padding = [d.integers(2, 0, 2 * n + 1) for n in shape]
    return Problem({"op": "pad", "padding": padding, "mode": "symmetric", "value": 0}, {"x": d.normal(shape)})


def argmin(d: Draw) -> Problem:
    shape = d.shape()
    return Problem({"op": "argmin", "axis": d.axis(shape)}, {"x": d.among(shape, (-2, -1, 0, 3))})


def count(d: Draw) -> Problem:
    shape = d.shape(2, 3)
    return Problem({"op": "count", "axes": d.axes(shape)}, {"x": d.normal(shape)})


def searchsorted(d: Draw) -> Problem:
    table = np.sort(d.rng.integers(-5, 6, d.cover("length", (1, 8, 15, 37)))).astype(float)
    inputs = {"sorted": table, "x": d.among([3, 5], range(-7, 8))}
    return Problem({"op": "searchsorted", "right": d.flag("right")}, inputs)


def interp(d: Draw) -> Problem:
    length = d.cover("length", (2, 5, 20))
    points = np.cumsum(d.uniform([length], 0.5, 1.5))
    x = d.uniform([4, 5], points[0] - 1, points[-1] + 1)
    return Problem({"op": "interp"}, {"x": x, "points": points, "values": d.normal([length])})


def remainder(d: Draw) -> Problem:
    shape = d.shape(2, 3)
    inputs = {"a": d.normal(shape, 20), "b": d.signed(d.broadcastable(shape), 0.5, 4)}
    return Problem({"op": "remainder"}, inputs)


def remainder_large(d: Draw) -> Problem:
    a = d.signed([12], 1, 2) * 10 ** d.uniform([12], 8, 30)
    return Problem({"op": "remainder"}, {"a": a, "b": d.signed([12], 0.5, 4)}, constants=("b",))


def remainder_integers(d: Draw) -> Problem:
    a = d.rng.integers(-(2**63), 2**63, [4, 6])
    b = d.signed([6], 1, 1000).astype(np.int64)
    return Problem({"op": "integer_remainder"}, {"a": a, "b": b, "x": d.signed([6], 1, 2)})


FAMILIES = [
    Family("roll", 4, roll),
    Family("repeat", 3, repeat),
    Family("tile", 3, tile),
    Family("pad_symmetric", 2, pad_symmetric),
    Family("argmin", 3, argmin),
    Family("count", 2, count),
    Family("searchsorted", 4, searchsorted),
    Family("interp", 3, interp),
    Family("remainder", 3, remainder),
    Family("remainder_large", 1, remainder_large),
    Family("remainder_integers", 1, remainder_integers),
]
