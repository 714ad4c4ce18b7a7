"""Runs the `fairlane` command in a process forked from one that has done its imports.

Imports would otherwise take most of the tests' CPU time.
"""

import gc
import multiprocessing
import os

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        "alembic.command",
        "fairlane_aggregator.main",
        "fairlane_cli.main",
        "fairlane_runtime.transport.pubsub",
        "fairlane_runtime.transport.rabbitmq",
        "fairlane_scheduler.main",
        "fairlane_worker.main",
        "kubernetes.config",
        "psycopg",
    ]
)


class Forked:
    """Offers as much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, log, cwd, env):
        log.touch()
        self._process = _forks.Process(target=_run, args=(list(arguments), log, cwd, env))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutError(f"process {self.pid} is still running")
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


def _run(arguments, log, cwd, env):
    from fairlane_cli.main import main

    # A collection would copy every page that is shared with the parent.
    gc.freeze()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with log.open("a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    main(arguments)
