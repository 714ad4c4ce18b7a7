"""Celery, with confirms and late acks for the same durability, and results in Redis."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from celery import Celery
from celery.result import ResultSet

from benchmarks.peers import work
from benchmarks.peers.contender import PROCESSES, Submit, chunks, joined, queue_name, workers

app = Celery(broker=os.environ["BENCHMARK_BROKER"], backend=os.environ["BENCHMARK_REDIS"])
app.conf.update(broker_transport_options={"confirm_publish": True}, task_acks_late=True)
one = app.task(work.one)
many = app.task(work.chunk)
OPTIONS = {
    "default": [],
    "tuned": ["--prefetch-multiplier=1", "--without-gossip", "--without-heartbeat"],
    "fresh": ["--max-tasks-per-child=1"],
}


@contextmanager
def start(setting: str) -> Iterator[Submit]:
    def submit(name, items, chunk=1, *, urgent=False):
        queue = queue_name(urgent=urgent and setting == "tuned")
        task, parts = (many, chunks(items, chunk)) if chunk > 1 else (one, items)
        with app.producer_or_acquire() as producer:
            sent = [
                task.apply_async((name, part), queue=queue, producer=producer) for part in parts
            ]
        # By default it may sleep half a second between looks.
        collect = partial(ResultSet(sent).join_native, interval=0.001)
        return (lambda: joined(collect())) if chunk > 1 else collect

    queues = ",".join(queue_name(urgent=urgent) for urgent in (True, False))
    common = [f"--concurrency={PROCESSES}", f"--queues={queues}", "--without-mingle"]
    with workers(
        "celery", f"--app={__name__}", "worker", *common, *OPTIONS[setting], C_FORCE_ROOT="1"
    ):
        yield submit
