"""What a stage's `stage_in` is given at submission, when no stage may have run yet."""

from dataclasses import dataclass
from pathlib import Path

from horl_hpc.config.experiment import Experiment
from horl_hpc.data.json_lines import read_vocabulary
from horl_hpc.storage.stage_folder import VOCABULARY
from horl_hpc.structures.vocabulary import Vocabulary


@dataclass(frozen=True)
class Intake:
    experiment: Experiment
    inputs: Path  # for what the stage's job will need
    out: Path  # where earlier runs are
    prepared: Path  # the result of `prepare`, or else what its own `stage_in` has written
    pixels: bool = False  # whether the data set has any
    fetches_weights: bool = False  # not in a dry run, without pixels, or where an export has them

    @property
    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self.prepared / VOCABULARY)
