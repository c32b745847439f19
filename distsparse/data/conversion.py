"""Writing stores from Python: `convert` and `generate`."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from distsparse.backends import open_backend
from distsparse.data.budget import parse_size
from distsparse.data.dataset import Dataset, backend_for
from distsparse.data.generated_store import KnownProblem, write_generated
from distsparse.data.opening import Location
from distsparse.data.store import Store
from distsparse.data.store_writing import drafting, write_converted
from distsparse.errors import InputError


def convert(
    dataset: Dataset,
    store: Location,
    *,
    memory: Any = None,
    overwrite: bool = False,
    backend: str = "auto",
    n_workers: int | None = None,
) -> Store:
    """Write `open_dataset(...)` as a store, which appears only once it is complete."""
    if not isinstance(dataset, Dataset):
        raise InputError(f"convert takes what open_dataset returns, not {type(dataset).__name__}")
    program = partial(write_converted, parse_size(memory))
    return _write(program, dataset, store, overwrite, backend, n_workers)


def generate(
    store: Location,
    rows: int,
    columns: int,
    *,
    nonzeros: int = 20,
    density: float | None = None,
    correlation: float = 0.7,
    seed: int = 0,
    overwrite: bool = False,
    backend: str = "auto",
    n_workers: int | None = None,
) -> Store:
    """Write a Lasso problem whose solution is the store's `optimum`. Sparse with `density`."""
    problem = KnownProblem(rows, columns, nonzeros, density, correlation, seed)
    return _write(write_generated, problem, store, overwrite, backend, n_workers)


def _write(
    program: Callable[..., None],
    workload: Any,
    location: Location,
    overwrite: bool,
    backend_name: str,
    n_workers: int | None,
) -> Store:
    store = Store((Path(location).expanduser().resolve(),))
    backend: Any
    with open_backend(backend_for(backend_name, store)) as backend:

        def attempt() -> None:
            with (
                drafting(store.files[0], overwrite)
                if backend.coordinates
                else nullcontext() as draft
            ):
                draft = backend.group.broadcast(draft) if backend.name == "mpi" else draft
                backend.run(partial(program, draft), workload, n_workers, None)

        backend.surviving(attempt)
    return store
