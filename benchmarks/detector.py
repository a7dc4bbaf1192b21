"""Our Faster R-CNN against torchvision's, in training and in inference."""

import time
from copy import deepcopy
from dataclasses import replace
from functools import partial

import torch

from benchmarks.support.counting import count_calls
from benchmarks.support.sample import SHARD_REPEATS, Sample
from benchmarks.support.setup import Setup
from benchmarks.support.stepping import STILL, Stepper
from benchmarks.support.stock import as_graphs, require_same_detections, stock_detector, stock_inputs
from benchmarks.support.timing import Record, compared, device_clock, rates, require_agreement, seconds_of
from horl_hpc.data.frame_examples import DetectorExamples
from horl_hpc.models.detector.faster_rcnn import FasterRCNN
from horl_hpc.pipeline.stages.detector import detect
from horl_hpc.training.optimization import MOMENTUM, trainable

UNIT = "images/s"
EVERY = 10**6  # a sample of this size takes all anchors and regions, and leaves nothing to chance
COUNTED_BATCH_SIZES = (2, 4)


class StockRecipe:
    """torchvision's detector at its best stock settings or, with `tuned` off, as its reference scripts run it.

    Its batches are on the device already, while ours come through the loader.
    """

    def __init__(self, sample: Sample, setup: Setup, batch_size: int, *, tuned: bool = True) -> None:
        self.model = stock_detector(sample.experiment.detector, sample.detector, channels_last=tuned)
        self.world = setup.world if tuned else replace(setup.world, bf16=False)
        self.inputs = [stock_inputs(batch) for batch in sample.batches(batch_size)]
        parameters = trainable(self.model).values()
        self.optimizer = torch.optim.SGD(parameters, STILL, MOMENTUM, weight_decay=1e-4, fused=tuned or None)

    def train(self, steps: int) -> None:
        self.model.train()
        for images, targets in self.inputs[:steps]:
            with self.world.autocast():
                loss = sum(self.model(images, targets).values())
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()

    @torch.no_grad()
    def detect(self) -> list[dict[str, torch.Tensor]]:
        self.model.eval()
        with self.world.autocast():
            found = [frame for images, _ in self.inputs for frame in self.model(images)]
        return [{name: values.cpu() for name, values in frame.items()} for frame in found]


def measure(setup: Setup) -> Record:
    size, steps, rounds = setup.pick(tiny=(2, 1, 1), cpu=(2, 1, 3), gpu=(16, 16, 3))
    sample = Sample(setup, size * steps, setup.pick(tiny=1, cpu=1, gpu=SHARD_REPEATS))
    _check(sample)
    stock, reference = (StockRecipe(sample, setup, size, tuned=tuned) for tuned in (True, False))
    ours = _stepper(deepcopy(sample.detector), sample, setup, size)
    training = {
        "ours": partial(ours.take, steps),
        "stock": partial(stock.train, steps),
        "reference": partial(reference.train, steps),
    }
    compiled: Record = {}
    if setup.on_gpu:
        detector = deepcopy(sample.detector)
        detector.compile_training(setup.scratch / "compiled")
        stepper = _stepper(detector, sample, setup, size)
        compiled["compile_seconds"] = seconds_of(partial(stepper.take, 1), time.perf_counter)
        training["compiled"] = partial(stepper.take, steps)
    inference = {"ours": partial(detect, sample.detector, sample.frames, size, setup.world), "stock": stock.detect}
    trained = rates(training, size * steps, rounds, device_clock(setup))
    inferred = rates(inference, len(sample.frames.truth), rounds, device_clock(setup))

    flops = ours.flops() / size
    more = {
        "inference": compared(inferred["ours"], inferred["stock"], UNIT),
        "reference_recipe": compared(trained["ours"], trained["reference"], UNIT),
        "gflop_per_image": flops / 1e9,
        "tflop_per_second": flops * trained["ours"] / 1e12,
        "gradient_megabytes": ours.gradient_bytes / 1e6,
        "graph_breaks": _graph_breaks(sample),
        "calls": _calls(setup),
    }
    if compiled:
        more["compiled"] = compared(trained["compiled"], trained["stock"], UNIT) | compiled
    return compared(trained["ours"], trained["stock"], UNIT) | {"more": more}


def _stepper(detector: FasterRCNN, sample: Sample, setup: Setup, batch_size: int) -> Stepper:
    settings = sample.experiment.detector
    train = settings.train.model_copy(update={"batch_size": batch_size, "lr": STILL})
    return Stepper(detector, DetectorExamples(sample.frames, settings.flip), train, setup)


def _check(sample: Sample) -> None:
    ours, batch = deepcopy(sample.detector), sample.batch(0, 1)
    ours.rpn.anchors_per_image = ours.roi_heads.regions_per_image = EVERY
    whole_samples = {"anchors_per_image": EVERY, "regions_per_image": EVERY}
    stock = stock_detector(sample.experiment.detector.model_copy(update=whole_samples), ours)
    images, targets = stock_inputs(batch)
    with sample.exactly() as world:
        found = detect(ours, sample.frames, 2, world)["detections"].take([0])
        require_same_detections(found, as_graphs(stock(images)[0], found))
        expected = stock.train()(images, targets)
        for name, loss in ours.losses(batch).items():
            theirs = expected[f"loss_{name}"]
            require_agreement(loss.isclose(theirs, rtol=0.02), f"the {name} loss is {loss.item()}, not {theirs.item()}")


def _graph_breaks(sample: Sample) -> int:
    return torch._dynamo.explain(sample.detector.losses)(sample.batch(0, 2)).graph_break_count


def _calls(setup: Setup) -> Record:
    """Of one training step, after a first that makes the optimizer's state."""
    (setup.scratch / "counting").mkdir()
    setup = replace(setup, scratch=setup.scratch / "counting")
    sample, counts = Sample(setup, max(COUNTED_BATCH_SIZES)), {}
    for size in COUNTED_BATCH_SIZES:
        ours = partial(_stepper(deepcopy(sample.detector), sample, setup, size).take, 1)
        for name, step in (("ours", ours), ("stock", partial(StockRecipe(sample, setup, size).train, 1))):
            step()
            counts[f"{name}, batch of {size}"] = count_calls(step)
    return counts
