"""Starts brokers and systems for a benchmark, and prints its figures beside their targets."""

import argparse
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from tests.harness.servers import PubSubEmulator, RabbitMQ
from tests.harness.system import System

RUNS = 5
SERVERS = {"sqlite": None, "pubsub": PubSubEmulator, "rabbitmq": RabbitMQ}


@dataclass(frozen=True)
class Broker:
    name: str
    url: str | None

    @contextmanager
    def system(
        self, tasks: dict[str, Any], sections: dict[str, Any] | None = None, **where: Any
    ) -> Iterator[System]:
        with (
            tempfile.TemporaryDirectory(prefix="fairlane-benchmark-") as folder,
            System(Path(folder), tasks, sections, broker=self.url, **where) as system,
        ):
            yield system

    def report(self, what: str, figure: str, target: str = "", *, met: bool = True) -> None:
        print(f"{self.name:9}", end="")
        report(what, figure, target, met=met)


def report(what: str, figure: str, target: str = "", *, met: bool = True) -> None:
    verdict = f"{'met' if met else 'MISSED'}: {target}" if target else ""
    print(f"{what:52}{figure:>24}  {verdict}", flush=True)


def rounded(value: float) -> str:
    """To three digits."""
    value = float(f"{value:.3g}")
    return f"{value:,.0f}" if value >= 100 else f"{value:g}"


def spread(values: Sequence[float]) -> str:
    return f"{rounded(median(values))} ({rounded(min(values))} to {rounded(max(values))})"


def brokers(description: str | None) -> Iterator[Broker]:
    """Yield each broker named on the command line, while it runs."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--broker", action="append", choices=SERVERS, help="default: all")
    for name in parser.parse_args().broker or SERVERS:
        if (kind := SERVERS[name]) is None:
            yield Broker(name, None)
            continue
        with kind() as server:
            os.environ.update(server.environment)
            yield Broker(name, server.url)


def family(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def cpu_seconds(pids: Iterable[int]) -> float:
    """Of these processes and their descendants, living or reaped."""
    total = 0.0
    for process in (process for pid in pids for process in family(pid)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total
