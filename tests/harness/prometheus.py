"""A real Prometheus, which scrapes the addresses that it is given."""

import json
from contextlib import suppress

import httpx

from tests.harness import ROOT
from tests.harness.servers import Server, find

MONITORING = ROOT / "libs/k8s/src/fairlane_k8s/monitoring"


def program(name):
    return find(name, hint="run `apt install prometheus`")


class Prometheus(Server):
    def __init__(self, targets):
        super().__init__()
        self._targets = targets

    def command(self):
        return [
            program("prometheus"),
            "--config.file=config.yaml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]

    def prepare(self):
        config = {
            "global": {"scrape_interval": "250ms"},
            "scrape_configs": [{"job_name": "all", "static_configs": [{"targets": self._targets}]}],
        }
        (self.folder / "config.yaml").write_text(json.dumps(config))

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self._get("/-/ready").is_success

    def query(self, expression):
        """Each series' labels and value."""
        answer = self._get("/api/v1/query", query=expression).json()
        assert answer["status"] == "success", (expression, answer)
        return [(one["metric"], float(one["value"][1])) for one in answer["data"]["result"]]

    def _get(self, path, **query):
        url = f"http://127.0.0.1:{self.port}{path}"
        return httpx.get(url, params=query, trust_env=False, verify=False)
