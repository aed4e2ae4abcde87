"""Files of calls: ``fyfp vectors cross_entropy``, and ``fyfp check`` on its answers."""

import functools
import json
import math
import operator
import shutil
import subprocess
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from fyfp import reference
from fyfp._report import files
from fyfp.cli import main
from fyfp.testing import measure
from fyfp.testing._subjects import SUBJECTS
from fyfp.testing._vectors import read_calls, reading, write_calls
from tests.support import ROOT

STORED = Path(__file__).parent / "data" / "calls-v1.json"
EXAMPLE = ROOT / "docs" / "examples" / "answer_cross_entropy.js"
CASE = "suites", 0, "cases", 0


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(files, "to_html", lambda report: "")  # Drawing takes most of a run's time.


def written(words, choose):
    """`fyfp vectors`, with only the cases that `choose` keeps of the list of ids and problems."""
    drawn = write_calls.drawn
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(write_calls, "drawn", lambda plan: dict(choose(list(drawn(plan).items()))))
        assert main(["vectors", *words]) == 0
    return Path("fyfp-vectors.json").read_bytes()


@functools.cache
def _thinned(words, every):
    return written(words, lambda cases: cases[::every])


def vectors(*words, every):
    """With one case in `every`. Tests that ask for the same file share it."""
    return json.loads(_thinned(words, every), parse_constant=pytest.fail, parse_float=pytest.fail)


def one_of_each(words, kind):
    """The first case of each `kind` of problem, for a test that asks only what kinds there are."""
    text = written(words, lambda cases: {kind(case[1]): case for case in cases[::-1]}.values())
    return json.loads(text)["suites"][0]["cases"]


def check(document):
    Path("answers.json").write_text(json.dumps(document))
    return main(["check", "answers.json"]), json.loads(Path("fyfp-report/report.json").read_bytes())


def edited(path, value):
    document = json.loads(STORED.read_bytes())
    functools.reduce(operator.getitem, path[:-1], document)[path[-1]] = value
    return document


def failed(report):
    return [row for section in report["sections"] for row in section["rows"] if row["failures"]]


def read(item):
    """As docs/reports.md says: real numbers are strings, and all else stands for itself."""
    if isinstance(item, list):
        return list(map(read, item))
    return float(item) if isinstance(item, str) and item not in ("none", "mean", "sum", "batchmean") else item


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_case_is_a_call_of_the_reference_and_its_answers_are_exact(name):
    document = vectors(name, "--dtype", "float32", "--grade", "exact", "--max-classes", "11", every=23)
    function = getattr(reference, name)
    for case in document["suites"][0]["cases"]:
        arguments = [np.array(read(x)) for x in case["arguments"].values()]
        options = {key: read(x) for key, x in case["options"].items()} | {"dtype": "float32"}
        found = {"value": function(*arguments, **options)}
        if case["upstream"] is not None:
            found |= function.vjp(read(case["upstream"]), *arguments, **options)
        case["answer"] = {key: found[key].tolist() for key in case["exact"]}
        assert case["answer"] == {key: read(x) for key, x in case["exact"].items()}
    status, report = check(document)
    assert (status, report["grade"]) == (0, "exact")


@pytest.mark.parametrize("grade", ["practical", "careful"])
@pytest.mark.parametrize(("share", "status"), [(0.9, 0), (1.5, 1)])
def test_check_allows_what_the_file_says(grade, share, status):
    document = vectors(
        "cross_entropy", "--grade", grade, "--max-classes", "11", "--options", "weight", every=40
    )
    case = document["suites"][0]["cases"][0]
    for each in document["suites"][0]["cases"]:
        each["answer"] = dict(each["exact"])
    case["answer"]["input"] = (
        np.array(read(case["exact"]["input"])) + share * np.array(read(case["allowed"]["input"]))
    ).tolist()
    assert check(document)[0] == status


