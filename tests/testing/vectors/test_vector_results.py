"""``fyfp check``."""

import copy
import functools
import io
import json
import operator
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from fyfp._report import plots
from fyfp.cli import main
from fyfp.testing._cases import regimes
from fyfp.testing._cases.regimes import REGIMES
from fyfp.testing._judge.run import Run
from fyfp.testing._vectors import read_rows, reading

TEXT = (Path(__file__).parent / "data" / "results-v1.json").read_text("utf-8")
SUITE, CASE = ("suites", 0), ("suites", 0, "cases", 0)
ABSENT, PICTURES = object(), plots.pictures


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plots, "pictures", lambda section: ())  # Drawing takes most of a run's time.


@pytest.fixture
def _with_pictures(_in_a_scratch_folder, monkeypatch):
    monkeypatch.setattr(plots, "pictures", PICTURES)


def edited(path, value, document=None):
    document = json.loads(TEXT) if document is None else copy.deepcopy(document)
    parent = functools.reduce(operator.getitem, path[:-1], document)
    if value is ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return document


def save(content):
    Path("results.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return Path("results.json")


def check(content):
    status = main(["check", str(save(content))])
    return status, json.loads(Path("fyfp-report/report.json").read_bytes())


def read(content):
    return read_rows.suites_of(reading.parse(save(content)))


def saved_by(writer, array):
    buffer = io.BytesIO()
    writer(buffer, array)
    return buffer.getvalue()


def failed(report):
    return [row for section in report["sections"] for row in section["rows"] if row["failures"]]


def refusal(content, capsys):
    with pytest.raises(SystemExit, match="2"):
        check(content)
    out, error = capsys.readouterr()
    assert not out
    assert error[:-1].isprintable()
    assert len(error) < 500
    assert not list(Path().glob("fyfp-report/*"))
    return error


def test_a_version_1_file_passes_without_any_case_being_drawn(monkeypatch):
    monkeypatch.delattr(regimes, "rows")
    status, report = check(TEXT.encode())
    assert (status, report["passed"], report["facts"]["function"]) == (0, True, "Ω by the fast path")
    assert [(s["title"], sum(row["cases"] for row in s["rows"])) for s in report["sections"]] == [
        ("fy_sparsemax: value, float32, careful", 4),
        ("fp_entmax(alpha=1.25, temperature=2): grad, float64, careful", 2),
        ("fy_perceptron: link, bfloat16, practical", 1),
        ("fp_poisson: value, float64, careful", 1),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    clean = reading.parse(save(TEXT.encode()))
    assert reading.parse(save(TEXT.replace("\n", "\r\n").encode(encoding))) == clean


def test_numbers_mean_the_nearest_of_the_dtype():
    given = [0.1, "3.4028235e38", "1e39", "-inf", "+Inf", " 2 "]
    suites = [read(edited((*CASE, "answer"), [x]) | {"version": 1.0})[0] for x in given]
    answers = [suite.cases["ordinary-0"].outcome.answers["value"].item() for suite in suites]
    assert answers == [13421773 / 2**27, 2.0**128 - 2.0**104, 1e39, -float("inf"), float("inf"), 2.0]


def test_version_2_has_a_grade_in_place_of_the_level(capsys):
    document = edited(("version",), 2)
    assert "suites[0]: 'grade' is a required property" in refusal(document, capsys)
    for suite in document["suites"]:
        suite["grade"] = "practical"
    assert {suite.standard.grade for suite in read(document)} == {"practical"}


def test_suites_share_one_grade_and_one_list_of_faults_worst_first():
    document = edited(("suites", 0, "cases", 1, "answer"), 0.4)
    status, report = check(edited(("suites", 3, "cases", 0, "answer"), "NaN", document))
    assert (status, report["grade"], report["traits"]["offset"]) == (1, "none", False)
    assert [(fault["severity"], fault["diagnosis"].split(":")[0]) for fault in report["faults"]] == [
        ("gross", "fp_poisson"),
        ("serious", "fy_sparsemax"),
    ]
    case = document["suites"][3]["cases"][0]
    assert json.loads(report["faults"][0]["reproducer"]) == {key: case[key] for key in ("id", "y", "theta")}


@pytest.mark.usefixtures("_with_pictures")
def test_a_suite_whose_every_case_is_excused_does_not_pass():
    case = {"id": "mine", "regime": "large", "y": [1], "theta": [1000], "answer": "NaN"}
    document = edited(("suites", 3, "level"), "formula", edited(("suites", 3, "cases", 0), case))
    status, report = check(document)
    assert (status, failed(report)) == (1, [])
    assert "Every case is excused" in report["objections"][0]


@pytest.mark.parametrize(
    ("key", "value", "detail"),
    [
        ("answer", ABSENT, "no answer"),
        ("answer", None, "no answer"),
        ("answer", [None], "no answer: null"),
        ("answer", [], "wrong shape"),
        ("answer", [0, 0], "wrong shape"),
        ("answer", "NaN", "the value is NaN"),
        ("answer", float("nan"), "the value is NaN"),
        ("answer", "1e308", "got 1e+308"),
        ("answer", 7, "got 7,"),
        ("error", "out of memory", "reported an error: out of memory"),
    ],
)
def test_a_missing_or_wrong_answer_fails_its_case_alone(key, value, detail):
    status, report = check(edited((*CASE, key), value))
    (row,) = failed(report)
    assert (status, row["regime"]) == (1, "ordinary")
    assert detail in row["detail"]


@pytest.mark.usefixtures("_with_pictures")
def test_missing_and_wrong_answers_can_be_drawn():
    document = json.loads(TEXT)
    for case, answer in zip(document["suites"][0]["cases"], [None, "NaN", "1e308", 7], strict=True):
        case["answer"] = answer
    assert sum(row["failures"] for row in failed(check(document)[1])) == 4
    assert Path("fyfp-report/report.html").read_text("utf-8").count("<img") == 3 * len(document["suites"])


@pytest.mark.parametrize(("answer", "status"), [(0.25, 0), (7, 1)])
def test_the_truth_comes_from_the_inputs_and_not_from_the_files_bounds(answer, status):
    lies = {"exact": ["7"], "lower": ["6"], "upper": ["8"], "label": 1}
    case = {"id": "mine", "regime": "ordinary", "y": [1, 0], "theta": [0, 0], "answer": answer, **lies}
    assert check(edited(CASE, case))[0] == status


@pytest.mark.parametrize("error", ["", None])
def test_an_empty_error_leaves_the_answer_to_decide(error):
    document = edited((*CASE, "error"), error)
    assert check(document)[0] == 0
    (row,) = failed(check(edited((*CASE, "answer"), ABSENT, document))[1])
    assert "no answer" in row["detail"]


@pytest.mark.usefixtures("_with_pictures")
def test_text_from_the_file_stays_text(capsys):
    text = '<script>alert("x")</script>{{ 7*7 }}\x1b[2J\nPASSED\u202e\ud800'
    _, report = check(edited((*CASE, "error"), text) | {"name": text})
    assert all(line.isprintable() for line in capsys.readouterr().out.split("\n"))
    page = Path("fyfp-report/report.html").read_text("utf-8")
    assert "<script" not in page
    assert r"&lt;/script&gt;{{ 7*7 }}\x1b[2J\nPASSED\u202e\ud800" in page
    assert "alert" not in failed(report)[0]["reproducer"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"", "not JSON", id="empty"),
        pytest.param(TEXT.encode()[:-40], "cut short", id="truncated"),
        pytest.param(b"[" * 10**6, "nested too deeply", id="nested"),
        pytest.param(b'{"name": "caf\xe9"}', "save it as UTF-8", id="latin-1"),
        pytest.param(saved_by(np.save, np.arange(9.0)), "it is a NumPy .npy file, not JSON", id="npy"),
        pytest.param(saved_by(np.savez, np.arange(9.0)), "it is a zip archive, not JSON", id="npz"),
        pytest.param(np.arange(9.0).tobytes(), "it is binary data, not JSON", id="raw float64"),
        pytest.param(np.linspace(0.1, 1, 9, dtype="f4").tobytes(), "it is binary data", id="raw float32"),
        pytest.param(b"1" * 10**5, "not JSON", id="long integer"),
        pytest.param(b"[]", "not a results file", id="list"),
    ],
)
def test_a_file_that_is_not_a_json_object_is_refused(content, message, capsys):
    assert message in refusal(content, capsys)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("format",), "fyfp-report", "not a results file"),
        (("format",), "fyfp-vectors", "it is a vector file"),
        (("version",), 3, "upgrade fyfp"),
        (("version",), True, '"version" is True, and must be of JSON type integer'),
        (("suites",), [], '"suites" is [], and must not be empty'),
        (SUITE, ABSENT, 'it has 4 cases but its "count" is 8'),
        (CASE, ABSENT, 'it has 7 cases but its "count" is 8; keep every case'),
        (("count",), 7, 'it has 8 cases but its "count" is 7; remove any case that is there twice, or raise'),
        ((*SUITE, "loss"), "\x1b[2J" * 999, "must be a name that fyfp.get_loss knows"),
        ((*SUITE, "loss"), "fy_entmax(alpha=1e9)", "must be a name that fyfp.get_loss knows"),
        ((*SUITE, "loss"), "fy_" + "x" * 999, "no loss is called"),
        ((*SUITE, "seed"), ABSENT, "suites[0]: 'seed' is a required property"),
        ((*SUITE, "parameters"), {"alpha": 2}, "has no parameter 'alpha'"),
        ((*SUITE, "parameters"), {"temperature": "1e-300"}, "from 1e-06 to 1e+06"),
        ((*SUITE, "level"), "careful", "must be one of formula, stable"),
        ((*SUITE, "dtype"), "float8", "must be one of float64"),
        ((*SUITE, "with_omega"), "no", "must be of JSON type boolean"),
        ((*CASE, "id"), "<b>", "must be up to 64 letters"),
        (("suites", 1, "cases", 1, "id"), "ordinary-0", "which an earlier case"),
        ((*CASE, "regime"), "<b>", "must be one of ordinary"),
        ((*CASE, "y"), [1], '"y" has 1 entries and "theta" has 2'),
        ((*CASE, "y"), [0, 0], "not a target of fy_sparsemax"),
        ((*CASE, "y"), ["inf", "-inf"], "not a target of fy_sparsemax"),
        ((*CASE, "theta"), ["NaN", 0], "has NaN"),
        ((*CASE, "theta"), ["-inf", "-inf"], "masks every class"),
        ((*CASE, "answer"), "1,5", "suites[0]: cases[0]: \"answer\" is '1,5', and must be a number"),
        ((*CASE, "theta"), [0, "1_0"], "suites[0]: cases[0]: theta[1] is '1_0', and must be a number"),
        ((*CASE, "answer"), [True], "answer[0] is True"),
        ((*CASE, "answer"), [10**400], "must be a number"),
    ],
    ids=lambda value: ascii(value)[:30] if value is not ABSENT else "absent",
)
def test_a_malformed_file_is_refused_with_the_place_and_the_cause(path, value, message, capsys):
    assert message in refusal(edited(path, value), capsys)


