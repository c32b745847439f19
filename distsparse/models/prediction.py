"""Predicting from arrays, data frames and Dask collections."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from distsparse.arrays import Array, Floats
from distsparse.data.dataset import is_dask
from distsparse.data.parts import as_vector
from distsparse.data.products import product
from distsparse.data.schema import Encoding
from distsparse.errors import InputError

Link: TypeAlias = Callable[[Floats], Array]


def labels(classes: Array, z: Floats) -> Array:
    return classes[z.argmax(axis=1) if z.ndim == 2 else (z > 0.0).astype(int)]


def probabilities(z: Floats) -> Floats:
    return softmax(z, axis=1) if z.ndim == 2 else expit(np.column_stack([-z, z]))


def log_probabilities(z: Floats) -> Floats:
    return log_softmax(z, axis=1) if z.ndim == 2 else log_expit(np.column_stack([-z, z]))


@dataclass(frozen=True)
class Predictor:
    coef: Floats  # a row for each output
    intercept: Floats
    is_table: bool  # whether a single output is a column too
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
            if offset.size != len(z) or not np.isfinite(offset).all():
                raise InputError(f"offset must be one finite number for each of {len(z)} rows")
            z += offset[:, None]
        z = z if self.is_table else z[:, 0]
        return self.link(z) if self.link else z

    def empty(self) -> Array:
        return self.finish(np.empty((0, len(self.coef))), None)


def predict(predictor: Predictor, X: Any, offset: Any) -> Any:
    if not is_dask(X):
        return predictor(X, offset)
    if hasattr(X, "columns"):
        return _on_frame(predictor, X, offset)
    return _on_array(predictor, X, offset)


def _on_array(predictor: Predictor, X: Any, offset: Any) -> Any:
    import dask.array as da

    coef = da.from_array(predictor.coef, chunks=(-1, X.chunks[1]))
    products = da.blockwise(
        lambda block, part: product(block, part)[:, None],
        *("ijk", X, "ij", coef, "kj"),
        adjust_chunks={"j": 1},
        meta=np.empty((0, 0, 0)),
    )
    z, sample = products.sum(axis=1), predictor.empty()
    if offset is not None:
        if np.ndim(offset) != 1:
            raise InputError("offset must be one number for each row")
        offset = da.asarray(offset).rechunk(z.chunks[:1])
    return da.blockwise(
        predictor.finish,
        *("io"[: sample.ndim], z, "ik", offset, None if offset is None else "i"),
        new_axes=dict(zip("o", sample.shape[1:], strict=False)),
        concatenate=True,
        align_arrays=False,
        meta=sample,
    )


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
        meta=indexed(predictor.empty(), X._meta.index),
    )
