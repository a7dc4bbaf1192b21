"""Tables for the terminal."""

from collections import defaultdict
from itertools import groupby
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from horl_hpc.pipeline.ranking import Standing
from horl_hpc.pipeline.results import Row
from horl_hpc.pipeline.states import Status
from horl_hpc.storage.runs import Sweep

STATE_STYLES = {"done": "green", "running": "cyan", "failed": "bold red", "cancelled": "yellow"}
AVERAGES = {"recall_by_frame": "by frame", "recall_by_video": "by video"}


def print_status(runs: dict[str, list[Status]]) -> None:
    table = _table("run", "stage", "key", "state", "job")
    errors = {}
    for run, statuses in runs.items():
        for position, status in enumerate(statuses):
            folder, state = status.folder, Text(status.state, STATE_STYLES.get(status.state, "dim"))
            table.add_row("" if position else run, folder.stage, folder.key, state, status.job or "")
            if status.error:
                errors[folder] = f"\n{folder.stage} of {run} failed: {status.error}\n`horl logs {run}` shows its log."
        table.add_section()
    _print(table, *errors.values())


def print_report(rows: list[Row]) -> None:
    for _, group in groupby(rows, key=lambda row: row["run"]):
        of_run = list(group)
        first = of_run[0]
        filters = ", ".join(f"{name}={value}" for name, value in first["filters"].items()) or "no filters"
        _print(Text(f"\n{first['run']}: {first['split']} videos, {filters}", "bold"))
        for row in of_run:
            if row["metric"] == "ap50":
                _print(f"Detector AP50: {100 * row['value']:.1f}")
        recalls = [row for row in of_run if row["metric"] in AVERAGES]
        for protocol in dict.fromkeys(row["protocol"] for row in recalls):
            _print(f"Recall in %, {protocol}:\n", _recall_table([r for r in recalls if r["protocol"] == protocol]))


def print_standings(sweep: Sweep, standings: list[Standing]) -> None:
    if not standings:
        return
    keys = list(standings[0].values)
    table = _table(*keys, Column("recall", justify="right"), Column("std", justify="right"), "runs")
    for standing in standings:
        spread = "" if standing.spread is None else f"{100 * standing.spread:.2f}"
        table.add_row(
            *(str(standing.values[key]) for key in keys), f"{100 * standing.mean:.2f}", spread, " ".join(standing.runs)
        )
    _print(Text(f"\n{sweep.name}: best first, by validation videos", "bold"))
    _print("Recall by frame in %, averaged over the tasks, protocols and K of its runs, and then over seeds:\n", table)


def print_scores(title: str, scores: dict[str, Any]) -> None:
    recalls = {name: values for name, values in scores.items() if isinstance(values, dict)}
    table = _table("", *(Column(f"R@{k}", justify="right") for k in next(iter(recalls.values()))))
    for name, values in recalls.items():
        table.add_row(name.replace("_", " "), *(f"{100 * value:.2f}" for value in values.values()))
    _print(title, table, *([f"AP50: {100 * scores['ap50']:.2f}"] if "ap50" in scores else []))


def _recall_table(rows: list[Row]) -> Table:
    labels = ["task", "model", *(["video"] if "video" in rows[0] else [])]
    lines: dict[tuple[str, ...], dict[tuple[str, int], float]] = defaultdict(dict)
    for row in rows:
        lines[tuple(row[label] for label in labels)][row["metric"], row["k"]] = row["value"]
    cells = list(next(iter(lines.values())))
    heads = [f"{AVERAGES[metric].split()[1] if k == cells[0][1] else ''}\nR@{k}" for metric, k in cells]
    table = _table(*labels, *(Column(head, justify="right") for head in heads))
    for task, of_task in groupby(lines.items(), key=lambda line: line[0][0]):
        for position, (names, values) in enumerate(of_task):
            table.add_row("" if position else task, *names[1:], *(f"{100 * values[cell]:.1f}" for cell in cells))
        table.add_section()
    return table


def _table(*columns: str | Column) -> Table:
    return Table(*columns, box=box.HORIZONTALS, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))


def _print(*parts: str | Text | Table) -> None:
    # Wide enough never to cut a number or a key short; a narrow terminal wraps the lines itself.
    console = Console(markup=False, emoji=False, highlight=False, width=10_000)
    for part in parts:
        console.print(part)
