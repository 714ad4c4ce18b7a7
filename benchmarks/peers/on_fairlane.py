"""Fairlane, with nothing configured but its handlers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.peers import work
from benchmarks.peers.contender import PROCESSES, Submit
from tests.harness.system import System


@contextmanager
def start(setting: str) -> Iterator[Submit]:
    def submit(name, items, chunk=1, *, urgent=False):
        order = system.client.submit(name, items)
        return lambda: [result.value for result in order.results()]

    options = {"fresh_process": True} if setting == "fresh" else {}
    tasks = {name: {"handler": f"{work.__name__}:{name}", **options} for name in work.FUNCTIONS}
    folder, broker = Path(os.environ["BENCHMARK_FOLDER"]), os.environ["BENCHMARK_BROKER"]
    with System(folder, tasks, broker=broker or None) as system:
        system.start(PROCESSES)
        yield submit
