"""The file of results. It is rewritten after every fit, so that a stopped run loses nothing."""

import json
from pathlib import Path

from validation.proportions.datasets import DataError

FORMAT, VERSION = "fyfp-proportions", 1


def load(path: Path) -> dict[str, dict]:
    """For each data set, the digest of its files and the result of each finished step."""
    if not path.exists():
        return {}
    try:
        content = json.loads(path.read_text("utf-8-sig"))
        if (content["format"], content["version"]) == (FORMAT, VERSION):
            return content["datasets"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{path} is not a result file of this study. Give --results another path.") from error
    raise DataError(
        f"{path} is not in version {VERSION} of this study's format. Give --results another path."
    )


def stored(path: Path, name: str, digest: str) -> dict:
    """The finished steps of one data set, unless they were for other files."""
    record = load(path).get(name, {})
    return record if record.get("digest") == digest else {"digest": digest}


def save(path: Path, name: str, record: dict) -> None:
    """Replace one data set's results, and keep the others."""
    content = {"format": FORMAT, "version": VERSION, "datasets": load(path) | {name: record}}
    draft = path.with_name(path.name + ".new")
    draft.write_text(json.dumps(content, indent=1, sort_keys=True) + "\n", "utf-8")
    draft.replace(path)
