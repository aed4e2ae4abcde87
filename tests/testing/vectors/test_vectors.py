"""``fyfp vectors``, the schemas and the example program."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import jsonschema
import mpmath
import numpy as np
import pytest
from scipy.special import log_softmax

import fyfp
from fyfp._report import files
from fyfp.cli import main
from fyfp.testing._budgets.precision import PRECISIONS
from fyfp.testing._judge.comparison import Comparison
from fyfp.testing._vectors import read_rows, write_rows
from tests.support import ROOT

DATA = Path(__file__).parent / "data"
EXAMPLE = ROOT / "docs" / "examples" / "answer_vectors.js"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "to_html", lambda report: "")  # Drawing takes most of a run's time.


def strict(path):
    return json.loads(Path(path).read_text("utf-8"), parse_constant=pytest.fail, parse_float=pytest.fail)


def vectors(*words):
    assert main(["vectors", *words]) == 0
    return strict("fyfp-vectors.json")


def check(file):
    Path("results.json").write_text(json.dumps(file | {"format": "fyfp-results"}))
    return main(["check", "results.json"]), json.loads(Path("fyfp-report/report.json").read_bytes())


def answered(file, function):
    for part in file["suites"]:
        for case in part["cases"]:
            case["answer"] = function(*(np.array(case[key], float) for key in ("y", "theta"))).tolist()
    return file


def is_within(case, answer):
    """As docs/reports.md says."""
    lower, upper = (np.array(case[key], float) for key in ("lower", "upper"))
    least, most = map(float, case["total"] or ("-inf", "inf"))
    is_boxed = ((lower <= answer) & (answer <= upper)).all()
    return is_boxed and (not case["total"] or least <= answer.sum() <= most)


def is_passed(suite, id, answer):
    row = suite.cases[id].problem
    answers = {"value": answer.reshape(suite.subject.shape(row, "value"))}
    return Comparison(suite.subject, row, answers, suite.standard).verdict()["value"][1].worst <= 1


def validator(kind, capsys):
    capsys.readouterr()
    assert main(["vectors", "--schema", kind]) == 0
    schema = json.loads(capsys.readouterr().out)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize(
    ("loss", "quantity", "dtype", "parameters"),
    [
        ("fy_sparsemax", "value", "float64", {}),
        ("fy_logistic", "grad", "float32", {"temperature": 0.3}),
        ("fy_entmax", "link", "float16", {"alpha": 3.0}),
        ("fp_perceptron", "grad", "bfloat16", {}),
        ("fy_poisson", "value", "float64", {}),
        ("fp_burg", "value", "float16", {}),
        ("fp_binary_logistic", "grad", "float32", {}),
    ],
)
def test_a_file_holds_its_rows_to_the_bit_and_gives_them_back(loss, quantity, dtype, parameters, monkeypatch):
    drawn, rows = write_rows.drawn, {}
    monkeypatch.setattr(write_rows, "drawn", lambda plan: rows.update(drawn(plan)) or rows)
    options = [f"--{key}={x}" for key, x in parameters.items()]
    file = vectors(loss, "--quantity", quantity, "--dtype", dtype, "--grade", "careful", *options)
    (suite,) = read_rows.suites_of(file | {"format": "fyfp-results"})
    assert suite.title.startswith(fyfp.get_loss(loss, **parameters).full_name)
    for written, (id, row) in zip(file["suites"][0]["cases"], rows.items(), strict=True):
        for key, name in (("y", "target"), ("theta", "input")):
            assert [float(x).hex() for x in written[key]] == [x.hex() for x in row[name][0]]
        for name, x in suite.cases[id].problem.values.items():
            assert x.tobytes() == row[name].tobytes()
        y = row["target"][0].tolist()
        is_vertex = fyfp.get_loss(loss).omega._domain.has_labels and np.count_nonzero(y) == 1
        assert (written["id"], written["label"]) == (id, y.index(1) if is_vertex else None)
        assert is_within(written, np.array(written["exact"], float))
        written["answer"] = written["exact"]
    assert check(file)[0] == 0


@pytest.mark.parametrize(
    ("loss", "quantity", "dtype", "grade"),
    [
        ("fy_logistic", "value", "float64", "practical"),
        ("fy_logistic", "value", "float32", "careful"),
        ("fy_sparsemax", "grad", "float64", "careful"),
        ("fy_poisson", "value", "float16", "practical"),
        ("fy_poisson", "link", "bfloat16", "careful"),
        ("fy_squared", "grad", "float32", "exact"),
    ],
)
def test_the_bounds_pass_what_check_passes_to_the_last_bit(loss, quantity, dtype, grade):
    file = vectors(loss, "--quantity", quantity, "--dtype", dtype, "--grade", grade, "--max-classes", "6")
    (suite,), precision, verdicts = (
        read_rows.suites_of(file | {"format": "fyfp-results"}),
        PRECISIONS[dtype],
        set(),
    )
    for case in file["suites"][0]["cases"][::3]:
        for key, outwards in (("lower", -math.inf), ("upper", math.inf)):
            edge = precision.round(float(case[key][0]))
            step = precision.spacing(edge)
            for entry in (*precision.round([edge - step, edge, edge + step]), outwards):
                answer = precision.round(np.array([entry, *case["exact"][1:]], float))
                verdicts.add(verdict := is_passed(suite, case["id"], answer))
                assert verdict == is_within(case, answer), (case, answer)
    assert verdicts == {True, False}


@pytest.mark.parametrize("quantity", ["grad", "link"])
def test_at_a_kink_any_subgradient_passes_and_nothing_else(quantity):
    file = vectors("fy_perceptron", "--quantity", quantity, "--grade", "careful", "--max-classes", "6")
    (suite,) = read_rows.suites_of(file | {"format": "fyfp-results"})
    kinks = [case for case in file["suites"][0]["cases"] if case["total"]]
    assert len(kinks) > 5
    for case in kinks:
        y, theta = (np.array(case[key], float) for key in ("y", "theta"))
        is_best = theta == theta.max()
        corners = np.eye(len(y))[is_best]
        right, wrong = [*corners, corners.mean(axis=0)], [*np.eye(len(y))[~is_best], is_best * 1.0, 0 * y]
        for y_star, verdict in [(x, True) for x in right] + [(x, False) for x in wrong]:
            answer = y_star - y if quantity == "grad" else y_star
            assert is_within(case, answer) == is_passed(suite, case["id"], answer) == verdict


def cross_entropy(y, theta):
    with np.errstate(all="ignore"):
        return -np.where(y > 0, y * log_softmax(theta, axis=-1), 0).sum(axis=-1)


def test_without_omega_the_logistic_loss_is_the_cross_entropy():
    file = answered(vectors("fy_logistic", "--without-omega"), cross_entropy)
    assert check(file)[0] == 0
    file["suites"][0]["with_omega"] = True
    status, report = check(file)
    assert (status, len(report["faults"])) == (1, 1)
    assert report["faults"][0]["diagnosis"].startswith("the value differs by Ω(y), which is left out")


@pytest.mark.parametrize(("grade", "passes"), [("practical", True), ("careful", False)])
def test_a_file_gets_the_verdict_of_check(grade, passes):
    words = ["--grade", grade] * (grade != "practical")
    status, report = check(answered(vectors("fy_logistic", "--without-omega", *words), cross_entropy))
    direct = fyfp.testing.check(cross_entropy, "fy_logistic", with_omega=False, grade=grade)
    assert (status == 0) == direct.passed == passes
    assert (report["grade"], report["traits"]) == (direct.grade, direct.traits)


@pytest.mark.parametrize(
    ("quantity", "slip", "guess"),
    [
        ("grad", lambda x: -x, "the gradient has the wrong sign"),
        ("value", lambda x: -x, "the value has the wrong sign"),
        ("value", lambda x: 3 * x, "the value is off by a constant factor of 3"),
        ("value", lambda x: x + 0.5, "the value is off by an added constant of 0.5"),
        ("link", lambda x: x / x.size, "the link is divided by the number of classes"),
    ],
)
def test_a_slip_is_named_from_single_rows(quantity, slip, guess):
    file = vectors("fy_sparsemax", "--quantity", quantity, "--max-classes", "7")
    for case in file["suites"][0]["cases"]:
        case["answer"] = slip(np.array(case["exact"], float)).tolist()
    status, report = check(file)
    assert status == 1
    assert any(fault["diagnosis"].startswith(guess) for fault in report["faults"]), report["faults"]


@pytest.mark.parametrize("most", [1, 3])
def test_no_row_is_longer_than_was_asked(most):
    file = vectors("fy_logistic", "fp_poisson", "--max-classes", str(most))
    assert [max(len(case["theta"]) for case in part["cases"]) for part in file["suites"]] == [most] * 2


@pytest.mark.parametrize("name", ["results-v1.json", "calls-v1.json"])
@pytest.mark.parametrize(("encoding", "end"), [("utf-8", None), ("utf-16", None), ("utf-8", -40)])
def test_a_file_that_holds_answers_is_not_replaced(name, encoding, end, capsys):
    content = (DATA / name).read_text("utf-8")[:end].encode(encoding)
    Path("mine.json").write_bytes(content)
    with pytest.raises(SystemExit, match="2"):
        main(["vectors", "fy_squared", "--out", "mine.json"])
    assert "cannot write mine.json: it holds answers" in capsys.readouterr().err
    assert Path("mine.json").read_bytes() == content


def test_with_no_name_every_loss_that_fits_is_written():
    file = vectors("--targets", "hard", "--max-classes", "2", "--alpha", "2")
    names = {f"{f}_{n}" for f in ("fy", "fp") for n in ("perceptron", "sparsemax", "logistic", "entmax")}
    assert {part["loss"] for part in file["suites"]} == names
    assert [part["parameters"]["alpha"] for part in file["suites"] if "entmax" in part["loss"]] == ["2.0"] * 2
    cases = [case for part in file["suites"] for case in part["cases"]]
    assert len(cases) == file["count"]
    assert all(case["y"][case["label"]] == "1.0" for case in cases)


def test_a_float32_reader_gets_the_same_inputs_and_a_seed_changes_them():
    file = vectors("fy_squared", "--dtype", "float32")
    texts = [x for case in file["suites"][0]["cases"] for x in case["y"] + case["theta"]]
    assert [float(np.float32(text)) for text in texts] == [float(text) for text in texts]
    assert vectors("fy_squared", "--dtype", "float32") == file
    other = vectors("fy_squared", "--dtype", "float32", "--seed", "1")
    assert other["suites"][0]["cases"] != file["suites"][0]["cases"]


def test_the_schemas_take_real_files_and_refuse_others(capsys):
    of_vectors, of_results = validator("vectors", capsys), validator("results", capsys)
    file = vectors("fy_poisson", "fp_perceptron", "--quantity", "grad,value")
    old_results = json.loads((DATA / "results-v1.json").read_bytes())
    for checker, document in [
        (of_vectors, file),
        (of_vectors, strict(DATA / "vectors-v1.json")),
        (of_results, old_results),
        (of_results, file | {"format": "fyfp-results"}),
    ]:
        checker.validate(document)
        short = document | {"suites": [part | {"cases": part["cases"][:1]} for part in document["suites"]]}
        assert [n for n in (1, 2, 3) if checker.is_valid(short | {"version": n})] == [document["version"]]
    assert not of_results.is_valid(file)
    old_results["suites"][0]["cases"][0]["answer"] = "1,5"
    assert not of_results.is_valid(old_results)


def test_a_full_name_carries_its_parameters_and_index_means_hard():
    options = ["--max-classes", "2", "--quantity", "grad"]
    file = vectors("fy_entmax(alpha=2, temperature=0.5)", "--targets", "index", *options)
    assert file["suites"][0]["parameters"] == {"alpha": "2.0", "temperature": "0.5"}
    assert file == vectors("fy_entmax", "--alpha=2", "--temperature=0.5", "--targets=hard", *options)


def test_a_version_1_vector_file_can_still_be_answered():
    file = strict(DATA / "vectors-v1.json")
    for part in file["suites"]:
        for case in part["cases"]:
            case["answer"] = case["exact"]
    assert check(file)[0] == 0
    # An exact answer is within any bounds, so the stored ones are tried too. A level's may not narrow.
    for part, suite in zip(
        file["suites"], read_rows.suites_of(file | {"format": "fyfp-results"}), strict=True
    ):
        for case in part["cases"] if part["level"] == "stable" else ():
            exact = np.array(case["exact"], float)
            for edge in (np.array(case[key], float) for key in ("lower", "upper")):
                assert is_passed(suite, case["id"], edge), case
                if np.isfinite(exact).all():
                    assert not is_passed(suite, case["id"], exact + 1.25 * (edge - exact)), case


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["hinge"], "no loss is called 'hinge'"),
        (["--quantity", "value,hvp"], "--quantity must be one of"),
        (["--dtype", "int8"], "dtype must be one of"),
        (["--grade", "strict"], "invalid choice: 'strict'"),
        (["--level", "stable"], "use --grade careful for stable"),
        (["--targets", "soft"], "--targets must be one of"),
        (["--max-classes", "0"], "must be 1 or more"),
        (["--max-classes", "1001"], "a file may have 1,000"),
        (["--seed", "-1"], "--seed must be from 0"),
        (["--temperature", "nan"], "temperature is nan"),
        (["fy_entmax", "--alpha", "1e9"], "must be from 1 to 100"),
        (["fy_entmax(alpha=1e9)"], "must be from 1 to 100"),
        (["fy_entmax(alpha=2)", "--alpha", "3"], "alpha is given twice"),
        (["fy_logistic", "--alpha", "2"], "--alpha is for fy_entmax"),
        (["fy_burg", "--targets", "hard"], "has no class indices"),
        (["--out", "."], "not a regular file"),
        (["--out", "fyfp-vectors.json/below"], "Choose another file with --out"),
    ],
)
def test_bad_usage_leaves_an_earlier_file_alone(words, message, capsys, tmp_path):
    Path("fyfp-vectors.json").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        main(["vectors", *words])
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
@pytest.mark.parametrize(("loss", "quantity"), [("fy_sparsemax", "value,grad,link"), ("fy_logistic", "link")])
def test_the_javascript_example_and_fyfp_check_agree(loss, quantity):
    count = vectors(loss, "--quantity", quantity, "--grade", "careful")["count"]
    program = EXAMPLE.read_text("utf-8")
    for faulty in (False, True):
        Path("program.js").write_text(program.replace("score - top", "score") if faulty else program, "utf-8")
        done = subprocess.run(
            ["node", "program.js", "fyfp-vectors.json", "results.json"], capture_output=True, text=True
        )
        assert done.returncode == main(["check", "results.json"]) == faulty, done.stderr
        report = json.loads(Path("fyfp-report/report.json").read_bytes())
        failures = sum(row["failures"] for section in report["sections"] for row in section["rows"])
        assert f"{count - failures} of {count} cases are within their bounds" in done.stdout


def test_an_exact_answer_has_more_digits_than_a_float64():
    (suite,) = vectors("fy_logistic", "--max-classes", "3", "--targets", "hard")["suites"]
    case = next(case for case in suite["cases"] if case["regime"] == "ordinary")
    with mpmath.workdps(40):
        theta = [mpmath.mpf(float(x)) for x in case["theta"]]
        exact = mpmath.log(mpmath.fsum(map(mpmath.exp, theta))) - theta[case["label"]]
        assert abs(mpmath.mpf(case["exact"][0]) / exact - 1) < 1e-23
