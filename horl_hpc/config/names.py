"""The fixed names of stages, splits, tasks and protocols."""

from typing import Literal, get_args

Stage = Literal["prepare", "detector", "relations", "extract", "temporal", "evaluate"]
Split = Literal["train", "validation", "test"]
Task = Literal["predcls", "sgcls", "sgdet"]
ProtocolName = Literal["unconstrained", "sttran-with", "sttran-semi", "sttran-no", "trace", "vg-with", "vg-no"]

STAGES: tuple[Stage, ...] = get_args(Stage)
SPLITS: tuple[Split, ...] = get_args(Split)
TASKS: tuple[Task, ...] = get_args(Task)
PROTOCOLS: tuple[ProtocolName, ...] = get_args(ProtocolName)

HELD_OUT_SPLITS: tuple[Split, ...] = ("validation", "test")
ARRAY_STAGES: tuple[Stage, ...] = ("prepare", "extract")
TRAINING_STAGES: tuple[Stage, ...] = ("detector", "relations", "temporal")
GPU_STAGES: tuple[Stage, ...] = (*TRAINING_STAGES, "extract")

# The section of a config that holds each stage's settings.
SECTIONS: dict[Stage, str] = {stage: stage for stage in STAGES} | {"prepare": "data"}
