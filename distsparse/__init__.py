"""Certified sparse linear models on threads, MPI and Dask."""

import importlib
from typing import TYPE_CHECKING, Any

from distsparse.backends.launcher import abort_job_on_uncaught_error, launched_processes
from distsparse.errors import InputError, RankError

if TYPE_CHECKING:
    from distsparse.data.svmlight import open_dataset
    from distsparse.models.glm import SparseGLM
    from distsparse.models.linear import ElasticNet, Lasso, SparseLogisticRegression
    from distsparse.models.loading import load
    from distsparse.models.path import Path, fit_path

# Names are imported on first use, so that the command line starts without numba or scikit-learn.
_MODULES = {
    "ElasticNet": "models.linear",
    "Lasso": "models.linear",
    "Path": "models.path",
    "SparseGLM": "models.glm",
    "SparseLogisticRegression": "models.linear",
    "fit_path": "models.path",
    "load": "models.loading",
    "open_dataset": "data.svmlight",
}

__all__ = [
    "ElasticNet",
    "InputError",
    "Lasso",
    "Path",
    "RankError",
    "SparseGLM",
    "SparseLogisticRegression",
    "fit_path",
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
