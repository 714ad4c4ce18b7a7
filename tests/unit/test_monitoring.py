"""The alerts, the dashboard, and the console's arithmetic."""

import subprocess
import sys

import pytest
import yaml

from fairlane_aggregator.console.figures import Share, seconds_left, shares
from fairlane_aggregator.console.history import LaneSample, Sample
from fairlane_aggregator.order import Order
from fairlane_k8s.manifests.render import load_site, render
from tests.harness import ROOT
from tests.harness.prometheus import MONITORING, program

CASES = ROOT / "tests/data/alert_cases.yaml"
RULES = yaml.safe_load((MONITORING / "alerts.yaml").read_text())


def test_promtool_sees_each_alert_fire_and_stay_quiet(locate, tmp_path):
    promtool = locate(lambda: program("promtool"))
    subprocess.run([promtool, "test", "rules", CASES], check=True)
    checks = [
        one
        for test in yaml.safe_load(CASES.read_text())["tests"]
        for one in test["alert_rule_test"]
    ]
    alerts = [rule["alert"] for rule in RULES["groups"][0]["rules"]]
    tested = {(one["alertname"], "exp_alerts" in one) for one in checks}
    assert tested == {(alert, fires) for alert in alerts for fires in (True, False)}

    composed = (ROOT / "monitoring/prometheus.yaml").read_text()
    (path := tmp_path / "config.yaml").write_text(
        composed.replace("/etc/fairlane", str(MONITORING))
    )
    subprocess.run([promtool, "check", "config", path], check=True)


def test_compose_and_kubernetes_get_the_same_dashboard_and_rules():
    kept = (MONITORING / "dashboards/fairlane.json").read_text()
    built = subprocess.check_output(
        [sys.executable, "-m", "monitoring.dashboard"], cwd=ROOT, text=True
    )
    assert kept == built, "run `make manifests`"
    text = render(load_site(ROOT / "k8s/fairlane.toml"), "hpa", monitored=True)
    made = {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(text)}
    assert made["ConfigMap", "fairlane-dashboard"]["data"] == {"fairlane.json": kept}
    assert made["PrometheusRule", "fairlane-monitoring"]["spec"] == RULES


def test_a_share_is_due_only_among_lanes_that_have_work():
    def sample(at):
        lanes = {
            "a": LaneSample(worked_seconds=0.7 * at, weight=3),
            "b": LaneSample(worked_seconds=0.3 * at, weight=1),
            "idle": LaneSample(worked_seconds=500),
        }
        return Sample(at=at, lanes=lanes, finished={})

    found = shares([sample(at) for at in range(0, 30, 5)], "a", ["a", "b", "idle"])
    assert found[0] == Share(0, 0)
    assert (found[-1].had, found[-1].due) == pytest.approx((0.7, 0.75))


@pytest.mark.parametrize(
    ("history", "left"),
    [
        ({945: 450, 990: 900}, 100),
        # It was paused until 990.
        ({945: 900, 970: 900, 990: 900}, 100),
        ({945: 1000, 990: 1000}, None),
        ({}, 1000),
    ],
)
def test_time_left_follows_the_recent_pace(history, left):
    order = Order(1, "a", total=2000, succeeded=1000, received_at=0.001)
    samples = [Sample(at=at, lanes={}, finished={1: count}) for at, count in history.items()]
    assert seconds_left(order, samples, 1000) == (left and pytest.approx(left, rel=0.001))
