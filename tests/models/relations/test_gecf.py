import pytest
import torch
from torch.testing import assert_close

from horl_hpc.structures.batches import FrameBatch
from tests.models.relations.support import CROWDED, GRAPHS, read_left_to_right, trained
from tests.models.support import random_images


@pytest.mark.parametrize("attention", [True, False])
@pytest.mark.parametrize("fusion", ["dist", "product"])
def test_logits_follow_the_equations_for_one_frame(attention, fusion):
    model = trained("gecf", False, attention=attention, fusion=fusion, prior=False)
    boxes = model.encode(CROWDED, None)
    context = read_left_to_right(model.sequence_context, boxes)
    if attention:
        weights = model.key_boxes.query(model.key_boxes.key(context).tanh()).softmax(dim=0)
        overall = model.global_context.embed(boxes)
        for block in model.global_context.blocks:
            overall = overall + block.transform(block.weigh(overall).softmax(dim=0).T @ overall)
        context = torch.cat([len(boxes) * weights * context, overall], dim=1)
    decoded = read_left_to_right(model.decoder, model.merge(context))
    for logits, (subject, obj) in zip(model(CROWDED, None), CROWDED.pairs, strict=True):
        x, y = model.as_subject(decoded[subject]), model.as_object(decoded[obj])
        assert_close(logits, model.classify(torch.relu(x + y) - (x - y) ** 2 if fusion == "dist" else x * y))


@torch.no_grad()
def test_the_global_feature_is_the_mean_over_the_frame_without_its_padding():
    model, images = trained("gecf"), random_images([(64, 48), (64, 20)])
    graphs = GRAPHS.take([0, 1])
    graphs.sizes[1] = 64, 20
    sight = model.look(images)
    level = sight[0].levels[2]
    assert images.scaled_sizes.tolist() == [[85, 64], [96, 30]]
    expected = torch.stack([level[0].mean(dim=(1, 2)), level[1, :, :2].mean(dim=(1, 2))])
    assert_close(model.visual.of_frames(FrameBatch.of(graphs), sight), expected)
    assert model.whole_frame is not None
    assert trained("gecf", global_feature=False).whole_frame is None
