"""Convex duality at work: conjugates, cones, dual logistic regression, saddle points, two-sample tests and GANs."""

__all__: list[str] = []