def test_the_reader_takes_a_member_of_any_type_exactly_when_the_schema_does():
    document, schema = (
        json.loads(TEXT),
        jsonschema.Draft202012Validator(json.loads(reading.schema("results"))),
    )
    paths = [
        (*parent, key)
        for parent in ((), SUITE, CASE)
        for key in functools.reduce(operator.getitem, parent, document)
    ]
    values = [ABSENT, None, False, 0.5, "x", "1_0", " 1.5 ", [[]], ["1_0"], [None], {"name": "x"}]
    with_error = edited((*CASE, "error"), "failed")
    changed = [edited(path, value) for path in paths for value in values]
    changed += [edited(path, value) for path in (SUITE, CASE, (*CASE, "error")) for value in values[1:]]
    changed += [edited((*CASE, "answer"), value, with_error) for value in values]
    changed += [edited((*CASE, "regime"), regime) for regime in REGIMES]
    verdicts = []
    for each in changed:
        try:
            verdicts.append(bool(read(each)))
        except reading.BadFileError:
            verdicts.append(False)
        assert verdicts[-1] == schema.is_valid(each), each
    assert all(verdicts[-len(values) - len(REGIMES) :])
    assert not all(verdicts)


def test_suites_with_and_without_omega_share_a_report():
    titles = [section["title"] for section in check(edited((*SUITE, "with_omega"), False))[1]["sections"]]
    assert titles[0] == "fy_sparsemax without Ω(y): value, float32, careful"
    assert "without" not in titles[1]


