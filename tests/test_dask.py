"""Fits on real Dask worker processes."""

import sys
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp
import zarr
from launching import slow
from mpi_programs import CASES, SETTINGS, degenerate_problem, out_of_core, sorted_problem
from oracles import assert_optimal, dense, solve
from problems import METHODS, make, method, tighten, uneven
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import KFold
from test_mpi import check_out_of_core, optimum

from distsparse import (
    InputError,
    Lasso,
    LassoCV,
    SparseGLM,
    SparseLogisticRegression,
    open_dataset,
)
from distsparse.backends import open_backend


def lying(client, X, axis, spans):
    """A Dask array with one chunk on each of the first workers."""
    chunks = []
    for worker, span in zip(sorted(client.nthreads()), spans, strict=False):
        part = X[:, span] if axis else X[span]
        [future] = client.scatter([part], workers=[worker], hash=False)
        chunks.append(da.from_delayed(future, part.shape, part.dtype, meta=part[:0, :0]))
    return da.concatenate(chunks, axis=axis)


def assert_lasso(model, X, y):
    assert_optimal(model, X, y, solve(X, y, alpha=0.02)[-1], alpha=0.02)
    assert model.result_.backend == "dask"


@pytest.mark.parametrize(
    ("workers", "threads"),
    [(1, 1), pytest.param(2, 1, marks=slow), (3, 1), pytest.param(2, 2, marks=slow)],
)
def test_every_method_on_uneven_workers(client, workers, threads):
    for name, loss, density in CASES:
        X, y = sorted_problem(loss, density)
        axis = int(METHODS[name][1] == "features")
        blocks = lying(client, X, axis, uneven(X.shape[axis], workers))
        model = SparseGLM(**SETTINGS, loss=loss, n_workers=threads, **method(name)).fit(blocks, y)
        assert_optimal(model, X, y, optimum(loss, density), loss=loss, **SETTINGS)
        assert (model.result_.ranks, model.result_.bytes_resharded) == (workers * threads, 0)


@pytest.mark.parametrize("solver", ["newton", "hydra"])
@pytest.mark.parametrize("sparse", [False, True])
def test_x_and_y_chunked_differently(client, solver, sparse):
    X, y = make()
    blocks = da.from_array(X, chunks=(17, 10))
    blocks = blocks.map_blocks(sp.csr_matrix) if sparse else blocks
    model = Lasso(0.02, solver=solver).fit(blocks, da.from_array(y, chunks=40))
    assert_lasso(model, X, y)
    assert model.result_.ranks == 3
    lazy = model.predict(blocks, offset=y)
    assert isinstance(lazy, da.Array)
    np.testing.assert_allclose(lazy.compute(), model.predict(X) + y)


def test_a_filtered_frame(client):
    X, y = make("logistic", p=4)
    table = pd.DataFrame(X, columns=list("abcd")).assign(
        y=np.where(y > 0, "yes", "no"), weight=np.arange(101.0)
    )
    frame = dd.from_pandas(table, npartitions=6)
    frame, table = (each[(each.weight > 30) & (each.a > -1)] for each in (frame, table))
    ours, expected = (
        SparseLogisticRegression(0.02, tol=1e-10).fit(each[list("abcd")], each.y, each.weight)
        for each in (frame, table)
    )
    np.testing.assert_allclose(ours.coef_, expected.coef_, atol=1e-5)
    assert ours.feature_names_in_.tolist() == list("abcd")
    lazy, eager = frame[list("abcd")], table[list("abcd")]
    assert ours.predict(lazy).compute().tolist() == expected.predict(eager).tolist()
    np.testing.assert_allclose(ours.predict_proba(lazy).compute(), ours.predict_proba(eager))
    assert ours.score(lazy, frame.y) == expected.score(eager, table.y)


def test_an_array_with_unknown_chunk_sizes(client):
    X, y = make()
    blocks, target = da.from_array(X, chunks=(20, -1)), da.from_array(y, chunks=20)
    model = Lasso(0.02).fit(blocks[target > 0], target[target > 0])
    assert_lasso(model, X[y > 0], y[y > 0])
    np.testing.assert_allclose(model.predict(blocks[target > 0]), model.predict(X[y > 0]))


