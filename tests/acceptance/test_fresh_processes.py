"""With `fresh_process`, nothing that an item does reaches the next."""

from tests.harness.waiting import is_gone, until

FRESH = {"fresh_process": True, "max_attempts": 1}


def values(order):
    return [result.value for result in order.results()]


def test_it_is_forked_from_one_that_imported_the_handler_and_ran_nothing(make_system):
    tasks = {"who_am_i": FRESH, "kept": {"handler": "handlers:who_am_i"}}
    client = make_system(tasks).start(slots=1).client
    assert values(client.submit("kept", range(3)))[-1]["seen"] == 3
    seen = values(client.submit("who_am_i", range(30)))
    assert len({one["pid"] for one in seen}) == 30
    assert len({one["imported_by"] for one in seen}) == 1
    assert {one["seen"] for one in seen} == {1}


def test_a_death_fails_only_its_own_item(make_system):
    system = make_system({"deadly": FRESH | {"seconds_per_item": 0.001}}).start(slots=1)
    items = [0, "kill the slot", 2, "exit quietly", 4]
    results = list(system.client.submit("deadly", items).results())
    assert [one.value for one in results] == [0, None, 2, None, 4]
    assert [one.error.message for one in results if one.error] == [
        "the item's process was killed by SIGKILL",
        "the item's process exited with status 0",
    ]
    assert len(system.runs()) == len(items)


def test_what_an_item_leaves_running_is_killed(make_system):
    system = make_system({"careless": FRESH}).start(slots=1)
    pids = values(system.client.submit("careless", range(3)))
    assert len(set(pids)) == 3
    until(lambda: all(map(is_gone, pids)), "its processes to die")


def test_each_draws_its_own_random_numbers(make_system):
    system = make_system({"draw": FRESH | {"handler": "dice:draw"}})
    (system.folder / "dice.py").write_text(
        "import random, numpy.random\n"
        "def draw(item): return [random.random(), numpy.random.random()]\n"
    )
    draws = values(system.start().client.submit("draw", range(20)))
    assert len({number for pair in draws for number in pair}) == 40
