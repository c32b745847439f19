"""Checking y, the sample weights and the offset, and putting them as the losses need them."""

from typing import NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats
from distsparse.errors import InputError
from distsparse.losses import Loss
from distsparse.matrix.block import Weights
from distsparse.matrix.sharded import Axis
from distsparse.matrix.statistics import LARGEST_VALUE


class Targets(NamedTuple):
    y: Floats
    weights: Floats  # they sum to 1 over all ranks
    row_weights: Weights
    offset: Floats | None
    level: float  # taken out of y, to be added to the intercept
    classes: Array | None


def prepare_targets(
    vectors: dict[str, Array], loss: Loss, fit_intercept: bool, samples: Axis, n_rows: int
) -> Targets:
    if "y" not in vectors:
        raise InputError("the data have no target: name it as target (--target)")
    labels, row_weights = vectors["y"], 1.0 / n_rows
    weights = np.full(labels.size, row_weights)
    if weighted := "sample_weight" in vectors:
        weights = _finite("sample_weight", vectors["sample_weight"])
        if (weights < 0.0).any():
            raise InputError("sample_weight must not be negative")
        if not (total := samples.sum(weights.sum())):
            raise InputError("every sample weight is zero")
        weights = weights / total
    offset = _finite("offset", vectors["offset"]) if "offset" in vectors else None

    classes, level = None, 0.0
    if loss.classifies:
        classes = _classes(labels[weights > 0.0] if weighted else labels, samples)
        y = np.where(labels == classes[1], 1.0, -1.0) if labels.size else np.empty(0)
    else:
        y = _finite("y", labels)
    if loss.quadratic:
        # Residuals keep their digits if y's level never enters them.
        y, offset = (y if offset is None else y - offset), None
        for _ in range(2 if fit_intercept else 0):  # the second round makes a constant y exactly 0
            mean = samples.dot(weights, y)
            y, level = y - mean, level + mean
    return Targets(y, weights, weights if weighted else row_weights, offset, level, classes)


def _finite(name: str, values: Array) -> Floats:
    try:
        numbers = values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numeric: {error}") from error
    if not np.abs(numbers).max(initial=0.0) <= LARGEST_VALUE:
        raise InputError(f"{name} contains NaN, infinity or values beyond {LARGEST_VALUE:g}")
    return numbers


def _classes(labels: Array, samples: Axis) -> Array:
    if labels.dtype.kind == "f":
        _finite("y", labels)
    try:
        found = np.unique(labels)[:10]
    except TypeError as error:
        raise InputError("y has missing labels, or labels of different types") from error
    if samples.split:
        found = np.unique(
            np.concatenate([each for each in samples.comm.allgather(found) if each.size])
        )
    if found.size == 1:
        raise InputError(f"y has only one class, {found[0]}, among the rows that have weight")
    if found.size > 2:
        continuous = found.dtype.kind == "f" and (found != np.round(found)).any()
        raise InputError(
            "Only binary classification is supported. "
            + (
                "Unknown label type: y is continuous"
                if continuous
                else "y has more than two classes"
            )
            + f": {', '.join(map(str, found[:3]))}{', ...' if found.size > 3 else ''}"
        )
    return found
