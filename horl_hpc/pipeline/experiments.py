"""From a config's name and the command line to validated settings."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from horl_hpc.config.base import choice_name
from horl_hpc.config.experiment import Experiment, RelationsSettings, TemporalSettings
from horl_hpc.config.layers import merged, place_of, read_layers, validated
from horl_hpc.config.names import SECTIONS, TRAINING_STAGES, Stage
from horl_hpc.config.site import Site, load_site
from horl_hpc.config.yaml_files import Layer, parse_override
from horl_hpc.errors import InputError, suggest
from horl_hpc.pipeline.registry import CHOICES
from horl_hpc.storage.runs import Run, find_run

MODEL_SECTIONS: dict[str, type[RelationsSettings | TemporalSettings]] = {
    "relations": RelationsSettings,
    "temporal": TemporalSettings,
}
DEBUG_VALUES: dict[str, Any] = {
    "data": {"max_videos": 2, "max_frames": 4},
    **{stage: {"train": {"max_steps": 3, "batch_size": 2, "accumulation": 1}} for stage in map(str, TRAINING_STAGES)},
}


class Loader:
    """Reads an experiment's files once, for any number of variations."""

    def __init__(self, config: str, overrides: Sequence[Layer], out: Path) -> None:
        self._name, self._files, self._out = Path(config).stem, read_layers(config, "configs"), out
        self._for_site = [layer for layer in overrides if "site" in layer.values]
        self._typed = [layer for layer in overrides if "site" not in layer.values]
        self._debug = merged([*self._files, *self._typed]).get("debug") is True

    def experiment(self, variation: Sequence[Layer] = ()) -> Experiment:
        files, typed = self._files, [*self._typed, *variation]
        for section in MODEL_SECTIONS:
            files = _suited_to_model(files, typed, section)
        layers = [*files, *typed, *([Layer(DEBUG_VALUES, {})] if self._debug else [])]
        values = {"name": self._name} | merged(layers)
        if values.get("reuse") is not None:
            values |= _reused_sections(str(values["reuse"]), self._out, typed)
        return build_experiment(values, layers)

    def site(self, name: str) -> Site:
        site = load_site(name, self._for_site)
        return site.for_debugging() if self._debug else site


def load(config: str, overrides: Sequence[str], site: str, out: Path) -> tuple[Experiment, Site]:
    loader = Loader(config, [parse_override(text) for text in overrides], out)
    return loader.experiment(), loader.site(site)


def build_experiment(values: dict[str, Any], layers: Sequence[Layer] = ()) -> Experiment:
    """Each section is checked against the settings of the format or model that it names."""
    values = {key: value for key, value in values.items() if value is not None or key not in SECTIONS.values()}
    for section, (key, modules) in CHOICES.items():
        given = values.get(section, {})
        if not isinstance(given, dict):
            raise InputError(f"{place_of(layers, (section,))}: {section} should hold keys, as in {section}.{key}=...")
        name = _choice(given, section)
        if name not in modules:
            problem = "is not set" if name is None else f"{name!r} is unknown"
            place = place_of(layers, (section, key))
            raise InputError(f"{place}: {section}.{key} {problem}. {suggest(name or '', modules)}")
        values[section] = validated(import_module(modules[name]).Settings, given, layers, (section,))
    return validated(Experiment, values, layers)


def reused_stages(reuse: str, out: Path) -> tuple[Run, list[Stage]]:
    """The run that `RUN/STAGE` names, and its stages up to that one."""
    name, _, last = reuse.rpartition("/")
    if not name:
        raise InputError(f"reuse is {reuse!r}, but should be RUN/STAGE, as in action_genome-1/detector.")
    run = find_run(out, name)
    finished = [stage for stage, folder in run.folders.items() if folder.done]
    if last not in finished:
        raise InputError(f"reuse: {run.name} has no finished stage {last!r}. {suggest(last, finished)}")
    return run, finished[: finished.index(last) + 1]


def _reused_sections(reuse: str, out: Path, typed: Sequence[Layer]) -> dict[str, Any]:
    run, stages = reused_stages(reuse, out)
    sections = {SECTIONS[stage]: run.config[SECTIONS[stage]] for stage in stages}
    for name, own in sections.items():
        if "train" in own and own["train"]["seed"] is None:  # reports must not take this run's seed for theirs
            sections[name] = own | {"train": own["train"] | {"seed": run.config["seed"]}}
    for layer in typed:
        for section in sections.keys() & layer.values.keys():
            raise InputError(
                f"{layer.places[section,]}: {section} is taken as it was in {run.name}, so this would change "
                "nothing. Leave it out, or reuse an earlier stage."
            )
    return sections | {"reuse": f"{run.name}/{stages[-1]}"}


def _choice(given: dict[str, Any], section: str) -> str | None:
    default = MODEL_SECTIONS[section].model_fields["model"].default if section in MODEL_SECTIONS else None
    name = given.get(CHOICES[section][0], default)
    return None if name is None else choice_name(str(name))


def _suited_to_model(files: list[Layer], typed: list[Layer], section: str) -> list[Layer]:
    """Files that were written for another model, less what does not carry over.

    A shipped file's tuning suits its own model alone. A user's stays, but for keys that the new model lacks.
    """
    modules = CHOICES[section][1]
    sections = [merged(layers).get(section) or {} for layers in ([x for x in files if x.shipped], files, files + typed)]
    names = [_choice(given, section) if isinstance(given, dict) else None for given in sections]
    if not all(name in modules for name in names):
        return files  # and validation says what is wrong
    of_shipped, of_files, of_chosen = (import_module(modules[str(name)]).Settings.model_fields.keys() for name in names)
    tuned = of_shipped - MODEL_SECTIONS[section].model_fields.keys() | {"train"} if names[0] != names[2] else set()

    def trimmed(layer: Layer) -> Layer:
        dropped = tuned if layer.shipped else of_files - of_chosen
        given = layer.values.get(section)
        if not isinstance(given, dict):
            return layer
        return replace(layer, values=layer.values | {section: {k: v for k, v in given.items() if k not in dropped}})

    return [trimmed(layer) for layer in files]