@pytest.mark.parametrize(
    ("suites", "cases", "classes", "message"),
    [
        (257, 1, 1, "at most 256 entries"),
        (2, 10_001, 1, "limit of 20,000 cases"),
        (1, 1, 1001, "at most 1000 entries"),
        (1, 201, 1000, "limit of 200,000 scores"),
    ],
)
def test_too_much_work_is_refused_before_the_oracle_runs(
    suites, cases, classes, message, capsys, monkeypatch
):
    monkeypatch.delattr(Run, "add")
    case = {"id": "mine", "regime": "wide", "y": [1], "theta": [0] * classes}
    large = [json.loads(TEXT)["suites"][0] | {"cases": [case] * cases}] * suites
    assert message in refusal(edited(("suites",), large) | {"count": min(suites * cases, 20_000)}, capsys)


def test_too_many_bytes_are_refused(capsys):
    assert "limit of 64 MiB" in refusal(TEXT.encode().ljust(64 * 2**20 + 1), capsys)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere.json"], "cannot be read"),
        (["."], "cannot be read"),
        (["report.json", "--out", "."], "would replace report.json"),
        (["report.json", "--out", "report.json"], "Choose another directory"),
    ],
)
def test_bad_paths_lose_nothing(words, message, capsys):
    Path("report.json").write_text(TEXT, "utf-8")
    with pytest.raises(SystemExit, match="2"):
        main(["check", *words])
    assert message in capsys.readouterr().err
    assert Path("report.json").read_text("utf-8") == TEXT
