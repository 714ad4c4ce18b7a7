"""Who runs which scenarios, on what."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tests.harness import ROOT
from tests.harness.servers import PubSubEmulator, RabbitMQ, Server, find

PEERS_PYTHON = ROOT / ".tools/peers/bin/python"
ALL = ("idle", "no-op", "cpu", "overtake", "share")
UNTUNED = ("idle", "no-op, singly", "overtake")
BY_HAND = ("no-op, by 100", "no-op, by 1000", "overtake")


@dataclass(frozen=True)
class Trial:
    label: str
    contender: str
    setting: str
    scenarios: tuple[str, ...]
    broker: str = "rabbitmq"

    def run(self, urls: dict[str, str]) -> dict[str, dict[str, float]]:
        python = sys.executable if self.contender == "fairlane" else PEERS_PYTHON
        module = "benchmarks.peers.scenarios"
        with tempfile.TemporaryDirectory(prefix="trial-") as folder:
            variables = {
                "PYTHONPATH": str(ROOT),
                "BENCHMARK_FOLDER": folder,
                "BENCHMARK_BROKER": urls.get(self.broker, ""),
                "BENCHMARK_REDIS": urls["redis"],
                "BENCHMARK_PANDAS": "yes" if self.setting == "fresh" else "",
            }
            command = [python, "-m", module, self.contender, self.setting, *self.scenarios]
            done = subprocess.run(
                command, env=os.environ | variables, capture_output=True, text=True, timeout=600
            )
        if done.returncode:
            raise RuntimeError(f"{self.label} failed:\n{done.stderr[-3000:]}")
        return json.loads(done.stdout.splitlines()[-1])


TRIALS = [
    Trial("Celery", "celery", "default", UNTUNED),
    Trial("Fairlane", "fairlane", "default", ALL),
    Trial("Pool", "pool", "default", ("cpu",)),
    Trial("Dramatiq", "dramatiq", "default", UNTUNED),
    Trial("Dramatiq, tuned", "dramatiq", "tuned", (*BY_HAND, "share")),
    Trial("Fairlane on SQLite", "fairlane", "default", ALL, "sqlite"),
    Trial("Celery, tuned", "celery", "tuned", (*BY_HAND, "share")),
    Trial("Dask", "dask", "default", UNTUNED),
    Trial("Fairlane on Pub/Sub", "fairlane", "default", ALL, "pubsub"),
    Trial("Dask, tuned", "dask", "tuned", BY_HAND),
    Trial("Celery", "celery", "fresh", ("fresh, few",)),
    Trial("Fairlane", "fairlane", "fresh", ("fresh",)),
    Trial("Pool", "pool", "fresh", ("fresh, bare",)),
    Trial("Fairlane on SQLite", "fairlane", "fresh", ("fresh",), "sqlite"),
    Trial("Fairlane on Pub/Sub", "fairlane", "fresh", ("fresh",), "pubsub"),
]


class Redis(Server):
    def command(self):
        path = find("redis-server", ROOT / ".tools/redis/bin/redis-server", hint="run `make peers`")
        return [path, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]


@contextmanager
def servers() -> Iterator[dict[str, str]]:
    with RabbitMQ() as rabbitmq, PubSubEmulator() as pubsub, Redis() as redis:
        os.environ.update(pubsub.environment)
        yield {
            "rabbitmq": rabbitmq.url,
            "pubsub": pubsub.url,
            "redis": f"redis://127.0.0.1:{redis.port}",
        }
