"""The matrix arithmetic of a step, which at the processor's peak rate is a floor for its time."""

from collections.abc import Callable

import workloads as sizes
from workloads import WORKLOADS

# Winograd's F(2×2, 3×3) takes 16 products for 4 outputs.
WINOGRAD_TAPS = 4


def trained(first: float, others: float) -> float:
    """A layer takes one product and two for its gradients, but the first has none for its input."""
    return 2 * first + 3 * others


def gauss_newton(residuals: int, width: int) -> float:
    """The symmetric product and Cholesky's factorisation. A multiply-add of f64 counts as two."""
    small, large = sorted([residuals, 3 * width * width + 7 * width + 1])
    return 2 * (small * small * large / 2 + small**3 / 6)


# The multiply-adds for a batch and a width. A derivative in the loss repeats each product for each tangent.
MULTIPLY_ADDS: dict[str, Callable[[int, int], float]] = {
    "pinn": lambda b, w: 4 * b * trained(0, 7 * w * w),
    "laplace": lambda b, w: (sizes.LAPLACE_DIM + 2) * b * trained(0, 2 * w * w),
    "jacobian": lambda b, w: b * w * 128 * w,
    "ode": lambda b, w: 4 * sizes.ODE_STEPS * b * trained(0, w * w + 4 * w),
    "mlp": lambda b, w: b * trained(784 * w, w * w + 10 * w),
    "lenet": lambda b, w: b * trained(24**2 * 25 * w, 8**2 * 25 * 16 * w + 256 * 120 + 120 * 84 + 840),
    "conv": lambda b, w: b * 32**2 * WINOGRAD_TAPS * trained(w * w, w * w),
    "lstm": lambda b, w: b * sizes.LSTM_STEPS * 4 * w * trained(sizes.LSTM_FEATURES, w),
    "attention": lambda b, w: b * sizes.TOKENS * trained(3 * w * w, 9 * w * w + 2 * sizes.TOKENS * w),
    "dense": lambda b, w: b * w * w,
    "long_lstm": lambda b, w: b * sizes.LONG_LSTM_STEPS * 4 * w * trained(sizes.LSTM_FEATURES, w),
    "fourth": lambda b, w: 6 * b * trained(0, 3 * w * w),
    "gauss_newton": gauss_newton,
    "mixer": lambda b, w: b * 16**2 * trained(12 * w, sizes.MIXER_DEPTH * (w * w + 25 * w)),
    "long_attention": lambda b, w: b * sizes.LONG_TOKENS * trained(3 * w * w, w * w + sizes.LONG_TOKENS * w),
}


def floor_ms(workload: str, gflops: float) -> float | None:
    """For NAME[:BATCH[:WIDTH]], if products are most of its arithmetic."""
    name, *given = workload.split(":")
    if name not in MULTIPLY_ADDS:
        return None
    batch, width = [*map(int, given), *[WORKLOADS[name].batch, WORKLOADS[name].width][len(given) :]]
    return 2 * MULTIPLY_ADDS[name](batch, width) / (1e6 * gflops)
