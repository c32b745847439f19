"""Checking y, the sample weights and the offset, and putting them as the losses need them."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats
from distsparse.backends.communicator import Communicator
from distsparse.data.parts import target_roles
from distsparse.data.survey import Survey
from distsparse.engine.job import Job
from distsparse.errors import InputError
from distsparse.losses import Logistic, Loss
from distsparse.losses.base import traits
from distsparse.losses.multinomial import Multinomial
from distsparse.matrix.block import Weights
from distsparse.matrix.sharded import Axis
from distsparse.matrix.statistics import LARGEST_VALUE

_MOST_CLASSES = 1000


class Targets(NamedTuple):
    loss: Any  # for more than two classes, the multinomial one
    outputs: int
    y: Floats  # all rows for each output in turn, as is `offset`
    weights: Floats  # they sum to 1 over all ranks
    row_weights: Weights
    offset: Floats | None
    level: Floats  # taken out of y, to be added to each intercept
    classes: Array | None
    strata: Array  # each row's class, or 0


def likely_outputs(found: Survey, loss: Loss, comm: Communicator) -> int:
    """Before the rows are dealt, when labels that only rows without weight have count too."""
    if not isinstance(loss, Logistic):
        return max(1, len(target_roles(found.vectors)))
    labels = set()
    for _, piece in found.vectors.get("y", []) if comm.leads_process else ():
        with suppress(TypeError):  # refused later, with the cause
            labels.update(np.unique(piece)[:_MOST_CLASSES].tolist())
    count = min(len(set().union(*comm.allgather(labels))), _MOST_CLASSES)
    return count if count > 2 else 1


def prepare_targets(vectors: dict[str, Array], job: Job, samples: Axis, n_rows: int) -> Targets:
    loss, roles = job.loss, target_roles(vectors)
    if not roles:
        raise InputError("the data have no target: name it as target (--target)")
    if roles[1:] and (loss.classifies or not job.penalty.joins_outputs):
        raise InputError(
            f"the data have {len(roles)} targets, which takes a regression loss with the penalty "
            "'multi-task' or 'trace'"
        )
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

    classes, strata = None, np.zeros(labels.size, np.int16)
    if loss.classifies:
        classes = _classes(labels[weights > 0.0] if weighted else labels, samples, loss)
        for code, label in enumerate(classes[1:] if labels.size else (), 1):
            strata[labels == label] = code
        y = 2.0 * strata[None] - 1.0
        if classes.size > 2:
            if offset is not None:
                raise InputError("with more than two classes an offset has no meaning")
            y = (strata == np.arange(classes.size)[:, None]).astype(float)
    else:
        y = np.array([_finite("y", vectors[role]) for role in roles])
    if traits(loss).counts:
        _require_counts(y, weights, job.fit_intercept, samples)
    level = np.zeros(len(y))
    if loss.quadratic:
        # Residuals keep their digits if y's level never enters them.
        y, offset = (y if offset is None else y - offset), None
        for _ in range(2 if job.fit_intercept else 0):  # the second makes a constant y exactly 0
            mean = samples.reduce(y @ weights)
            y, level = y - mean[:, None], level + mean
    return Targets(
        Multinomial(len(y)) if loss.classifies and len(y) > 1 else loss,
        len(y),
        y.ravel(),
        weights,
        weights if weighted else row_weights,
        None if offset is None else np.tile(offset, len(y)),
        level,
        classes,
        strata,
    )


def _require_counts(y: Floats, weights: Floats, fit_intercept: bool, samples: Axis) -> None:
    if (least := y.min(initial=0.0)) < 0.0:
        raise InputError(f"the Poisson loss needs a y that is not negative, but it has {least:g}")
    if fit_intercept and not samples.reduce(y @ weights).all():
        raise InputError("y is 0 in every row that has weight, so no Poisson intercept is best")


def _finite(name: str, values: Array) -> Floats:
    try:
        numbers = values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numeric: {error}") from error
    if not np.abs(numbers).max(initial=0.0) <= LARGEST_VALUE:
        raise InputError(f"{name} contains NaN, infinity or values beyond {LARGEST_VALUE:g}")
    return numbers


def _classes(labels: Array, samples: Axis, loss: Loss) -> Array:
    if labels.dtype.kind == "f":
        _finite("y", labels)
    try:
        found = np.unique(labels)[: _MOST_CLASSES + 1]
    except TypeError as error:
        raise InputError("y has missing labels, or labels of different types") from error
    if samples.split:
        found = np.unique(
            np.concatenate([each for each in samples.comm.allgather(found) if each.size])
        )
    if found.size == 1:
        raise InputError(f"y has only one class, {found[0]}, among the rows that have weight")
    fault = None
    if found.size > 2 and found.dtype.kind == "f" and (found != np.round(found)).any():
        fault = "Unknown label type: y is continuous"
    elif found.size > 2 and not isinstance(loss, Logistic):
        fault = "Only binary classification is supported by this loss. y has more than two classes"
    elif found.size > _MOST_CLASSES:
        fault = f"y has more than {_MOST_CLASSES:,} classes"
    if fault:
        raise InputError(f"{fault}: {', '.join(map(str, found[:3]))}{', ...' * (found.size > 3)}")
    return found
