"""The tutorials as the notebooks that their index tells a reader to make. `test_docs.py` runs their cells."""

import ast
import re
import runpy
import sys

import pytest

from tests.docs.test_docs import SOLUTION
from tests.support import ROOT

jupytext = pytest.importorskip("jupytext")
nbformat = pytest.importorskip("nbformat")

FOLDER = ROOT / "docs" / "tutorials"
TUTORIALS = sorted(set(FOLDER.glob("*.md")) - {FOLDER / "index.md"})
each_tutorial = pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)


def make_notebooks(*words):
    script = re.search(r"^python (\S+) notebooks$", (FOLDER / "index.md").read_text("utf-8"), re.MULTILINE)[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [script, *map(str, words)])
        runpy.run_path(str(ROOT / script), run_name="__main__")


@pytest.fixture(scope="module")
def notebooks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorials") / "notebooks"
    make_notebooks(folder)
    return folder


def prose(path):
    if path.suffix != ".ipynb":
        return path.read_text("utf-8")
    return "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")


def links(path):
    """Each relative link's file, and its anchor."""
    for target in re.findall(r"\]\(([^\s():]+)\)", prose(path)):
        name, _, anchor = target.partition("#")
        yield (path.parent / name).resolve() if name else path, anchor


def headings(path):
    return re.findall(r"^#{1,3} (.+)$", prose(path), re.MULTILINE)


def exercises(cells):
    """Where each one's heading is. Its attempt and its solution follow."""
    return [i for i, cell in enumerate(cells) if re.search(r"^### \d\. ", cell.source, re.MULTILINE)]


def asserts(cell):
    return any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(cell.source)))


def test_the_index_lists_every_tutorial():
    table, toctree = (FOLDER / "index.md").read_text("utf-8").split("```{toctree}")
    names = [page.stem for page in TUTORIALS]
    assert names
    assert sorted(re.findall(r"\]\(([\w-]+)\.md\)", table)) == sorted(names)
    assert sorted(re.findall(r"^[\w-]+$", toctree, re.MULTILINE)) == sorted(names)


@each_tutorial
def test_it_opens_as_a_valid_notebook(page, notebooks):
    notebook = nbformat.read(notebooks / f"{page.stem}.ipynb", 4)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert len(code) == page.read_text("utf-8").count("```{code-cell}") > 0
    for cell in code:
        ast.parse(cell.source)  # Plain Python, with no magics.


@each_tutorial
def test_each_exercise_has_an_attempt_and_a_hidden_solution_that_is_checked(page):
    cells = jupytext.read(page).cells
    starts = exercises(cells)
    assert len(starts) == page.read_text("utf-8").count(f"\n{SOLUTION}") >= 2
    for start in starts:
        attempt, solution = cells[start + 1 : start + 3]
        assert attempt.cell_type == solution.cell_type == "code"
        assert "print(" in attempt.source
        assert not asserts(attempt)
        assert solution.metadata.tags == ["hide-cell"]
        assert asserts(solution)


def test_links_lead_somewhere_in_jupyter(notebooks):
    """Jupyter opens only what is in its folder, and names a heading by its words between hyphens."""
    found = [link for path in [notebooks / "index.md", *notebooks.glob("*.ipynb")] for link in links(path)]
    assert len(found) == sum(len(list(links(page))) for page in FOLDER.glob("*.md")) > 35
    for target, anchor in found:
        assert target.is_file()
        assert target.is_relative_to(notebooks)
        assert not anchor or anchor in [heading.replace(" ", "-") for heading in headings(target)]
    assert (notebooks / "subdifferentials.ipynb", "") in links(notebooks / "manual" / "theory.md")


def test_links_lead_somewhere_on_the_site():
    for target, anchor in [link for page in FOLDER.glob("*.md") for link in links(page)]:
        assert target.is_relative_to(ROOT / "docs")
        slugs = ["-".join(re.findall(r"[\w-]+", heading.lower())) for heading in headings(target)]
        assert not anchor or anchor in slugs


def test_a_handout_has_no_solutions_and_no_work_is_overwritten(tmp_path, capsys):
    make_notebooks(tmp_path / "handout", "--no-solutions")
    texts = [
        path.read_text("utf-8")
        for path in (tmp_path / "handout").rglob("*")
        if path.suffix in (".md", ".ipynb")
    ]
    assert not any("# Solution." in text for text in texts)
    assert sum("### 1. " in text for text in texts) >= len(TUTORIALS)

    (work := tmp_path / "handout" / "conjugates.ipynb").write_text("my answers")
    with pytest.raises(SystemExit, match="2"):
        make_notebooks(tmp_path / "handout")
    assert "Name a new folder" in capsys.readouterr().err
    assert work.read_text() == "my answers"
