"""Regularisers made from other regularisers."""

from fyfp.calculus._scaled import Scaled
from fyfp.calculus._target_dependent import TargetDependent

__all__ = ["Scaled", "TargetDependent"]
