"""Finds the exported surrogate's minimum with CasADi and IPOPT, by exact first and second derivatives.

Usage: python optimise.py LIBRARY, after cc -O2 -shared -fPIC surrogate.c -lm -o LIBRARY
"""

import sys
from pathlib import Path

import casadi


def main() -> None:
    surrogate = casadi.external("surrogate_external", str(Path(sys.argv[1]).resolve()))
    problem = casadi.Opti()
    x = problem.variable(2)
    problem.minimize(surrogate(x))
    problem.subject_to(problem.bounded(-1, x, 1))
    problem.set_initial(x, [-0.5, 0.5])
    # The network computes in f32, so its slopes are no more exact than this.
    problem.solver("ipopt", {"print_time": False}, {"tol": 1e-5, "print_level": 0, "sb": "yes"})
    solution = problem.solve()
    best = casadi.DM(solution.value(x))
    print(f"after {solution.stats()['iter_count']} iterations, the minimum is at")
    print(f"{float(best[0]):.3f} {float(best[1]):.3f}")


if __name__ == "__main__":
    main()
