"""Counts the operators that some work calls, and those of them for which a host would wait for its GPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from horl_hpc.models.detector.selection import settle_clashes

WAITING = {"_local_scalar_dense", "equal", "is_nonzero", "nonzero", "masked_select", "_unique2", "nms"}
INDEXING = {"index", "index_put", "index_put_"}  # these wait once for each mask among their indexes


class _Counter(TorchDispatchMode):
    operators = synchronisations = 0

    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        name = operator.overloadpacket.__name__
        if name == "survivors":  # our own operator would hide what it calls
            with self:
                return settle_clashes(*args)
        self.operators += 1
        self.synchronisations += name in WAITING
        if name in INDEXING and not (name != "index" and args[2].numel() == 1):  # a masked fill needs no wait
            self.synchronisations += sum(index is not None and index.dtype == torch.bool for index in args[1])
        return operator(*args, **kwargs or {})


def count_calls(work: Callable[[], object]) -> dict[str, int]:
    with _Counter() as counter:
        work()
    return {"operators": counter.operators, "host_synchronisations": counter.synchronisations}
