"""Fits on data that stay on disk."""

import functools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from oracles import assert_optimal, dense, objective, objective_of, solve
from problems import LOSSES, MAIN_METHODS, make, method
from sklearn import linear_model
from sklearn.datasets import dump_svmlight_file

from distsparse import (
    InputError,
    Lasso,
    LassoCV,
    SparseGLM,
    convert,
    fit_path,
    generate,
    open_dataset,
)
from distsparse.backends import machine
from distsparse.data.budget import parse_size
from distsparse.solvers import Hydra


def stored(folder, X, y, **options):
    np.save(folder / "y.npy", y)
    file = folder / ("X.npz" if sp.issparse(X) else "X.npy")
    (sp.save_npz if sp.issparse(X) else np.save)(file, X)
    source = open_dataset(file, target=folder / "y.npy")
    return convert(source, folder / "store", overwrite=True, **options)


@functools.cache
def solved(loss, density):
    X, y = make(loss, n=90, p=400, density=density)
    settings = {"loss": loss, "alpha": 0.3 if loss == "squared" else 0.05, "l1_ratio": 0.9}
    return X, y, settings, solve(X, y, **settings)[-1]


@pytest.mark.parametrize("room", [0, 60_000], ids=["streamed-set", "pooled"])
@pytest.mark.parametrize(("loss", "density"), [("squared", 1.0), ("logistic", 0.3)])
@pytest.mark.parametrize("name", [*MAIN_METHODS, "newton-lbfgs", "fista-samples"])
def test_every_method_on_a_store(tight, tmp_path, name, loss, density, room):
    tight(room)
    X, y, settings, best = solved(loss, density)
    model = SparseGLM(**settings, **method(name), n_workers=2).fit(stored(tmp_path, X, y))
    assert_optimal(model, X, y, best, **settings)
    assert model.result_.streamed


@pytest.mark.parametrize("accelerated", [False, True])
def test_published_hydra_on_a_store(tight, tmp_path, accelerated):
    tight(0)
    X, y = make(density=0.3)
    solver = Hydra(tau=4, accelerated=accelerated, safe_steps="sparsity")
    model = Lasso(0.02, solver=solver, n_workers=2).fit(stored(tmp_path, X, y))
    assert_optimal(model, X, y, solve(X, y, alpha=0.02)[-1], alpha=0.02)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 10**6),
    loss=st.sampled_from(LOSSES),
    density=st.sampled_from([1.0, 0.3]),
    name=st.sampled_from(["newton", "hydra"]),
    ranks=st.integers(1, 3),
    options=st.sets(st.sampled_from(["standardize", "positive", "factor", "bounds", "weights"])),
    l1_ratio=st.sampled_from([1.0, 0.6]),
)
def test_the_gap_holds_outside_the_pool(
    tight, tmp_path, seed, loss, density, name, ranks, options, l1_ratio
):
    rng, (X, y) = np.random.default_rng(seed), make(loss, 60, 500, seed, density)
    model = {"loss": loss, "alpha": 0.08, "l1_ratio": l1_ratio}
    model |= dict.fromkeys(options & {"standardize", "positive"}, True)
    if "factor" in options:
        model["penalty_factor"] = rng.uniform(0.5, 2, 500) * (np.arange(500) % 200 > 0)
    if "bounds" in options:
        model["bounds"] = np.where(np.arange(500) == 7, 0.01, -0.1), 0.2
    data = (
        {"sample_weight": np.append([1, 1], rng.integers(0, 4, 58))} if "weights" in options else {}
    )
    store, how = stored(tmp_path, X, y, n_workers=ranks), method(name) | {"n_workers": ranks}
    in_memory = SparseGLM(**model, tol=1e-10).fit(X, y, **data)
    best = objective_of(in_memory, X, y, **model, **data)
    assert_optimal(SparseGLM(**model, **how).fit(store, **data), X, y, best, **model, **data)
    rough = SparseGLM(**model, **how, tol=0.05).fit(store, **data)
    assert objective_of(rough, X, y, **model, **data) - best <= rough.dual_gap_


@pytest.mark.parametrize("name", ["newton", "hydra"])
def test_a_path_takes_few_passes(tight, tmp_path, name):
    tight(200_000)
    X, y = make(n=100, p=4000)
    path = fit_path(Lasso(n_workers=2, **method(name)), stored(tmp_path, X, y), min_ratio=0.03)
    assert path.result.passes <= 10
    for at in (20, 60, 99):
        peer = linear_model.Lasso(path.alphas[at], tol=1e-10, max_iter=10**6).fit(X, y)
        best = objective(X, y, peer.coef_, peer.intercept_, alpha=path.alphas[at])
        assert_optimal(path.model(at), X, y, best, alpha=path.alphas[at])


@pytest.mark.parametrize("shape", [(100, 3000), (4000, 40)], ids=["wide", "tall"])
def test_folds_share_their_passes(monkeypatch, request, tmp_path, shape):
    X, y = make(n=shape[0], p=shape[1])
    expected = LassoCV(alphas=30, min_ratio=0.05, tol=1e-9).fit(X, y)
    request.getfixturevalue("tight")(400_000)
    found = LassoCV(alphas=30, min_ratio=0.05, tol=1e-9, n_workers=2).fit(stored(tmp_path, X, y))
    np.testing.assert_allclose(found.mse_path_, expected.mse_path_, rtol=1e-3)
    assert found.result_.streamed
    assert found.result_.passes <= 15


