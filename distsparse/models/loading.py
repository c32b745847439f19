"""Turning a model file back into an estimator or a path."""

import os
from typing import Any

from distsparse.errors import InputError
from distsparse.models.cross_validation import ElasticNetCV, LassoCV, PathCV, Selecting
from distsparse.models.glm import SparseGLM
from distsparse.models.linear import ElasticNet, Lasso, SparseLogisticRegression
from distsparse.models.model_file import read
from distsparse.models.path import Path

_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        ElasticNet,
        Lasso,
        SparseGLM,
        SparseLogisticRegression,
        ElasticNetCV,
        LassoCV,
        PathCV,
    )
}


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
    return _ESTIMATORS[name](**parameters)
