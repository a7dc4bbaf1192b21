import numpy as np
import torch
from torch.testing import assert_close

from horl_hpc.models.temporal.borrowing import borrow_boxes
from tests.support import ANIMALS, random_graphs
from tests.training.lessons import NoiseFrames, joint_lesson

FRAMES = NoiseFrames(random_graphs(1, videos=2, frames=4, most_boxes=3), None)


def backward(recompute, term):
    """The backbone's gradients, and the bytes that were kept for them."""
    torch.manual_seed(0)
    (model, examples), kept = joint_lesson(FRAMES, recompute), {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        losses = model.losses(examples.batch(np.arange(4), 0))
    losses[term].sum().backward()
    return [tensor.grad for tensor in model.frame_model.visual.backbone.body.parameters()], sum(kept.values())


def test_the_temporal_loss_reaches_the_backbone_and_checkpointing_only_saves_memory():
    (plain, plain_bytes), (recomputed, fewer_bytes) = (backward(on, "predcls/predicates") for on in (False, True))
    assert plain[0].abs().max() > 0
    assert_close(recomputed, plain)
    assert fewer_bytes < plain_bytes


def test_every_frame_is_in_one_clip_and_borrowed_pairs_take_their_donors_scores():
    _, examples = joint_lesson(FRAMES)
    batch = examples.batch(np.array([3, 0, 2, 1]), 0)
    assert batch.frame_clips.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    found = examples.tasks["sgdet"][1].graphs
    clips = [found.take([2 * row, 2 * row + 1]) for row in (3, 0, 2, 1)]
    filled = [borrow_boxes(clip, ANIMALS, subject_reach=30, object_reach=1, most_pairs=8)[0] for clip in clips]
    scores, donors = np.concatenate([*(clip.predicates for clip in clips), np.zeros((1, 4))]), batch.tasks[1].donors
    assert len(donors) > len(scores)
    np.testing.assert_array_equal(scores[donors], np.concatenate([clip.predicates for clip in filled]))
