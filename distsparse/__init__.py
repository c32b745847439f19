"""Certified sparse linear models on threads, MPI and Dask."""

import importlib
from typing import TYPE_CHECKING, Any

from distsparse.backends.launcher import abort_job_on_uncaught_error, launched_processes
from distsparse.errors import InputError, RankError

if TYPE_CHECKING:
    from distsparse.data.conversion import convert, generate
    from distsparse.data.opening import open_dataset
    from distsparse.models.cross_validation import ElasticNetCV, LassoCV, PathCV
    from distsparse.models.glm import SparseGLM
    from distsparse.models.linear import (
        ElasticNet,
        Lasso,
        SparseLogisticRegression,
        SparsePoissonRegression,
    )
    from distsparse.models.loading import load
    from distsparse.models.path import Path, fit_path
    from distsparse.models.structured import FusedLasso, GroupLasso, MultiTaskLasso

# Names are imported on first use, so that the command line starts without numba or scikit-learn.
_MODULES = {
    "ElasticNet": "models.linear",
    "ElasticNetCV": "models.cross_validation",
    "FusedLasso": "models.structured",
    "GroupLasso": "models.structured",
    "Lasso": "models.linear",
    "LassoCV": "models.cross_validation",
    "MultiTaskLasso": "models.structured",
    "Path": "models.path",
    "PathCV": "models.cross_validation",
    "SparseGLM": "models.glm",
    "SparseLogisticRegression": "models.linear",
    "SparsePoissonRegression": "models.linear",
    "convert": "data.conversion",
    "fit_path": "models.path",
    "generate": "data.conversion",
    "load": "models.loading",
    "open_dataset": "data.opening",
}

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "FusedLasso",
    "GroupLasso",
    "InputError",
    "Lasso",
    "LassoCV",
    "MultiTaskLasso",
    "Path",
    "PathCV",
    "RankError",
    "SparseGLM",
    "SparseLogisticRegression",
    "SparsePoissonRegression",
    "convert",
    "fit_path",
    "generate",
    "load",
    "open_dataset",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    if name in ("losses", "penalties", "solvers"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


if launched_processes() > 1:
    abort_job_on_uncaught_error()
