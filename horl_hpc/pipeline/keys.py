"""Which stages an experiment has, and the key that each one's result is stored under."""

from functools import cache
from pathlib import Path
from typing import Any

from horl_hpc.config.experiment import DataSettings, Experiment, Trainable
from horl_hpc.config.names import GPU_STAGES, SECTIONS, STAGES, Stage, Task
from horl_hpc.errors import InputError
from horl_hpc.models.detector.start_weights import local_file
from horl_hpc.pipeline.code import code_digest
from horl_hpc.pipeline.experiments import reused_stages
from horl_hpc.pipeline.frame_model_inputs import outside_inputs
from horl_hpc.pipeline.registry import CHOICES, chosen_module, stage_module
from horl_hpc.progress import log
from horl_hpc.storage.fingerprints import Fingerprints, digest


class KeyMaker:
    """Looks at a data set once, however many experiments use it."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self.fingerprints = Fingerprints(out)
        self._surveyed = cache(self._survey)

    def keys(self, experiment: Experiment) -> dict[Stage, str]:
        """In running order. Each key covers the one before it, and so all of the stage's inputs."""
        keys: dict[Stage, str]
        if experiment.reuse:
            run, stages = reused_stages(experiment.reuse, self._out)
            keys, summary = {stage: run.keys[stage] for stage in stages}, run.folders["prepare"].summary()
            pixels, detections = summary["pixels"], summary["detections"]
        else:
            files, pixels, detections = self._surveyed(experiment.data)
            keys = {"prepare": _key(experiment, "prepare", files=files)}
        tasks = _possible_tasks(experiment, pixels=pixels, detections=detections)

        for stage in STAGES[STAGES.index(list(keys)[-1]) + 1 :]:
            inputs: dict[str, Any] = {"after": list(keys.values())[-1]}
            if stage == "detector":
                if not pixels:
                    continue
                if file := local_file(experiment.detector):
                    inputs["weights"] = self.fingerprints.of({"weights": file})
            if stage == "relations":
                inputs |= outside_inputs(experiment.relations, self._out, self.fingerprints, pixels)
            if stage == "temporal":
                inputs["tasks"] = tasks
            keys[stage] = _key(experiment, stage, **inputs)
        return keys

    def _survey(self, settings: DataSettings) -> tuple[str, bool, bool]:
        survey = chosen_module("data", settings).survey(settings)
        if not survey.pixels:
            tasks = "SGCls" if survey.detections else "SGCls, SGDet"
            log.info(
                "The data set has no videos or frames, so the detector, %s and visual features are left out.", tasks
            )
        return self.fingerprints.of(survey.files), survey.pixels, survey.detections


def _key(experiment: Experiment, stage: Stage, **inputs: Any) -> str:
    name = SECTIONS[stage]
    section = getattr(experiment, name)
    modules = [stage_module(stage), *([chosen_module(name, section)] if name in CHOICES else [])]
    if stage == "extract":  # which runs the frame model, even one that `reuse` has kept from being trained again
        modules.append(chosen_module("relations", experiment.relations))
    paths = {key for key, value in section if isinstance(value, Path) or value is None}  # files count by content
    settings = section.model_dump(mode="json", exclude=paths)
    if isinstance(section, Trainable):
        settings["train"] = experiment.training(section).model_dump(mode="json")
    circumstances = {
        "code": code_digest(*(module.__name__ for module in modules)),
        "debug": experiment.debug,
        "precision": experiment.precision if stage in GPU_STAGES else None,
    }
    return digest(settings | inputs | circumstances)


def _possible_tasks(experiment: Experiment, *, pixels: bool, detections: bool) -> list[Task]:
    possible = {"predcls": True, "sgcls": pixels, "sgdet": pixels or detections}
    tasks = [task for task in experiment.evaluate.tasks if possible[task]]
    if not tasks:
        raise InputError(
            f"evaluate.tasks asks for {', '.join(experiment.evaluate.tasks)}, but the data set has no videos/ "
            "or frames/. Add them, or add predcls to the tasks."
        )
    return tasks
