"""Reference Fenchel-Young and Fitzpatrick losses, and the convex duality behind them."""

import importlib
from types import ModuleType

from fyfp import regularizers, special
from fyfp._solution import Solution
from fyfp._threads import get_num_threads, set_num_threads
from fyfp.calculus import CustomRegularizer, OptimalityWarning, Scaled, TargetDependent
from fyfp.losses import FenchelYoung, Fitzpatrick, Loss, get_loss
from fyfp.regularizers import *  # noqa: F403

__version__ = "0.1.0"

__all__ = [
    "CustomRegularizer",
    "FenchelYoung",
    "Fitzpatrick",
    "Loss",
    "OptimalityWarning",
    "Scaled",
    "Solution",
    "TargetDependent",
    "get_loss",
    "get_num_threads",
    "set_num_threads",
    "special",
]
__all__ += regularizers.__all__

# These bring in mpmath, plotting or an extra, so they are imported on first use.
_LAZY = ("duality", "learn", "oracle", "report", "testing")


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY:
        return importlib.import_module(f"fyfp.{name}")
    raise AttributeError(f"module 'fyfp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_LAZY, "__version__"])
