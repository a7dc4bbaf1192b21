"""A stage's model as its job will build it, for what is checked at submission."""

from torch import nn, zeros

from horl_hpc.models.detector.faster_rcnn import FasterRCNN
from horl_hpc.pipeline.frame_models import build_frame_model
from horl_hpc.pipeline.intake import Intake
from horl_hpc.pipeline.refining import build_temporal_model
from horl_hpc.structures.vocabulary import Vocabulary


def untrained_model(intake: Intake, stage: str, vocabulary: Vocabulary) -> nn.Module:
    experiment, classes = intake.experiment, len(vocabulary.objects)
    if stage == "temporal":
        return build_temporal_model(experiment.temporal, vocabulary, feature_width(intake))
    if stage == "detector":
        return FasterRCNN.build(experiment.detector, classes)
    detector = FasterRCNN.build(experiment.detector, classes) if intake.pixels else None
    prior = zeros(classes, classes, len(vocabulary.predicates))
    return build_frame_model(experiment.relations, vocabulary, prior, detector, intake.inputs)


def feature_width(intake: Intake) -> int:
    """Of the pair features that the temporal model will get from a frame model that looks at pixels."""
    experiment = intake.experiment
    return 3 * experiment.detector.hidden if intake.pixels and experiment.temporal.wants_features else 0
