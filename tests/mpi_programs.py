"""What the MPI tests run on each rank."""

import numpy as np
import problems
import structured as cases
from problems import METHODS, make, method, uneven
from threadpoolctl import threadpool_info

from distsparse import (
    FusedLasso,
    Lasso,
    LassoCV,
    SparseGLM,
    SparseLogisticRegression,
    convert,
    generate,
    open_dataset,
)
from distsparse.backends import threads
from distsparse.data import shard
from distsparse.engine import rank as engine

SETTINGS = {"alpha": 0.02, "l1_ratio": 0.8}
FOLDED = {"alphas": [0.5, 0.3], "cv": 2, "tol": 1e-9}
CASES = [
    (name, loss, density) for name in METHODS for loss in problems.LOSSES for density in (1.0, 0.3)
]


def sorted_problem(loss, density):
    X, y = make(loss, density=density)
    return X[np.argsort(y)], np.sort(y)


def every_method(rank, size, n_workers):
    fitted = {}
    for name, loss, density in CASES:
        X, y = sorted_problem(loss, density)
        rows, columns = (uneven(length, size)[rank] for length in X.shape)
        own = (X[rows], y[rows]) if METHODS[name][1] == "samples" else (X[:, columns], y)
        model = SparseGLM(**SETTINGS, loss=loss, backend="mpi", n_workers=n_workers, **method(name))
        fitted[name, loss, density] = model.fit(*own)
    return fitted


def unlike_processors(rank, size):
    threads.rounding_signature = lambda: str(rank)
    return every_method(rank, size, None)


STRUCTURED = [
    ("squared", "sparse-group", "hydra"),
    ("poisson", "graph", "newton"),
    ("hinge", "overlapping", "sdca"),
    ("logistic", "trend", "sdca-published"),
    ("huber", "latent", "admm-consensus"),
    ("squared", "multi-task", "hydra"),
    ("squared", "trace", "fista-samples"),
    ("multinomial", "l1", "newton"),
]


def structured_model(loss, penalty, name):
    return SparseGLM(
        0.03, loss=cases.LOSSES[loss], penalty=cases.PENALTIES[penalty], **method(name)
    )


def structured(rank, size):
    """Interleaved groups are handed over in pieces, so columns have to move."""
    fitted = {}
    for case in STRUCTURED:
        X, y = cases.data(*case[:2])
        rows, columns = (uneven(length, size)[rank] for length in X.shape)
        own = (X[rows], y[rows]) if METHODS[case[2]][1] == "samples" else (X[:, columns], y)
        model = structured_model(*case).set_params(backend="mpi", n_workers=4 - size)
        fitted[case] = model.fit(*own)
    return fitted


def unlike_structured(rank, size):
    threads.rounding_signature = lambda: str(rank)
    return structured(rank, size)


def small_messages(rank, size, file):
    from distsparse.backends import mpi

    mpi.MAX_REDUCED_BYTES, shard.PIECE_ENTRIES = 64, 50
    X, y = make()
    rows = uneven(y.size, size)[rank]
    return [
        Lasso(0.02, solver="hydra", backend="mpi").fit(X[rows], y[rows]),
        Lasso(0.02, solver="hydra").fit(open_dataset(file)),
        Lasso(0.02, solver="newton").fit(open_dataset(file)),
    ]


def out_of_core(folder, backend, n_workers=None):
    """Paths and predictions from text files, their stores and a generated store, all streamed."""
    where, found = {"backend": backend, "n_workers": n_workers}, {}
    for name, options in (("data.svm", {}), ("data.svm.gz", {}), ("data.csv", {"target": "y"})):
        text = open_dataset(folder / name, **options)
        store = convert(text, folder / f"{name}.store", **where)
        for source, layout in ((text, "samples"), (text, "features"), (store, "auto")):
            model = LassoCV(**FOLDED, shard_by=layout, **where)
            assert model.fit(source).result_.streamed
            found[name, layout] = model.mse_path_, model.predict(source)
    store = generate(folder / "known", 400, 300, nonzeros=4, **where)
    model = Lasso(store.optimum.alpha, tol=1e-10, **where).fit(store)
    np.testing.assert_allclose(model.coef_[store.optimum.columns], store.optimum.values, atol=1e-4)
    dual = FusedLasso(store.optimum.alpha, l1_ratio=1.0, solver="sdca-admm", **where).fit(store)
    assert dual.result_.streamed
    np.testing.assert_allclose(dual.result_.objective, model.result_.objective, rtol=1e-6)
    return found


def tightly(rank, size, folder, n_workers):
    problems.tighten(matrix=20_000)
    return out_of_core(folder, "mpi", n_workers)


def degenerate_problem():
    X, y = make("logistic", p=2)
    X[:10], y[:10] = 0.0, 1.0
    return X, np.where(y > 0, 50, 10)


def degenerate_shards(rank, size):
    """The first rank is empty; the second is all zero and of one class."""
    X, y = degenerate_problem()
    rows = [slice(0), slice(10), slice(10, None)][rank]
    return [
        SparseLogisticRegression(0.01, tol=1e-10, backend="mpi", solver=solver).fit(
            X[rows], y[rows]
        )
        for solver in ("newton", "hydra", "admm", "fista")
    ]


def default_threads(rank, size):
    """The ranks of a fit that merits many, and the BLAS threads during, before and after it."""

    def blas_threads():
        return {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"}

    X, y = make()
    before, during, set_up = blas_threads(), set(), engine.set_up
    threads._ENTRIES_PER_RANK = 1
    engine.set_up = lambda *arguments: during.update(blas_threads()) or set_up(*arguments)
    model = Lasso(0.02, backend="mpi").fit(X[rank::size], y[rank::size])
    return model.result_.ranks, during, before, blas_threads()


def mistakes(rank, size):
    """The message that each mistake gives, and then a sound fit."""
    whole, target = make()
    X, y, odd = whole[rank::size], target[rank::size], rank == 1
    attempts = {
        "nan": ({}, np.where(odd, np.nan, X), y),
        "width": ({}, X[:, odd:], y),
        "length": ({}, X, y[odd:]),
        "swapped-lengths": ({}, X, target[1 - rank :: size]),
        "text": ({}, X.astype(str).astype(object) + "x" if odd else X, y),
        "alpha": ({"alpha": -1.0 if odd else 1.0}, X, y),
        "differing": ({"alpha": 1.0 + rank}, X, y),
        "copies": ({}, whole, target),
        "unnamed": ({"backend": "auto"}, X, y),
        "targets": ({"shard_by": "features"}, whole[:, rank::size], target + rank),
    }
    messages = {}
    for name, (settings, *data) in attempts.items():
        try:
            Lasso(**{"backend": "mpi"} | settings).fit(*data)
        except ValueError as error:
            messages[name] = str(error)
    return messages, Lasso(0.02, backend="mpi").fit(X, y)
