"""Choosing a backend, handing it the data and starting the ranks."""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any, NamedTuple

import joblib

from distsparse.backends import open_backend
from distsparse.backends.base import Reporter
from distsparse.data.dataset import Dataset, backend_for
from distsparse.data.parts import Parts, Supplemented, own_block, whole
from distsparse.engine.checkpoint import Checkpoint, folder_of
from distsparse.engine.job import Job
from distsparse.engine.rank import Inputs, Keeping, run_rank
from distsparse.engine.result import Outcome
from distsparse.engine.signals import Signals
from distsparse.engine.snapshot import Snapshot
from distsparse.errors import InputError


class Given(NamedTuple):
    """X in any form, and y and its companions by name."""

    X: Any
    vectors: dict[str, Any]


class Placement(NamedTuple):
    """The estimator's parameters of these names."""

    backend: str
    shard_by: str
    n_workers: int | None
    checkpoint: Any


def launch(
    make_job: Callable[[], Job],
    training: Given,
    validation: Given | None,
    where: Placement,
    show: Reporter | None,
) -> Outcome:
    """Run a fit. The job is made once the backend is open, so that its errors reach all ranks."""
    backend: Any
    with Signals() as signals, open_backend(backend_for(where.backend, training.X)) as backend:
        job, folder = make_job(), folder_of(where.checkpoint)
        keeping: Keeping = "file" if folder else "memory" if backend.name == "dask" else None
        if (
            backend.name == "mpi"
            and len(set(backend.group.allgather(joblib.hash((job, keeping))))) > 1
        ):
            raise InputError(
                "the ranks were given different parameters; all must fit the same model"
            )
        checkpoint = Checkpoint(job, folder if backend.coordinates else None)

        def report(news: Any) -> None:
            if isinstance(news, Snapshot):
                checkpoint.take(news)
            elif show:
                show(news)
            signals.check()

        def attempt() -> Outcome:
            with ExitStack() as stack:
                sources = [
                    data and _source(backend, data, job, where.shard_by, stack)
                    for data in (training, validation)
                ]
                inputs: Any = Inputs(sources[0], sources[1], checkpoint.latest)  # type: ignore[arg-type]
                return backend.run(
                    partial(run_rank, job, backend.name, keeping),
                    _by_worker(backend, inputs) if backend.name == "dask" else inputs,
                    where.n_workers,
                    report,
                )

        with checkpoint.opened(), signals.stopping(checkpoint.save) if folder else nullcontext():
            return backend.surviving(attempt, lambda: checkpoint.standing)


def _source(backend: Any, data: Given, job: Job, shard_by: str, stack: ExitStack) -> Any:
    """What the ranks read; for a Dask collection, a dict with each worker's own."""
    X, vectors = data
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


def _by_worker(backend: Any, inputs: Any) -> dict[str, Inputs]:
    *sources, last = inputs
    homes = [home for each in sources if isinstance(each, dict) for home in each]
    shares = {}
    for home in dict.fromkeys(homes or backend.workers()):
        training, validation = (
            each.get(home, Parts({}, {})) if isinstance(each, dict) else each for each in sources
        )
        if last is not None:  # for the first worker alone
            [last] = backend.client.scatter([last], workers=[home], hash=False)
        shares[home], last = Inputs(training, validation, last), None
    return shares
