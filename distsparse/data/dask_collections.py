"""Dask arrays and data frames: finding or placing their chunks, never fetching them."""

from collections import defaultdict
from typing import Any

import numpy as np
from dask import is_dask_collection
from distributed import futures_of

from distsparse.backends.dask import Dask
from distsparse.data.parts import Parts, as_matrix, as_vector
from distsparse.data.plan import split_evenly
from distsparse.errors import InputError


def place(backend: Dask, X: Any, vectors: dict[str, Any], by_columns: bool) -> dict[str, Parts]:
    """Each worker's parts, as futures. Persisted chunks stay where they lie."""
    if is_dask_collection(X) and X.ndim != 2:
        raise InputError("X must have two dimensions")
    if not is_dask_collection(X):
        X = as_matrix(X)
    workers = backend.workers()
    tiles = _futures(backend, X, workers, by_columns)
    homes = list(dict.fromkeys(home for _, home in tiles.values()))
    shares = {home: Parts({}, {name: {} for name in vectors}) for home in homes}
    for key, (future, home) in tiles.items():
        shares[home].tiles[key] = future
    for name, vector in vectors.items():
        vector = vector if is_dask_collection(vector) else as_vector(name, vector)
        for (band, column), (future, home) in _futures(backend, vector, homes, False).items():
            if column:
                raise InputError(f"{name} must be one value for each row")
            shares[home if home in shares else homes[0]].vectors[name][band] = future
    return shares


def _futures(
    backend: Dask, values: Any, workers: list[str], by_columns: bool
) -> dict[tuple[int, int], tuple[Any, str]]:
    """The future and the worker of each chunk, by row band and column band."""
    client = backend.client
    if not is_dask_collection(values):
        return _scattered(client, values, workers, by_columns)
    grid = np.asarray(values.to_delayed(), dtype=object) if hasattr(values, "chunks") else None
    if grid is None:
        chunks = {(band, 0): chunk for band, chunk in enumerate(values.to_delayed())}
    else:
        chunks = {(i, j): chunk for (i, j), chunk in np.ndenumerate(grid.reshape(len(grid), -1))}

    if futures_of(values):
        futures = dict(zip(chunks, client.compute(list(chunks.values())), strict=True))
        _finish(list(futures.values()))
        holders = client.who_has(list(futures.values()))
        return {
            key: (future, min(holders.get(future.key) or workers))
            for key, future in futures.items()
        }

    # Lazy chunks are dealt out in order, so that the same cluster gives the same shards.
    keys = sorted(chunks, key=lambda key: key[::-1] if by_columns else key)
    dealt = defaultdict(list)
    for position, key in enumerate(keys):
        dealt[workers[position * len(workers) // len(keys)]].append(key)
    placed: dict[tuple[int, int], tuple[Any, str]] = {}
    for worker, theirs in dealt.items():
        futures = client.compute(
            [chunks[key] for key in theirs], workers=[worker], allow_other_workers=True
        )
        placed |= {key: (future, worker) for key, future in zip(theirs, futures, strict=True)}
    _finish([future for future, _ in placed.values()])
    return placed


def _finish(futures: list[Any]) -> None:
    """Wait for the chunks, and raise the caller's own error if one of them cannot be computed."""
    for future in futures:
        if error := future.exception():
            raise error


def _scattered(
    client: Any, values: Any, workers: list[str], by_columns: bool
) -> dict[tuple[int, int], tuple[Any, str]]:
    placed = {}
    spans = split_evenly(values.shape[by_columns], len(workers))
    for band, (worker, [span]) in enumerate(zip(workers, spans, strict=True)):
        part = values[:, slice(*span)] if by_columns else values[slice(*span)]
        [future] = client.scatter([part], workers=[worker], hash=False)
        placed[(0, band) if by_columns else (band, 0)] = (future, worker)
    return placed
