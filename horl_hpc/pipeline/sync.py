"""Describes runs to MLflow: a parent for each run, and a child for each stage that has begun."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from horl_hpc.config.names import SECTIONS
from horl_hpc.pipeline.results import stage_rows
from horl_hpc.pipeline.states import Observer, Status
from horl_hpc.progress import log
from horl_hpc.storage.fingerprints import digest
from horl_hpc.storage.runs import Run, all_runs
from horl_hpc.storage.stage_folder import MANIFEST
from horl_hpc.tracking.entries import Entry

MLFLOW_STATUSES = {"done": "FINISHED", "failed": "FAILED", "cancelled": "KILLED", "running": "RUNNING"}


def sync(out: Path) -> None:
    from horl_hpc.tracking import mlflow_store

    with FileLock(out / ".mlflow.lock"):
        observer = Observer()
        experiments = defaultdict(list)
        for run in all_runs(out):
            experiments[run.config["name"]].append(_parent(run, observer.of_run(run)))
        mlflow_store.write(out, experiments)


def try_sync(out: Path) -> None:
    """Trouble with tracking never fails a run: the metrics stay on disk for the next sync."""
    try:
        sync(out)
    except Exception as error:
        log.warning("MLflow was not updated (%s). Nothing is lost: `horl sync` catches up.", error)


def _parent(run: Run, statuses: list[Status]) -> Entry:
    identity = f"{run.name}/{digest(run.keys)}"
    children = [child for status in statuses if (child := _child(run, identity, status))]
    states = [status.state for status in statuses[: len(run.wanted)]]
    state = next((worst for worst in ("failed", "cancelled") if worst in states), "running")
    if set(states) == {"done"}:
        state = "done"
    return Entry(
        identity=identity,
        name=run.name,
        status=MLFLOW_STATUSES[state],
        started=run.submitted,
        ended=None if state == "running" else max([run.submitted, *(child.ended or 0 for child in children)]),
        params=run.config,
        tags=_code_tags(run.code),
        metrics={name: value for stage in run.keys for name, value in _named(stage_rows(run, stage)).items()},
        artifacts=(run.path / "config.yaml",),
        children=children,
    )


def _child(run: Run, parent: str, status: Status) -> Entry | None:
    folder, section = status.folder, SECTIONS[status.folder.stage]
    started, claim = folder.read("started"), folder.read("job")
    if not started or not claim or status.state not in MLFLOW_STATUSES:
        return None
    metrics, ended = {}, None
    if status.state == "done":
        metrics = folder.summary().get("metrics", {}) | _named(stage_rows(run, folder.stage))
        ended = (folder.result / MANIFEST).stat().st_mtime
    elif status.state != "running":
        ended = (folder.read("failure") or started)["time"]
    facts: dict[str, Any] = started | {
        "stage": folder.stage,
        "key": folder.key,
        "job": status.job,
        "computed_for": claim["run"],
    }
    began = facts.pop("time")
    return Entry(
        identity=f"{parent}/{folder.stage}",
        name=folder.stage,
        status=MLFLOW_STATUSES[status.state],
        started=began,
        ended=ended,
        params={key: run.config[key] for key in (section, "seed", "precision", "debug")},
        tags={f"horl.{name}": str(value) for name, value in facts.items() if value is not None}
        | _code_tags(claim["code"]),
        metrics=metrics,
        curves=folder.metrics,
        artifacts=(run.path / "config.yaml",),
    )


def _code_tags(code: dict[str, str]) -> dict[str, str]:
    commit = {"mlflow.source.git.commit": code["commit"]} if "commit" in code else {}
    return {f"horl.code.{name}": value for name, value in code.items()} | commit


def _named(rows: list[dict[str, Any]]) -> dict[str, float]:
    """As in test/predcls/unconstrained/reldn/recall_by_frame@20."""
    parts = ("split", "task", "protocol", "model", "metric")
    return {
        "/".join(row[part] for part in parts if row[part]) + (f"@{row['k']}" if row["k"] else ""): row["value"]
        for row in rows
    }
