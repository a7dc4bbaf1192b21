"""Where an experiment runs. Nothing here changes a result's key."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from horl_hpc.config.base import AnyCase, Count, Settings, Whole
from horl_hpc.config.layers import merged, read_layers, validated
from horl_hpc.config.names import GPU_STAGES, TRAINING_STAGES, Stage
from horl_hpc.config.yaml_files import Layer

Device = Literal["auto", "cpu", "cuda"]
OWN_FLAGS = ("array", "dependency", "error", "job-name", "nodes", "ntasks", "ntasks-per-node", "output", "time")


def _duration(value: Any) -> Any:
    if not (isinstance(value, str) and re.fullmatch(r"([0-9]+-)?[0-9]+:[0-5][0-9]:[0-5][0-9]", value)):
        raise ValueError("should be a duration such as 12:00:00 or 2-00:00:00")
    return value


def _flags(flags: dict[str, Any]) -> dict[str, Any]:
    named = {name.removeprefix("--").replace("_", "-"): value for name, value in flags.items()}
    for name, value in named.items():
        if not re.fullmatch("[a-z][a-z0-9-]+", name):
            raise ValueError(f"{name!r} should be the long name of an sbatch flag, such as partition")
        if name in OWN_FLAGS:
            raise ValueError(f"{name} is set by horl; see the stage's resources in docs/slurm.md")
        if not isinstance(value, str | int | None) or not str(value).isprintable():
            raise ValueError(f"{name} should be one line of text, a whole number, true or null")
    return named


Flags = Annotated[dict[str, Any], AfterValidator(_flags)]


class Resources(Settings):
    nodes: Count = 1
    gpus_per_node: Whole | None = None  # None: all that are here, or one on SLURM
    cpus_per_task: Count | None = None  # None: a share of all that are here, or the scheduler's default
    time: Annotated[str, BeforeValidator(_duration)] = "04:00:00"
    array: Annotated[Count, Field(le=1000)] = 1
    sbatch: Flags = Field(default_factory=dict)


class Site(Settings):
    scheduler: Annotated[Literal["local", "slurm"], AnyCase] = "local"
    device: Annotated[Device, AnyCase] = "auto"
    sbatch: Flags = Field(default_factory=dict)
    gpu_flag: Annotated[Literal["gres", "gpus-per-node"], AnyCase] | None = "gres"
    gpu_type: Annotated[str, Field(pattern=r"^[\w.-]+$")] | None = None
    setup: tuple[str, ...] = ()  # shell lines that run before each job
    stages: dict[Literal["default", Stage], Resources] = Field(default_factory=dict)

    def for_debugging(self) -> "Site":
        """This machine, and one device."""
        return Site(device=self.device, stages={"default": Resources(gpus_per_node=1)})

    def resources(self, stage: Stage) -> Resources:
        """The stage's own values over the defaults, less those that this kind of stage cannot use."""
        default, own = (self.stages.get(name, Resources()) for name in ("default", stage))
        values = default.model_dump(exclude_unset=True)
        if stage not in GPU_STAGES:
            values["gpus_per_node"] = 0
        values |= own.model_dump(exclude_unset=True)
        values["array" if stage in TRAINING_STAGES else "nodes"] = 1
        if stage == "evaluate":
            values["array"] = 1
        return Resources.model_validate(values | {"sbatch": self.sbatch | default.sbatch | own.sbatch})


def load_site(name: str, overrides: Sequence[Layer] = ()) -> Site:
    """`overrides` are written under `site`, as on the command line."""
    layers = [
        Layer({"site": layer.values}, {("site", *path): place for path, place in layer.places.items()})
        for layer in read_layers(name, "slurm")
    ] + list(overrides)
    return validated(Site, merged(layers)["site"], layers, ("site",))
