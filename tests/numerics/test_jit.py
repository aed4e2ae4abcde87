"""Compilation, its cache, and running without it."""

import importlib.util
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import fyfp
from fyfp._numerics.jit import Driver
from fyfp.regularizers import _catalog
from tests.support import ROOT, regime_batches, run_python

REPORT = """
import fyfp
from fyfp._numerics import drivers
from fyfp._numerics import lambert
found = fyfp.special.wright_omega([1e40] * 300)[0]
print(found, len(drivers.unary_driver(lambert.wright_omega).compiled.stats.cache_hits))
"""
FACTOR = "inner.constants.FACTOR"
NESTED = f"""
from fyfp._numerics.jit import kernel
from fyfp.outer import inner
@kernel
def scale(x):
    return {FACTOR} * x
"""
REPORT_NESTED = """
import numpy as np
from fyfp._numerics import drivers
from fyfp._numerics import launch
from fyfp.outer import scale
print(launch.map_unary(scale, np.ones(300))[0], len(drivers.unary_driver(scale).compiled.stats.cache_hits))
"""


@pytest.fixture
def install(tmp_path):
    """A private copy of the package with no compiled kernel, which an interpreter in this folder imports."""
    shutil.copytree(ROOT / "fyfp", tmp_path / "fyfp", ignore=shutil.ignore_patterns("*.nb[ic]*", "*.pyc.*"))
    return tmp_path


