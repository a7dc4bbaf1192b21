"""Asks SLURM about jobs, and cancels them."""

import subprocess
from collections import defaultdict
from collections.abc import Sequence

from horl_hpc.config.names import STAGES, Stage
from horl_hpc.errors import HorlError

ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}


def job_name(stage: Stage) -> str:
    return f"horl-{stage}"


def job_states() -> dict[str, set[str]]:
    """The states of each job's elements, for all jobs of ours that SLURM still remembers, in one query."""
    names = ",".join(map(job_name, STAGES))
    states = defaultdict(set)
    for line in _call("squeue", "--noheader", "--all", "--states=all", f"--name={names}", "--format=%F %T"):
        job, state = line.split()
        states[job].add(state)
    return dict(states)


def cancel(jobs: Sequence[str]) -> None:
    if jobs:
        _call("scancel", "--quiet", *jobs)


def _call(*command: str) -> list[str]:
    try:
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        raise HorlError(f"{command[0]} cannot be run ({error.strerror}). Use a SLURM login node.") from None
    if finished.returncode:
        raise HorlError(f"{command[0]} failed: {finished.stderr.strip()}")
    return finished.stdout.splitlines()
