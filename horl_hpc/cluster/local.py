"""Runs a stage on this machine."""

import os
import socket
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
import torch.multiprocessing as mp

from horl_hpc.config.site import Device, Resources
from horl_hpc.distributed.placement import Placement, usable_cpus
from horl_hpc.distributed.world import pick_device
from horl_hpc.errors import HorlError


def rank_count(resources: Resources, device: Device) -> int:
    """One rank for each GPU asked for, or by default for each that is here. Refuses GPUs that are not."""
    if resources.gpus_per_node == 0:
        return resources.nodes
    present = torch.cuda.device_count() if device != "cpu" else 0
    ranks = resources.nodes * (resources.gpus_per_node or present or 1)
    pick_device(device, ranks - 1)
    return ranks


def run_here(job: Callable[[Placement], None], resources: Resources, device: Device, code: Path) -> None:
    """One rank runs in this process. Several are spawned, and import the package from `code`."""
    ranks = rank_count(resources, device)
    place = Placement(cpus=resources.cpus_per_task or max(usable_cpus() // ranks, 1), ranks=ranks)
    if ranks == 1:
        job(place)
        return
    with tempfile.TemporaryDirectory() as meeting:
        place = replace(place, rendezvous=f"file://{meeting}/ranks")
        sys.path.insert(0, str(code))
        try:
            mp.start_processes(_rank, (job, place), ranks)  # type: ignore[attr-defined,no-untyped-call]
        except mp.ProcessExitedException as error:  # type: ignore[attr-defined]
            raise HorlError(str(error)) from None
        finally:
            sys.path.remove(str(code))


def _rank(rank: int, job: Callable[[Placement], None], place: Placement) -> None:
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(variable, socket.if_indextoname(1))  # the loopback interface
    job(replace(place, rank=rank, local_rank=rank))
