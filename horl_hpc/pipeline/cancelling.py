"""Stops runs, but not the stages that other runs are still waiting for."""

import os
import signal
import socket
from collections.abc import Sequence
from pathlib import Path

from horl_hpc.cluster import queue
from horl_hpc.errors import HorlError
from horl_hpc.pipeline.states import Observer, Status
from horl_hpc.storage.attempts import Attempt
from horl_hpc.storage.runs import Run, all_runs, records_lock


def cancel(out: Path, runs: Sequence[Run]) -> tuple[list[Status], list[Status]]:
    """Returns the stages that were stopped, and those that go on for other runs."""
    with records_lock(out):
        observer = Observer()
        ours = {status.folder: status for run in runs for status in observer.of_run(run) if status.live}
        needed = {
            folder
            for other in all_runs(out)
            if any(folder not in ours and observer.of(folder).on_its_way for folder in other.wanted)
            for folder in other.wanted
        }
        stopped = [status for folder, status in ours.items() if folder not in needed]
        busy = {job for folder in needed if observer.of(folder).on_its_way for job in observer.of(folder).live}
        for status in stopped:
            if not status.job and status.claim["host"] != socket.gethostname():
                raise HorlError(f"{status.folder.stage} is running on {status.claim['host']}. Cancel it there.")
        for status in stopped:
            # A job that also has other trials to do goes on, and passes this one over when it sees this.
            Attempt(status.folder, status.claim["ticket"]).record("cancelled")
            if not status.job:
                os.kill(status.claim["pid"], signal.SIGTERM)
        queue.cancel({job for status in stopped if status.job for job in status.live} - busy)
    return stopped, [status for folder, status in ours.items() if folder in needed]
