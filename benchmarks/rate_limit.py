"""Starts in every 10 s stretch of a task with `rate = 50`, on three workers."""

from bisect import bisect_left, bisect_right

from benchmarks.rig import Broker, brokers

STRETCH_SECONDS = 10


def main(broker: Broker) -> None:
    with broker.system({"logged": {"rate": 50}}) as system:
        system.start(slots=2).start_worker(2)
        system.start_worker(2)
        orders = [system.client.submit("logged", [["a", 0.01]] * size) for size in (1200, 300)]
        for order in orders:
            order.wait(120)
        starts = sorted(run.at for run in system.runs())
    # The fullest stretch begins with a start, and the emptiest just after one.
    most = max(
        bisect_right(starts, at + STRETCH_SECONDS) - bisect_left(starts, at) for at in starts
    )
    fewest = min(
        bisect_left(starts, at + STRETCH_SECONDS) - bisect_right(starts, at)
        for at in starts
        if at + STRETCH_SECONDS <= starts[-1]
    )
    met = fewest >= 400 and most <= 550
    broker.report("starts in 10 s", f"{fewest} to {most}", "400 to 550", met=met)


if __name__ == "__main__":
    for broker in brokers(__doc__):
        main(broker)
