import numpy as np
import torch

from horl_hpc.structures.batches import FrameBatch, Images, Resize, TaskBatch
from tests.data.samples import plain
from tests.support import random_graphs


def test_resizing_meets_the_short_side_unless_the_long_one_would_pass_its_limit():
    sizes = np.array([[480, 360], [360, 480], [480, 270], [5000, 1]])
    assert Resize(600, 1000).scaled(sizes).tolist() == [[800, 600], [600, 800], [1000, 562], [1000, 1]]
    assert Resize(600, 1000).canvases(sizes).tolist() == [[800, 608], [608, 800], [1024, 576], [1024, 32]]


def test_a_frame_batch_places_each_box_in_its_frame():
    graphs = random_graphs(0)
    batch = FrameBatch.of(graphs)
    places = [(row, slot) for row, frame in enumerate(plain(graphs)) for slot in range(len(frame[3]))]
    assert list(zip(batch.box_frames.tolist(), batch.box_slots.tolist(), strict=True)) == places
    assert (len(batch), batch.most_boxes) == (12, max(slot for _, slot in places) + 1)


def test_moving_a_batch_reaches_nested_tensors():
    images = Images(torch.zeros(1, 4, 4, 3), torch.ones(1, 2), torch.ones(1, 2), (32, 64))
    moved = TaskBatch(images, (FrameBatch.of(random_graphs(0)),)).to(torch.device("meta"))
    assert moved.images.pixels.is_meta
    assert moved.tasks[0].pairs.is_meta
    assert (moved.images.canvas, moved.tasks[0].images) == ((32, 64), None)


def test_parts_are_whole_frames_within_the_limit_and_add_up_to_the_batch():
    batch = FrameBatch.of(random_graphs(0, videos=2, frames=6, scored=True))
    parts = list(batch.parts(8))
    assert len(parts) > 2
    assert all(len(part.pairs) <= 8 or len(part.pair_frames.unique()) == 1 for part in parts)
    assert sum(len(part.box_frames.unique()) for part in parts) == len(batch.box_frames.unique())
    assert torch.equal(torch.cat([part.boxes[part.pairs] for part in parts]), batch.boxes[batch.pairs])
    assert torch.equal(torch.cat([part.pair_frames for part in parts]), batch.pair_frames)
