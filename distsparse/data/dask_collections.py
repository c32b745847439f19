"""Dask arrays and data frames: finding or placing their chunks, never fetching them."""

import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from dask import is_dask_collection
from distributed import futures_of

from distsparse.backends.dask import Dask
from distsparse.data.parking import Parked, close_lot, park
from distsparse.data.parts import as_matrix, as_vector
from distsparse.data.plan import split_evenly
from distsparse.errors import InputError, RankError

Futures = dict[tuple[int, int], tuple[Any, str]]  # each chunk's future and worker, by its bands


@contextmanager
def placed(
    backend: Dask, X: Any, vectors: dict[str, Any], by_columns: bool, memory: int | None
) -> Iterator[dict[str, Parked]]:
    """Each worker's parts. Persisted chunks stay where they lie; lazy ones are computed once."""
    if is_dask_collection(X) and X.ndim != 2:
        raise InputError("X must have two dimensions")
    client, workers, lot = backend.client, backend.workers(), uuid.uuid4().hex
    dealer = _Dealer(backend)
    try:
        if is_dask_collection(X) and not futures_of(X):
            futures = dealer.dealt(
                _chunks(X),
                workers,
                by_columns,
                lambda future, key, worker: client.submit(
                    park, future, lot, key, memory, workers=[worker]
                ),
            )
            tiles = {key: (None, home) for key, (_, home) in futures.items()}
        else:
            tiles = dealer.futures(
                X if is_dask_collection(X) else as_matrix(X), workers, by_columns
            )
        homes = list(dict.fromkeys(home for _, home in tiles.values()))
        shares = {home: Parked({}, {name: {} for name in vectors}, lot) for home in homes}
        for key, (future, home) in tiles.items():
            shares[home].tiles[key] = future
        for name, vector in vectors.items():
            vector = vector if is_dask_collection(vector) else as_vector(name, vector)
            for (band, column), (future, home) in dealer.futures(vector, homes, False).items():
                if column:
                    raise InputError(f"{name} must be one value for each row")
                shares[home if home in shares else homes[0]].vectors[name][band] = future
        yield shares
    finally:
        # A traceback would keep them, and Dask leaves a task that is tied to a lost worker waiting.
        for future in dealer.made:
            future.release()
        client.run(close_lot, lot, on_error="ignore")


def _chunks(values: Any) -> dict[tuple[int, int], Any]:
    if not hasattr(values, "chunks"):
        return {(band, 0): chunk for band, chunk in enumerate(values.to_delayed())}
    grid = np.asarray(values.to_delayed(), dtype=object)
    return {(i, j): chunk for (i, j), chunk in np.ndenumerate(grid.reshape(len(grid), -1))}


class _Dealer:
    def __init__(self, backend: Dask) -> None:
        self._backend, self._client = backend, backend.client
        self.made: list[Any] = []

    def futures(self, values: Any, workers: list[str], by_columns: bool) -> Futures:
        if not is_dask_collection(values):
            return self._scattered(values, workers, by_columns)
        chunks = _chunks(values)
        if not futures_of(values):
            return self.dealt(chunks, workers, by_columns)
        futures = dict(zip(chunks, self._client.compute(list(chunks.values())), strict=True))
        self._finish([(future, None) for future in futures.values()])
        holders = self._client.who_has(list(futures.values()))
        return {
            key: (future, min(holders.get(future.key) or workers))
            for key, future in futures.items()
        }

    def dealt(
        self, chunks: dict[Any, Any], workers: list[str], by_columns: bool, then: Any = None
    ) -> Futures:
        """Lazy chunks are dealt out in order, so that the same cluster gives the same shards."""
        keys = sorted(chunks, key=lambda key: key[::-1] if by_columns else key)
        dealt = defaultdict(list)
        for position, key in enumerate(keys):
            dealt[workers[position * len(workers) // len(keys)]].append(key)
        found: Futures = {}
        for worker, theirs in dealt.items():
            futures = self._client.compute(
                [chunks[key] for key in theirs], workers=[worker], allow_other_workers=True
            )
            for key in theirs:  # a chunk is freed once its future is dropped and `then` has run
                found[key] = then(futures.pop(0), key, worker) if then else futures.pop(0), worker
        self._finish(list(found.values()))
        return found

    def _finish(self, futures: list[tuple[Any, str | None]]) -> None:
        """Wait for the chunks, and raise the caller's own error if one cannot be computed."""
        self.made += [future for future, _ in futures]
        homes = list({worker for _, worker in futures if worker})
        for future, _ in futures:
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=0.5)
                if not future.done():
                    self._backend.require_workers(homes)
            if future.cancelled():
                raise RankError(
                    "some chunks of the data are gone: they were scattered to a worker that was "
                    "lost, or cancelled, so Dask cannot recompute them. Scatter them again, or "
                    "pass a collection that is read from files"
                )
            if error := future.exception():
                raise error

    def _scattered(self, values: Any, workers: list[str], by_columns: bool) -> Futures:
        found = {}
        spans = split_evenly(values.shape[by_columns], len(workers))
        for band, (worker, [span]) in enumerate(zip(workers, spans, strict=True)):
            part = values[:, slice(*span)] if by_columns else values[slice(*span)]
            self.made += self._client.scatter([part], workers=[worker], hash=False)
            found[(0, band) if by_columns else (band, 0)] = (self.made[-1], worker)
        return found
