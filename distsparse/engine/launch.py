"""Choosing a backend, handing it the data and starting the ranks."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import joblib

from distsparse.backends import open_backend
from distsparse.backends.base import Reporter
from distsparse.backends.launcher import launched_processes
from distsparse.data.parts import own_block, whole
from distsparse.data.svmlight import Dataset
from distsparse.engine.job import Job
from distsparse.engine.rank import run_rank
from distsparse.engine.result import Outcome
from distsparse.errors import InputError


def is_dask(values: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(values)


def backend_for(name: str, X: Any) -> str:
    if is_dask(X) and name not in ("auto", "dask"):
        raise InputError(f"a Dask collection needs backend='dask', not {name!r}")
    if name != "auto":
        return name
    if is_dask(X):
        return "dask"
    if launched_processes() == 1:
        return "threads"
    if isinstance(X, Dataset):
        return "mpi"
    raise InputError(
        f"this is one of {launched_processes()} processes started together, so name the backend: "
        "'mpi' if X is this rank's block of one data set, 'threads' for a fit of its own"
    )


def launch(
    make_job: Callable[[], Job],
    X: Any,
    vectors: dict[str, Any],
    backend_name: str,
    shard_by: str,
    n_workers: int | None,
    report: Reporter | None,
) -> Outcome:
    """Run a fit. The job is made once the backend is open, so that its errors reach all ranks."""
    backend: Any
    with open_backend(backend_for(backend_name, X)) as backend:
        job = make_job()
        workload: Any = X
        if backend.name == "mpi" and len(set(backend.group.allgather(joblib.hash(job)))) > 1:
            raise InputError(
                "the ranks were given different parameters; all must fit the same model"
            )
        if isinstance(X, Dataset):
            if vectors:
                raise InputError(f"a data set brings its own targets: do not pass {min(vectors)}")
        elif backend.name == "dask":
            from distsparse.data.dask_collections import place

            by_columns = all(layout == "features" for _, layout in job.choices)
            workload = place(backend, X, vectors, by_columns)
        elif backend.name == "mpi":
            workload = own_block(X, vectors, backend.group, of_columns=shard_by == "features")
        else:
            workload = whole(X, vectors)
        outcome = backend.run(partial(run_rank, job, backend.name), workload, n_workers, report)
        if report and backend.name == "dask":  # its progress is polled, which can miss the end
            report(outcome.result.history[-1])
        return outcome
