"""Structured penalties and SDCA-ADMM on public data."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from bed_reader import open_bed
from sklearn.base import clone
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from structured_oracles import assert_certified, solve

from distsparse import (
    FusedLasso,
    GroupLasso,
    MultiTaskLasso,
    SparseGLM,
    SparseLogisticRegression,
    fit_path,
    load,
    open_dataset,
)
from distsparse.penalties import Fused, GroupNorm, TrendFilter


@pytest.mark.parametrize("solver", ["auto", "fista", "sdca-admm"])
@pytest.mark.parametrize(
    ("order", "weight"),
    [
        (0, "0.1"),
        (0, "1"),
        (0, "10"),
        *((k, w) for k in (1, 2, 3) for w in ("1.0", "10.0", "100.0")),
    ],
)
def test_lake_huron_matches_glmgen(public_data, order, weight, solver):
    folder = public_data / "reference/lakehuron"
    y = pd.read_csv(folder / "LakeHuron.csv")["LakeHuron"].to_numpy()
    expected = np.loadtxt(
        folder / f"LakeHuron{f'_order_{order}' * (order > 0)}_lambda_{weight}.csv"
    )
    model = SparseGLM(float(weight) / y.size, penalty=TrendFilter(order), solver=solver, tol=1e-8)
    found = model.fit(np.eye(y.size), y).predict(np.eye(y.size))

    def cost(x):
        return (x - y) @ (x - y) / 2 + float(weight) * np.abs(np.diff(x, order + 1)).sum()

    assert cost(found) <= cost(expected) * (1 + 2e-8)
    # The cost is strongly convex, which bounds how far the reference may be from the optimum.
    assert np.linalg.norm(found - expected) <= 2e-3 + (2 * abs(cost(expected) - cost(found))) ** 0.5
    assert np.abs(found - expected).max() < (0.05 if order else 1e-3)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.1])
def test_copy_number_series_has_few_exact_levels(public_data, l1_ratio):
    y = pd.read_csv(public_data / "tables/cgh_gbm.csv")["log_ratio"].to_numpy()
    X = sp.eye_array(y.size, format="csr")
    model = FusedLasso(3 / y.size, l1_ratio=l1_ratio, fit_intercept=False, n_workers=2).fit(X, y)
    best, [expected] = solve(model, X, y)
    assert_certified(model, X, y, best)
    np.testing.assert_array_equal(np.diff(model.coef_) != 0, abs(np.diff(expected)) > 1e-6)
    assert 5 < np.count_nonzero(np.diff(model.coef_)) < 60


def test_birth_weight_groups_enter_whole(public_data, cli, tmp_path):
    table, names = (public_data / f"tables/birthwt{part}.csv" for part in ("", "_groups"))
    frame, groups = pd.read_csv(table), pd.read_csv(names).set_index("column")["group"]
    X, labels = frame[groups.index], groups.to_numpy()
    by_name = {group: list(own.index) for group, own in groups.groupby(groups)}
    path = fit_path(GroupLasso(groups=by_name, standardize=True), X, frame["bwt"], alphas=10)
    entered = pd.DataFrame(path.coefs.toarray().T != 0).groupby(labels).mean()
    assert entered.isin([0, 1]).all(axis=None) and entered[9].all()
    assert entered.loc["ui", 1] and not entered.loc["ftv", 2]

    options = "--target", "low", "--ignore", "bwt", "--loss", "logistic", "--groups", names
    done = cli("fit", table, *options, "--alpha", 0.03, "--out", tmp_path / "model.npz")
    assert done.returncode == 0, done.stderr
    model = load(tmp_path / "model.npz").set_params(penalty=GroupNorm(labels))
    assert_certified(model, X, frame["low"], solve(model, X, frame["low"])[0])


def test_graph_guided_w8a_by_sdca_admm_under_mpi(public_data, cli, tmp_path):
    file = public_data / "libsvm/w8a"
    X, y = load_svmlight_file(file)
    edges = np.argwhere(np.triu(np.corrcoef(X.toarray().T) > 0.5, 1))
    np.savetxt(tmp_path / "edges.txt", edges + 1, "%d")
    options = "--loss", "smoothed-hinge", "--edges", tmp_path / "edges.txt", "--l1-ratio", 0.5
    options += "--alpha", 1e-4, "--solver", "sdca-admm", "--out", tmp_path / "model.npz", "--json"
    done = cli("fit", file, *options, processes=2)
    assert done.returncode == 0, done.stderr
    summary, model = json.loads(done.stdout), load(tmp_path / "model.npz")
    assert (summary["solver"], summary["backend"], summary["ranks"]) == ("sdca-admm", "mpi", 2)
    other = SparseGLM(1e-4, loss="smoothed-hinge", penalty=Fused(edges, l1_ratio=0.5)).fit(X, y)
    assert summary["objective"] == pytest.approx(other.result_.objective, rel=1e-6)
    ends = model.coef_[0][edges]
    assert model.score(X, y) > 0.98 and ((ends[:, 0] == ends[:, 1]) & (ends[:, 0] != 0)).any()


@pytest.mark.parametrize("ranks", [2, 8])
@pytest.mark.parametrize(("name", "optimum"), [("w8a", 0.057150736), ("reviews", None)])
def test_sdca_admm_certifies_rows_sorted_by_label(public_data, name, optimum, ranks):
    if name == "w8a":
        X, y = load_svmlight_file(public_data / "libsvm/w8a")
    else:
        X = TfidfTransformer().fit_transform(
            sp.load_npz(public_data / "text/movie_reviews_counts.npz")
        )
        y = pd.read_csv(public_data / "text/movie_reviews_labels.csv")["label"].to_numpy()
        optimum = SparseLogisticRegression().fit(X, y).result_.objective
    order = np.argsort(y, kind="stable")
    model = SparseLogisticRegression(solver="sdca-admm", n_workers=ranks).fit(X[order], y[order])
    assert model.result_.objective == pytest.approx(optimum, rel=1e-6)
    assert model.result_.status == "converged" and model.n_iter_ < 1000


def test_groups_and_tasks_on_genotypes_with_covariates(public_data, tmp_path):
    bed, table = public_data / "plink/bigsnpr_example-missing.bed", tmp_path / "pheno.csv"
    with open_bed(bed) as file:
        calls, ids, names = file.read(dtype=float), file.iid, file.sid.tolist()
    rng, kept = np.random.default_rng(0), np.arange(200) != 7
    age, Y = rng.normal(50, 5, 200), np.nan_to_num(calls[:, :2]) + rng.standard_normal((200, 2))
    frame = pd.DataFrame(
        {"IID": ids, "age": age, "a": Y[:, 0], "b": np.where(kept, Y[:, 1], np.nan)}
    )
    frame.to_csv(table, index=False)
    X = np.column_stack([age, np.where(np.isnan(calls), np.nanmean(calls[kept], axis=0), calls)])
    groups = {gene: names[gene::50] for gene in range(50)}
    labelled = {"groups": np.arange(-1, 500) % 50, "weights": np.sqrt(10)}
    pairs = [
        (MultiTaskLasso(0.1), ["a", "b"], Y, {}),
        (GroupLasso(0.05, groups=groups), "b", Y[:, 1], labelled),
    ]
    for model, target, y, plain in pairs:
        source = open_dataset(bed, phenotypes=table, target=target, covariates="age")
        with pytest.warns(UserWarning, match="1 samples have no phenotype"):
            model.set_params(solver="hydra", n_workers=2, tol=1e-9).fit(source)
        other = clone(model).set_params(penalty_factor=np.arange(501) > 0, **plain)
        expected = other.fit(X[kept], y[kept]).predict(X)
        np.testing.assert_allclose(model.predict(source), expected, atol=1e-3, strict=True)
