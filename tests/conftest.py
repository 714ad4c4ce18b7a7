import os
import subprocess
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.harness import servers
from tests.harness.control_plane import ControlPlane, tool
from tests.harness.system import System

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class QuickSystem(System):
    forked = ("provision", "scheduler", "aggregator", "worker", "purge")


def _serve(server):
    try:
        with server, pytest.MonkeyPatch.context() as patch:
            for name, value in server.environment.items():
                patch.setenv(name, value)
            yield server
    except servers.MissingServerError as missing:
        _do_without(missing)


def _do_without(missing):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))


@pytest.fixture(scope="module")
def cluster():
    yield from _serve(ControlPlane())


@pytest.fixture
def locate():
    """Calls a function that looks for a program, and does without the test if it is missing."""

    def call(look):
        try:
            return look()
        except servers.MissingServerError as missing:
            _do_without(missing)

    return call


@pytest.fixture
def run_tool(locate):
    return lambda name, *arguments: subprocess.check_output(
        [locate(lambda: tool(name)), *arguments], text=True
    )


@pytest.fixture
def start_server(locate):
    with ExitStack() as stack:
        yield lambda server: locate(lambda: stack.enter_context(server))


@pytest.fixture(scope="session")
def pubsub():
    yield from _serve(servers.PubSubEmulator())


@pytest.fixture(scope="session")
def rabbitmq():
    yield from _serve(servers.RabbitMQ())


@pytest.fixture
def own_rabbitmq():
    """For a test that stops it."""
    yield from _serve(servers.RabbitMQ())


@pytest.fixture(scope="session")
def postgres():
    yield from _serve(servers.PostgreSQL())


@pytest.fixture
def own_postgres():
    yield from _serve(servers.PostgreSQL())


@pytest.fixture(scope="session")
def gcs():
    yield from _serve(servers.GcsEmulator())


@pytest.fixture(scope="session")
def s3():
    yield from _serve(servers.S3Emulator())


@pytest.fixture(params=["sqlite", "pubsub", "rabbitmq"])
def broker(request):
    """A broker's URL. None is the embedded one."""
    return None if request.param == "sqlite" else request.getfixturevalue(request.param).url


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return None if request.param == "sqlite" else request.getfixturevalue(request.param).url


@pytest.fixture
def make_system(tmp_path):
    with ExitStack() as stack:

        def make(tasks, sections=None, **where):
            system = stack.enter_context(QuickSystem(tmp_path, tasks, sections, **where))
            # Shown if the test fails.
            stack.callback(lambda: print(system.logs()))
            return system

        yield make
