"""Convex duality at work: conjugates, cones, dual logistic regression, saddle points, two-sample tests and GANs."""

from fyfp.duality._game import Game
from fyfp.duality._mixing import mixing
from fyfp.duality._saddle import descent_ascent, extragradient
from fyfp.duality._saddle_run import SaddleResult, Trajectory

__all__ = ["Game", "SaddleResult", "Trajectory", "descent_ascent", "extragradient", "mixing"]
