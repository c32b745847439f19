"""The many forms of one matrix, and input that must be refused."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from problems import make

from distsparse import InputError, Lasso, SparseGLM, SparseLogisticRegression, fit_path

COUNTS = np.random.default_rng(0).integers(0, 3, (90, 12))
TARGET = COUNTS[:, 0] - COUNTS[:, 7] + make(n=90)[1]


def wide_indices(X):
    X = sp.csc_array(X.astype(float))
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def jumbled(kind):
    """Each entry split in two, with the indices descending."""

    def build(X):
        tidy = kind(X.astype(float))
        lines = np.repeat(np.arange(tidy.indptr.size - 1), np.diff(tidy.indptr))
        order = np.repeat(np.lexsort((-tidy.indices, lines)), 2)
        return kind((tidy.data[order] / 2, tidy.indices[order], 2 * tidy.indptr), X.shape)

    return build


FORMS = {
    **{
        f"{dtype}-{order}": lambda X, dtype=dtype, order=order: np.array(X, dtype, order=order)
        for dtype in ("int8", "float32", "float64", ">f8")
        for order in "CF"
    },
    "strided": lambda X: X.astype(float).repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
    "reversed": lambda X: X[::-1].astype(float)[::-1],
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "coo": sp.coo_matrix,
    "csr-int8": lambda X: sp.csr_matrix(X.astype("int8")),
    "csc-float32": lambda X: sp.csc_array(X.astype("float32")),
    "64-bit-indices": wide_indices,
    "jumbled-csr": jumbled(sp.csr_array),
    "jumbled-csc": jumbled(sp.csc_array),
}


@pytest.mark.parametrize("solver", ["newton", "hydra"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer_and_stays_untouched(form, solver):
    X, y = FORMS[form](COUNTS), TARGET.copy()
    stored = [getattr(X, name, None) for name in ("data", "indices", "indptr")]
    arrays = [each for each in (X, y, *stored) if isinstance(each, np.ndarray)]
    before = [array.copy() for array in arrays]
    for array in arrays:
        array.flags.writeable = False
    model = Lasso(0.05, tol=1e-12, solver=solver, n_workers=2).fit(X, y)
    expected = Lasso(0.05, tol=1e-12).fit(COUNTS.astype(float), TARGET)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    np.testing.assert_allclose(model.predict(X), COUNTS @ model.coef_ + model.intercept_)
    assert all(map(np.array_equal, arrays, before))


@pytest.mark.parametrize("order", "CF")
def test_float32_is_used_where_it_lies(order):
    X, y = make(n=1000, p=4000)
    X = np.array(X, np.float32, order=order)
    Lasso(0.5).fit(X, y)  # compiling allocates too
    tracemalloc.start()
    Lasso(0.5).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_traffic_follows_the_working_set(ranks):
    rng, n, p = np.random.default_rng(0), 5000, 2**21
    words = rng.choice(p, 2000, replace=False)[(2000 ** rng.random(20 * n)).astype(int)]
    X = sp.csr_array((np.ones(20 * n), (np.arange(20 * n) // 20, words)), (n, p))
    y = X @ rng.standard_normal(p)
    result = fit_path(Lasso(n_workers=ranks), X, y, alphas=1, min_ratio=0.05).result
    assert result.bytes_sent <= result.rounds * ranks * 8 * (n + 100)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": TARGET[:-1]}, "90 rows but y has 89"),
        ({"y": None}, "requires y"),
        ({"y": np.append(TARGET[1:], np.nan)}, "y contains NaN"),
        ({"y": ["a"] * 90}, "y must be numeric"),
        ({"sample_weight": np.ones(91)}, "sample_weight has 91"),
        ({"sample_weight": -np.ones(90)}, "must not be negative"),
        ({"sample_weight": np.zeros(90)}, "every sample weight is zero"),
        ({"offset": np.full(90, np.inf)}, "offset contains"),
        ({"X": COUNTS[:0], "y": TARGET[:0]}, "0 sample"),
    ],
)
def test_bad_data(change, message):
    with pytest.raises(InputError, match=message):
        Lasso(n_workers=2).fit(**{"X": COUNTS, "y": TARGET} | change)


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": -1},
        {"alpha": np.nan},
        {"l1_ratio": 2},
        {"loss": "absolute"},
        {"penalty": "l3"},
        {"penalty_factor": [1, 2]},
        {"penalty_factor": -1},
        {"bounds": (1, 0)},
        {"bounds": 3},
        {"tol": -1},
        {"max_iter": 0},
        {"n_workers": 0},
        {"backend": "spark"},
        {"shard_by": "rows"},
        {"standardize": "no"},
    ],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        SparseGLM(**settings).fit(COUNTS, TARGET)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (np.ones(90), None, "only one class"),
        (np.arange(90) < 5, np.arange(90) >= 5, "only one class"),
        (np.arange(90) / 7, None, "continuous"),
        (np.array(["a", None] * 45), None, "missing labels"),
    ],
)
def test_bad_labels(y, weights, message):
    with pytest.raises(InputError, match=message):
        SparseLogisticRegression(n_workers=2).fit(COUNTS, y, sample_weight=weights)
