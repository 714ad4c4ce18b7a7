"""Fairlane, untuned, beside Celery, Dramatiq and Dask, in interleaved runs."""

import argparse
import sys
from collections import defaultdict
from statistics import median

from benchmarks.peers.trials import TRIALS, servers
from benchmarks.rig import RUNS, report, rounded, spread

PEERS = ("Celery", "Dramatiq", "Dask")
TUNED = tuple(f"{peer}, tuned" for peer in PEERS)
# By scenario, unit and contender.
Runs = dict[tuple[str, str, str], list[float]]


def measure(runs: int) -> Runs:
    figures: Runs = defaultdict(list)
    for run in range(runs):
        with servers() as urls:
            for trial in TRIALS:
                measured = trial.run(urls)
                print(f"run {run + 1}: {trial.label}: {measured}", file=sys.stderr, flush=True)
                for scenario, by_unit in measured.items():
                    for unit, figure in by_unit.items():
                        figures[scenario, unit, trial.label].append(figure)
    return figures


def judge(figures: Runs) -> None:
    def of(scenario: str, unit: str, *labels: str) -> list[float]:
        return [median(figures[scenario, unit, label]) for label in labels]

    def ours(scenario: str, unit: str = "items/s") -> float:
        return of(scenario, unit, "Fairlane")[0]

    def at_least(what: str, ratio: float, target: float) -> None:
        report(what, f"{rounded(ratio)} x", f"at least {target}", met=ratio >= target)

    def at_most(what: str, ratio: float, target: float) -> None:
        report(what, f"{rounded(ratio)} x", f"at most {target}", met=ratio <= target)

    singly = max(of("no-op, singly", "items/s", *PEERS))
    at_least("no-op, over the best peer at one a message", ours("no-op") / singly, 30)
    for size in (100, 1000):
        for label, rate in zip(PEERS, of(f"no-op, by {size}", "items/s", *TUNED), strict=True):
            at_least(f"no-op, over {label} by {size}", ours("no-op") / rate, 1)
    at_least("10 ms of CPU, over Pool", ours("cpu") / of("cpu", "items/s", "Pool")[0], 0.9)
    wait = ours("overtake", "ms")
    at_least("five items, sooner than one queue", min(of("overtake", "ms", *PEERS)) / wait, 50)
    at_most("five items, over the best by hand", wait / min(of("overtake", "ms", *TUNED)), 2)
    at_least("the large order's speed meanwhile", ours("overtake") / ours("cpu"), 0.95)
    share = ours("share", "%")
    report("time for 5 ms items", f"{share:.1f}%", "45 to 55", met=abs(share - 50) <= 5)
    at_least("fresh, over Celery", ours("fresh") / of("fresh, few", "items/s", "Celery")[0], 30)
    idle = min(of("idle", "ms", "Dramatiq"))
    at_most("one item, over Dramatiq", ours("idle", "ms") / idle, 8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=RUNS)
    all_figures = measure(parser.parse_args().runs)
    for (scenario, unit, label), values in sorted(all_figures.items()):
        report(f"{scenario}, {unit}: {label}", spread(values))
    judge(all_figures)
