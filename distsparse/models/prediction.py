"""Predicting from arrays, data frames and Dask collections."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit, log_expit

from distsparse.arrays import Array, Floats
from distsparse.data.dataset import is_dask
from distsparse.data.parts import as_vector
from distsparse.data.products import product
from distsparse.data.schema import Encoding
from distsparse.errors import InputError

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
    encoding: Encoding | None  # for data frames, if they are to be matched by name

    def __call__(self, X: Any, offset: Any = None) -> Array:
        if self.encoding:
            from distsparse.data.encode import encode_frame

            X = encode_frame(X, self.encoding)
        return self.finish(product(X, self.coef), offset)

    def finish(self, z: Floats, offset: Any) -> Array:
        z = z + self.intercept
        if offset is not None:
            offset = as_vector("offset", offset)
            if offset.size != z.size or not np.isfinite(offset).all():
                raise InputError(f"offset must be one finite number for each of {z.size} rows")
            z += offset
        return self.link(z) if self.link else z


def predict(predictor: Predictor, X: Any, offset: Any) -> Any:
    if not is_dask(X):
        return predictor(X, offset)
    if hasattr(X, "columns"):
        return _on_frame(predictor, X, offset)
    return _on_array(predictor, X, offset)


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
