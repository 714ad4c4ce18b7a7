"""`multiprocessing.Pool`, as the most that two processes can do."""

from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Pool

from benchmarks.peers import work
from benchmarks.peers.contender import PROCESSES, Submit


@contextmanager
def start(setting: str) -> Iterator[Submit]:
    with Pool(PROCESSES) as pool:
        yield lambda name, items, *_, **__: pool.map_async(work.FUNCTIONS[name], items).get
