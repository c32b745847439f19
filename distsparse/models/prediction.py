"""Predicting from arrays, data sets and Dask collections."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, log_expit

from distsparse.arrays import Array, Floats
from distsparse.backends.base import Backend, Reporter
from distsparse.backends.communicator import Communicator
from distsparse.backends.threads import Threads
from distsparse.data.parts import as_matrix, as_vector
from distsparse.data.svmlight import Dataset
from distsparse.engine.launch import is_dask
from distsparse.errors import InputError
from distsparse.matrix.assemble import block_of

Link: TypeAlias = Callable[[Floats], Array]


def labels(classes: Array, z: Floats) -> Array:
    return classes[(z > 0.0).astype(int)]


def probabilities(z: Floats) -> Floats:
    return expit(np.column_stack([-z, z]))


def log_probabilities(z: Floats) -> Floats:
    return log_expit(np.column_stack([-z, z]))


@dataclass(frozen=True)
class Predictor:
    coef: Floats
    intercept: float
    link: Link | None
    index_base: int | None

    def __call__(self, X: Any, offset: Any = None) -> Array:
        return self.finish(product(X, self.coef), offset)

    def finish(self, z: Floats, offset: Any) -> Array:
        z = z + self.intercept
        if offset is not None:
            offset = as_vector("offset", offset)
            if offset.size != z.size or not np.isfinite(offset).all():
                raise InputError(f"offset must be one finite number for each of {z.size} rows")
            z += offset
        return self.link(z) if self.link else z


def product(X: Any, coef: Floats) -> Floats:
    X = as_matrix(X)
    values = X.data if sp.issparse(X) else X
    with np.errstate(all="ignore"):
        suspect = values.dtype.kind == "f" and not np.isfinite(values.sum())
    if suspect and not np.isfinite(values).all():
        raise InputError("X contains NaN or infinity")
    return X @ coef if sp.issparse(X) else block_of(X).matvec(coef)


def predict(predictor: Predictor, X: Any, offset: Any) -> Any:
    if isinstance(X, Dataset):
        return predictor.finish(dataset_product(predictor, X, Threads(), None), offset)
    if not is_dask(X):
        return predictor(X, offset)
    if hasattr(X, "columns"):
        return _on_frame(predictor, X, offset)
    return _on_array(predictor, X, offset)


def dataset_product(
    predictor: Predictor, dataset: Dataset, backend: Backend, n_workers: int | None
) -> Floats:
    """X times the coefficients. Each rank streams through its share of the files."""
    base = predictor.index_base if dataset.index_base is None else dataset.index_base
    if base is None:
        raise InputError(
            "the model was not fitted to svmlight files, so say where their indices start: "
            "index_base=0 or 1 (--index-base)"
        )
    return backend.run(partial(_share_product, predictor.coef, base), dataset, n_workers, None)


def _share_product(
    coef: Floats, base: int, comm: Communicator, dataset: Dataset, report: Reporter | None
) -> Floats:
    own = [batch @ coef for batch in dataset.batches(comm, base, coef.size)]
    return np.concatenate(comm.allgather(np.concatenate([np.empty(0), *own])))


def _on_array(predictor: Predictor, X: Any, offset: Any) -> Any:
    import dask.array as da

    coef = da.from_array(predictor.coef, chunks=(X.chunks[1],))
    products = da.blockwise(
        lambda block, part: product(block, part)[:, None],
        *("ij", X, "ij", coef, "j"),
        adjust_chunks={"j": 1},
        meta=np.empty((0, 0)),
    )
    z, sample = products.sum(axis=1), predictor.finish(np.empty(0), None)
    if offset is not None:
        if np.ndim(offset) != 1:
            raise InputError("offset must be one number for each row")
        offset = da.asarray(offset).rechunk(z.chunks)
    wide = {"new_axis": 1, "chunks": (z.chunks[0], sample.shape[1:])} if sample.ndim == 2 else {}
    return z.map_blocks(predictor.finish, offset, meta=sample, **wide)


def _on_frame(predictor: Predictor, X: Any, offset: Any) -> Any:
    """A lazy series, or a frame for probabilities, with X's index."""
    import pandas as pd

    if offset is not None and not (is_dask(offset) and hasattr(offset, "npartitions")):
        raise InputError("with a Dask data frame, offset must be a Dask series of the same rows")

    def indexed(values: Array, index: Any) -> Any:
        return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=index)

    return X.map_partitions(
        lambda part, shift=None: indexed(predictor(part, shift), part.index),
        *([] if offset is None else [offset]),
        meta=indexed(predictor.finish(np.empty(0), None), X._meta.index),
    )
