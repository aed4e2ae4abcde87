"""Writing a study's tables into its page of the manual."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"

Table = Sequence[Sequence[str]]  # The header, then the rows.


def markdown(table: Table) -> str:
    header, *rows = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in table)
    return "\n".join([header, "|---" * len(table[0]) + "|", *rows])


def _slot(page: Path, text: str, name: str) -> re.Match[str]:
    slot = re.search(
        rf"<!-- table: {re.escape(name)} -->((?:(?!<!-- table: ).)*?)<!-- end -->", text, re.DOTALL
    )
    if slot is None:
        raise ValueError(f"{page} has no place marked <!-- table: {name} --> ... <!-- end -->")
    return slot


def require_places(page: Path, names: Iterable[str]) -> None:
    """Stop the command, before its long run, unless `fill` will find a place for each of these tables."""
    try:
        text = page.read_text("utf-8")
        for name in names:
            _slot(page, text, name)
    except UnicodeError:
        sys.exit(f"error: {page} is not UTF-8 text. Save it as UTF-8.")
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}. Give --page a copy of the study's page in docs/.")


def fill(page: Path, tables: Mapping[str, Table]) -> str:
    """Replace what lies between ``<!-- table: NAME -->`` and ``<!-- end -->``, and return the new tables."""
    text = page.read_text("utf-8")
    for name, table in tables.items():
        slot = _slot(page, text, name)
        text = f"{text[: slot.start(1)]}\n\n{markdown(table)}\n\n{text[slot.end(1) :]}"
    draft = page.with_name(page.name + ".new")
    draft.write_text(text, "utf-8")
    draft.replace(page)
    return "\n\n".join(f"{name}\n\n{markdown(table)}" for name, table in tables.items())
