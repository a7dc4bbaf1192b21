"""A PyTorch profiler trace of a few training steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import profiler

SKIPPED_STEPS, TRACED_STEPS = 10, 3


@contextmanager
def profiled(trace: Path | None, steps: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of `steps` steps. Without a file, nothing is traced."""
    if trace is None:
        yield lambda: None
        return
    traced = min(TRACED_STEPS, steps)
    skipped = min(SKIPPED_STEPS, steps - traced)
    schedule = profiler.schedule(wait=max(skipped - 1, 0), warmup=min(skipped, 1), active=traced, repeat=1)
    with profiler.profile(
        schedule=schedule, record_shapes=True, on_trace_ready=lambda result: result.export_chrome_trace(str(trace))
    ) as running:
        yield running.step
