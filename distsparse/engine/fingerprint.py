"""Whether two runs are the same fit: marks of the settings and data that no sharding changes.

Checkpoints store these marks, so the way in which each is made is part of their format.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Array, Floats, Indices, scrambled
from distsparse.data.parts import target_roles
from distsparse.engine.folds import Fold
from distsparse.engine.job import Job
from distsparse.engine.targets import Targets
from distsparse.matrix.sharded import Axis

Marks = dict[str, Any]  # JSON values, by the name that an error gives them

_ENTRIES, _TOLERANCE = "the entries of X", 1e-9


def first_difference(stored: Marks, found: Marks) -> str | None:
    for name, was in stored.items():
        now: Any = found.get(name)
        if name == _ENTRIES:  # sums in floating point, and last their scale
            is_same = np.allclose(was, now, rtol=0.0, atol=_TOLERANCE * was[-1])
        else:
            is_same = was == now
        if not is_same:
            return name
    return None


def settings_marks(job: Job) -> Marks:
    """Of what decides the answer. How it is found (solver, layout, memory) may change."""
    selection = job.selection
    settings = {
        "the loss": type(job.loss).__name__,
        **{f"the loss's {name}": value for name, value in _fields(job.loss).items()},
        "the penalty": type(job.penalty).__name__,
        **{f"the penalty's {name}": value for name, value in _fields(job.penalty).items()},
        "the alphas": (job.schedule.given, job.schedule.count, job.schedule.ratio),
        "the way to choose alpha": selection and (selection.rule, selection.patience),
        "fit_intercept": job.fit_intercept,
        "standardize": job.standardize,
        "penalty_factor": job.penalty_factor,
        "the bounds": (job.lower, job.upper),
        "tol": job.tol,
    }
    return {name: digest(value) for name, value in settings.items()}


def _fields(settings: Any) -> dict[str, Any]:
    return settings._asdict() if isinstance(settings, tuple) else vars(settings)  # type: ignore[attr-defined]


def digest(value: Any) -> str:
    """Equal in any process, for a list as for an array, and for any type of number."""
    if sp.issparse(value):
        entries = sp.coo_array(value, copy=True)
        entries.sum_duplicates()
        value = entries.shape, entries.row, entries.col, entries.data
    elif isinstance(value, Mapping) or (hasattr(value, "iloc") and value.ndim == 1):
        value = list(value.items())
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    numbers = None
    with suppress(ValueError, TypeError):  # it is ragged
        numbers = np.asarray(value)
        numbers = np.asarray(numbers.tolist()) if numbers.dtype == object else numbers
    if numbers is not None and numbers.dtype.kind in "biuf":
        content = repr(numbers.shape).encode() + (numbers + 0.0).astype("<f8").tobytes()
    elif numbers is not None and numbers.dtype.kind == "U":
        content = json.dumps(numbers.tolist()).encode()
    elif isinstance(value, Iterable):
        content = "".join(map(digest, value)).encode()
    else:
        content = repr(value).encode()
    return hashlib.sha256(content).hexdigest()[:32]


def row_marks(
    vectors: dict[str, Array], targets: Targets, folds: list[Fold], rows: Indices, samples: Axis
) -> Marks:
    """Exact: sums of hashes, which wrap around and so come out the same in any order."""
    is_numeric = targets.classes is None
    named: dict[str, list[Any]] = {
        "y": [vectors[role] for role in target_roles(vectors)] if is_numeric else [targets.strata],
        "the sample weights": [vectors.get("sample_weight")],
        "the offset": [vectors.get("offset")],
        "the folds": [part for fold in folds for part in fold],
    }
    sums, salt = np.zeros(len(named), np.uint64), scrambled(rows, 1)
    for at, own in enumerate(named.values()):
        for seed, vector in enumerate(own):
            if vector is not None:
                bits = (vector.astype(float) + 0.0).view(np.uint64)  # -0 becomes 0
                sums[at : at + 1] += scrambled(bits ^ salt, seed).sum()
    marks: Marks = dict(zip(named, samples.reduce(sums).tolist(), strict=True))
    return marks | {"the labels": digest(targets.classes)}


def probe(places: Indices, count: int) -> Floats:
    """Entries of a fixed random vector of length `count` and about unit norm."""
    return (scrambled(places, 2) / 2.0**64 - 0.5) * np.sqrt(12.0 / count)


def column_marks(products: Floats, sizes: Floats, columns: Indices, features: Axis) -> Marks:
    """From the columns' products with a `probe` and their root mean squares."""
    sizes = np.where(sizes > 0.0, sizes, 1.0)
    terms = np.array([products / sizes, np.log(sizes)])
    local = np.append(terms @ probe(-1 - columns, 1), columns.size + np.square(terms[0]).sum())
    *sums, squares = features.reduce(local).tolist()
    return {_ENTRIES: [*sums, squares**0.5]}
