"""How long after a submit the scaling signal shows it, at rest and beside a running order."""

import time
from statistics import median

from benchmarks.rig import Broker, brokers
from tests.harness.system import System
from tests.harness.waiting import until

TASKS = {"echo": {}, "nap": {"seconds_per_item": 36}}
# No worker serves the oven, so its signal moves only by what is submitted: a worker an order.
SECTIONS = {
    "pools.oven": {"lanes": ["nap"]},
    "pools.rest": {},
    "autoscale": {"drain_seconds": 3600},
}
ORDER = [36] * 100
ORDERS = 20


def needed(system: System) -> int:
    return int(system.http.get("/pools/oven").raise_for_status().json()["workers_needed"])


def lag(system: System) -> float:
    before = needed(system)
    # Long enough for the services' polling to have backed off.
    time.sleep(1)
    began = time.monotonic()
    system.client.submit("nap", ORDER)
    while needed(system) == before:
        time.sleep(0.01)
    return time.monotonic() - began


def measure(broker: Broker, system: System, when: str) -> None:
    lags = [lag(system) for _ in range(ORDERS)]
    figure = f"{median(lags):.2f} s, at worst {max(lags):.2f} s"
    broker.report(f"submit to signal, {when}", figure, "under 2 s", met=max(lags) < 2)


def main(broker: Broker) -> None:
    with broker.system(TASKS, SECTIONS) as system:
        system.start(slots=0).start_worker(2, "--pool=rest")
        until(lambda: system.http.get("/pools").is_success, "the signal")
        measure(broker, system, "at rest")
        load = system.client.submit("echo", range(15_000_000))
        until(lambda: load.status().succeeded, "the long order to start")
        measure(broker, system, "beside a long order at full speed")
        assert load.status().state == "running"


if __name__ == "__main__":
    for broker in brokers(__doc__):
        main(broker)
