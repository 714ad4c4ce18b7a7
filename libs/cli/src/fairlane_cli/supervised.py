"""A service as a child of `up` or `run`.

The socket to the supervisor carries the service's orders in, and one line out: empty once it is
ready, or why it cannot start. When the socket closes the supervisor has died, so the service stops.
"""

import json
import os
import signal
import socket
import sys
import threading
from contextlib import suppress

from fairlane_cli.services import run_service
from fairlane_contracts.config import Config
from fairlane_contracts.errors import FairlaneError
from fairlane_contracts.settings import load_settings


def main(name: str, descriptor: str) -> None:
    lifeline = socket.socket(fileno=int(descriptor))
    lifeline.set_inheritable(False)
    orders = json.loads(lifeline.makefile("rb").readline())

    def stop_when_cut() -> None:
        with suppress(ConnectionError):
            lifeline.recv(1)
        os.kill(os.getpid(), signal.SIGTERM)

    def say(line: str) -> None:
        with suppress(ConnectionError):
            lifeline.sendall(f"{line}\n".encode(errors="replace"))

    threading.Thread(target=stop_when_cut, daemon=True).start()
    config = Config.model_validate(orders["config"])
    try:
        run_service(name, load_settings(), config, orders["options"], lambda: say(""))
    except FairlaneError as error:
        say(str(error))
        sys.exit(1)
    # All is closed, and taking the interpreter apart would only keep the user waiting.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