@pytest.mark.parametrize("density", [1.0, 0.3])
def test_local_arrays_and_files_go_to_the_workers(client, tmp_path, density):
    X, y = make(density=density)
    dump_svmlight_file(dense(X), y, str(tmp_path / "data.svm"))
    assert_lasso(Lasso(0.02, backend="dask").fit(X, y), X, y)
    assert_lasso(Lasso(0.02, backend="dask").fit(open_dataset(tmp_path / "data.svm")), X, y)


@pytest.mark.parametrize("solver", ["newton", "hydra", "admm"])
def test_degenerate_shards(client, solver):
    X, y = degenerate_problem()
    blocks = lying(client, X, 0, [slice(0), slice(10), slice(10, None)])
    model = SparseLogisticRegression(0.01, tol=1e-10, solver=solver)
    np.testing.assert_allclose(model.fit(blocks, y).coef_, model.fit(X, y).coef_, atol=1e-4)


def test_out_of_core(new_cluster, tmp_path):
    with new_cluster(2) as cluster, cluster.get_client() as client:
        client.run(tighten)
        check_out_of_core(tmp_path, lambda: out_of_core(tmp_path, "dask"))


@pytest.mark.parametrize("solver", ["newton", "hydra"])
def test_a_lazy_array_larger_than_the_budgets(client, tmp_path, solver):
    X, y = make(n=1000, p=4000)
    zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(100, 2000))
    model = Lasso(0.3, memory="6MB", solver=solver, n_workers=1).fit(
        da.from_zarr(tmp_path / "X.zarr"), y
    )
    assert model.result_.streamed
    assert model.result_.objective == pytest.approx(
        Lasso(0.3).fit(X, y).result_.objective, rel=1e-6
    )
    assert not any(client.run(lambda: len(sys.modules["distsparse.data.parking"]._lots)).values())


def test_folds_and_a_validation_set(client):
    X, y = make()
    blocks = da.from_array(X, chunks=(9, 10))
    for cv in (None, KFold(3)):
        model = LassoCV(alphas=5, cv=cv, tol=1e-10)
        np.testing.assert_allclose(
            model.fit(blocks, y).mse_path_, model.fit(X, y).mse_path_, rtol=1e-4
        )
    model.set_params(cv=None)
    found, expected = (
        model.fit(each[30:], y[30:], validation=(each[:30], y[:30])).mse_path_
        for each in (blocks, X)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_same_cluster_gives_the_same_bits(client):
    X, y = make()
    first, second = (
        Lasso(0.02, solver="hydra").fit(da.from_array(X, chunks=(20, -1)), y).coef_
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)


def test_bad_input_on_one_worker_leaves_the_cluster_usable(client):
    X, y = make()
    bad = np.where(np.arange(101)[:, None] == 100, np.nan, X)
    with pytest.raises(InputError, match="rank 2: X contains NaN"):
        Lasso().fit(da.from_array(bad, chunks=(34, -1)), y)
    with pytest.raises(InputError, match="101 rows but y has 100"):
        Lasso().fit(da.from_array(X, chunks=(34, -1)), y[1:])
    assert_lasso(Lasso(0.02).fit(da.from_array(X, chunks=(34, -1)), y), X, y)


def test_fits_at_once_on_single_threaded_workers(client):
    X, y = make()

    def fit(solver):
        return Lasso(0.02, solver=solver).fit(da.from_array(X, chunks=(20, -1)), y)

    with ThreadPoolExecutor(3) as pool:
        for model in pool.map(fit, ["hydra", "admm", "fista"]):
            assert_lasso(model, X, y)


def test_without_a_client_it_starts_its_own_on_loopback():
    X, y = make()
    assert_lasso(Lasso(0.02).fit(da.from_array(X, chunks=(20, -1)), y), X, y)
    with open_backend("dask"):
        sockets = psutil.Process().net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
