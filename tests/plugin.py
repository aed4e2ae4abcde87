"""Loaded before anything else: the names that docstring examples assume, and one BLAS thread a worker."""

import os

import pytest

# Workers that each spin a thread on every core take several times as long.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    import numpy as np

    import fyfp

    doctest_namespace.update(fyfp=fyfp, np=np)
