"""Sits between a scheduler and the API server, to record its calls and to spoil some."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Call:
    method: str
    kind: str
    status: int
    answer: dict


class ApiRelay:
    def __init__(self, cluster):
        self.calls = []
        # Statuses to give in place of the next answers, to reads and to writes.
        self.read_faults = []
        self.write_faults = []
        # Is given each write that has been carried out, before its caller hears of it.
        self.on_write = lambda call: None
        self._cluster = cluster
        relay = self._relay

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                status, content = relay(self)
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(content)))
                    self.end_headers()
                    self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_DELETE = answer  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def created(self, kind):
        made = [one for one in self.calls if one.method == "POST" and one.status == 201]
        return [one.answer for one in made if one.kind == kind]

    def _relay(self, request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        is_write = request.command != "GET"
        with suppress(IndexError):
            status = (self.write_faults if is_write else self.read_faults).pop()
            return status, json.dumps({"message": "a fault"}).encode()
        # The caller's own token, in place of the administrator's.
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        answer = self._cluster.http.request(
            request.command, request.path, content=body, headers=headers
        )
        if is_write:
            kind = request.path.partition("/namespaces/")[2].split("/")[1]
            self.calls.append(
                call := Call(request.command, kind, answer.status_code, answer.json())
            )
            self.on_write(call)
        return answer.status_code, answer.content
