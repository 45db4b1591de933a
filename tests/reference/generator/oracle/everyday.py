"""NumPy's everyday functions. A result that is an integer is given as a float."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def interp(x: Tensor, points: Tensor, values: Tensor) -> Tensor:
    """PyTorch has none, so this is a sum of ramps, whose values are checked against NumPy's."""
    ramps = ((x[..., None] - points[:-1]) / points.diff()).clamp(0, 1)
    y = values[0] + (ramps * values.diff()).sum(-1)
    expected = np.interp(*(t.numpy(force=True) for t in (x, points, values)))
    np.testing.assert_allclose(y.numpy(force=True), expected, atol=100 * torch.finfo(y.dtype).eps)
    return y


EVERYDAY: dict[str, Callable[..., Tensor]] = {
    "roll": lambda x, axis, shift: x.roll(shift, axis),
    "repeat": lambda x, axis, count: x.repeat_interleave(count, axis),
    "tile": lambda x, counts: x.tile(counts),
    "argmin": lambda x, axis: x.argmin(axis).to(x.dtype),
    "count": lambda x, axes: (x > 0).sum(axes).to(x.dtype),
    "searchsorted": lambda sorted, x, right: torch.searchsorted(sorted, x, right=right).to(x.dtype),
    "interp": interp,
    "remainder": lambda a, b: torch.remainder(a, b),
    "integer_remainder": lambda a, b, x: x * torch.remainder(a, b),
}
