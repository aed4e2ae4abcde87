"""The graph of one problem, and what has been worked out about it."""

from dataclasses import dataclass, field

from fyfp._core import Floats
from fyfp.reference._graph.node import Node
from fyfp.testing._budgets.arithmetic import Arithmetic
from fyfp.testing._budgets.carried import Carried, Decisions
from fyfp.testing._cases.problem import Problem


@dataclass(eq=False)
class Graph:
    """One problem. `parts` are the sizes of the outputs that `value` joins, if there are several."""

    inputs: dict[str, Node]
    value: Node
    parts: tuple[int, ...] = ()
    upstream: Node | None = None
    decisions: Decisions = field(default_factory=Decisions)
    rough_value: Floats | None = None
    nodes: dict[str, Node] = field(default_factory=dict)  # By quantity.
    truths: dict[str, tuple[Floats, float]] = field(default_factory=dict)  # Each with how far off it may be.
    carried: dict[Arithmetic, Carried] = field(default_factory=dict)
    ordinary: dict[str, tuple[Problem, "Graph"]] = field(default_factory=dict)  # Of the same shapes.
