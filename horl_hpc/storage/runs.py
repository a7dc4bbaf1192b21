"""Run records: an experiment's settings, and the key of each of its stages."""

import glob
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from horl_hpc.config.names import Stage
from horl_hpc.errors import InputError, suggest
from horl_hpc.storage.files import atomic, read_record, write_record
from horl_hpc.storage.stage_folder import StageFolder

RECORD = "run.json"


@dataclass(frozen=True)
class Run:
    out: Path
    name: str
    config: dict[str, Any]  # resolved
    keys: dict[Stage, str]  # in running order
    until: Stage  # the last stage asked for
    code: dict[str, str]  # version, snapshot and, if known, commit
    submitted: float  # most recently, in seconds since 1970

    @property
    def path(self) -> Path:
        return self.out / self.name

    @property
    def folders(self) -> dict[Stage, StageFolder]:
        return {stage: StageFolder(self.out, stage, key) for stage, key in self.keys.items()}

    @property
    def wanted(self) -> list[StageFolder]:
        return list(self.folders.values())[: list(self.keys).index(self.until) + 1]

    def save(self) -> None:
        with atomic(self.path / "config.yaml") as temporary:
            temporary.write_text(yaml.safe_dump(self.config, sort_keys=False))
        write_record(self.path / RECORD, {k: v for k, v in asdict(self).items() if k not in ("out", "name")})


def all_runs(out: Path, pattern: str = "*") -> list[Run]:
    """In the order in which they were last submitted."""
    files = out.glob(f"{pattern}/{RECORD}")
    runs = [Run(out, file.parent.name, **record) for file in files if (record := read_record(file))]
    return sorted(runs, key=lambda run: run.submitted)


def find_run(out: Path, name: str) -> Run:
    runs = {run.name: run for run in all_runs(out)}
    if not runs:
        raise InputError(f"{out}: holds no runs. Start one with `horl run`, or give their folder as --out.")
    if name == "last":
        return list(runs.values())[-1]
    if name not in runs:
        raise InputError(f"{out}: has no run {name!r}. {suggest(name, runs)}")
    return runs[name]


def run_for(out: Path, config: dict[str, Any], keys: dict[Stage, str], until: Stage, code: dict[str, str]) -> Run:
    """The experiment's run with these keys, or else its next one. Nothing is saved."""
    experiment = config["name"]
    earlier = [run for run in all_runs(out, f"{glob.escape(experiment)}-*") if run.config["name"] == experiment]
    for run in earlier:
        if run.keys == keys:
            return replace(run, until=until, submitted=time.time())
    number = len(earlier) + 1
    while (out / f"{experiment}-{number}").exists():
        number += 1
    return Run(out, f"{experiment}-{number}", config, keys, until, code, time.time())
