"""Moves a run one step toward its end, from its record and from what is seen of it.

A call either changes the record or acts, and acts only on what has been recorded. So a scheduler
that dies anywhere, or a second one that works beside it, arrives at the same names and the same
deeds. Nothing waits for a claim to be bound: under WaitForFirstConsumer, only a Job binds it.
"""

from dataclasses import dataclass

from fairlane_pipelines.policy import progress
from fairlane_pipelines.policy.run import Refusal, Run
from fairlane_pipelines.policy.sight import Running, Sight, Succeeded, is_live
from fairlane_pipelines.policy.steps import due_jobs, is_on_one_node, running_steps, steps_to_start
from fairlane_pipelines.runner import CannotCreateError, Runner

# A live run's volume is safe from the sweep for this long after its scheduler has gone.
LIVE_SECONDS = 7 * 86_400
# A pod on a node that has died can take for ever to go. The cluster finishes the removal alone.
REMOVAL_SECONDS = 60


@dataclass(frozen=True)
class Move:
    run: Run
    made: tuple[str, ...] = ()
    is_over: bool = False


def reconcile(run: Run, sight: Sight, runner: Runner, now: float) -> Move:
    if run.closing_since is not None:
        return Move(run, is_over=_close(run, sight, runner, now - run.closing_since))
    if progress.has_lost_volume(run, sight):
        runner.remove(run.volume, sight)
        return Move(progress.start_over(run, now))
    if (noted := progress.note_progress(run, sight, now)) != run:
        return Move(noted)
    volume = sight.volume
    is_due = volume and volume.keep_until < now + LIVE_SECONDS / 2
    if volume and is_due and not runner.keep(run.volume, volume, now + LIVE_SECONDS):
        return Move(run)
    for step, job in due_jobs(run, sight).items():
        if job == Succeeded(None) or (run.failure and is_live(job) and job != Running()):
            runner.stop(run.volume, run.job_name(step))
    return Move(run) if run.failure else _create(run, sight, runner, now)


def _create(run: Run, sight: Sight, runner: Runner, now: float) -> Move:
    made = []
    try:
        if sight.volume is None:
            runner.make_volume(run, now + LIVE_SECONDS)
            made.append("its volume")
        for step in steps_to_start(run, sight):
            runner.start(run, step, running_steps(run, sight) if is_on_one_node(run) else [])
            made.append(step)
    except CannotCreateError as error:
        if error.final:
            return Move(progress.fail(run, "StageRefused", str(error)), tuple(made))
        refusal = run.refusal or Refusal(reason=str(error), since=now)
        return Move(run.changed(refusal=refusal), tuple(made))
    return Move(run.changed(refusal=None), tuple(made))


def _close(run: Run, sight: Sight, runner: Runner, waited: float) -> bool:
    """Return whether it is over."""
    if (keep_until := run.keep_until) is None:
        runner.remove(run.volume, sight)
        return sight.is_empty or waited > REMOVAL_SECONDS
    # Jobs that have ended stay with the volume, for their logs.
    for name, job in sight.jobs.items():
        if is_live(job):
            runner.stop(run.volume, name)
    return sight.volume is None or runner.keep(run.volume, sight.volume, keep_until)
