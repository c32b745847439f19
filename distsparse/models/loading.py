"""Turning a model file back into an estimator or a path."""

import os
from typing import Any

import distsparse
from distsparse.errors import InputError
from distsparse.models.base import LinearModel
from distsparse.models.cross_validation import Selecting
from distsparse.models.model_file import read
from distsparse.models.path import Path


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator or the path that was saved to this file."""
    stored = read(path)
    try:
        estimator = _make(stored.estimator, stored.parameters)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} holds a model that needs a newer distsparse: {error}") from error
    if stored.kind == "path":
        return Path(**vars(stored.outcome), estimator=estimator)
    if isinstance(estimator, Selecting):
        return estimator._take(stored.outcome)
    return estimator._adopt(stored.outcome, 0)


def _make(name: str, parameters: dict[str, Any]) -> Any:
    if "estimator" in parameters:
        parameters = parameters | {"estimator": _make(*parameters["estimator"])}
    kind = getattr(distsparse, name, None)
    if not (isinstance(kind, type) and issubclass(kind, LinearModel | Selecting)):
        raise KeyError(name)
    return kind(**parameters)
