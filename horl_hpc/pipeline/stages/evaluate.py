"""Recall of the frequency prior, the frame model and the temporal model, on validation and test videos."""

from itertools import product

from horl_hpc.config.names import HELD_OUT_SPLITS
from horl_hpc.evaluation.protocols import protocol_named
from horl_hpc.evaluation.recall import find_hits
from horl_hpc.pipeline.predictions import predictors
from horl_hpc.pipeline.work import Work
from horl_hpc.storage.files import write_record
from horl_hpc.storage.shards import read_graphs
from horl_hpc.storage.stage_folder import VIDEO_RECALLS


def run(work: Work) -> None:
    experiment, settings = work.experiment, work.experiment.evaluate
    rows, video_rows = [], []
    for split in HELD_OUT_SPLITS:
        truth = read_graphs(work.inputs["extract"].shards(split), "truth")
        for task, protocol in product(settings.tasks, settings.protocols):
            models = predictors(work.inputs, experiment.relations.model, experiment.temporal.model, split, task)
            for model, predictor in models.items():
                hits = find_hits(truth, predictor.read(), protocol_named(protocol, work.vocabulary))
                about = {"model": model, "stage": predictor.stage, "split": split, "task": task, "protocol": protocol}
                for metric, values in hits.metrics(settings.k).items():
                    rows += [about | {"metric": metric, "k": k, "value": value} for k, value in values.items()]
                video_rows += [about | {"k": k, "videos": hits.for_each_video(k)} for k in settings.k]
    write_record(work.folder.partial / VIDEO_RECALLS, {"rows": video_rows})
    work.publish({"rows": rows})
