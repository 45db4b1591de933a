"""Runs one workload in several implementations, in turn, and checks that they agree."""

import json
import math
import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from workloads import SOLVERS, WORKLOADS

PEERS = ["jax", "torch", "torch-compile", *SOLVERS]
LUXEL_FLAGS = {"luxel": [], "luxel-eager": ["--eager"], "luxel-f64": ["--double"]}

# The peers run up to twice as fast when glibc keeps freed memory. Luxel runs as its users run it.
TUNED_ALLOCATOR = {
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_MMAP_THRESHOLD_": "2000000000",
    "MALLOC_TOP_PAD_": "268435456",
}


@dataclass(frozen=True)
class Measurement:
    ms: float
    peak_mb: float
    check: float

    @classmethod
    def of(cls, fields: dict[str, float]) -> "Measurement":
        return cls(1e3 * fields["seconds"], fields["peak"] / 1e6, fields["check"])


def agree(measurements: Iterable[Measurement], tolerance: float) -> bool:
    checks = [measurement.check for measurement in measurements]
    return all(math.isclose(check, checks[0], rel_tol=tolerance) for check in checks)


@dataclass(frozen=True)
class Bench:
    device: str
    rounds: int
    luxel: str | None
    peers: list[str]
    tunes_peers: bool = True
    peak_gflops: float | None = None

    def command(self, runner: str) -> list[str]:
        if runner in PEERS:
            return [sys.executable, str(Path(__file__).with_name("run_peer.py")), runner]
        features = ["--features", "cuda"] if self.device == "cuda" else []
        cargo = ["cargo", "bench", "-q", *features, "--bench", "workloads", "--"]
        return ([self.luxel] if self.luxel else cargo) + LUXEL_FLAGS[runner]

    def luxel_workloads(self) -> list[str]:
        return subprocess.check_output([*self.command("luxel"), "--list"], text=True).split()

    def peers_for(self, workloads: list[str]) -> list[str]:
        """The chosen peers, less each solver that has none of these workloads."""
        names = {workload.split(":")[0] for workload in workloads}
        return [peer for peer in self.peers if peer not in SOLVERS or names & set(SOLVERS[peer])]

    def measure(self, runners: list[str], workload: str) -> dict[str, Measurement]:
        """Each runner's best round of NAME[:BATCH[:WIDTH]]. A peer that lacks it prints nothing."""
        name, *sizes = workload.split(":")
        flags = [word for pair in zip(["--batch", "--width"], sizes) for word in pair]
        best: dict[str, Measurement] = {}
        for runner in runners * self.rounds:
            env = os.environ | (TUNED_ALLOCATOR if self.tunes_peers and runner in PEERS else {})
            command = [*self.command(runner), "--device", self.device, name, *flags]
            for line in subprocess.check_output(command, env=env, text=True).splitlines()[-1:]:
                new = Measurement.of(json.loads(line))
                best[runner] = min(best.get(runner, new), new, key=lambda m: m.ms)
        if not agree(best.values(), WORKLOADS[name].agreement(int(sizes[0]) if sizes else None)):
            raise SystemExit(f"{workload}: the results differ: {best}")
        return best
