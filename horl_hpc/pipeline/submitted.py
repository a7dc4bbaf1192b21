"""What a stage's `stage_in` can know of the data at submission, when `prepare` may not have run yet."""

from functools import cache
from pathlib import Path

from horl_hpc.config.experiment import Experiment
from horl_hpc.data.json_lines import read_vocabulary
from horl_hpc.pipeline.keys import KeyMaker
from horl_hpc.storage.stage_folder import VOCABULARY, StageFolder
from horl_hpc.structures.vocabulary import Vocabulary

_key_maker = cache(KeyMaker)  # so that a sweep surveys its data set only once more


def out_of(inputs: Path) -> Path:
    return inputs.parents[2]


def submitted_vocabulary(experiment: Experiment, inputs: Path) -> Vocabulary:
    out = out_of(inputs)
    prepare = StageFolder(out, "prepare", _key_maker(out).keys(experiment)["prepare"])
    return read_vocabulary((prepare.result if prepare.done else prepare.inputs) / VOCABULARY)
