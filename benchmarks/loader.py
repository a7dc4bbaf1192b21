"""Batches from shards against a DataLoader over PNG files, for each second of CPU time."""

from collections import deque
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.v2 import functional as transforms

from benchmarks.support.corpus import Corpus
from benchmarks.support.dumps import dump_selected, psnr
from benchmarks.support.scenes import CLASSES
from benchmarks.support.setup import Setup
from benchmarks.support.stepping import STILL, Stepper
from benchmarks.support.timing import Record, compared, cpu_seconds, rates, require_agreement
from horl_hpc.data.frame_examples import DetectorExamples
from horl_hpc.data.frames import Frames
from horl_hpc.distributed.world import World
from horl_hpc.models.detector.backbone import Backbone
from horl_hpc.models.detector.faster_rcnn import FasterRCNN
from horl_hpc.structures.batches import Resize
from horl_hpc.structures.graphs import Graphs
from horl_hpc.training.batching import Request, load, split_into_batches

UNIT = "frames/s a core"
RESIZE = Resize(600, 1000)
BATCH_SIZE = 16
SAME_FRAME_DB = 38


class PngFrames(Dataset):
    """The usual data set for detection: open, resize, perhaps mirror, and make a float tensor."""

    def __init__(self, files: list[Path], truth: Graphs, *, flip: bool) -> None:
        self.files, self.flip = files, flip
        self.sizes = RESIZE.scaled(truth.sizes).tolist()
        self.boxes = [torch.from_numpy(truth.take([row]).boxes) for row in range(len(truth))]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> tuple[Tensor, Tensor]:
        source = Image.open(self.files[row])
        image = source.resize(self.sizes[row], Image.Resampling.BILINEAR)
        boxes = self.boxes[row] * (image.width / source.width)
        if self.flip and torch.rand(()) < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            boxes[:, [0, 2]] = image.width - boxes[:, [2, 0]]
        return transforms.to_dtype(transforms.pil_to_tensor(image), scale=True), boxes


def measure(setup: Setup) -> Record:
    corpus = Corpus(setup, frames=setup.pick(tiny=2, cpu=64), real_root=setup.root)
    shards = corpus.prepare().shards()
    frames = Frames.of(shards, RESIZE)
    files = dump_selected(corpus.root, frames.truth, setup.scratch / "png")
    detector = FasterRCNN.build(setup.experiment().detector, CLASSES)
    _check(frames, PngFrames(files, frames.truth, flip=False), detector.backbone)

    examples = DetectorExamples(frames, flip=True)
    requests = [Request(rows, 0) for rows in split_into_batches(examples.groups, BATCH_SIZE, 0)]
    usual = DataLoader(PngFrames(files, frames.truth, flip=True), BATCH_SIZE, shuffle=True, collate_fn=list)

    def load_and_resize() -> None:
        for _, batch in load(examples, requests, World()):
            detector.backbone.preprocess(batch.images)

    sides = {
        "ours": lambda: deque(load(examples, requests, World()), maxlen=0),
        "usual": lambda: deque(usual, maxlen=0),
        "resized": load_and_resize,
    }
    speed = rates(sides, len(files), setup.pick(tiny=1, cpu=5), cpu_seconds)
    more = {
        "with_the_models_resize_on_cpu": compared(speed["resized"], speed["usual"], UNIT),
        "data_wait_share": _data_wait(setup, shards, detector),
    }
    return compared(speed["ours"], speed["usual"], UNIT) | {"more": more}


def _check(frames: Frames, usual: PngFrames, backbone: Backbone) -> None:
    for rows in split_into_batches(frames.groups, 1)[::BATCH_SIZE]:
        batch, (image, boxes) = DetectorExamples(frames).batch(rows, None), usual[rows[0]]
        ours = backbone.preprocess(batch.images)[0] * backbone.std + backbone.mean
        quality = psnr(ours[:, : image.shape[1], : image.shape[2]].numpy(), 255 * image.numpy())
        require_agreement(quality > SAME_FRAME_DB, f"a resized frame has a PSNR of {quality:.1f} dB")
        require_agreement(torch.allclose(batch.boxes * batch.images.box_scales, boxes, atol=4), "the boxes differ")


def _data_wait(setup: Setup, shards: list[Path], detector: FasterRCNN) -> float:
    """The share of the detector's training that is spent waiting for a batch, once the workers have started."""
    size, first_steps, steps = setup.pick(tiny=(2, 1, 1), cpu=(2, 1, 2), gpu=(BATCH_SIZE, 20, 100))
    train = setup.experiment().detector.train.model_copy(update={"batch_size": size, "lr": STILL})
    stepper = Stepper(detector, DetectorExamples(Frames.of(shards, detector.resize), flip=True), train, setup)
    stepper.take(first_steps)
    stepper.take(steps)
    return stepper.reading()["data_wait_share"]
