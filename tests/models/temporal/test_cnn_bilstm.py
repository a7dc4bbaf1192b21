from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from tests.models.temporal.support import batch_of, tiny, videos


@pytest.mark.parametrize("count", [3, 40])
def test_each_image_lists_its_subjects_best_triplets_as_24_features(count):
    model, (clips, truth) = tiny("cnn-bilstm", triplets=count), videos()
    clips = replace(clips, predicates=clips.predicates * (clips.predicates > 0.2))  # as for unmapped predicates
    batch = batch_of(clips, truth)
    expected = torch.zeros(batch.step_count, count, 24)
    for step in range(batch.step_count):
        pairs = [pair for pair in range(len(clips.pairs)) if batch.pair_steps[pair] == step]
        scored = [(-clips.pair_scores[pair] * clips.predicates[pair, p], pair, p) for pair in pairs for p in range(4)]
        for rank, (_, pair, predicate) in enumerate(sorted(entry for entry in scored if entry[0])[:count]):
            boxes = torch.tensor(clips.boxes[clips.pairs[pair]].ravel()) / torch.tensor([64, 48] * 4)
            names = model.predicate.weight[predicate], model.object_class.weight[clips.labels[clips.pairs[pair, 1]]]
            expected[step, rank] = torch.cat([boxes, *(name / name.norm() for name in names)])
    assert_close(model.images(batch), expected)
