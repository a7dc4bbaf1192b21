"""Video scene-graph training, from videos to a recall table."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from horl_hpc.predicting.predictor import Predictor

__all__ = ["Predictor", "__version__"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    """torch is imported only when it is needed."""
    if name != "Predictor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from horl_hpc.predicting.predictor import Predictor

    return Predictor
