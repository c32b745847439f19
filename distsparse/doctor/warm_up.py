"""Small fits that between them call the kernels of the usual large ones.

A kernel is compiled for each kind of block, number type, loss and weighting that reaches it, so the
surest way to the same signatures is the same code on the same kinds of file.
"""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numba.core import event
from sklearn.datasets import dump_svmlight_file

from distsparse.arrays import Array
from distsparse.data.budget import least_bytes
from distsparse.data.dataset import Dataset
from distsparse.data.opening import open_dataset
from distsparse.engine.folds import DEFAULT_FOLDS
from distsparse.matrix.assemble import block_of
from distsparse.matrix.sharded import LAYOUTS
from distsparse.models.cross_validation import PathCV
from distsparse.models.glm import SparseGLM
from distsparse.models.path import fit_path
from distsparse.solvers.newton import Newton

_TALL, _WIDE = (12_000, 48), (400, 1_600)  # each too large to be resident in the least budget
_FOLDS = 2
_DTYPES, _LOSSES = ("float32", "float64"), ("squared", "logistic")


def compile_kernels() -> int:
    """Fill the numba cache, and count the kernels that were not yet in it."""
    with event.install_recorder("numba:compile") as seen, tempfile.TemporaryDirectory() as folder:
        for shape in (_TALL, _WIDE):
            X, y = _allele_counts(shape)
            for dataset in _datasets(Path(tempfile.mkdtemp(dir=folder)), X, y):
                for settings in _settings(dataset, shape):
                    _fit(dataset, **settings)
            # Rows that come from another process lie in memory as these do.
            for dtype, loss in itertools.product(_DTYPES, _LOSSES):
                _fit(X.astype(dtype), y, folds=DEFAULT_FOLDS, loss=loss)
        block_of(sp.csc_array(np.eye(2))).row_counts()  # which only several processes ask for
    compiled = [each.data["dispatcher"] for _, each in seen.buffer if each.is_start]
    return sum("nogil" in function.targetoptions for function in compiled)  # the rest are inlined


def _fit(*data: Any, folds: int = _FOLDS, ratio: float = 0.01, **settings: Any) -> None:
    estimator = SparseGLM(backend="threads", n_workers=1, tol=1e-4).set_params(**settings)
    # A small alpha has enough non-zeros for Newton's Gram matrix to be in float32.
    fit_path(estimator, *data, alphas=1, min_ratio=ratio)
    PathCV(estimator, cv=folds, alphas=3, min_ratio=0.3).fit(*data)


def _settings(dataset: Dataset, shape: tuple[int, int]) -> Iterator[dict[str, Any]]:
    # No kernel depends on both the loss and the kind of block.
    losses = _LOSSES if dataset.format == "svmlight" else _LOSSES[:1]
    for loss, layout in itertools.product(losses, LAYOUTS):
        for memory in (None, 1.01 * least_bytes(shape, layout, 1, 1 + _FOLDS)):
            yield {"loss": loss, "shard_by": layout, "memory": memory}
    if shape == _WIDE and dataset.format == "svmlight":
        # What only several ranks, many non-zeros or a slow descent would come to.
        yield {"shard_by": "features", "n_workers": 2}
        yield {"solver": Newton(max_gram_columns=1)}
        yield {"solver": "newton", "ratio": 1e-3}


def _allele_counts(shape: tuple[int, int]) -> tuple[Array, Array]:
    """With labels. Every format can hold them, and both losses can fit them."""
    random = np.random.default_rng(0)
    X = random.binomial(2, 0.25, shape)
    return X, (X[:, :8].sum(axis=1) + random.normal(size=len(X)) > 4).astype(float)


def _datasets(folder: Path, X: Array, y: Array) -> Iterator[Dataset]:
    """Files for each kind of block. Tables and stores become one of these kinds too."""
    dump_svmlight_file(X, y, str(folder / "X.svm"))
    yield open_dataset(folder / "X.svm")
    np.save(folder / "y.npy", y)
    for dtype in _DTYPES:
        np.save(folder / f"{dtype}.npy", X.astype(dtype))
        yield open_dataset(folder / f"{dtype}.npy", target=folder / "y.npy")
    yield _plink_set(folder, X, y)


def _plink_set(folder: Path, X: Array, y: Array) -> Dataset:
    codes = np.array([0b11, 0b10, 0b00])[X.T]
    codes[:, 0] = 0b01  # a missing call
    lines = codes.reshape(len(codes), -1, 4) @ [1, 4, 16, 64]
    (folder / "X.bed").write_bytes(b"\x6c\x1b\x01" + lines.astype(np.uint8).tobytes())
    (folder / "X.bim").write_text("".join(f"1 v{at} 0 {at} A C\n" for at in range(len(codes))))
    (folder / "X.fam").write_text("".join(f"f s{at} 0 0 0 -9\n" for at in range(len(X))))
    traits = pd.DataFrame({"IID": [f"s{at}" for at in range(len(X))], "y": y, "age": X[:, 0]})
    traits.to_csv(folder / "traits.csv", index=False)
    return open_dataset(
        folder / "X.bed", phenotypes=folder / "traits.csv", target="y", covariates="age"
    )
