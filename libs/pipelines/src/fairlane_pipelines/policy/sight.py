"""What a runner sees of a volume, and of the Jobs on it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Waiting:
    reason: str
    since: float


@dataclass(frozen=True)
class Running:
    pass


@dataclass(frozen=True)
class Succeeded:
    # What it wrote to FAIRLANE_RESULT. None if that went with its pod.
    result: str | None


@dataclass(frozen=True)
class Failed:
    cause: str
    attempts: int
    log: str = ""
    # The cluster has not given up on it, so it must be stopped.
    goes_on: bool = False


JobState = Waiting | Running | Succeeded | Failed


def is_live(job: JobState | None) -> bool:
    return job.goes_on if isinstance(job, Failed) else isinstance(job, Waiting | Running)


@dataclass(frozen=True)
class Volume:
    # The sweep may remove it after this.
    keep_until: float
    version: str = ""
    is_leaving: bool = False


@dataclass
class Sight:
    volume: Volume | None = None
    jobs: dict[str, JobState] = field(default_factory=dict)
    # They outlast their Jobs, and hold the volume.
    pods: int = 0

    @property
    def is_empty(self) -> bool:
        return not (self.volume or self.jobs or self.pods)
