"""Finds and removes what no run uses."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from horl_hpc.config.names import STAGES
from horl_hpc.errors import HorlError
from horl_hpc.pipeline.states import Observer
from horl_hpc.storage.runs import Run, all_runs, all_sweeps
from horl_hpc.storage.stage_folder import JOB_LOGS, StageFolder


def unused(out: Path, forgotten: Sequence[Run]) -> list[Path]:
    """The records of the forgotten runs, and all stages, job logs and code that no other run uses."""
    observer, names = Observer(), {run.name for run in forgotten}
    kept_runs = [run for run in all_runs(out) if run.name not in names]
    used = {folder for run in kept_runs for folder in run.folders.values()}
    for run in forgotten:
        if any(observer.of(folder).live for folder in run.folders.values() if folder not in used):
            raise HorlError(f"{run.name} is still on its way. Stop it first, with `horl cancel {run.name}`.")
    stages = [
        StageFolder(out, stage, path.name.removeprefix(f"{stage}-"))
        for stage in STAGES
        for path in sorted((out / "stages").glob(f"{stage}-*"))
    ]
    kept = [observer.of(folder) for folder in stages if folder in used or observer.of(folder).live]
    snapshots = {
        record["snapshot"] for record in [*(run.code for run in kept_runs), *(s.claim["code"] for s in kept if s.claim)]
    }
    jobs = {job.partition("_")[0] for status in kept for job in status.claim.get("jobs", ())}
    dropped = [observer.of(folder) for folder in stages if folder not in {status.folder for status in kept}]
    dropped_jobs = {job.partition("_")[0] for status in dropped for job in status.claim.get("jobs", ())} - jobs
    return [
        *(run.path for run in forgotten),
        *(sweep.path for sweep in all_sweeps(out).values() if {run.name for run in sweep.runs()} <= names),
        *(status.folder.path for status in dropped),
        *(path for path in sorted((out / "code").glob("*")) if path.name not in snapshots),
        *(file for job in sorted(dropped_jobs) for file in sorted((out / JOB_LOGS).glob(f"{job}_*"))),
    ]


def size_of(path: Path) -> int:
    return sum(file.lstat().st_size for file in [path, *path.rglob("*")] if not file.is_dir())


def remove(path: Path) -> None:
    if path.is_dir():
        # Renamed first, so that what is half removed never passes for whole.
        shutil.rmtree(path.rename(path.with_name(f"{path.name}.removed")))
    else:
        path.unlink()
