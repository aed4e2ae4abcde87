import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fyfp
from fyfp.testing import assert_close, assert_passes, check, strategies
from fyfp.testing._budgets.precision import precision_of
from tests.support import run_python
from tests.testing.careful import FORMULA, holds, sparsemax, sparsemax_loss

DTYPES = ["float64", "float32", "float16", "bfloat16"]


def inputs(**options):
    """Every row that `check` hands to a function that passes."""
    rows = []

    def record(y, theta):
        rows.extend(zip(map(tuple, y.tolist()), map(tuple, theta.tolist()), strict=True))
        return fyfp.get_loss("fy_sparsemax")(y, theta)

    assert check(record, "fy_sparsemax", **options)
    return rows


@pytest.mark.parametrize("dtype", DTYPES)
def test_cases_are_numbers_of_the_format_and_cover_every_support(dtype):
    rows = set(inputs(dtype=dtype))
    for y, theta in rows:
        assert holds(dtype, y + theta)
        assert math.fsum(y) == 1 or 0 < min(filter(None, y)) < precision_of(dtype).eps
    assert {np.count_nonzero(sparsemax(np.array(theta))) for _, theta in rows} >= set(range(1, 8))
    assert {-math.inf, -precision_of(dtype).max} <= {score for _, theta in rows for score in theta}


def test_a_seed_draws_other_rows():
    assert inputs(regimes="ordinary") == inputs(regimes="ordinary") != inputs(regimes="ordinary", rng=1)


@pytest.mark.parametrize(
    ("dtype", "handed"),
    [(np.float32, "float32"), (np.dtype("f2"), "float16"), (float, "float64"), ("bfloat16", "float32")],
)
def test_a_function_may_change_its_inputs_and_return_a_list(dtype, handed):
    def careless(y, theta):
        assert y.dtype == theta.dtype == handed
        found = sparsemax_loss(y, theta).tolist()
        y[:], theta[:] = np.nan, np.nan
        return found

    assert check(careless, "fy_sparsemax", dtype=dtype, compute=handed).passed
    assert check(careless, "fy_sparsemax", dtype=dtype, compute=handed).passed


def test_an_exception_fails_only_its_own_case():
    result = check(lambda y, theta: sparsemax_loss(y, np.asarray_chkfinite(theta)), "fy_sparsemax")
    (fault,) = result.failures
    assert (fault.kind, fault.diagnosis) == ("exception", "it raises ValueError only on masks")
    assert -math.inf in fault.theta
    assert 1 < fault.checks < result.cases / 4


@pytest.mark.parametrize(
    ("spoil", "diagnosis"),
    [
        (lambda x: None, "is not an array of real numbers"),
        (lambda x: x + 0j, "is not an array of real numbers"),
        (lambda x: x.astype(str), "is not an array of real numbers"),
        (lambda x: {"loss": x}, "is not an array of real numbers"),
        (lambda x: x[:, None], "has the wrong shape"),
        (lambda x: [x, x], "has the wrong shape"),
    ],
)
def test_an_answer_of_the_wrong_kind_fails_every_case(spoil, diagnosis):
    result = check(lambda y, theta: spoil(sparsemax_loss(y, theta)), "fy_sparsemax", regimes=FORMULA)
    (fault,) = result.failures
    assert diagnosis in fault.diagnosis
    assert fault.checks == result.cases


def test_parameters():
    loss = fyfp.get_loss("fy_entmax", alpha=1.5)
    assert check(loss, "fy_entmax", alpha=1.5, regimes=FORMULA, rng=np.random.default_rng(1))
    assert check(loss, "fy_entmax", alpha=1.25, regimes=FORMULA).diagnoses == (
        "the value matches fy_entmax(alpha=1.5), not fy_entmax(alpha=1.25)",
    )


