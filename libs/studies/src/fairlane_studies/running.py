"""Runs a design's trials as one order a model: on the fleet, or on services started for them."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fairlane import Client, ItemError, Order, OrderState, UnavailableError
from fairlane_contracts.config import Config, WorkerConfig
from fairlane_contracts.errors import FairlaneError, InputError, one_line
from fairlane_contracts.records import OnFailure
from fairlane_contracts.tasks import TaskConfig
from fairlane_runtime.store import Store
from fairlane_runtime.supervisor import default_slots, private_settings, supervise
from fairlane_studies.design import Design, Fold
from fairlane_studies.model_choice import Model, Setting
from fairlane_studies.trial import SEGMENT_BYTES, Trial, TrialResult, as_parquet

LOOK_SECONDS = 0.25
# Slots already use every core. Threads within each would only fight over them.
THREAD_VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]


@dataclass(frozen=True)
class RunOptions:
    # Holds the store of a local study, and the ids of a fleet's unfinished orders.
    state_folder: Path
    on_failure: OnFailure
    reuse: bool
    tenant: str
    slots: int | None
    # Task settings, for a local study.
    overrides: dict[str, object]
    on_progress: Callable[[int, int], None]


@dataclass(frozen=True)
class Outcome:
    """A trial that was skipped has neither a result nor an error."""

    fold: Fold
    setting: Setting
    result: TrialResult | None
    error: ItemError | None


@dataclass(frozen=True)
class _System:
    client: Client
    store: Store
    tasks: dict[str, str]
    tend: Callable[[], None] = lambda: None


def run_trials(design: Design, options: RunOptions) -> Iterator[Outcome]:
    models = list({setting.model.label: setting.model for setting in design.settings}.values())
    connect = _fleet if design.system.broker else _local
    with connect(design, models, options) as system:
        locations = {
            segment: _upload(segment, design, system.store)
            for segment in dict.fromkeys(fold.segment for fold in design.folds)
        }
        orders: list[Order] = []
        with _cancelled_unless_finished(orders, system, options) as record:
            for model in models:
                items = (
                    Trial(
                        data=locations[fold.segment],
                        cutoff=fold.cutoff,
                        until=fold.until,
                        params=dict(setting.params),
                        reuse=options.reuse,
                    )
                    for fold, setting in _trials_of(model, design)
                )
                task = system.tasks[model.label]
                order = system.client.submit(
                    task, items, tenant=options.tenant, on_failure=options.on_failure
                )
                orders.append(order)
                record()
            _wait(orders, system, options)
        for model, order in zip(models, orders, strict=True):
            for (fold, setting), item in zip(
                _trials_of(model, design), order.results(), strict=True
            ):
                result = TrialResult.model_validate(item.value) if item.value else None
                yield Outcome(fold, setting, result, item.error)


def _trials_of(model: Model, design: Design) -> Iterator[tuple[Fold, Setting]]:
    settings = [setting for setting in design.settings if setting.model.label == model.label]
    # Settings innermost, so that a bad one fails among the first trials.
    return ((fold, setting) for fold in design.folds for setting in settings)


def _upload(segment: str, design: Design, store: Store) -> str:
    parquet = as_parquet(design.dataset.segments[segment])
    if len(parquet) > SEGMENT_BYTES:
        raise InputError(f"the segment {segment!r} is over {SEGMENT_BYTES:,} bytes as Parquet")
    return store.put(parquet)


def _wait(orders: list[Order], system: _System, options: RunOptions) -> None:
    stopping = False
    while True:
        system.tend()
        try:
            statuses = [order.status() for order in orders]
        except UnavailableError:
            time.sleep(LOOK_SECONDS)
            continue
        done = sum(status.succeeded + status.failed for status in statuses)
        options.on_progress(done, sum(status.total for status in statuses))
        if rejected := [one for one in statuses if one.state == OrderState.REJECTED]:
            raise InputError(f"the fleet rejected the study: {rejected[0].reason}")
        live = [order for order, one in zip(orders, statuses, strict=True) if not one.state.ended]
        if not live:
            return
        if not stopping and any(status.error for status in statuses):
            stopping = True
            for order in live:
                order.cancel()
        with suppress(TimeoutError):
            live[0].wait(LOOK_SECONDS)


@contextmanager
def _cancelled_unless_finished(
    orders: list[Order], system: _System, options: RunOptions
) -> Iterator[Callable[[], None]]:
    """A fleet would go on with an abandoned study, and race the next run for its trials."""
    listed = options.state_folder / "unfinished-orders"

    def cancel_listed() -> None:
        for order_id in listed.read_text().split() if listed.exists() else []:
            system.client.order(order_id).cancel()
        listed.unlink(missing_ok=True)

    def record() -> None:
        listed.write_text(" ".join(order.id for order in orders))

    cancel_listed()
    try:
        yield record
    except BaseException:
        with suppress(FairlaneError):
            cancel_listed()
        raise
    listed.unlink()


@contextmanager
def _fleet(design: Design, models: list[Model], options: RunOptions) -> Iterator[_System]:
    if options.overrides or options.slots:
        raise InputError(
            "on a fleet, slots, timeouts and memory limits are set in its configuration"
        )
    with Client() as client:
        known = {lane.task for lane in client.lanes()}
        for model in models:
            if model.fleet_name not in known:
                raise InputError(
                    f"the fleet has no model {model.label!r}; name it in the fleet's configuration"
                    f" under [models.{model.fleet_name or 'NAME'}]"
                )
        tasks = {model.label: str(model.fleet_name) for model in models}
        yield _System(client, Store(design.system.store_url), tasks)


@contextmanager
def _local(design: Design, models: list[Model], options: RunOptions) -> Iterator[_System]:
    if getattr(sys.modules["__main__"].__spec__, "name", "").startswith("fairlane_worker."):
        raise InputError(
            'importing a model ran a study; put that under `if __name__ == "__main__":`'
        )
    tasks = {model.label: f"model{number}" for number, model in enumerate(models)}
    config = Config(
        tasks={tasks[model.label]: _with(model.task, options.overrides) for model in models},
        worker=WorkerConfig(grace_seconds=0, lease_seconds=15),
    )
    folders = [*dict.fromkeys(str(model.folder) for model in models), os.environ.get("PYTHONPATH")]
    variables = {name: "1" for name in THREAD_VARIABLES if name not in os.environ}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    store = str(options.state_folder.absolute())
    with (
        private_settings(models[0].folder / "fairlane.toml", store) as settings,
        supervise(settings, config, 1, options.slots or default_slots(), variables) as supervisor,
        Client(**settings.for_client()) as client,
    ):
        supervisor.wait_until_ready()
        yield _System(client, Store(store), tasks, supervisor.tend)


def _with(task: TaskConfig, overrides: dict[str, object]) -> TaskConfig:
    try:
        return TaskConfig.model_validate(task.model_dump() | overrides)
    except ValueError as error:
        raise InputError(one_line(error)) from None
