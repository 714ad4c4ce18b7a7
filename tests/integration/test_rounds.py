"""The scheduler's transactions, on both databases."""

from contextlib import closing
from functools import partial

import pytest

from fairlane_contracts.config import Config
from fairlane_contracts.events import BatchFinished, CancelOrder, Failure, SubmitOrder
from fairlane_contracts.records import ItemError, Spelling
from fairlane_runtime.outbox import Outbox
from fairlane_runtime.store import Store
from fairlane_scheduler import handlers, tables
from fairlane_scheduler.admission import decide
from fairlane_scheduler.rounds import Rounds

CONFIG = Config.model_validate({"tasks": {"task": {"handler": "a:b", "backoff_seconds": 0}}})


@pytest.fixture
async def replica(settings):
    with closing(tables.open_database(settings)) as database:
        database.migrate()

        def replica(published=None):
            async def publish(bodies):
                published.extend(bodies)

            outbox = Outbox(database, tables.outbox, publish)
            return Rounds(database, outbox, CONFIG), outbox

        yield replica


def submit(order_id, total):
    items = list(range(total))
    order = SubmitOrder(order_id=order_id, task="task", items=items, spelling=Spelling())
    return partial(handlers.on_orders, [decide(order, CONFIG, Store("unused"))])


async def outgoing(rounds, change):
    return (await rounds.run(change)).outgoing


async def lanes_of(rounds):
    seen = {}

    def look(this):
        seen.update(this.ledger.lanes)

    assert await outgoing(rounds, look) == []
    return {name: (lane.orders, lane.traffic.flights) for name, lane in seen.items()}


async def test_replicas_that_take_turns_publish_each_attempt_once(replica):
    replicas = [replica()[0] for _ in range(2)]
    waiting = await outgoing(replicas[0], submit("a", 300)) + await outgoing(
        replicas[1], submit("b", 20)
    )
    published = []
    while waiting:
        cut = waiting.pop(0)
        published += [(cut.order_id, at, cut.span.attempt) for at in cut.span.positions]
        error = ItemError(type="Error", message="")
        report = BatchFinished(
            lane=cut.lane,
            number=cut.number,
            order_id=cut.order_id,
            first=cut.span.first,
            values=[0] * cut.span.count,
            failures=[Failure(position=at, error=error) for at in cut.span.positions if at == 7],
            seconds=0.002 * cut.span.count,
        )
        rounds = replicas[cut.number % 2]
        waiting += await outgoing(rounds, partial(handlers.on_progress, [report]))
        assert await lanes_of(replica()[0]) == await lanes_of(rounds)
    first = [("a", at, 1) for at in range(300)] + [("b", at, 1) for at in range(20)]
    again = [(order, 7, attempt) for order in "ab" for attempt in (2, 3)]
    assert sorted(published) == sorted(first + again)


async def test_a_round_that_fails_leaves_no_trace(replica):
    published = []
    rounds, outbox = replica(published)

    def fail_after_admitting(this):
        submit("a", 5)(this)
        raise RuntimeError

    with pytest.raises(RuntimeError):
        await outgoing(rounds, fail_after_admitting)
    await outbox.flush()
    assert (await lanes_of(rounds), published) == ({}, [])
    assert len(await outgoing(rounds, submit("a", 5))) == 3


async def test_a_cancel_that_overtakes_its_order_still_holds(replica):
    published = []
    rounds, outbox = replica(published)
    await outgoing(rounds, partial(handlers.on_orders, [CancelOrder(order_id="a")]))
    assert await outgoing(rounds, submit("a", 5)) == []
    await outbox.flush()
    assert b"order_accepted" in published[0]
    assert b"order_cancelled" in published[1]


async def test_another_replica_sends_what_a_dead_one_left_in_the_outbox(replica):
    await replica()[0].run(submit("a", 5))
    published = []
    _, outbox = replica(published)
    while not published:
        await outbox.flush()
    assert b"order_accepted" in published[0]