def test_the_cache_is_used_but_never_outlives_an_edit_to_a_callee(install):
    assert run_python("-B", "-c", REPORT, cwd=install).split() == ["1e+40", "0"]
    # Stored code is loaded without the rest of Numba.
    script = f"{REPORT}import sys; print('numba.np.linalg' in sys.modules)"
    assert run_python("-B", "-c", script, cwd=install).split() == ["1e+40", "1", "False"]
    # Like some upgrades, this edit changes neither the file's size nor its time.
    callee = install / "fyfp/_numerics/lambert.py"
    before = callee.stat()
    callee.write_bytes(callee.read_bytes().replace(b"where(c > huge, c,", b"where(c > huge, x,"))
    Path(importlib.util.cache_from_source(callee)).unlink(missing_ok=True)
    os.utime(callee, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run_python("-B", "-c", REPORT, cwd=install).split() == ["1.0", "0"]


def test_a_small_job_does_not_wait_for_the_compiler_until_it_has_been_repeated(install):
    script = """
import fyfp, numpy as np
from fyfp._numerics import drivers
assert [f.cache_info().currsize for f in vars(drivers).values() if hasattr(f, "cache_info")] == [0] * 4
loss = fyfp.get_loss("fy_squared")
driver = drivers.separable_driver(loss.omega._kernels[0], np.dtype(float))
print(loss([0, 0], [0.0, 1.0]), driver.compiled is not None)
while driver.compiled is None:
    loss([[0, 0]], [[0, 1]])
print(drivers.separable_driver.cache_info().currsize, len(driver.compiled.stats.cache_hits))
"""
    assert run_python("-c", script, cwd=install).split() == ["0.5", "False", "1", "0"]
    assert run_python("-c", script, cwd=install).split() == ["0.5", "True", "1", "1"]


NAMES = [f"{family}_{name}" for family in ("fy", "fp") for name in _catalog.classes()]
NAMES += ["fy_entmax(alpha=1.25)", "fp_entmax(alpha=1.25)", "fy_entmax(alpha=3)"]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", NAMES)
def test_compiled_or_not_the_bits_are_the_same(name, dtype, monkeypatch):
    loss, rng = fyfp.get_loss(name, dtype=dtype), np.random.default_rng(0)
    batches = [
        (y, theta) if y.shape[1] < 8 else (y[::6], theta[::6])
        for y, theta in regime_batches(loss.omega, dtype)
    ]
    y, theta = (np.abs(rng.normal(size=(2, 45))).astype(dtype) for _ in range(2))
    batches.append((y / y.sum(axis=1, keepdims=True), -theta))

    def everything():
        found = [vars(loss.solve(y, theta)) for y, theta in batches]
        return found, [loss.omega.bregman(y, y[::-1]) for y, _ in batches[::4]]

    compiled = everything()
    monkeypatch.setattr(Driver, "__call__", lambda driver, *arguments: driver._plain(*arguments))
    np.testing.assert_equal(everything(), compiled)


@pytest.mark.parametrize("function", [fyfp.special.lambertw, fyfp.special.wright_omega])
def test_so_are_those_of_the_special_functions(function, monkeypatch):
    x = np.concatenate([np.linspace(-0.367, 0, 100), np.geomspace(1e-30, 1e305, 100)])
    compiled = function(x)
    monkeypatch.setattr(Driver, "__call__", lambda driver, *arguments: driver._plain(*arguments))
    np.testing.assert_array_equal(function(x), compiled)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_forked_while_another_thread_compiles_can_compile(install):
    script = """
import os, signal, threading, fyfp, numpy as np
from fyfp._numerics.jit import always_compiled
started = threading.Event()
with always_compiled(lambda title: started.set()):
    threading.Thread(target=fyfp.special.wright_omega, args=(1.0,)).start()
    started.wait()
    if not (child := os.fork()):
        signal.alarm(120)
        os._exit(int(fyfp.get_loss("fp_squared")([0.0], [4.0])))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert run_python("-W", "ignore", "-c", script, cwd=install).split() == ["4"]


def test_it_works_where_nothing_can_be_written(install):
    # A file where a folder should be stops even the superuser, whom permissions do not.
    for folder in [path.parent for path in install.rglob("__init__.py")]:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()
    (blocked := install / "blocked").touch()
    output = run_python("-c", REPORT, cwd=install, HOME=blocked, XDG_CACHE_HOME=blocked)
    assert output.split() == ["1e+40", "0"]
    assert not list(install.rglob("*.nbi"))


def test_the_cache_follows_imports_into_nested_folders(install):
    folder = install / "fyfp/outer/inner"
    folder.mkdir(parents=True)
    (folder / "__init__.py").write_text("from fyfp.outer.inner import (\n    constants,\n)\n")
    (folder / "constants.py").write_text("FACTOR = 2.0\n")
    (folder.parent / "__init__.py").write_text(NESTED)
    assert run_python("-B", "-c", REPORT_NESTED, cwd=install).split() == ["2.0", "0"]
    # An edit to a file that the kernel cannot reach costs no compilation.
    (install / "fyfp/losses.py").write_text((install / "fyfp/losses.py").read_text("utf-8") + "\n", "utf-8")
    assert run_python("-B", "-c", REPORT_NESTED, cwd=install).split() == ["2.0", "1"]
    (folder / "constants.py").write_text("FACTOR = 3.0\n")
    assert run_python("-B", "-c", REPORT_NESTED, cwd=install).split() == ["3.0", "0"]


def test_a_damaged_file_of_the_cache_is_written_again(tmp_path):
    script = """
import pathlib, sys, numpy as np
from fyfp._numerics import drivers, lambert

def run():
    driver = drivers.unary_driver.__wrapped__(lambert.wright_omega)
    driver(np.ones(300), out := np.empty(300))
    return out[0], len(driver.compiled.stats.cache_hits)

assert [run(), run()] == [(1, 0), (1, 1)]
for suffix in ("nbi", "nbc"):
    (path,) = pathlib.Path(sys.argv[1]).rglob(f"*.{suffix}")
    whole = path.read_bytes()
    half = len(whole) // 2
    for damaged in (b"", whole[:half], whole[:half] + bytes([whole[half] ^ 1]) + whole[half + 1 :]):
        path.write_bytes(damaged)
        assert [run(), run()] == [(1, 0), (1, 1)], (suffix, len(damaged))
"""
    assert run_python("-c", script, tmp_path, NUMBA_CACHE_DIR=tmp_path) == ""


def test_a_write_to_the_cache_may_fail(tmp_path):
    pytest.importorskip("resource")
    # The index is shorter than this limit on a file's size, and the code is longer.
    full_disk = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))"
    assert run_python("-B", "-c", full_disk + REPORT, NUMBA_CACHE_DIR=tmp_path).split() == ["1e+40", "0"]
    assert [path.suffix for path in tmp_path.rglob("*") if path.is_file()] == [".nbi"]
    assert run_python("-c", REPORT, NUMBA_CACHE_DIR=tmp_path).split() == ["1e+40", "0"]
    assert list(tmp_path.rglob("*.nbc"))


def test_a_kernel_outside_the_package_is_compiled_but_never_cached(install):
    (install / "mine.py").write_text(
        NESTED.replace("from fyfp.outer import inner", "").replace(FACTOR, "5.0")
    )
    script = REPORT_NESTED.replace("fyfp.outer", "mine")
    assert run_python("-B", "-c", script, cwd=install).split() == ["5.0", "0"]
    assert not list(install.rglob("*.nbi"))


def test_importing_loads_no_extra_and_no_plotting():
    loaded = set(run_python("-c", "import sys, fyfp; print(*sys.modules)").split())
    assert "fyfp" in loaded
    assert not loaded & {"matplotlib", "sklearn", "torch", "jax", "mpmath", "scipy.optimize", "scipy.linalg"}


def test_the_reference_of_numpy_arrays_does_not_wait_for_ml_dtypes():
    script = "import sys, fyfp; fyfp.reference.cross_entropy.vjp(1.0, [0.0, 1.0], 1); print(*sys.modules)"
    assert "ml_dtypes" not in run_python("-c", script).split()


def test_the_kernels_pass_their_tests_uncompiled():
    """As for a processor with the widest registers and no fused multiply-add, which few tests would meet."""
    paths = ["tests/regularizers/test_fitzpatrick_logistic.py", "tests/regularizers/test_rare_branches.py"]
    paths += ["tests/numerics", "tests/losses/test_regimes.py", "tests/test_special.py", "--ignore", __file__]
    settings = {"NUMBA_DISABLE_JIT": 1, "NUMBA_CPU_FEATURES": "+avx512f"}
    assert " passed" in run_python("-m", "pytest", "-q", "-p", "no:cacheprovider", *paths, **settings)


@pytest.mark.parametrize("bits", [128, 512])
def test_the_lanes_compile_at_other_widths(bits, tmp_path):
    script = """
import numpy as np
from fyfp._numerics import blocks, elementary, jit, reductions
from fyfp._numerics.lanes import load, starts, store

def loop(rows, strips) -> tuple[float, float]:
    blocks.interleave(rows, strips)
    blocks.separate(strips, rows)
    for i in starts(rows[0]):
        store(rows[0], i, elementary.exp(load(rows[0], i, 0.0)))
    return reductions.total(rows[0]), reductions.maximum(rows[0])

run = jit.Driver(loop, *2 * [jit.writes(2, "float32")])
width, rows = BITS // 32, np.random.default_rng(0).normal(size=(17, 19)).astype(np.float32)
given, strips = rows.copy(), np.empty((-(-17 // width), 19 * width), np.float32)
np.testing.assert_allclose(run(rows, strips), (np.exp(given[0]).sum(), np.exp(given[0].max())), rtol=3e-7)
np.testing.assert_array_equal(strips[0].reshape(19, width).T, given[:width])
np.testing.assert_array_equal(rows[1:], given[1:])
"""
    (tmp_path / "script.py").write_text(script.replace("BITS", str(bits)))
    assert run_python(tmp_path / "script.py", FYFP_VECTOR_BITS=bits) == ""
