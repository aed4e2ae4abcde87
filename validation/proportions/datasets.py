"""Finding and reading multi-label data sets: Mulan's ARFF with its XML list of labels, or TSV text."""

import csv
import gzip
import hashlib
import itertools
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO
from xml.etree import ElementTree

import arff
import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split

_FILE = re.compile(r"(?P<name>[^.].*?)(?:-(?P<part>train|test))?\.(?P<kind>arff|tsv|xml)(?:\.gz)?")
_UNREADABLE = (OSError, EOFError, ValueError, zlib.error, csv.Error, ElementTree.ParseError)
_INTEGER = re.compile(r"^(\s*@attribute\s.*\s)integer\s*$", re.IGNORECASE)
_NO_VALUES = re.compile(r"\s*@attribute\s+(.*\S)\s+\{\s*\}\s*", re.IGNORECASE)
# Standardising sums squares, which must stay finite.
_LARGEST = 1e100


class DataError(Exception):
    """A file that is missing or cannot be used."""


class Rows(NamedTuple):
    """Features, dense or sparse, and a column of y for each label."""

    X: np.ndarray | sparse.csr_array
    y: np.ndarray

    def take(self, index: np.ndarray) -> "Rows":
        return Rows(self.X[index], self.y[index])

    def split(self, share: float) -> tuple["Rows", "Rows"]:
        """The rows that are kept, and the `share` that is held out."""
        kept, held = train_test_split(np.arange(len(self.y)), test_size=share, random_state=0)
        return self.take(kept), self.take(held)


@dataclass(frozen=True)
class Dataset:
    """A data set's files, by role: "train" and "test", or "whole"; and "labels" for ARFF."""

    name: str
    files: dict[str, Path]

    def parts(self) -> list[Path]:
        """The files to read: the labels, if they are listed apart, and then the rows."""
        roles = ["train", "test"] if self.files.keys() & {"train", "test"} else ["whole"]
        if any(".arff" in path.name.lower() for path in self.files.values()):
            roles.insert(0, "labels")
        for role in roles:
            if role not in self.files:
                wanted = (
                    f"{self.name}.xml, which names the labels" if role == "labels" else f"its -{role} file"
                )
                raise DataError(f"{self.name} lacks {wanted}. Put it beside {min(self.files.values())}.")
        return [self.files[role] for role in roles]

    def digest(self) -> str:
        """A fingerprint of the text, which tells whether stored results are for these files."""
        digest = hashlib.sha256()
        for path in self.parts():
            with _opened(path) as file:
                digest.update(file.read().encode())
        return digest.hexdigest()

    def read(self) -> tuple[Rows, Rows]:
        """The training and test rows, with indicators for y. A single file is split 80 to 20."""
        paths = self.parts()
        if paths[0] == self.files.get("labels"):
            labels = _read_labels(paths.pop(0))
            headers, parts = zip(*(_read_arff(path, labels) for path in paths), strict=True)
        else:
            headers, parts = zip(*map(_read_tsv, paths), strict=True)
        if headers[0] != headers[-1]:
            raise DataError(f"{paths[0]} and {paths[-1]} must have the same columns, in the same order.")
        try:
            train, test = parts if len(parts) == 2 else parts[0].split(0.2)
            if train.X.dtype == object:
                words = TfidfVectorizer().fit(train.X)
                return tuple(Rows(sparse.csr_array(words.transform(X)), y) for X, y in (train, test))
        except ValueError as error:
            raise DataError(f"{paths[0]} has too little in it: {error}") from error
        if train.X.nnz > np.prod(train.X.shape) / 4:  # For speed.
            return tuple(Rows(X.toarray(), y) for X, y in (train, test))
        return train, test


def find(folder: Path) -> dict[str, Dataset]:
    """The data sets in `folder` and below it, by their lower-case names."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give the one that holds the data files.")
    files: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.rglob("*")):
        if match := _FILE.fullmatch(path.name.lower()):
            role = "labels" if match["kind"] == "xml" else match["part"] or "whole"
            other = files.setdefault(match["name"], {}).setdefault(role, path)
            if path not in (other, other.with_name(other.name + ".gz")):
                raise DataError(f"{other} and {path} have the same name. Rename or remove one.")
    found = {name: Dataset(name, roles) for name, roles in files.items() if roles.keys() != {"labels"}}
    if not found:
        raise DataError(f"{folder} has no data: expected NAME-train.arff, NAME-test.arff and NAME.xml.")
    return found


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    """The file's text. Whatever goes wrong in reading it is reported under its name."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except _UNREADABLE as error:
        raise DataError(f"{path}: {error}") from error


