"""Runs or submits the stages of a run that are missing."""

import shutil
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from horl_hpc.cluster import queue
from horl_hpc.cluster.local import rank_count, run_here
from horl_hpc.cluster.slurm import Submission
from horl_hpc.config.experiment import Experiment
from horl_hpc.config.names import STAGES, Stage
from horl_hpc.config.site import Site
from horl_hpc.errors import HorlError, InputError
from horl_hpc.pipeline import code
from horl_hpc.pipeline.keys import stage_keys
from horl_hpc.pipeline.registry import stage_module
from horl_hpc.pipeline.states import Observer
from horl_hpc.pipeline.worker import Job
from horl_hpc.progress import log
from horl_hpc.storage.fingerprints import Fingerprints
from horl_hpc.storage.runs import Run, run_for
from horl_hpc.storage.stage_folder import StageFolder


class Launch:
    def __init__(self, experiment: Experiment, site: Site, out: Path, until: Stage) -> None:
        self.experiment, self.site, self.out = experiment, site, out
        self._fingerprints = Fingerprints(out)
        self._keys = stage_keys(experiment, out, self._fingerprints)
        self._until = [stage for stage in self._keys if STAGES.index(stage) <= STAGES.index(until)][-1]
        self.run = self._find_run()
        for folder in self.run.wanted:
            if folder.done:
                folder.verify()

    @property
    def missing(self) -> list[StageFolder]:
        return [folder for folder in self.run.wanted if not folder.done]

    def submission(self, folder: StageFolder) -> Submission:
        return Submission(folder.stage, self.site, folder.logs, code.snapshot_folder(self.out))

    def stage_in(self, stage: Stage, inputs: Path) -> None:
        """Check and fetch what the stage needs from outside."""
        if prepare_inputs := getattr(stage_module(stage), "stage_in", None):
            prepare_inputs(self.experiment, inputs)

    def run_here(self) -> None:
        """Returns when the stages are done, or one has failed. Waits for any that another process has taken."""
        for folder in self.missing:
            rank_count(self.site.resources(folder.stage), self.site.device)
        locks = {folder: folder.lock("local") for folder in self.missing}
        with ExitStack() as held:
            with self._submission_lock():
                self._refuse_live(locks, on_slurm=True)
                ours = [folder for folder, lock in locks.items() if _try(lock, held) and not folder.done]
                self._begin(ours)
                for folder in ours:
                    self._claim(folder, None)
            for folder, lock in locks.items():
                if not lock.is_locked:
                    log.info("%s: waiting for the other process that is computing it", folder.stage)
                    held.enter_context(lock)
                    if not folder.done:
                        self.stage_in(folder.stage, folder.inputs)
                        self._claim(folder, None)
                if not self._run_stage(folder):
                    return
                lock.release()

    def submit(self) -> None:
        """Queue the whole graph, or none of it."""
        if self.missing and not shutil.which("sbatch"):
            raise InputError("The site profile asks for SLURM, but there is no sbatch here. Use --site local.")
        with self._submission_lock():
            self._refuse_live(self.missing, on_slurm=False)
            observer = Observer()
            statuses = [status for folder in self.run.wanted if (status := observer.of(folder)).state != "done"]
            # Jobs that are on their way stay. From the first that is not, all are replaced.
            healthy = [status.state in ("queued", "running") for status in statuses]
            kept = [*healthy, False].index(False)
            parent, redone = statuses[kept - 1].job if kept else None, statuses[kept:]
            self._begin([status.folder for status in redone])
            queue.cancel([status.job for status in redone if status.job and status.state == "queued"])
            submitted: dict[StageFolder, str] = {}
            try:
                for status in redone:
                    folder = status.folder
                    after = [f"afterok:{parent}"] * bool(parent) + [f"afterany:{status.job}"] * status.alive
                    _clear_records(folder)
                    parent = submitted[folder] = self.submission(folder).submit(self._job(folder), after)
                    self._write_claim(folder, parent)
            except BaseException:
                queue.cancel(list(submitted.values()))
                raise

    def _find_run(self) -> Run:
        config = self.experiment.model_dump(mode="json")
        return run_for(self.out, config, self._keys, self._until, code.describe())

    def _submission_lock(self) -> FileLock:
        return FileLock(self.out / ".submission.lock")

    def _refuse_live(self, folders: Iterable[StageFolder], *, on_slurm: bool) -> None:
        observer = Observer()
        for folder in folders:
            claim = folder.read("job")
            if claim and bool(claim["id"]) == on_slurm and observer.of(folder).alive:
                who = f"SLURM job {claim['id']}" if on_slurm else "a local `horl run`"
                raise HorlError(f"{folder.path}: {who} is computing this stage. Wait for it, or stop it.")

    def _begin(self, folders: list[StageFolder]) -> None:
        """Find all bad input before the run is recorded or anything starts."""
        for folder in folders:
            try:
                self.stage_in(folder.stage, folder.inputs)
            except BaseException:
                for unused in (other for other in folders if other.read("job") is None):
                    shutil.rmtree(unused.inputs, ignore_errors=True)
                raise
        self._fingerprints.save()
        code.save_snapshot(self.out)
        self.run = self._find_run()  # again, now that no other process can take the name
        self.run.save()

    def _job(self, folder: StageFolder) -> Job:
        run = replace(self.run, config=self.experiment.model_dump(mode="json"))
        return Job(run, folder.stage, self.site.device, on_slurm=self.site.scheduler == "slurm")

    def _claim(self, folder: StageFolder, job: str | None) -> None:
        _clear_records(folder)
        self._write_claim(folder, job)

    def _write_claim(self, folder: StageFolder, job: str | None) -> None:
        folder.write("job", {"id": job, "run": self.run.name, "code": code.describe(), "time": time.time()})

    def _run_stage(self, folder: StageFolder) -> bool:
        started, resources = time.monotonic(), self.site.resources(folder.stage)
        try:
            with suppress(SystemExit, HorlError):  # its folder tells how it ended
                run_here(self._job(folder), resources, self.site.device, code.snapshot_folder(self.out))
        except KeyboardInterrupt:
            folder.write("cancelled", {})
            raise
        if folder.done:
            log.info("%s: done in %.0f s", folder.stage, time.monotonic() - started)
        return folder.done


def _try(lock: FileLock, held: ExitStack) -> bool:
    with suppress(Timeout):
        held.enter_context(lock.acquire(blocking=False))
    return lock.is_locked


def _clear_records(folder: StageFolder) -> None:
    for record in ("started", "failure", "cancelled"):
        folder.erase(record)
