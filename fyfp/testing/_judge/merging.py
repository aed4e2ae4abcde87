"""List once the faults that have one cause in the kernel's code."""

import dataclasses
import functools
from collections.abc import Sequence

from fyfp.testing._judge.blame import OWN_MENDS, step_of
from fyfp.testing._judge.breaking import WRONG_FIRST
from fyfp.testing._judge.lower import LOWER
from fyfp.testing._judge.result import Fault


def merged(faults: Sequence[Fault]) -> list[Fault]:
    """The worst of those that are one stands for them."""
    groups: list[list[Fault]] = []
    for fault in faults:
        if group := next((group for group in groups if any(_are_one(x, fault) for x in group)), None):
            group.append(fault)
        else:
            groups.append([fault])
    return [functools.reduce(_joined, group) for group in groups]


def _are_one(fault: Fault, milder: Fault) -> bool:
    """They have a remedy in common, or the milder is the stretch before the other's overflow."""
    is_on_the_way = WRONG_FIRST in fault.breaking_point and " is wrong " in milder.diagnosis
    ours, theirs = ([x for x in each.triggers if not x.startswith("above")] for each in (fault, milder))
    is_alike = (fault.quantity, ours) == (milder.quantity, theirs)
    return (is_on_the_way and is_alike) or not _remedies(fault).isdisjoint(_remedies(milder))


def _remedies(fault: Fault) -> set[str]:
    """The step that its advice names, the mend of that step's line, and a lower precision."""
    found = {line for line in fault.advice.splitlines() if line.startswith(LOWER)}
    if step := step_of(fault.advice):
        line, what = step.splitlines()[0], fault.advice.partition(step)[2].partition("\n")[0]
        found |= {step, *(line + mend for mend in OWN_MENDS if mend in what)}
        found |= set() if ". " in what else {line}  # With no mend, the line is all that there is to go by.
    return found


def _joined(fault: Fault, other: Fault) -> Fault:
    ours, theirs = (each.diagnosis.replace(" only ", " ") for each in (fault, other))
    when = ", ".join(other.triggers)
    fault = dataclasses.replace(fault, checks=fault.checks + other.checks)
    if when and fault.triggers and ours.startswith(theirs.removesuffix(when)):  # The symptom is the same.
        return dataclasses.replace(fault, diagnosis=ours if when in ours else f"{ours}, or {when}")
    return dataclasses.replace(fault, detail=f"{fault.detail}. For the same reason, {theirs}")