def test_the_cases_reach_past_a_block_and_vary_only_what_was_asked():
    def kind(problem):
        options = {name: x for name, x in problem.values.items() if name not in ("input", "target")}
        return problem.length("k"), problem.has_labels, repr(options)

    words = "cross_entropy", "--options", "label_smoothing", "--targets", "hard", "--quantity", "value"
    cases = one_of_each(words, kind)
    assert max(len(case["arguments"]["input"][0]) for case in cases) == 4097
    varied = {key for case in cases for key, x in case["options"].items() if x != cases[0]["options"][key]}
    assert varied == {"label_smoothing"}
    assert all(case["upstream"] is None and type(case["arguments"]["target"][0]) is int for case in cases)


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ((), None),
        (("smoothing / classes", "smoothing / (classes + 1)"), "only with label_smoothing="),
        (("upstream[n]", "upstream[0]"), "the gradient is"),
    ],
)
def test_the_javascript_example_passes_and_its_faults_are_named(fault, finding):
    Path("calls.json").write_text(json.dumps(vectors("cross_entropy", "--max-classes", "33", every=9)))
    program = EXAMPLE.read_text("utf-8")
    Path("program.js").write_text(program.replace(*fault) if fault else program, "utf-8")
    subprocess.run(["node", "program.js", "calls.json", "answers.json"], check=True)
    status, report = check(json.loads(Path("answers.json").read_bytes()))
    assert (status, report["grade"]) == ((1, "none") if fault else (0, "practical"))
    assert all(finding in each["diagnosis"] for each in report["faults"])
    assert report["faults" if fault else "findings"]


@pytest.mark.parametrize("name", SUBJECTS)
def test_no_row_is_longer_than_was_asked(name):
    words = name, "--max-classes", "3", "--options", "none", "--quantity", "value"
    cases = one_of_each(words, lambda problem: (problem.regime, problem.length("k"), problem.has_labels))
    arguments = [case["arguments"] for case in cases]
    assert max(len(each.get("linear_weight") or each["input"][0]) for each in arguments) == 3


def test_a_wrong_sign_is_named_and_each_case_gets_the_verdict_of_measure():
    document = vectors("cross_entropy", "--max-classes", "11", "--options", "reduction", every=9)
    failures = 0
    for case in document["suites"][0]["cases"]:
        case["answer"] = {"value": case["exact"]["value"]}
        if case["upstream"] is not None:
            gradient = -np.array(read(case["exact"]["input"]))
            case["answer"]["input"] = gradient.tolist()
            arguments = [np.array(read(x)) for x in case["arguments"].values()]
            options = {key: read(x) for key, x in case["options"].items()}
            failures += (
                measure(
                    gradient, "cross_entropy", *arguments, upstream=read(case["upstream"]), **options
                ).worst
                > 1
            )
    (fault,) = check(document)[1]["faults"]
    assert fault["diagnosis"].startswith("the gradient has the wrong sign")
    assert fault["checks"] == failures
    assert json.loads(fault["reproducer"]).keys() == {"id", "arguments", "options", "upstream"}


def test_a_stored_file_passes_and_fits_the_schema():
    document, schema = json.loads(STORED.read_bytes()), json.loads(reading.schema("calls"))
    status, report = check(document)
    assert (status, [sum(row["cases"] for row in s["rows"]) for s in report["sections"]]) == (0, [4, 1])
    for each in (document, vectors("binary_cross_entropy_with_logits", "--max-classes", "1", every=200)):
        jsonschema.validate(each, schema)
    assert schema["$defs"]["suite"]["properties"]["function"]["enum"] == [*SUBJECTS, "formula"]


@pytest.mark.parametrize(
    ("path", "value", "detail"),
    [
        (("answer", "value"), 0.8318, "exact 0.693147"),  # The smoothing of an ignored row is counted.
        (("answer", "value"), "NaN", "got nan"),
        (("answer", "value"), None, "no answer"),
        (("answer", "input"), [[None, 0], [0, 0]], "no answer: null"),
        (("answer", "input"), [[-0.4, 0.4]], "wrong shape: got (1, 2), not (2, 2)"),
        (("answer", "input"), [[-0.4, 0.4], [0]], "rows of several lengths"),
        (("error",), "out of memory", "reported an error: out of memory"),
    ],
)
def test_a_missing_or_wrong_answer_fails_its_case(path, value, detail):
    status, report = check(edited((*CASE, *path), value))
    assert (status, report["grade"]) == (1, "none")
    assert {row["regime"] for row in failed(report)} == {"ordinary"}
    assert detail in failed(report)[0]["detail"]


