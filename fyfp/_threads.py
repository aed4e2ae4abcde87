"""How a large batch is shared among threads.

Kernels release the GIL and each call makes its own pool. Unlike Numba's ``prange``, this survives
``fork`` and concurrent callers, and since rows are independent the bits do not depend on the count.
"""

import operator
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

# For speed: a thread takes about as long to start as the cheapest loss takes on half this many scores.
_SCORES_PER_THREAD = 150_000

_requested: int | None = None


def set_num_threads(count: int | None) -> None:
    """Set how many threads a large batch may use, for the whole process.

    Parameters
    ----------
    count : int or None
        At least 1. None restores the default: the environment variable ``FYFP_NUM_THREADS`` if it is
        set, and otherwise every core that the process may run on.

    Examples
    --------
    >>> fyfp.set_num_threads(1)
    >>> fyfp.get_num_threads()
    1
    >>> fyfp.set_num_threads(None)
    """
    global _requested
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"count is {count}: use at least 1 thread, or None for the default")
    _requested = None if count is None else operator.index(count)


def get_num_threads() -> int:
    """Return how many threads a large batch may use; see `set_num_threads`."""
    if _requested is not None:
        return _requested
    if setting := os.environ.get("FYFP_NUM_THREADS", "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"FYFP_NUM_THREADS is {setting!r}: set it to a whole number, at least 1")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def over_rows(task: Callable[[slice], Result], rows: int, classes: int) -> list[Result]:
    """Run `task` on slices that together cover the rows, in threads if the batch is large enough."""
    pieces = min(rows, rows * classes // _SCORES_PER_THREAD)
    if pieces < 2 or (threads := min(pieces, get_num_threads())) < 2:
        return [task(slice(0, rows))]
    # More pieces than threads, so that one that starts late or shares its core simply takes fewer.
    pieces = min(pieces, 8 * threads) // threads * threads
    queue = iter([slice(rows * i // pieces, rows * (i + 1) // pieces) for i in range(pieces)])
    with ThreadPoolExecutor(threads - 1) as pool:
        futures = [pool.submit(lambda: list(map(task, queue))) for _ in range(threads - 1)]
        return [*map(task, queue), *(result for future in futures for result in future.result())]
