"""Problems of the `signals` group."""

from itertools import product

import numpy as np

from oracle.case import Arrays, Call
from oracle.losses import REDUCTIONS

from .draw import Draw, Family, Problem

SURROUNDINGS = tuple(product(("zeros", "border", "reflection"), (False, True)))


def grid_sample(d: Draw, mode: str, rank: int, thin: bool) -> Problem:
    """Many points lie outside, and some of them several mirror images away."""
    padding_mode, align_corners = d.cover("surroundings", SURROUNDINGS)
    space = d.integers(rank, 2, 5)
    x = d.normal([2, 2, *(d.resized(space, 1) if thin else space)])
    shape = [2, *d.integers(rank, 2, 6 - rank), rank]
    grid = d.uniform(shape, -1.3, 1.3) * d.among(shape, (1, 1, 1, 1, 1, 5))
    call = {"op": "grid_sample", "mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    return Problem(call, {"x": x, "grid": grid})


def ctc_loss(d: Draw, impossible: bool, large: bool) -> Problem:
    """The first target repeats a label, the second is empty, and the lengths differ."""
    classes, steps = d.integer(3, 4), 6
    blank = d.cover("blank", (0, classes - 1, 1))
    target = (blank + 1 + d.indices([4, 3], classes - 1)) % classes
    target[0, 1] = target[0, 0]
    inputs = {
        "x": d.normal([4, steps, classes], 12 if large else 2),
        "target": target,
        "input_lengths": np.array([3 if impossible else d.integer(5, 6), d.integer(1, 5), steps, 3]),
        "target_lengths": np.array([3, 0, 3, d.integer(1, 2)]),
    }
    options = {"blank": blank, "reduction": d.cover("reduction", tuple(REDUCTIONS))}
    return Problem({"op": "ctc_loss", **options, "zero_infinity": impossible}, inputs)


def framing(d: Draw) -> tuple[Call, Arrays]:
    size, center = d.cover("size", (8, 7, 6, 9)), d.cover("center", (True, True, False))
    # Only centred frames can be inverted under a short window.
    spare = d.cover("window", (None, 0, 1, 2) if center else (None, 0))
    options = {"n_fft": size, "hop_length": d.integer(1, 3), "center": center}
    options |= {"normalized": d.flag("normalized"), "onesided": d.cover("onesided", (True, True, False))}
    return options, {} if spare is None else {"window": d.uniform([size - spare], 0.4, 1.2)}


def stft(d: Draw) -> Problem:
    options, window = framing(d)
    pad_mode = d.cover("pad_mode", ("reflect", "constant", "replicate", "circular"))
    x = d.normal([*d.integers(d.flag("batch"), 2, 3), d.integer(10, 17)])
    return Problem({"op": "stft", **options, "pad_mode": pad_mode}, {"x": x, **window})


def istft(d: Draw) -> Problem:
    """The spectra are arbitrary, so no signal has them."""
    options, window = framing(d)
    size, frames = options["n_fft"], d.integer(3, 5)
    frequencies = size // 2 + 1 if options["onesided"] else size
    x = d.normal([*d.integers(d.flag("batch"), 2, 3), frequencies, frames, 2])
    length = d.cover("length", (None, *(options["hop_length"] * (frames - 1) + more for more in (-1, 2))))
    return Problem({"op": "istft", **options, "length": length}, {"x": x, **window})


FAMILIES = [
    *(Family(f"grid_sample_{m}", 6, grid_sample, (m, 2, False)) for m in ("bilinear", "nearest", "bicubic")),
    Family("grid_sample_volume", 3, grid_sample, ("bilinear", 3, False)),
    Family("grid_sample_thin", 6, grid_sample, ("bicubic", 2, True)),
    Family("ctc_loss", 3, ctc_loss, (False, False)),
    Family("ctc_loss_impossible", 3, ctc_loss, (True, False)),
    Family("ctc_loss_large", 1, ctc_loss, (False, True)),
    Family("stft", 8, stft),
    Family("istft", 8, istft),
]
