"""Compares the functions in ./unit.so with the same ones in CasADi's own expressions, to second order."""

import casadi as ca
import numpy as np


def written_f(matrix, x):
    rows = ca.reshape(matrix, 3, 2).T
    return [ca.tanh(rows @ x), rows[1, :] @ ca.sin(x)]


def written_decay(p):
    return [p[0] * ca.exp(-p[1])]


def derivatives(outputs, x):
    y = ca.vertcat(*outputs)
    weighted = ca.sumsqr(y * np.arange(1, y.numel() + 1))
    return [
        y,
        outputs[-1],
        ca.jacobian(y, x),
        ca.jtimes(y, x, ca.cos(x)),
        ca.gradient(weighted, x),
        ca.hessian(weighted, x)[0],
        ca.jacobian(ca.jacobian(y, x), x),
        ca.gradient(ca.sumsqr(ca.jtimes(y, x, x)), x),
        ca.gradient(ca.sumsqr(ca.gradient(weighted, x)), x),
    ]


for name, written, sizes in [("unit_f", written_f, [6, 3]), ("unit_decay", written_decay, [2])]:
    external = ca.external(name, "./unit.so")
    x = ca.MX.sym("x", sum(sizes))
    inputs = ca.vertsplit(x, [0, *np.cumsum(sizes).tolist()])
    at = np.random.default_rng(0).uniform(0.2, 1, sum(sizes))
    for found, expected in zip(derivatives(external.call(inputs), x), derivatives(written(*inputs), x)):
        got, want = (ca.Function("g", [x], [y])(at).full() for y in (found, expected))
        np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-9)
    # An input that is left out is zero.
    absent = external.call({external.name_in(len(sizes) - 1): at[-sizes[-1] :]})
    zeros = [ca.DM.zeros(size) for size in sizes[:-1]]
    np.testing.assert_allclose(
        absent[external.name_out(0)], written(*zeros, ca.DM(at[-sizes[-1] :]))[0], 1e-8
    )
print("agreed")
