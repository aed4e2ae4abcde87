"""Reading data back from what was drawn."""

import numpy as np


def artist(ax, start):
    """The one artist with this label or, failing that, with a label that starts so."""
    children = [child for child in ax.get_children() if isinstance(child.get_label(), str)]
    exact = [child for child in children if child.get_label() == start]
    (found,) = exact or [child for child in children if child.get_label().startswith(start)]
    return found


def curve(ax, start):
    """The two coordinates of a line or of a set of markers."""
    return artist(ax, start).get_xydata().T


def area(patch):
    """The shoelace formula."""
    x, y = patch.get_xy().T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
