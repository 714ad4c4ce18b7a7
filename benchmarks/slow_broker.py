"""How busy 50 slots of 50 ms items stay, with 100 ms added to every round trip to the broker."""

import asyncio
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from benchmarks.rig import Broker, brokers, spread
from tests.harness.waiting import free_port, is_listening, until

ONE_WAY_SECONDS = 0.05
SLOTS = 50
ITEM_SECONDS = 0.05
WARM_SECONDS = 6
STRETCH_SECONDS = 3
STRETCHES = 5


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()
    on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while (piece := await on_the_way.get())[1]:
            await asyncio.sleep(piece[0] - loop.time())
            if not writer.is_closing():
                writer.write(piece[1])
        writer.close()

    delivering = asyncio.create_task(deliver())
    with suppress(ConnectionError):
        while data := await reader.read(2**16):
            on_the_way.put_nowait((loop.time() + ONE_WAY_SECONDS, data))
    on_the_way.put_nowait((0, b""))
    await delivering


@contextmanager
def far_away(port: int) -> Iterator[int]:
    """Yield a port that leads to this one, late in both directions."""
    near = free_port()
    done = threading.Event()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(_carry(reader, far_writer), _carry(far_reader, writer))

    async def serve() -> None:
        async with await asyncio.start_server(connect, "127.0.0.1", near):
            await asyncio.to_thread(done.wait)

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        until(lambda: is_listening(near), "the relay")
        yield near
    finally:
        time.sleep(4 * ONE_WAY_SECONDS)
        done.set()
        thread.join()


def measure(broker: Broker) -> None:
    with broker.system({"logged": {}}) as system:
        system.start(SLOTS).client.submit("logged", [["a", ITEM_SECONDS]] * 100_000)
        until(system.runs, "the first item")
        since = time.time() + WARM_SECONDS
        time.sleep(WARM_SECONDS + STRETCHES * STRETCH_SECONDS)
        stretches = [(run.at - since) // STRETCH_SECONDS for run in system.runs()]
    full = SLOTS * STRETCH_SECONDS / ITEM_SECONDS
    busy = sorted(100 * stretches.count(number) / full for number in range(STRETCHES))
    broker.report(
        "% of the slots' time in items", spread(busy), "90", met=busy[STRETCHES // 2] >= 90
    )


def main(broker: Broker) -> None:
    if broker.url is None:
        return
    address = os.environ["PUBSUB_EMULATOR_HOST"] if broker.name == "pubsub" else broker.url
    port = urlsplit(f"//{address.rpartition('//')[2]}").port or 0
    with far_away(port) as near:
        os.environ["PUBSUB_EMULATOR_HOST"] = f"127.0.0.1:{near}"
        measure(Broker(broker.name, broker.url.replace(f":{port}/", f":{near}/")))


if __name__ == "__main__":
    for broker in brokers(__doc__):
        main(broker)