@pytest.mark.parametrize("targets", ["hard", "index"])
def test_a_selection_of_regimes_and_targets(targets):
    failures = check(lambda y, t: y[:, 0] - 9, "fy_sparsemax", regimes=["masked"], targets=targets).failures
    assert {(failure.regime, max(failure.y)) for failure in failures} == {("masked", 1)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "int32"}, "dtype must be one of"),
        ({"dtype": None}, "dtype must be one of"),
        ({"level": "stable"}, 'use grade="careful"'),
        ({"grade": "strict"}, "grade must be one of"),
        ({"quantity": "gradient"}, "quantity must be one of"),
        ({"regimes": ["mask"]}, "'masked'"),
        ({"regimes": []}, "regimes is empty"),
        ({"rng": -1}, "rng must be"),
        ({"alpha": 2}, "no parameter 'alpha'"),
        ({"loss": "sparsemax"}, "such as 'fy_sparsemax'"),
        ({"loss": fyfp.Shannon()}, "loss must be a name"),
        ({"loss": fyfp.FenchelYoung(fyfp.TargetDependent(fyfp.Shannon(), [1.0, 0.0]))}, "built-in"),
        ({"loss": "fy_squared", "targets": "hard"}, "no hard labels"),
        ({"fn": "fy_sparsemax"}, "The function comes first"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        check(**{"fn": sparsemax_loss, "loss": "fy_sparsemax"} | options)


def test_the_result_prints_and_writes_with_names_kept_as_text(tmp_path):
    def raising(y, theta):
        raise RuntimeError("<script>")

    result = check(raising, "fy_sparsemax", regimes=FORMULA, name="<script>")
    assert not result
    assert "it raises RuntimeError" in str(result)
    page, data = result.write(str(tmp_path / "report"))
    for text in (page.read_text(encoding="utf-8"), result._repr_html_()):
        assert "<script>" not in text
        assert "&lt;script&gt;" in text
    report = json.loads(data.read_text(encoding="utf-8"))
    assert (report["format"], report["passed"]) == ("fyfp-report", False)
    assert sum(row["failures"] for row in report["sections"][0]["rows"]) == result.failures[0].checks
    with pytest.raises(AssertionError, match="raises RuntimeError"):
        assert_passes(raising, "fy_sparsemax", regimes=FORMULA)


def test_assert_close_on_one_call():
    theta = np.array([[1.0, 0.5, -np.inf], [0.0, 2.0, 0.0]], dtype=np.float32)
    assert_close([0.0625 + 1e-8, 0], "fy_sparsemax", [0, 1], theta)
    assert_close([[0.75, 0.25, 0], [0, 1, 0]], "fy_sparsemax", None, theta, quantity="link")
    assert_close([0.5], "fy_burg", None, [-2.0], quantity="link")
    with pytest.raises(AssertionError, match=r"float64: entry \[0\]: got"):
        assert_close([0.0625 + 1e-8, 0], "fy_sparsemax", [0, 1], theta, dtype="float64")
    with pytest.raises(AssertionError, match="wrong shape"):
        assert_close(0.0625, "fy_sparsemax", [0, 1], theta)
    for y in ([0, 3], [0.5, 0.2, 0.0], None):
        with pytest.raises(ValueError, match=r"^y\b"):
            assert_close([0, 0], "fy_sparsemax", y, theta)


def test_assert_close_takes_what_the_losses_take():
    theta = np.array([[1.0, 0.0], [2.0, 0.0]])
    for label in (0, np.uint8(0), [0]):
        assert_close(np.log1p(np.exp([-1, -2])), "fy_logistic", label, theta)
    with pytest.raises(AssertionError, match=r"entry \[1\]: got"):
        assert_close(np.log1p(np.exp([-1, -2])), "fy_logistic", 1, theta)
    thirds = np.float16([1 / 3] * 3)
    for y in (thirds, list(thirds)):
        assert_close(2 / 3, "fy_perceptron", y, [1.0, 0.0, 0.0])
        assert_close([2 / 3, -1 / 3, -1 / 3], "fy_sparsemax", y, [5.0, 0.0, 0.0], quantity="grad")
    with pytest.raises(ValueError, match="sum to 1"):
        assert_close(2 / 3, "fy_perceptron", thirds.astype(float), [1.0, 0.0, 0.0])
    assert_close(2.0, "fy_squared", 1.0, 3.0)
    assert_close(2.0, "fy_squared", 1.0, 3.0, quantity="grad")
    assert_close(2.5, "fy_squared", [1.0, 2.0], 3.0)
    assert_close(0.5, "fy_burg", None, -2.0, quantity="link")


@pytest.mark.parametrize(
    ("name", "y"), [("fy_logistic", [0, 1, 0]), ("fy_logistic", [[0.5, 0.5]] * 3), ("fy_squared", [1.0] * 3)]
)
def test_assert_close_names_shapes_that_do_not_match(name, y):
    with pytest.raises(ValueError, match=r"^y has shape \(3,.*theta has shape \(2, 2\)"):
        assert_close([0, 0], name, y, np.zeros((2, 2)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["fp_sparsemax", "fy_logistic", "fy_binary_logistic", "fp_burg"])
@settings(max_examples=20)
@given(data=st.data())
def test_strategies_draw_rows_that_fyfp_gets_right(name, dtype, data):
    y, theta = data.draw(strategies.rows(name, dtype=dtype))
    assert y.dtype == theta.dtype == dtype.replace("bfloat16", "float32")
    assert_close(fyfp.get_loss(name)(y, theta), name, y, theta, dtype=dtype, grade="careful")


@settings(max_examples=50)
@given(strategies.rows("fy_sparsemax", dtype="float32"))
def test_strategies_raise_no_false_alarm_on_float32_code(row):
    with np.errstate(all="ignore"):
        assert_close(sparsemax_loss(*row), "fy_sparsemax", *row)


def test_strategies_find_a_fault():
    @given(strategies.scores("fy_sparsemax", 3, dtype="float32"))
    @settings(report_multiple_bugs=False, phases=["generate"], max_examples=2000)
    def clipped(theta):
        assert_close(sparsemax(np.clip(theta, -1e4, 1e4)), "fy_sparsemax", None, theta, quantity="link")

    with pytest.raises(AssertionError, match="fy_sparsemax link"):
        clipped()


PYTEST_USER = """
import numpy as np, fyfp
from tests.testing.careful import sparsemax_loss

known = {"masked": "0 times inf", "float32-infinite": "the same", "float32-ties": "mended since"}

@fyfp.testing.parametrize_with_checks(
    lambda y, t: sparsemax_loss(y, t) + 0 * t[:, :8].min(-1), "fy_sparsemax",
    dtypes=["float32", "float64"], expected_failures=known, max_classes=100, max_rows=100,
)
def test_mine(check):
    check()
"""


def test_the_pytest_helper_has_stable_ids_and_strict_expected_failures(tmp_path):
    (tmp_path / "test_user.py").write_text(PYTEST_USER)
    printed = run_python("-c", f"import pytest; pytest.main([{str(tmp_path)!r}, '-q', '-rf', '--tb=no'])")
    assert "2 failed, 25 passed, 3 xfailed" in printed
    assert "test_mine[fy_sparsemax-value-float32-ties]" in printed
    assert "test_mine[fy_sparsemax-value-float64-infinite]" in printed
    with pytest.raises(ValueError, match="'masks', which is in no id"):
        fyfp.testing.parametrize_with_checks(sparsemax_loss, "fy_sparsemax", expected_failures={"masks": ""})


def test_a_check_needs_no_extra():
    extras = ["pytest", "hypothesis", "torch", "jax"]
    blocked = f"import sys; sys.modules.update(dict.fromkeys({extras})); from fyfp.testing import check"
    program = "print(check(lambda x: x, 'fy_squared', quantity='link', dtype='bfloat16').passed)"
    assert run_python("-c", f"{blocked}\n{program}").strip() == "True"


def test_the_judge_starts_without_the_slow_imports():
    program = "import sys, fyfp.testing; print({'ml_dtypes', 'scipy.optimize'} & set(sys.modules))"
    assert run_python("-c", program).strip() == "set()"
