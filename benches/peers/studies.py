"""The comparisons, each of which prints a Markdown table. README.md describes them."""

import statistics
from dataclasses import replace

from bench import PEERS, Bench
from floor import floor_ms
from workloads import WORKLOADS

# BATCH:WIDTH that fill no vector and no tile. Attention's width is a multiple of its four heads.
ODD_SIZES = {
    "poly": "101:13",
    "pinn": "7777:23",
    "laplace": "999:51",
    "jacobian": "199:37",
    "ode": "27:51",
    "mlp": "101:199",
    "lenet": "101:7",
    "conv": "13:51",
    "lstm": "51:101",
    "attention": "13:100",
    "dense": "401:999",
    "bias_act": "999:1001",
}

# The workloads of every study but `speed`. Luxel, JAX and PyTorch have them all.
TWELVE = list(ODD_SIZES)


def print_header(*titles: str) -> None:
    print("|", " | ".join(titles), "|")
    print("| --- " * len(titles) + "|")


def print_row(name: str, *values: float | str | None) -> None:
    def text(value: float | str | None) -> str:
        if value is None or isinstance(value, str):
            return value or "-"
        return f"{value:.3g}" if value < 999 else f"{value:.0f}"

    print(f"| {name} |", " | ".join(map(text, values)), "|", flush=True)


def tenfold(name: str) -> str:
    return f"{name}:{10 * WORKLOADS[name].batch}"


def speed(bench: Bench, workloads: list[str], runners: list[str] | None = None) -> None:
    runners = ["luxel", *bench.peers_for(workloads)] if runners is None else runners
    gflops = bench.peak_gflops if "luxel" in runners else None
    print_header("ms a step", *runners, "fastest peer / luxel", *["floor / luxel"] * bool(gflops))
    for workload in workloads:
        ms = {runner: m.ms for runner, m in bench.measure(runners, workload).items()}
        peers = [ms[peer] for peer in PEERS if peer in ms]
        ratio = min(peers) / ms["luxel"] if peers and "luxel" in ms else None
        cells: list[float | str | None] = [*map(ms.get, runners), ratio]
        if gflops:
            floor = floor_ms(workload, gflops)
            cells.append(floor and f"{floor / ms['luxel']:.0%}")
        print_row(workload, *cells)


def sizes(bench: Bench, names: list[str]) -> None:
    speed(bench, [w for name in names for w in (f"{name}:{ODD_SIZES[name]}", f"{name}:1", tenfold(name))])


def resnet(bench: Bench, _: list[str]) -> None:
    speed(bench, ["resnet:1", "resnet:8"], ["luxel", "torch", "torch-compile"])


def ratios(bench: Bench, names: list[str], base: str, other: str) -> list[float]:
    print_header("ms a step", base, other, f"{other} / {base}")
    found = []
    for name in names:
        results = bench.measure([base, other], name)
        found.append(results[other].ms / results[base].ms)
        print_row(name, results[base].ms, results[other].ms, found[-1])
    return found


def precision(bench: Bench, names: list[str]) -> None:
    ratios(bench, names, "luxel", "luxel-f64")


def eager(bench: Bench, names: list[str]) -> None:
    found = ratios(bench, names, "luxel-eager", "torch")
    print_row("geometric mean", None, None, statistics.geometric_mean(found))


def memory(bench: Bench, names: list[str]) -> None:
    """PyTorch gets the default allocator here, since the tuned one never gives memory back."""
    bench = replace(bench, tunes_peers=False)
    print_header("peak MB", "luxel", "torch's growth", "tenfold batch: memory ×", "time ×")
    for name in names:
        ours, torch = bench.measure(["luxel", "torch"], name).values()
        large = bench.measure(["luxel"], tenfold(name))["luxel"]
        print_row(name, ours.peak_mb, torch.peak_mb, large.peak_mb / ours.peak_mb, large.ms / ours.ms)


STUDIES = {study.__name__: study for study in (speed, sizes, precision, resnet, eager, memory)}
