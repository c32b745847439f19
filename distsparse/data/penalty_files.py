"""The small text files that describe a penalty: groups, edges, or a matrix."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.data.dataset import size_of
from distsparse.errors import InputError

_HEADINGS = {"column", "feature", "variable", "predictor", "name", "index", "id", "snp", "variant"}
_HEADINGS |= {"from", "source", "i", "head", "node1", "column1", "feature1", "group"}


def _rows(file: Path, expected: str) -> list[tuple[int, list[str]]]:
    """Numbered lines of two or three cells, without any title, heading and empty lines."""
    size_of(file)
    try:
        lines = file.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text") from None
    filled = [(at, line) for at, line in enumerate(lines, 1) if line.strip(" \t,;")]
    mark = next((mark for mark in "\t;,|" if filled and mark in filled[-1][1]), " ")
    cells = csv.reader(
        (line.strip(" ") for _, line in filled), delimiter=mark, skipinitialspace=True
    )
    rows = [
        (at, "\0".join(cell.strip() for cell in row).rstrip("\0").split("\0"))
        for (at, _), row in zip(filled, cells, strict=False)
    ]
    for start, (_, row) in enumerate(rows[:3]):
        if len(row) > 1 and row[0].casefold().lstrip("# ") in _HEADINGS:
            if all(len(title) == 1 or len(title) > 3 for _, title in rows[:start]):
                rows = rows[start + 1 :]
                if row[0].casefold() == "group":
                    rows = [(at, own[1::-1] + own[2:]) for at, own in rows]
            break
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
    for at, (column, group, *rest) in _rows(file, "a column, its group and any weight"):
        groups[group].append(column)
        if rest and weights.setdefault(group, own := _weight(file, at, rest[0])) != own:
            raise InputError(f"{file}, line {at}: the group {group!r} has another weight above")
    return {"groups": dict(groups), "weights": weights or None}


def read_edges(file: Path) -> dict[str, Any]:
    """A penalty's `edges` and `weights`."""
    rows = _rows(file, "two columns and any weight")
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
    except (ValueError, KeyError, EOFError) as error:
        raise InputError(
            f"{file} is no matrix in .npz, .npy or Matrix Market form: {error}"
        ) from None
