"""Finds the exported surrogate's minimum with CasADi and IPOPT, by exact first and second derivatives.

Usage: python optimise.py LIBRARY, after cc -O2 -shared -fPIC surrogate.c -lm -o LIBRARY
"""

import sys
from pathlib import Path

import casadi


def main() -> None:
    surrogate = casadi.external("surrogate_external", str(Path(sys.argv[1]).resolve()))
    x = casadi.MX.sym("x", 2)
    # The network computes in f32, so its slopes are no more exact than this.
    options = {"ipopt.tol": 1e-5, "ipopt.print_level": 0, "ipopt.sb": "yes", "print_time": False}
    solver = casadi.nlpsol("solver", "ipopt", {"x": x, "f": surrogate(x)}, {**options, "error_on_fail": True})
    best = solver(x0=[-0.5, 0.5], lbx=-1, ubx=1)["x"]
    print(f"after {solver.stats()['iter_count']} iterations, the minimum is at")
    print(f"{float(best[0]):.3f} {float(best[1]):.3f}")


if __name__ == "__main__":
    main()
