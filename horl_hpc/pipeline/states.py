"""The state of each stage, from its folder and at most one question to the scheduler."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from filelock import Timeout

from horl_hpc.cluster.queue import ENDED, job_states
from horl_hpc.storage.runs import Run
from horl_hpc.storage.stage_folder import StageFolder

State = Literal["waiting", "queued", "running", "done", "failed", "cancelled"]


@dataclass(frozen=True)
class Status:
    folder: StageFolder
    state: State
    job: str | None = None  # SLURM's id
    alive: bool = False  # a process or a queued job stands for it; an array lives on after an element fails
    error: str | None = None
    exit_code: int = 1


class Observer:
    """One look at things. Take a new one to look again."""

    def __init__(self) -> None:
        self._asked = time.time()

    @cached_property
    def _queue(self) -> dict[str, set[str]]:
        return job_states()

    def of_run(self, run: Run) -> list[Status]:
        return [self.of(folder) for folder in run.folders.values()]

    def of(self, folder: StageFolder) -> Status:
        claim = folder.read("job")
        job = claim["id"] if claim else None
        if folder.done or claim is None:
            return Status(folder, "done" if folder.done else "waiting", job)
        if job and claim["time"] > self._asked:
            return Status(folder, "queued", job, alive=True)  # newer than our copy of the queue
        states = self._queue.get(job, set()) if job else set()
        alive = bool(states - ENDED) if job else _is_held(folder)
        # Read after the scheduler's answer, as a job may have ended since.
        failure, started = folder.read("failure"), folder.read("started")
        if folder.done:
            return Status(folder, "done", job)
        if failure:
            return Status(folder, "failed", job, alive, failure["message"], failure["exit_code"])
        if alive:
            running = bool(states & {"RUNNING", "COMPLETING"}) if job else started
            return Status(folder, "running" if running else "queued", job, alive)
        causes = states - {"COMPLETED", "CANCELLED"}
        if not causes and (not started or "CANCELLED" in states or folder.read("cancelled") is not None):
            return Status(folder, "cancelled", job)
        how = f"as {', '.join(sorted(causes))}" if causes else "without a result, perhaps killed"
        return Status(folder, "failed", job, error=f"It ended {how}.")


def _is_held(folder: StageFolder) -> bool:
    try:
        with folder.lock("local").acquire(blocking=False):
            return False
    except Timeout:
        return True
