"""`--monitoring`: scraping, alerts and the dashboard, for the Prometheus Operator and Grafana."""

from importlib.resources import files

import yaml

from fairlane_k8s.manifests.site import Manifest, Site, labels
from fairlane_k8s.names import TOKEN_KEY, TOKEN_SECRET, object_name

OPERATOR = "monitoring.coreos.com/v1"
MONITORING = "monitoring"


def component(site: Site) -> dict[str, list[Manifest]]:
    kept = files("fairlane_k8s") / MONITORING
    rules = yaml.safe_load((kept / "alerts.yaml").read_text(encoding="utf-8"))
    data = {"fairlane.json": (kept / "dashboards/fairlane.json").read_text(encoding="utf-8")}
    dashboard = site.object("v1", "ConfigMap", MONITORING, object_name("dashboard"), data=data)
    # The label that the sidecar of Grafana's chart looks for.
    dashboard["metadata"]["labels"]["grafana_dashboard"] = "1"
    return {
        "scrape": _scrape(site),
        "alerts": [site.object(OPERATOR, "PrometheusRule", MONITORING, spec=rules)],
        "dashboard": [dashboard],
    }


def _scrape(site: Site) -> list[Manifest]:
    token = {"type": "Bearer", "credentials": {"name": TOKEN_SECRET, "key": TOKEN_KEY}}
    # Each pod has one of these ports.
    endpoints: list[Manifest] = [{"port": "http", "authorization": token}, {"port": "monitor"}]
    name = "app.kubernetes.io/name"
    spec = {
        "selector": {"matchLabels": {name: labels(MONITORING)[name]}},
        "podMetricsEndpoints": [{**one, "interval": "15s"} for one in endpoints],
    }
    return [site.object(OPERATOR, "PodMonitor", MONITORING, spec=spec)]
