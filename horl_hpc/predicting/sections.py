"""A model's settings on their way into an export, and out of it."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from horl_hpc.config.layers import validated
from horl_hpc.errors import InputError
from horl_hpc.models.detector.start_weights import NAMED_SOURCES
from horl_hpc.pipeline.refining import Choice
from horl_hpc.pipeline.registry import CHOICES
from horl_hpc.predicting.description import written_in
from horl_hpc.storage.exported import MODEL


def without_paths(value: Any, key: str = "") -> Any:
    """Files that only training reads keep their names, and lose the folders of the machine that trained."""
    if isinstance(value, dict):
        return {name: without_paths(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [without_paths(inner) for inner in value]
    if not isinstance(value, str):
        return value
    start_file = key == "weights" and value not in NAMED_SOURCES and not value.startswith("timm/")
    return Path(value).name if start_file or Path(value).is_absolute() else value


def settings_of(folder: Path, section: str, values: dict[str, Any], model_files: Sequence[Path]) -> Any:
    name, modules = str(values.get("model")), CHOICES[section][1]
    if name not in modules:
        raise InputError(f"{folder / MODEL}: {section}.model {name!r} is unknown. If a later horl wrote it, upgrade.")
    return validated(import_module(modules[name]).Settings, values, written_in(folder, section), (section,))


def choice_of(folder: Path, stored: dict[str, Any]) -> Choice:
    try:
        return TypeAdapter(Choice).validate_python({key: value for key, value in stored.items() if key != "weights"})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{folder / MODEL}: choices.sgdet.{problem['loc'][0]}: {problem['msg']}. Export the model again."
        ) from None