@pytest.mark.parametrize("layout", ["samples", "features"])
@pytest.mark.parametrize("form", ["svmlight", "csr", "csc", "int8", "rows"])
def test_what_does_not_fit_is_streamed_by_itself(tight, tmp_path, form, layout):
    X, y = make(n=300, p=200, density=0.4)
    X = np.round(3 * dense(X))
    dump_svmlight_file(X, y, str(tmp_path / "data"), zero_based=False)
    forms = {
        "csr": sp.csr_array(X),
        "csc": sp.csc_array(X, dtype="i4"),
        "int8": X.astype("i1"),
        "rows": X,
    }
    data = (forms[form], y) if form in forms else (open_dataset(tmp_path / "data"),)
    model = Lasso(0.1, shard_by=layout, n_workers=2).fit(*data)
    assert_optimal(model, X, y, solve(X, y, alpha=0.1)[-1], alpha=0.1)
    assert model.result_.streamed


def test_a_column_far_from_zero(tight, tmp_path):
    X, y = make(n=200, p=300, density=0.3)
    moved = dense(X)
    moved[:, 3] = 1e6 + 0.03 * y
    centred = moved - 1e6 * (np.arange(300) == 3)
    expected = Lasso(0.02, standardize=True, tol=1e-10).fit(centred, y).coef_
    for form in (moved, sp.csr_array(moved)):
        found = Lasso(0.02, standardize=True, tol=1e-10).fit(stored(tmp_path, form, y)).coef_
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("density", [None, 0.05])
@pytest.mark.parametrize("ranks", [1, 3])
def test_recovers_a_generated_optimum(tight, tmp_path, density, ranks):
    tight(300_000)
    store = generate(tmp_path / "s", 1001, 997, nonzeros=11, density=density, n_workers=ranks)
    alpha, columns, values = store.optimum
    model = Lasso(alpha, tol=1e-11, n_workers=2).fit(open_dataset(tmp_path / "s"))
    np.testing.assert_array_equal(np.flatnonzero(model.coef_), columns)
    np.testing.assert_allclose(model.coef_[columns], values, atol=1e-5)


@pytest.mark.parametrize("name", ["newton", "hydra"])
def test_a_working_set_four_times_the_budget(tmp_path, name):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 10_000)).T
    y = (X.sum(axis=1) > rng.logistic(0, 40, 10_000)) * 1.0
    store, model = (
        stored(tmp_path, X, y),
        SparseGLM(1e-4, loss="logistic", tol=1e-2, **method(name)),
    )
    expected = model.fit(X, y).result_.objective
    model.set_params(memory=10e6, n_workers=1, alpha=0.1).fit(store)  # loads the kernels
    model.set_params(alpha=1e-4)
    tracemalloc.start()
    model.fit(store)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 8 * 10_000 * np.count_nonzero(model.coef_) > 4 * 10e6 > 4 * peak
    assert model.result_.objective == pytest.approx(expected, rel=1e-2)


def test_a_million_sparse_columns_under_a_gigabyte():
    X = sp.random_array((500, 1_000_000), density=1e-4, rng=0, format="csr")
    y = np.random.default_rng(0).standard_normal(500)
    assert Lasso(0.1, standardize=True, memory="1GB").fit(X, y).result_.status == "converged"


def test_a_budget_too_small_names_one_that_will_do():
    X, y = make(n=20_000, p=3)
    with pytest.raises(InputError, match="3MB is too small.* needs") as refusal:
        Lasso(memory="3MB").fit(X, y)
    needed = str(refusal.value).split("needs ")[1].split()[0]
    assert Lasso(memory=needed).fit(X, y).result_.status == "converged"


def test_a_budget_far_too_small_ends_the_reading(tmp_path):
    (tmp_path / "data").write_text("1 1:1\n" * 400_000 + "never reached\n")
    with pytest.raises(InputError, match="too small.* the first"):
        Lasso(memory="3MB", n_workers=1).fit(open_dataset(tmp_path / "data"))


def test_a_path_that_outgrows_the_budget_is_refused():
    with pytest.raises(InputError, match="for the path up to alpha"):
        fit_path(SparseGLM(l1_ratio=0.0, memory="4MB"), *make(n=10, p=3000))


def test_sizes():
    sizes = ["2GB", "2 gb", "2G", 2e9, "1.5KiB", "100"]
    assert list(map(parse_size, sizes)) == [2 * 10**9] * 4 + [1536, 100]
    for size in ("lots", -1, "2GB RAM", np.nan):
        with pytest.raises(InputError, match="memory must be"):
            parse_size(size)


def test_limits_of_cgroups_and_slurm(tmp_path, monkeypatch):
    files = {
        "proc/self/cgroup": "4:cpu,memory:/old\n2:cpuset:/x\n0::/job/task\n",
        "sys/fs/cgroup/memory/old/memory.limit_in_bytes": "7\n",
        "sys/fs/cgroup/job/task/memory.max": "max\n",
        "sys/fs/cgroup/job/memory.max": "5\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(machine.cgroup_limits(tmp_path)) == [7, 5]
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "30")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert machine.memory_limit.__wrapped__() == 120 << 20
