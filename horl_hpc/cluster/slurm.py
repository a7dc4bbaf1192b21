"""Submits a stage to SLURM through submitit."""

import os
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError
from submitit.slurm.slurm import _make_sbatch_string

from horl_hpc.cluster.queue import job_name
from horl_hpc.config.names import Stage
from horl_hpc.config.site import Resources, Site
from horl_hpc.distributed.placement import Placement
from horl_hpc.errors import InputError

FIRST_PORT, PORTS = 20000, 10000  # below the ports that Linux hands to outgoing connections


@dataclass(frozen=True)
class Submission:
    stage: Stage
    site: Site
    logs: Path
    code: Path  # jobs import the package from here

    @property
    def resources(self) -> Resources:
        return self.site.resources(self.stage)

    @property
    def gpus_per_node(self) -> int:
        return 1 if self.resources.gpus_per_node is None else self.resources.gpus_per_node

    @property
    def minutes(self) -> int:
        days, _, clock = self.resources.time.rpartition("-")
        hours, minutes, seconds = map(int, clock.split(":"))
        return (int(days or 0) * 24 + hours) * 60 + minutes + (seconds > 0)

    @property
    def gpu_hours(self) -> float:
        """Requested, which is the most that one attempt can use."""
        return self.resources.array * self.resources.nodes * self.gpus_per_node * self.minutes / 60

    def script(self) -> str:
        """The sbatch script, less its dependency."""
        command = shlex.join([sys.executable, "-u", "-m", "submitit.core._submit", str(self.logs)])
        elements = self.resources.array if self.resources.array > 1 else None
        return _make_sbatch_string(command, self.logs, map_count=elements, **self._parameters(()))

    def submit(self, job: Callable[[Placement], None], dependencies: Sequence[str]) -> str:
        """Returns the job's id. A dependency is written as sbatch has it: afterok:123."""
        executor = submitit.SlurmExecutor(self.logs)
        executor.update_parameters(**self._parameters(dependencies))
        elements = self.resources.array
        try:
            with submitit.helpers.clean_env():
                jobs = executor.map_array(_inside_job, [job] * elements, range(elements), [elements] * elements)
        except FailedJobError as error:
            raise InputError(
                f"SLURM refused the {self.stage} job, and nothing is queued. Correct the site profile. "
                f"It said:\n{str(error).strip()}"
            ) from None
        return jobs[0].job_id.partition("_")[0]

    def _parameters(self, dependencies: Sequence[str]) -> dict[str, Any]:
        flags: dict[str, Any] = {"kill-on-invalid-dep": "yes"}  # else a failed job's dependants wait for ever
        if self.gpus_per_node and self.site.gpu_flag:
            request = ":".join(str(part) for part in (self.site.gpu_type, self.gpus_per_node) if part)
            flags[self.site.gpu_flag] = f"gpu:{request}" if self.site.gpu_flag == "gres" else request
        flags |= self.resources.sbatch
        cpus = self.resources.cpus_per_task
        return {
            "job_name": job_name(self.stage),
            "time": self.minutes,
            "nodes": self.resources.nodes,
            "ntasks_per_node": max(self.gpus_per_node, 1),
            "cpus_per_task": cpus,
            "array_parallelism": self.resources.array,
            "dependency": ",".join(dependencies) or None,
            "wckey": None,
            "stderr_to_stdout": True,
            "additional_parameters": {k: v for k, v in flags.items() if v is not None and v is not False},
            # Some versions of srun do not inherit the job's CPUs per task.
            "srun_args": ["--kill-on-bad-exit=1", *([f"--cpus-per-task={cpus}"] if cpus else [])],
            "setup": [
                *self.site.setup,
                f'export PYTHONPATH={shlex.quote(str(self.code))}"${{PYTHONPATH:+:$PYTHONPATH}}"',
                "export PYTHONSAFEPATH=1 HF_HUB_OFFLINE=1",
            ],
        }


def _inside_job(job: Callable[[Placement], None], element: int, elements: int) -> None:
    allocation = submitit.JobEnvironment()
    port = FIRST_PORT + int(allocation.raw_job_id) % PORTS
    job(
        Placement(
            cpus=int(os.environ.get("SLURM_CPUS_PER_TASK", 1)),
            rank=allocation.global_rank,
            ranks=allocation.num_tasks,
            local_rank=allocation.local_rank,
            rendezvous=f"tcp://{allocation.hostnames[0]}:{port}",
            element=element,
            elements=elements,
        )
    )
