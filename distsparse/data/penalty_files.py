"""The small text files that describe a penalty: groups, edges, or a matrix."""

import csv
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.data.dataset import size_of
from distsparse.errors import InputError

# What a heading may call the first two cells, and the weight.
_GROUP_HEADINGS = (
    {"column", "feature", "variable", "predictor", "name", "index", "id", "snp", "variant"},
    {"group", "label", "set", "gene", "pathway"},
)
_EDGE_HEADINGS = (
    {"from", "source", "i", "head", "node1", "column1", "feature1"},
    {"to", "target", "j", "tail", "node2", "column2", "feature2"},
)
_WEIGHT_HEADINGS = {"weight", "weights"}
_TITLE_LINES = 5


def _rows(
    file: Path, headings: tuple[set[str], set[str]], expected: str
) -> list[tuple[int, list[str]]]:
    """Numbered lines of two cells and any weight. A heading says which cells those are."""
    size_of(file)
    try:
        lines = file.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text") from None
    filled = [(at, line) for at, line in enumerate(lines, 1) if line.strip(" \t,;")]
    last = next((line for _, line in filled[::-1] if not line.startswith("# ")), "")
    mark = next((mark for mark in "\t;,|" if mark in last), " ")
    cells = csv.reader(
        (line.strip(" ") for _, line in filled), delimiter=mark, skipinitialspace=True
    )
    rows = [
        (at, [cell.strip() for cell in row]) for (at, _), row in zip(filled, cells, strict=False)
    ]
    for start, (_, row) in enumerate(rows[: _TITLE_LINES + 1]):
        words = [cell.casefold().lstrip("# ") for cell in row]
        places = [
            [k for k, word in enumerate(words) if word in own]
            for own in (*headings, _WEIGHT_HEADINGS)
        ]
        if len(places[0]) == len(places[1]) == 1:
            chosen = [own[0] for own in places if own]
            rows = [(at, [*own, *[""] * len(row)]) for at, own in rows[start + 1 :]]
            rows = [(at, [own[k] for k in chosen]) for at, own in rows]
            break
    rows = [
        (at, row[:2] + [cell for cell in row[2:] if cell])
        for at, row in rows
        if not lines[at - 1].startswith("# ")
    ]
    if not rows:
        raise InputError(f"{file} is empty; each line should hold {expected}")
    for at, row in rows:
        if len(row) not in (2, 3) or not all(row):
            raise InputError(f"{file}, line {at}: expected {expected}, not {lines[at - 1]!r}")
    return rows


def _weight(file: Path, at: int, cell: str) -> float:
    try:
        if 0.0 <= (weight := float(cell)) < np.inf:
            return weight
    except ValueError:
        pass
    raise InputError(f"{file}, line {at}: a weight must be a number, and not negative: {cell!r}")


def read_groups(file: Path) -> dict[str, Any]:
    """A penalty's `groups` and `weights`."""
    groups: dict[str, list[str]] = defaultdict(list)
    weights: dict[str, float] = {}
    for at, (column, group, *rest) in _rows(
        file, _GROUP_HEADINGS, "a column, its group and any weight"
    ):
        groups[group].append(column)
        if rest and weights.setdefault(group, own := _weight(file, at, rest[0])) != own:
            raise InputError(f"{file}, line {at}: the group {group!r} has another weight above")
    return {"groups": dict(groups), "weights": weights or None}


def read_edges(file: Path) -> dict[str, Any]:
    """A penalty's `edges` and `weights`."""
    rows = _rows(file, _EDGE_HEADINGS, "two columns and any weight")
    weights = [_weight(file, at, row[2]) if row[2:] else 1.0 for at, row in rows]
    return {"edges": [tuple(row[:2]) for _, row in rows], "weights": np.array(weights)}


def read_matrix(file: Path) -> Any:
    """From SciPy's .npz, NumPy's .npy, or Matrix Market."""
    from scipy.io import mmread

    size_of(file)
    try:
        if file.suffix.lower() == ".npz":
            return sp.load_npz(file)
        return np.load(file, allow_pickle=False) if file.suffix.lower() == ".npy" else mmread(file)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{file} is no matrix in .npz, .npy or Matrix Market form: {error}"
        ) from None
