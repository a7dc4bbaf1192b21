"""Checks, before any hours are spent, that an experiment can run on a site."""

import importlib.metadata
import platform
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from horl_hpc.cluster import queue
from horl_hpc.cluster.local import run_here
from horl_hpc.cluster.slurm import Submission, check_can_submit
from horl_hpc.config.experiment import Experiment
from horl_hpc.config.site import Device, Site
from horl_hpc.distributed.placement import Placement
from horl_hpc.distributed.world import World, join_world
from horl_hpc.errors import HorlError
from horl_hpc.pipeline import code
from horl_hpc.pipeline.plan import Plan, Trial
from horl_hpc.pipeline.start_model import start_weights
from horl_hpc.progress import log
from horl_hpc.storage.files import read_record, write_record
from horl_hpc.storage.runs import records_lock

FEWEST_FREE_GB = 5
PROBE_ELEMENTS = 4_000_000


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool
    detail: str


def examine(experiment: Experiment | None, site: Site, out: Path, *, probe: bool) -> Iterator[Finding]:
    checks: dict[str, Callable[[], str]] = {"software": _software, "disk": lambda: _disk(out)}
    if experiment:
        checks["data"] = lambda: _staged(experiment, site, out, "prepare")
        checks["weights"] = lambda: _staged(experiment, site, out, "detector")
    if site.scheduler == "slurm":
        checks["scheduler"] = lambda: _scheduler(out)
    if probe:
        checks["devices"] = lambda: _probe(site, out)
    for name, check in checks.items():
        try:
            yield Finding(name, True, check())
        except (HorlError, OSError) as error:
            yield Finding(name, False, str(error))


def _software() -> str:
    versions = {dist.name: dist.version for dist in importlib.metadata.distributions()}
    packages = [f"{name} {versions.get(name, 'is missing')}" for name in ("torch", "deepspeed", "mlflow", "submitit")]
    return f"Python {platform.python_version()}, {', '.join(packages)}; {torch.cuda.device_count()} GPUs here"


def _disk(out: Path) -> str:
    with records_lock(out), tempfile.TemporaryFile(dir=out):
        free = shutil.disk_usage(out).free / 1e9
    if free < FEWEST_FREE_GB:
        raise HorlError(f"{out}: has only {free:.1f} GB free. Make room, or give another --out.")
    return f"{out} takes files and locks, and has {free:,.0f} GB free (quotas aside)"


def _staged(experiment: Experiment, site: Site, out: Path, stage: str) -> str:
    plan = Plan([Trial(experiment)], site, out)
    for folder in (folder for folder in plan.folders if folder.stage == stage):
        if folder.done:
            return f"{stage} is done already, and whole"
        with tempfile.TemporaryDirectory(dir=out) as scratch:
            plan.stage_in(folder, Path(scratch))
            if stage == "prepare":
                return "the annotations are sound, and every video or frame that they name is there"
            if start_weights(experiment, "detector"):
                return f"the detector of {experiment.start_from} fits"
            if experiment.detector.weights:
                return f"{experiment.detector.weights} fits {experiment.detector.backbone}"
    return "none are needed"


def _scheduler(out: Path) -> str:
    check_can_submit(out)
    return f"SLURM answers, and takes arrays of up to {queue.largest_array()} jobs"


@dataclass(frozen=True)
class _Probe:
    folder: Path
    device: Device

    def __call__(self, place: Placement) -> int:
        try:
            with join_world(place, self.device) as world:
                summary = _exercise(world.at("mixed"))
                _check_locks(self.folder, world)
        except HorlError as error:
            self.give_up(str(error))
            return 1
        if place.rank == 0:
            write_record(self.folder / "result.json", {"summary": summary})
        return 0

    def give_up(self, reason: str) -> None:
        write_record(self.folder / "result.json", {"error": reason})


def _exercise(world: World) -> str:
    with world.autocast():
        ones = torch.ones(2, 4, 8, 8, device=world.device)
        value = torch.nn.functional.conv2d(ones, ones)[0, 0].float().item() / 256  # 1, if the device can compute
    world.sum(ones)  # the first call sets up the connections
    started = time.perf_counter()
    summed = world.sum(torch.full((PROBE_ELEMENTS,), value * (world.rank + 1), device=world.device))
    if not (summed == world.size * (world.size + 1) / 2).all():
        raise HorlError("A convolution followed by an all-reduce gave a wrong sum. Report it to the site.")
    rate = 4 * PROBE_ELEMENTS / 1e9 / (time.perf_counter() - started)
    name = torch.cuda.get_device_name(world.device) if world.device.type == "cuda" else "CPU"
    hosts, names = (sorted(set(world.gather(item))) for item in (socket.gethostname(), name))
    ranks = f"{world.size} ranks on {', '.join(hosts)}" if world.size > 1 else f"one rank on {hosts[0]}"
    exchange = f"; an all-reduce was right, at {rate:.1f} GB/s" if world.size > 1 else ""
    return f"{ranks} ({', '.join(names)}, {'bf16' if world.bf16 else 'fp32'}){exchange}"


def _check_locks(folder: Path, world: World) -> None:
    lock = FileLock(folder / "lock")
    with suppress(Timeout):
        lock.acquire(blocking=False)
    if sum(world.gather(lock.is_locked)) != 1:
        raise HorlError(f"File locks in {folder.parent} do not hold across nodes. Give --out on another file system.")


def _probe(site: Site, out: Path) -> str:
    """With the detector's resources, on two nodes at most."""
    resources = site.resources("detector")
    resources = resources.model_copy(update={"nodes": min(resources.nodes, 2), "time": "00:10:00"})
    with tempfile.TemporaryDirectory(dir=out, prefix="doctor-") as scratch:
        folder = Path(scratch)
        probe, snapshot = _Probe(folder, site.device), code.save_snapshot(folder)
        if site.scheduler == "slurm":
            check_can_submit(out)
            (job,) = Submission("doctor", [probe], site, resources, folder, snapshot, 1, 0).submit()
            log.info("Waiting for test job %s.", job)
            try:
                while queue.job_states().get(job, "COMPLETED") not in queue.ENDED:
                    time.sleep(3)
            finally:
                queue.cancel([job])
        else:
            run_here(probe, resources, site.device, snapshot)
        result = read_record(folder / "result.json") or {}
        if "summary" not in result:
            lines = [line for file in sorted(folder.glob("*.out")) for line in file.read_text().splitlines()[-10:]]
            raise HorlError(result.get("error") or "\n".join(["The test job failed. Its log ends:", *lines]))
        return str(result["summary"])
