"""Follows a submitted run to its end."""

import time

from horl_hpc.errors import HorlError, InputError
from horl_hpc.pipeline.states import Observer
from horl_hpc.pipeline.sync import try_sync
from horl_hpc.progress import log
from horl_hpc.storage.runs import Run

SHORTEST_PAUSE, LONGEST_PAUSE = 2, 60  # seconds; it grows while nothing changes, to spare the scheduler


def wait_for(run: Run) -> None:
    """Returns when no stage is on its way any more. Keeps MLflow up to date meanwhile."""
    seen: dict[str, str] = {}
    changed_at = time.monotonic()
    while True:
        try:
            statuses = Observer().of_run(run)[: len(run.wanted)]
        except HorlError as error:
            log.warning("%s Trying again.", error)
            time.sleep(LONGEST_PAUSE)
            continue
        for status in statuses:
            if seen.setdefault(status.folder.stage, status.state) != status.state:
                seen[status.folder.stage], changed_at = status.state, time.monotonic()
                log.info("%s: %s", status.folder.stage, status.state)
        if not any(status.alive for status in statuses):
            return
        try_sync(run.out)
        time.sleep(min(SHORTEST_PAUSE + (time.monotonic() - changed_at) / 20, LONGEST_PAUSE))


def raise_if_unfinished(run: Run) -> None:
    for status in Observer().of_run(run)[: len(run.wanted)]:
        stage = status.folder.stage
        if status.state == "failed" and status.exit_code == InputError.exit_code:
            raise InputError(f"{stage} failed: {status.error}")
        if status.state != "done":
            outcome = f"failed: {status.error}" if status.error else f"is {status.state}."
            raise HorlError(f"{stage} {outcome}\nIts log is in {status.folder.logs}. The same command resumes.")
