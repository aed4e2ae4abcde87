"""Hold BLAS to one thread while an iteration runs.

NumPy's and SciPy's wheels each bring their own OpenBLAS, whose threads spin for a while after every call. In
a loop that alternates between the two, each pool waits for cores on which the other is spinning.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# The count belongs to the process, so among concurrent callers the first sets it and the last restores it.
_lock, _holders, _limit = threading.Lock(), set[object](), ExitStack()


@cache  # Finding them is slow.
def _pools() -> Any:
    import scipy.linalg  # noqa: F401  (Only a library that is loaded can be found.)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context, or a decorator, in which every BLAS has one thread."""
    holder = object()
    try:
        with _lock:
            if not _holders:
                _limit.enter_context(_pools().limit(limits=1))
            _holders.add(holder)
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            if not _holders:
                _limit.close()


def _forget_holders() -> None:
    _holders.clear()
    _lock.release()


if hasattr(os, "register_at_fork"):  # A child has none of the threads that would release these.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_holders)
