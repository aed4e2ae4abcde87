import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fyfp
from fyfp._threads import over_rows
from tests.support import rows, run_python


@pytest.fixture(autouse=True)
def _default_count():
    yield
    fyfp.set_num_threads(None)


@pytest.mark.parametrize("name", ["fy_logistic", "fp_logistic", "fp_sparsemax", "fy_entmax", "fy_poisson"])
def test_the_bits_do_not_depend_on_the_thread_count(name):
    loss = fyfp.get_loss(name)
    y, theta = rows(loss.omega, (90_001, 11))
    results = []
    for count in (1, 2, 3):
        fyfp.set_num_threads(count)
        results.append([part.tobytes() for part in loss.value_and_grad(y, theta)])
    assert results[0] == results[1] == results[2]


def test_only_a_large_batch_is_split():
    fyfp.set_num_threads(3)
    assert over_rows(lambda part: part, 100, 10) == [slice(0, 100)]
    parts = over_rows(lambda part: range(100)[part], 100, 10**6)
    assert len(parts) >= 3
    assert sorted(row for part in parts for row in part) == list(range(100))


def test_the_environment_sets_the_default(monkeypatch):
    monkeypatch.setenv("FYFP_NUM_THREADS", "5")
    assert fyfp.get_num_threads() == 5
    monkeypatch.setenv("FYFP_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="FYFP_NUM_THREADS is 'many'"):
        fyfp.get_num_threads()


def test_python_threads_may_call_at_once():
    loss = fyfp.get_loss("fp_logistic")
    batches = [rows(loss.omega, (4000, 100), seed) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda batch: loss(*batch), batches))
    np.testing.assert_array_equal(together, [loss(*batch) for batch in batches])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_works_after_its_parent_used_threads():
    script = """
import multiprocessing, numpy as np, fyfp
fyfp.set_num_threads(2)
theta = np.random.default_rng(0).normal(size=(10_000, 100))
def total(label):
    return fyfp.get_loss("fy_logistic")(label, theta).sum()
expected = [total(0), total(1)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(total, [0, 1]).get(120) == expected)
"""
    assert run_python("-c", script).strip() == "True"