def test_the_truth_comes_from_the_inputs_and_an_answer_may_be_flat():
    assert check(edited((*CASE, "exact"), {"value": "7"}))[0] == 0
    assert check(edited((*CASE, "answer"), {"value": [math.log(2)], "input": [-0.4, 0.4, 0, 0]}))[0] == 0


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("version",), 3, "upgrade fyfp"),
        (("count",), 9, 'it has 3 cases but its "count" is 9'),
        (("suites", 0, "function"), "hinge", "must be one of cross_entropy"),
        (CASE, [], "cases[0]: it is [], and must be of JSON type object"),
        ((*CASE, "id"), "masked-0", "which an earlier case"),
        ((*CASE, "arguments"), {"input": [[0]]}, "must be input, target"),
        ((*CASE, "arguments", "input"), [[0, 0], [0]], "rows of several lengths"),
        ((*CASE, "arguments", "input"), [0, 0], '"input" has shape (2,)'),
        ((*CASE, "arguments", "input"), [[0, "1,5"], [0, 0]], "input[1] is '1,5'"),
        ((*CASE, "arguments", "input"), [[0, "NaN"], [0, 0]], "suites[0]: cases[0]: input"),
        ((*CASE, "arguments", "target"), [0], "must have (2) or (2, 2)"),
        ((*CASE, "arguments", "target"), [0.5, 0], "or of class indices"),
        ((*CASE, "arguments", "target"), [2, 0], "a class index must be from 0 to 1"),
        ((*CASE, "options", "gamma"), 1, "has no option 'gamma'"),
        ((*CASE, "options", "reduction"), "max", "must be one of none, mean"),
        ((*CASE, "options", "reduction"), "batchmean", "reduction must be one of"),
        ((*CASE, "options", "softcap"), [1], "softcap is [1], and must be a number"),
        ((*CASE, "options", "weight"), [1], '"weight" has shape (1,)'),
        ((*CASE, "upstream"), [1, 1], '"upstream" has shape (2,), and the value has ()'),
        (("suites", 1, "cases", 0, "options", "alpha"), 1e9, "from 1 to 100"),
    ],
    ids=lambda value: ascii(value)[-24:],
)
def test_a_malformed_file_is_refused_with_the_place_and_the_cause(path, value, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        check(edited(path, value))
    assert message in capsys.readouterr().err
    assert not list(Path().glob("fyfp-report/*"))


@pytest.mark.parametrize("limit", ["MOST_CASES", "MOST_NUMBERS", "MOST_SCORES", "MOST_PRODUCTS"])
def test_too_much_work_is_refused(limit, monkeypatch, capsys):
    monkeypatch.setattr(reading if limit == "MOST_CASES" else read_calls, limit, 2)
    with pytest.raises(SystemExit, match="2"):
        main(["check", str(STORED)])
    assert f"over the limit of 2 {limit[5:].lower()}" in capsys.readouterr().err


def test_a_file_that_was_never_answered_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        check(vectors("softmax", "--max-classes", "1", every=200))
    assert "no answers" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["cross_entropy", "fy_logistic"], "cannot share a file"),
        (["cross_entropy", "--level", "formula"], "there is no --level"),
        (["cross_entropy", "--without-omega"], "--without-omega is only for the fy_ and fp_ losses"),
        (["fy_logistic", "--options", "none"], "--options is only for functions"),
        (["kl_div", "--options", "weight"], "--options must be one of"),
        (["kl_div", "--targets", "hard"], "has no class indices"),
        (["kl_div", "--alpha", "2"], "--alpha is for entmax"),
        (["kl_div", "--max-classes", "0"], "must be 1 or more"),
    ],
)
def test_bad_usage_writes_nothing(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["vectors", *words])
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())
