"""Finds the earlier run that `vg-mapping` uses, and keeps a copy of its model so that the run may go."""

import shutil
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from types import ModuleType

from pydantic import TypeAdapter
from torch import Tensor, zeros

from horl_hpc.config.experiment import DetectorSettings
from horl_hpc.config.layers import shipped_folder, validated
from horl_hpc.data.json_lines import read_vocabulary
from horl_hpc.data.label_mapping import read_label_mapping
from horl_hpc.errors import HorlError, InputError
from horl_hpc.models.detector.faster_rcnn import FasterRCNN
from horl_hpc.models.relations.vg_mapping import Mapped, Settings
from horl_hpc.pipeline.registry import FRAME_MODELS
from horl_hpc.storage.files import read_record, write_record
from horl_hpc.storage.runs import Run, all_runs, find_run
from horl_hpc.storage.stage_folder import BEST, VOCABULARY
from horl_hpc.storage.weights import load_weights, read_weights
from horl_hpc.structures.vocabulary import Vocabulary

SOURCE, SOURCE_WEIGHTS = "source.json", "source.safetensors"


def mapping_file(settings: Settings) -> Path:
    return settings.mapping or shipped_folder("configs") / "mappings" / "action_genome_from_vg150.yaml"


def find_source(settings: Settings, out: Path) -> Run:
    if settings.source is None:
        trained = (run for run in all_runs(out) if _has_own_model(run) and not run.config["debug"])
        runs = [run for run in trained if run.config["data"]["format"] == "vg150"]
        if not runs:
            raise InputError(
                f"relations.model=vg-mapping needs a frame model that was trained on VG150, and {out} holds none. "
                "Train one with `horl run vg150 data.root=... --until relations`, without --debug, or name a run as "
                "relations.source."
            )
        return runs[-1]
    try:
        run = find_run(out, settings.source)
    except InputError as error:
        raise InputError(f"relations.source: {error}") from None
    if not _has_own_model(run):
        raise InputError(f"relations.source: {run.name} has not trained a frame model. Finish it, or name another run.")
    return run


def sees_pixels(run: Run) -> bool:
    return "detector" in run.keys and run.config["relations"]["model"] != "frequency"


def model_module(name: str) -> ModuleType:
    return import_module(FRAME_MODELS[name])


def stage_source(settings: Settings, vocabulary: Vocabulary, out: Path, inputs: Path) -> None:
    run = find_source(settings, out)
    theirs = read_vocabulary(run.folders["prepare"].result / VOCABULARY)
    classes, predicates = read_label_mapping(mapping_file(settings), vocabulary, theirs)
    record = {
        "run": run.name,
        "vocabulary": asdict(theirs),
        "detector": run.config["detector"] if sees_pixels(run) else None,
        "relations": run.config["relations"],
        "classes": classes,
        "predicates": predicates,
    }
    write_record(inputs / SOURCE, record)
    run.folders["relations"].verify()
    weights = run.folders["relations"].result / BEST
    load_weights(build_mapped(inputs, zeros(0)).source, read_weights(weights), weights)
    shutil.copyfile(weights, inputs / SOURCE_WEIGHTS)


def build_mapped(folder: Path, prior: Tensor) -> Mapped:
    """As `folder` describes it, without its weights."""
    record = read_record(folder / SOURCE)
    if record is None:
        raise HorlError(f"{folder / SOURCE}: has been removed since submission. Run the experiment again.")
    theirs, detector = TypeAdapter(Vocabulary).validate_python(record["vocabulary"]), None
    classes, module = len(theirs.objects), model_module(record["relations"]["model"])
    if record["detector"]:
        detector = FasterRCNN.build(validated(DetectorSettings, record["detector"], []), classes)
    settings = validated(module.Settings, record["relations"], [])
    source = module.build(settings, theirs, zeros(classes, classes, len(theirs.predicates)), detector)
    return Mapped(prior, source, record["classes"], record["predicates"])


def adopt_source(model: Mapped, inputs: Path, partial: Path) -> None:
    """Load the staged weights, and put the description beside where they will be saved."""
    load_weights(model.source, read_weights(inputs / SOURCE_WEIGHTS), inputs / SOURCE_WEIGHTS)
    write_record(partial / SOURCE, read_record(inputs / SOURCE) or {})


def _has_own_model(run: Run) -> bool:
    return run.folders["relations"].done and run.config["relations"]["model"] != "vg-mapping"
