"""A stand-in for an email provider, on loopback. It needs `pip install aiosmtpd`.

It takes so many emails a second, drops a Message-ID that it has seen, and prints a line of JSON for
each email that it is offered.
"""

import argparse
import asyncio
import json
import time
from collections import deque
from email.parser import BytesHeaderParser

from aiosmtpd.smtp import SMTP, Envelope, Session


class Provider:
    def __init__(self, rate: int) -> None:
        self._taken_at: deque[float] = deque(maxlen=rate)
        self._seen: set[str] = set()

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:  # noqa: N802
        headers = BytesHeaderParser().parsebytes(envelope.original_content or b"")
        fate = self._fate(headers["Message-ID"])
        line = {"fate": fate, "to": envelope.rcpt_tos[0], "subject": headers["Subject"]}
        print(json.dumps(line), flush=True)
        return "451 4.7.1 Too many emails; try again later" if fate == "refused" else "250 OK"

    def _fate(self, key: str) -> str:
        if key in self._seen:
            return "repeated"
        now = time.monotonic()
        if len(self._taken_at) == self._taken_at.maxlen and now - self._taken_at[0] < 1:
            return "refused"
        self._taken_at.append(now)
        self._seen.add(key)
        return "delivered"


async def serve(port: int, rate: int) -> None:
    provider = Provider(rate)
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(provider, hostname="provider.example"), "127.0.0.1", port
    )
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8025)
    parser.add_argument("--rate", type=int, default=60, help="emails a second")
    arguments = parser.parse_args()
    asyncio.run(serve(arguments.port, arguments.rate))
