"""Every Python block in the README and the manual runs."""

import doctest
import itertools
import re

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("docs/tutorials/*.md"))]
BLOCK = re.compile(r"^```(?:python|pycon|\{code-cell\}.*?)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SOLUTION = ":tags: [hide-cell]\n\n# Solution."
CELL_OPTIONS = re.compile(r"\A(---\n.*?\n---\n|(:[^\n]*\n)+)", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code, following in itertools.pairwise([*BLOCK.findall(page.read_text("utf-8")), ""]):
        capsys.readouterr()
        if code.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), 0)
            test.globs = names
            assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
            continue
        try:
            exec(compile(CELL_OPTIONS.sub("", code), str(page), "exec"), names)
        except ModuleNotFoundError as error:
            if error.name not in ("torch", "jax", "optax", "entmax"):
                raise
            pytest.skip(f"{error.name} is not installed")
        if following.startswith(SOLUTION):  # So this is a faulty attempt, which is told why in three lines.
            lines = "".join(capsys.readouterr()).splitlines()
            assert 1 <= len(lines) <= 3
            assert not lines[0].startswith("Right")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_other_files_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]*)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
