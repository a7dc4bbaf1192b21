"""What every process of a stage runs, here or in a job."""

import logging
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from horl_hpc.config.names import GPU_STAGES, TRAINING_STAGES, Stage
from horl_hpc.config.site import Device
from horl_hpc.distributed.placement import Placement
from horl_hpc.distributed.world import World, join_world
from horl_hpc.errors import HorlError
from horl_hpc.pipeline.experiments import build_experiment
from horl_hpc.pipeline.registry import stage_module
from horl_hpc.pipeline.sync import try_sync
from horl_hpc.pipeline.work import Work
from horl_hpc.progress import log, start_logging
from horl_hpc.storage.runs import Run
from horl_hpc.storage.stage_folder import StageFolder


@dataclass(frozen=True)
class Job:
    """Holds the settings as submitted, so that later edits cannot reach it."""

    run: Run
    stage: Stage
    device: Device
    on_slurm: bool = False

    def __call__(self, place: Placement) -> None:
        """Exits with the error's code if the stage fails, after recording why."""
        folder = self.run.folders[self.stage]
        start_logging(quiet=place.rank > 0)
        try:
            with _log_file(folder, wanted=not self.on_slurm):
                self._work(folder, place)
        except Exception as error:
            if not folder.done:  # else another element of the array has finished it meanwhile
                code = _record_failure(folder, error)
                if self.on_slurm:
                    print(error if isinstance(error, HorlError) else traceback.format_exc(), file=sys.stderr)
                sys.exit(code)
        if self.on_slurm and self.stage == self.run.until and folder.done and place.rank == 0:
            try_sync(self.run.out)

    def _work(self, folder: StageFolder, place: Placement) -> None:
        if folder.done:
            return
        stages = list(self.run.keys)
        inputs = {stage: self.run.folders[stage] for stage in stages[: stages.index(self.stage)]}
        for earlier in inputs.values():
            earlier.verify()  # SLURM starts a job whose failed parent it has forgotten
        experiment = build_experiment(self.run.config)
        device = self.device if self.stage in GPU_STAGES else "cpu"
        with join_world(place, device, experiment.precision, together=self.stage in TRAINING_STAGES) as world:
            if place.rank == 0:
                folder.write("started", _circumstances(place, world))
                log.info("%s: %s", self.stage, _describe(place, world))
            stage_module(self.stage).run(Work(experiment, folder, inputs, place, world))


def _circumstances(place: Placement, world: World) -> dict[str, Any]:
    return {
        "time": time.time(),
        "host": socket.gethostname(),
        "ranks": place.ranks,
        "device": world.device.type,
        "bf16": world.bf16,
    }


def _describe(place: Placement, world: World) -> str:
    element = f"element {place.element + 1} of {place.elements}, " if place.elements > 1 else ""
    ranks = f"{place.ranks} ranks " if place.ranks > 1 else ""
    return f"{element}{ranks}on {world.device.type}{' in bf16' if world.bf16 else ''}"


def _record_failure(folder: StageFolder, error: Exception) -> int:
    """The first error stands: other ranks then fail only because they have lost their partner."""
    code = error.exit_code if isinstance(error, HorlError) else 1
    message = str(error) if isinstance(error, HorlError) else "".join(traceback.format_exception_only(error))
    with folder.lock("failure"):
        if folder.read("failure") is None:
            folder.write("failure", {"message": message.strip(), "exit_code": code, "time": time.time()})
    return code


@contextmanager
def _log_file(folder: StageFolder, *, wanted: bool) -> Iterator[None]:
    """SLURM keeps a job's output itself."""
    if not wanted:
        yield
        return
    folder.logs.mkdir(exist_ok=True)
    handler = logging.FileHandler(folder.logs / "local_log.out", encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(handler)
    try:
        yield
    except Exception as error:
        text = str(error) if isinstance(error, HorlError) else traceback.format_exc()
        handler.handle(logging.makeLogRecord({"msg": text}))
        raise
    finally:
        log.removeHandler(handler)
        handler.close()
