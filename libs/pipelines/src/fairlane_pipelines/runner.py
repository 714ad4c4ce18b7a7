"""The one interface to where stages run. Its calls block, and may raise UnavailableError."""

import os
from collections.abc import Sequence
from typing import Protocol

from fairlane_contracts.config import Config
from fairlane_contracts.errors import FairlaneError
from fairlane_contracts.settings import Settings
from fairlane_pipelines.policy.run import Run
from fairlane_pipelines.policy.sight import Sight, Volume


class CannotCreateError(FairlaneError):
    def __init__(self, reason: str, *, final: bool) -> None:
        super().__init__(reason)
        self.final = final


class Runner(Protocol):
    """Every call may be repeated, by this scheduler or another, to no further effect."""

    look_seconds: float

    def look(self, volumes: Sequence[str]) -> dict[str, Sight]:
        """What there is of these volumes, by name. Those kept for a retry may be many more."""

    def make_volume(self, run: Run, keep_until: float) -> None:
        """May raise CannotCreateError."""

    def keep(self, name: str, volume: Volume, until: float) -> bool:
        """Return False if the volume has changed since it was seen."""

    def start(self, run: Run, step: str, beside: Sequence[str]) -> None:
        """`beside` are the steps whose node it must share. May raise CannotCreateError."""

    def stop(self, volume: str, job: str, /) -> None:
        """Remove a Job, whether it has ended or not."""

    def remove(self, volume: str, sight: Sight) -> None:
        """Begin to remove a volume and its Jobs."""

    def close(self) -> None: ...


def open_runner(settings: Settings, config: Config) -> Runner:
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    if settings.runner == "kubernetes" or (in_pod and settings.runner is None):
        from fairlane_pipelines.cluster.runner import ClusterRunner

        given = {"namespace": settings.namespace, "image": settings.image}
        overrides = {key: value for key, value in given.items() if value}
        return ClusterRunner(config.kubernetes.model_copy(update=overrides))
    from fairlane_pipelines.local.runner import LocalRunner

    return LocalRunner(settings)
