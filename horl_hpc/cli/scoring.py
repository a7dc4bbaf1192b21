"""horl evaluate, horl export"""

from pathlib import Path
from typing import Any

import click

from horl_hpc.cli.options import json_option, out_option, print_json, task_option
from horl_hpc.config.names import PROTOCOLS, Task
from horl_hpc.errors import InputError

KS = (10, 20, 50, 100)
_file = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--truth", required=True, type=_file, help="True graphs, as JSON Lines.")
@click.option("--predictions", required=True, type=_file, help="Predicted graphs, as JSON Lines.")
@click.option("--vocabulary", required=True, type=_file, help="The object classes and predicates, as JSON.")
@click.option("--protocol", default="unconstrained", type=click.Choice(PROTOCOLS, case_sensitive=False))
@task_option
@json_option
def evaluate(truth: Path, predictions: Path, vocabulary: Path, protocol: str, task: Task, as_json: bool) -> None:
    """Score anyone's predictions."""
    from horl_hpc.cli.tables import print_scores
    from horl_hpc.data.json_lines import read_graphs, read_vocabulary
    from horl_hpc.evaluation.average_precision import ap50
    from horl_hpc.evaluation.protocols import protocol_named
    from horl_hpc.evaluation.recall import find_hits

    names = read_vocabulary(vocabulary)
    true_graphs, true_lines = read_graphs(truth, names, "truth")
    if not len(true_graphs.pairs):
        raise InputError(f"{truth}: has no relation to recall. Check the file.")
    predicted, lines = read_graphs(predictions, names, "predictions")
    for (video, frame), line in lines.items():
        if (video, frame) not in true_lines:
            raise InputError(
                f"{predictions}, line {line}: frame {frame} of {video} is not in {truth}. "
                "Remove it, or check that both files number and name their frames alike."
            )
    predicted = predicted.aligned_to(true_graphs)
    scores: dict[str, Any] = find_hits(true_graphs, predicted, protocol_named(protocol, names)).metrics(KS)
    if task == "sgdet":
        scores["ap50"] = ap50(true_graphs, predicted)
    if as_json:
        print_json({"task": task, "protocol": protocol, "filters": {}} | scores)
    else:
        print_scores(f"{task}, {protocol}, no filters (%)", scores)


@click.group()
def export() -> None:
    """Write a run's results in forms that other programs read."""


@export.command()
@click.argument("name", metavar="RUN")
@task_option
@click.option("--model", help="A name from `horl report`. By default, the temporal model.")
@click.option("--to", required=True, type=click.Path(file_okay=False, path_type=Path), help="The folder to write.")
@out_option
def predictions(name: str, task: Task, model: str | None, to: Path, out: Path) -> None:
    """Write the test split's truth, predictions and vocabulary as JSON Lines."""
    from horl_hpc.pipeline.export import export_predictions
    from horl_hpc.storage.runs import find_run

    model = export_predictions(find_run(out, name), task, model, to)
    click.echo(f"Wrote the {task} predictions of {model} to {to}.")
