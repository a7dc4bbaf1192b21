"""Chooses among predictions for the same validation videos."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from horl_hpc.evaluation.recall import Hits

Option = TypeVar("Option")


def surest_gain(options: Mapping[Option, Hits]) -> Option:
    """The option whose gain over the first is largest after one standard error, over videos, is taken off.

    So the first option stays unless another beats it by more than chance would explain.
    """
    videos, baseline = next(iter(options.values())).selection_scores()
    frame_counts = np.bincount(videos)

    def sure_gain(option: Option) -> float:
        gains = np.bincount(videos, options[option].selection_scores()[1] - baseline)
        mean = gains.sum() / len(videos)
        return float(mean - np.linalg.norm(gains - mean * frame_counts) / len(videos))

    return max(options, key=sure_gain)
