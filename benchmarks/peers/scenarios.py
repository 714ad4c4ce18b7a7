"""Starts one contender, puts it through some scenarios, and prints the figures as JSON.

python -m benchmarks.peers.scenarios CONTENDER SETTING SCENARIO...
"""

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median

import psutil

from benchmarks.peers.contender import Submit
from benchmarks.peers.work import NAPS

Figures = dict[str, float]
CPU_ITEMS = 2000
PROBES = 5
SHARE_SECONDS = 5


def machine_cpu_seconds() -> float:
    """Of everything: the submitter, the workers, the services and the servers."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq


def run(submit: Submit, name: str, total: int, chunk: int = 1, *, urgent: bool = False) -> float:
    began = time.perf_counter()
    values = submit(name, range(total), chunk, urgent=urgent)()
    seconds = time.perf_counter() - began
    if values != list(range(total)):
        raise RuntimeError("results are missing or wrong")
    return seconds


def throughput(name: str, total: int, chunk: int, submit: Submit) -> Figures:
    cpu = machine_cpu_seconds()
    seconds = run(submit, name, total, chunk)
    return {"items/s": total / seconds, "CPU µs": (machine_cpu_seconds() - cpu) / total * 1e6}


def overtaking(submit: Submit) -> Figures:
    """Five items, a second after the large order is in, and again for as long as they overtake."""
    began = time.perf_counter()
    collect = submit("burn", range(CPU_ITEMS))
    waits: list[float] = []
    while len(waits) < PROBES and max(waits, default=0) < 1:
        time.sleep(1 if not waits else 0.5)
        waits.append(run(submit, "burn", 5, urgent=True))
    collect()
    return {"ms": median(waits) * 1e3, "items/s": CPU_ITEMS / (time.perf_counter() - began)}


def sharing(submit: Submit) -> Figures:
    """Both orders are of one tier. They are left running, so this must be the last scenario."""
    submit("slow", range(1001), urgent=True)
    submit("quick", range(3000))
    since = time.time() + 2
    time.sleep(2 + SHARE_SECONDS)
    seconds = {}
    for name, nap in NAPS.items():
        starts = map(float, Path(os.environ["BENCHMARK_FOLDER"], name).read_text().split())
        seconds[name] = nap * sum(since <= at < since + SHARE_SECONDS for at in starts)
    return {"%": 100 * seconds["quick"] / sum(seconds.values())}


def idle_round_trip(submit: Submit) -> Figures:
    trips = []
    for _ in range(40):
        time.sleep(0.05)
        trips.append(run(submit, "nothing", 1))
    return {"ms": median(trips) * 1e3}


SCENARIOS: dict[str, Callable[[Submit], Figures]] = {
    "idle": idle_round_trip,
    "no-op": partial(throughput, "nothing", 100_000, 1),
    # At a peer's one item a message, 100,000 would take minutes a run, for the same rate.
    "no-op, singly": partial(throughput, "nothing", 5000, 1),
    "no-op, by 100": partial(throughput, "nothing", 100_000, 100),
    "no-op, by 1000": partial(throughput, "nothing", 100_000, 1000),
    "cpu": partial(throughput, "burn", CPU_ITEMS, 1),
    "overtake": overtaking,
    "share": sharing,
    "fresh": partial(throughput, "nothing", 2000, 1),
    "fresh, bare": partial(throughput, "nothing", 400, 1),
    "fresh, few": partial(throughput, "nothing", 30, 1),
}


def main(contender: str, setting: str, *scenarios: str) -> None:
    with import_module(f"benchmarks.peers.on_{contender}").start(setting) as submit:
        for urgent in (False, True):
            run(submit, "burn", 4, urgent=urgent)
        figures = {name: SCENARIOS[name](submit) for name in scenarios}
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
