"""Docstring examples assume ``import fyfp`` and ``import numpy as np``."""

import numpy as np
import pytest

import fyfp


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(fyfp=fyfp, np=np)