def _read_labels(path: Path) -> list[str]:
    with _opened(path) as file:
        labels = [label.get("name") for label in ElementTree.parse(file).iterfind(".//{*}label")]
        if len(labels) < 2:
            raise ValueError('it must name at least two labels, each as <label name="...">.')
    return labels


def _read_arff(path: Path, labels: list[str]) -> tuple[list[str], Rows]:
    with _opened(path) as file:
        attributes, table = _parse_arff(file)
        # liac-arff leaves escapes in names. Mulan's XML resolves them in some files, and not in others.
        names = [re.sub(r"\\(.)", r"\1", name) for name in attributes]
        column = {name: index for spellings in (names, attributes) for index, name in enumerate(spellings)}
        if absent := [label for label in labels if label not in column]:
            raise ValueError(f"it has no attribute {absent[0]!r}, which the XML file names as a label.")
        outputs = [column[label] for label in labels]
        inputs = np.setdiff1d(np.arange(len(names)), outputs)
        if not len(inputs):
            raise ValueError("every attribute is a label, which leaves no features.")
        return names, Rows(table[:, inputs], _indicators(table[:, outputs].toarray(), labels))


def _as_weka_reads(line: str) -> str:
    """liac-arff wants a space where Weka also takes a tab, and truncates what Weka takes as numeric."""
    if empty := _NO_VALUES.fullmatch(line):
        raise ValueError(f"the attribute {empty[1]} has no values. List them, as in {{0,1}}.")
    return _INTEGER.sub(r"\1numeric", line.replace("\t", " "))


def _parse_arff(file: TextIO) -> tuple[list[str], sparse.csr_array]:
    numbers = itertools.count(1)
    lines = (_as_weka_reads(line) for line, _ in zip(file, numbers, strict=False))
    try:
        content = arff.load(lines, return_type=arff.DENSE_GEN)
        names = [name for name, _ in content["attributes"]]
        return names, _table(content["data"], names)
    except arff.ArffException as error:
        # Row by row, liac-arff does not know the line; and a percent sign breaks its own formatting.
        message = error.message.replace("%d", str(next(numbers) - 1))
        raise ValueError(f"it is not valid ARFF. {message[:300]}") from error


def _read_tsv(path: Path) -> tuple[list[str], Rows]:
    with _opened(path) as file:
        lines = [line.rstrip("\n").split("\t") for line in file if line.strip()]
        header = [name.strip() for name in lines[0]] if lines else []
        labels = [name for name in header if name not in ("document", "text")]
        if "text" not in header or len(labels) < 2:
            raise ValueError("its first line must name a column 'text' and the labels, separated by tabs.")
        if len(set(header)) < len(header):
            raise ValueError("its first line names a column twice. Give each its own name.")
        for number, line in enumerate(lines[1:], 1):
            if len(line) != len(header):
                raise ValueError(
                    f"data row {number} has {len(line)} columns, but the header has {len(header)}."
                )
        rows = [dict(zip(header, line, strict=True)) for line in lines[1:]]
        y = _table(([row[label] for label in labels] for row in rows), labels).toarray()
        texts = [row["text"].replace("-lrb-", "(").replace("-rrb-", ")") for row in rows]
        return header, Rows(np.array(texts, dtype=object), _indicators(y, labels))


def _table(rows: Iterator[list], names: list[str]) -> sparse.csr_array:
    """Rows of numbers, or of their spellings, gathered without their zeros."""
    values, columns = [], []
    for number, row in enumerate(rows, 1):
        try:
            numbers = np.array(row, dtype=float)
        except ValueError as error:
            raise ValueError(f"data row {number}: {error}. Every value must be a number.") from error
        if not (finite := np.isfinite(numbers)).all():
            name = names[finite.argmin()]
            raise ValueError(
                f"data row {number} has no finite value for {name!r}. Fill it in or drop the row."
            )
        if abs(numbers[largest := abs(numbers).argmax()]) > _LARGEST:
            raise ValueError(
                f"data row {number} has {numbers[largest]:g} for {names[largest]!r}, which is too large to "
                f"standardise. Rescale that column to within ±{_LARGEST:g}."
            )
        columns.append(np.flatnonzero(numbers))
        values.append(numbers[columns[-1]])
    if not values:
        raise ValueError("it has no data rows.")
    ends = np.cumsum([0, *map(len, values)])
    return sparse.csr_array(
        (np.concatenate(values), np.concatenate(columns), ends), (len(values), len(names))
    )


def _indicators(y: np.ndarray, labels: list[str]) -> np.ndarray:
    if len(bad := np.argwhere((y != 0) & (y != 1))):
        row, column = bad[0]
        raise ValueError(
            f"data row {row + 1} has {y[row, column]:g} for the label {labels[column]!r}: use 0 or 1."
        )
    return y.astype(bool)
