"""Choosing a backend, handing it the data and starting the ranks."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import joblib

from distsparse.backends import open_backend
from distsparse.backends.base import Reporter
from distsparse.data.dataset import Dataset, backend_for
from distsparse.data.parts import Parts, Supplemented, own_block, whole
from distsparse.engine.job import Job
from distsparse.engine.rank import Inputs, run_rank
from distsparse.engine.result import Outcome
from distsparse.errors import InputError


class Given(NamedTuple):
    """X in any form, and y and its companions by name."""

    X: Any
    vectors: dict[str, Any]


def launch(
    make_job: Callable[[], Job],
    training: Given,
    validation: Given | None,
    backend_name: str,
    shard_by: str,
    n_workers: int | None,
    report: Reporter | None,
) -> Outcome:
    """Run a fit. The job is made once the backend is open, so that its errors reach all ranks."""
    backend: Any
    with open_backend(backend_for(backend_name, training.X)) as backend, ExitStack() as stack:
        job = make_job()
        if backend.name == "mpi" and len(set(backend.group.allgather(joblib.hash(job)))) > 1:
            raise InputError(
                "the ranks were given different parameters; all must fit the same model"
            )

        def source(X: Any, vectors: dict[str, Any]) -> Any:
            backend_for(backend.name, X)
            if isinstance(X, Dataset):
                return Supplemented(X, vectors) if vectors else X
            if backend.name == "dask":
                from distsparse.data.dask_collections import placed

                by_columns = all(layout == "features" for _, layout in job.choices)
                return stack.enter_context(placed(backend, X, vectors, by_columns, job.memory))
            if backend.name == "mpi":
                return own_block(X, vectors, backend.group, of_columns=shard_by == "features")
            return whole(X, vectors)

        workload: Any = Inputs(source(*training), validation and source(*validation))
        if homes := [home for each in workload if isinstance(each, dict) for home in each]:
            workload = {
                home: Inputs(
                    *(
                        each.get(home, Parts({}, {})) if isinstance(each, dict) else each
                        for each in workload
                    )
                )
                for home in homes
            }
        outcome = backend.run(partial(run_rank, job, backend.name), workload, n_workers, report)
        if report and backend.name == "dask":  # its progress is polled, which can miss the end
            report(outcome.result.history[-1])
        return outcome
