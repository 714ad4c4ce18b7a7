"""The time an item as an order grows, and as the database and a lane fill with other orders."""

import asyncio
import time
from collections.abc import Iterable
from statistics import median

from benchmarks.rig import RUNS, Broker, brokers, report, spread
from fairlane import AsyncClient
from tests.harness.system import System
from tests.harness.waiting import until

TASKS = {"echo": {}, "unserved": {"handler": "handlers:echo"}}
ITEMS = 100_000
TENANTS = 100


def start(system: System) -> System:
    system.start(slots=0).start_worker(2, "--lanes=echo")
    seconds_an_item(system, ITEMS)
    return system


def seconds_an_item(system: System, total: int) -> float:
    began = time.perf_counter()
    if sum(1 for _ in system.client.submit("echo", range(total)).results()) != total:
        raise RuntimeError("results are missing")
    return (time.perf_counter() - began) / total


def submit_many(system: System, task: str, orders: int, items: Iterable[int]) -> None:
    async def submit_all() -> None:
        async with system.new_client(AsyncClient) as client:
            for sent in range(0, orders, TENANTS):
                tenants = (f"tenant {number}" for number in range(min(TENANTS, orders - sent)))
                await asyncio.gather(*(client.submit(task, items, tenant=one) for one in tenants))

    asyncio.run(submit_all())


def until_idle(system: System, ended: int) -> None:
    def count() -> int:
        return len(system.client.orders(state="succeeded", limit=10_000))

    while system.client.orders(state="running", limit=1) or count() < ended:
        time.sleep(0.5)


def seconds_an_item_once_resumed(system: System, orders: int, items: int) -> float:
    """From the first start to the last end, of orders that are all in."""
    system.client.pause("echo")
    submit_many(system, "echo", orders, range(items))
    until(lambda: system.lane("echo", "large").orders == orders, "the orders", 300)
    began = time.perf_counter()
    system.client.resume("echo")
    until_idle(system, 0)
    return (time.perf_counter() - began) / (orders * items)


def main(broker: Broker) -> None:
    with broker.system(TASKS) as empty, broker.system(TASKS) as aged, broker.system(TASKS) as busy:
        submit_many(start(aged), "echo", 10_000, [0])
        until_idle(aged, 10_000)
        submit_many(start(busy), "unserved", 1000, range(100))
        until(lambda: busy.lane("unserved").orders == 1000, "the orders")
        cases = {
            "alone": (start(empty), ITEMS),
            "at 1,000,000 items": (empty, 10 * ITEMS),
            "with 10,000 ended orders": (aged, ITEMS),
            "with 1,000 live orders on another lane": (busy, ITEMS),
        }
        runs = [{name: seconds_an_item(*case) for name, case in cases.items()} for _ in range(RUNS)]
        by_itself = seconds_an_item_once_resumed(empty, 1, 5_000_000)
        shared = seconds_an_item_once_resumed(empty, 1000, 10_000)
    alone = median(run["alone"] for run in runs)
    report("us an item, of 100,000", spread([run["alone"] * 1e6 for run in runs]))
    for name in list(cases)[1:]:
        ratios = [run[name] / alone for run in runs]
        broker.report(name, spread(ratios), "1.2", met=median(ratios) <= 1.2)
    ratio = shared / by_itself
    broker.report("1,000 orders that all run, over one", f"{ratio:.2f}", "1.2", met=ratio <= 1.2)


if __name__ == "__main__":
    for broker in brokers(__doc__):
        main(broker)
