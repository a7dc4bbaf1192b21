"""Writes a run's test predictions in the form that `horl evaluate` reads."""

from pathlib import Path

from horl_hpc.config.names import TASKS, Task
from horl_hpc.data.json_lines import read_vocabulary, write_graphs, write_vocabulary
from horl_hpc.errors import InputError, suggest
from horl_hpc.pipeline.predictions import Predictor, predictors
from horl_hpc.storage.runs import Run
from horl_hpc.storage.shards import read_graphs
from horl_hpc.storage.stage_folder import VOCABULARY

TRUTH, PREDICTIONS = "truth.jsonl", "predictions.jsonl"


def export_predictions(run: Run, task: Task, model: str | None, to: Path) -> str:
    """Returns the model's name: by default, that of the last one in the pipeline."""
    folders = run.folders
    if not folders["extract"].done:
        raise InputError(f"{run.name} has no predictions yet, as extract has not finished. See `horl status`.")

    def models_for(task: Task) -> dict[str, Predictor]:
        return predictors(folders, run.config["relations"]["model"], run.config["temporal"]["model"], "test", task)

    models = models_for(task)
    if not models:
        raise InputError(
            f"{run.name} has no {task} predictions. It has: {', '.join(t for t in TASKS if models_for(t))}."
        )
    model = model.lower() if model else list(models)[-1]
    if model not in models:
        raise InputError(f"{run.name} has no model {model!r} for {task}. {suggest(model, models)}")
    for name in (TRUTH, PREDICTIONS, VOCABULARY):
        if (to / name).exists():
            raise InputError(f"{to / name}: exists already. Remove it, or choose another folder for --to.")
    vocabulary = read_vocabulary(folders["prepare"].result / VOCABULARY)
    write_graphs(to / PREDICTIONS, models[model].read().clips(), vocabulary, "predictions")
    write_graphs(to / TRUTH, read_graphs(folders["extract"].shards("test"), "truth").clips(), vocabulary, "truth")
    write_vocabulary(to / VOCABULARY, vocabulary)
    return model
