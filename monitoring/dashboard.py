"""Prints the Grafana dashboard. `make manifests` keeps it beside the alerts, in the package."""

from grafana_foundation_sdk.builders import dashboard, prometheus, table, tempo, timeseries
from grafana_foundation_sdk.builders.common import VizLegendOptions
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DynamicConfigValue,
    VariableRefresh,
)
from grafana_foundation_sdk.models.tempo import SearchTableType

METRICS = DataSourceRef("prometheus", "${metrics}")
TRACES = DataSourceRef("tempo", "${traces}")
# In Compose no series has a namespace, and `.*` matches that too.
SITE = 'namespace=~"$namespace"'
TASKS = f'{SITE},task=~"$task"'
LANE = "{{task}}.{{tier}}"


def rate(counter: str, by: str = "task, tier", only: str = TASKS) -> str:
    return f"sum by ({by}) (rate(fairlane_{counter}{{{only}}}[$__rate_interval]))"


def gauge(name: str, by: str = "task, tier", only: str = TASKS) -> str:
    return f"max by ({by}) (fairlane_{name}{{{only}}})"


def chart(title: str, unit: str, queries: dict[str, str]) -> timeseries.Panel:
    panel = timeseries.Panel().title(title).datasource(METRICS).unit(unit).min(0).span(8).height(8)
    panel.legend(VizLegendOptions().show_legend(True))
    for name, (legend, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().ref_id(name).expr(query).legend_format(legend))
    return panel


def spread(title: str, histogram: str) -> timeseries.Panel:
    buckets = rate(f"{histogram}_bucket", "task, tier, le")
    parts = {"median": 0.5, "95%": 0.95}
    queries = {
        f"{LANE} {name}": f"histogram_quantile({at}, {buckets})" for name, at in parts.items()
    }
    return chart(title, "s", queries)


def shares() -> timeseries.Panel:
    in_all = rate("worked_seconds_total", only=SITE)
    due = f"{gauge('weight', only=SITE)} and {gauge('oldest_wait_seconds', only=SITE)} > 0"
    queries = {
        LANE: f"{rate('worked_seconds_total')} / scalar(sum({in_all}))",
        f"{LANE} due": f"({due} and {gauge('weight')}) / scalar(sum({due}))",
    }
    dashed = DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [6, 4]})
    panel = chart("Share of time against weight", "percentunit", queries)
    panel.description("Weights divide the time of one pool, among its lanes that have work.")
    return panel.override_by_query("B", [dashed])


def traces(title: str, query: str) -> table.Panel:
    search = tempo.Dataquery().ref_id("A").query_type("traceql").query(query).limit(20)
    panel = table.Panel().title(title).datasource(TRACES).span(8).height(10)
    return panel.with_target(search.table_type(SearchTableType.TRACES))


def choice(label: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(label).datasource(METRICS)
    variable.query(f"label_values(fairlane_weight, {label})").include_all(True).all_value(".*")
    return variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)


def rows() -> dict[str, list[timeseries.Panel] | list[table.Panel]]:
    failed = rate("attempts_total", "task", f'{TASKS},outcome="failed"')
    tried = rate("attempts_total", "task", f'{TASKS},outcome!="deferred"')
    of_task = 'span.fairlane.task =~ "$task"'
    return {
        "Work": [
            chart(
                "Items finished",
                "ops",
                {f"{LANE} {{{{state}}}}": rate("items_total", "task, tier, state")},
            ),
            chart("Backlog", "short", {LANE: gauge("backlog_items")}),
            shares(),
            chart("Oldest order that is not paused", "s", {LANE: gauge("oldest_wait_seconds")}),
            spread("An order's wait to start", "order_wait_seconds"),
            spread("An item's run time", "item_seconds"),
        ],
        "Failures": [
            chart("Attempts that fail", "percentunit", {"{{task}}": f"{failed} / {tried}"}),
            chart("Batches, by cause", "ops", {"{{cause}}": rate("batches_total", "cause")}),
            chart("Paused", "bool_yes_no", {"{{task}}": gauge("paused", "task")}),
        ],
        "Fleet": [
            chart(
                "Workers",
                "short",
                {
                    "{{pool}} needed": gauge("workers_needed", "pool", SITE),
                    "{{pool}} busy": gauge("workers_busy", "pool", SITE),
                },
            ),
            chart(
                "Slots",
                "short",
                {
                    "all": f"sum(fairlane_slots{{{SITE}}})",
                    "busy": f"sum(fairlane_slots_busy{{{SITE}}})",
                },
            ),
            chart(
                "Since a scheduler was heard",
                "s",
                {"silence": f"min(fairlane_scheduler_silence_seconds{{{SITE}}})"},
            ),
        ],
        "Traces": [
            traces("Orders", f"{{ {of_task} }}"),
            traces("With failures", '{ span.fairlane.order.id != "" && status = error }'),
            traces("Of the order named above", '{ span.fairlane.order.id = "$order" }'),
        ],
    }


def build() -> str:
    board = dashboard.Dashboard("Fairlane").uid("fairlane").tags(["fairlane"])
    board.time("now-30m", "now").refresh("10s").tooltip(DashboardCursorSync.CROSSHAIR)
    board.with_variable(dashboard.DatasourceVariable("metrics").type("prometheus"))
    board.with_variable(dashboard.DatasourceVariable("traces").type("tempo"))
    board.with_variable(choice("namespace")).with_variable(choice("task"))
    board.with_variable(dashboard.TextBoxVariable("order").default_value(""))
    for title, panels in rows().items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    print(build(), end="")
