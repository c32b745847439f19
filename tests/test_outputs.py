"""Models of counts, of several classes and of several tasks, from fitting to export."""

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from structured import data

from distsparse import (
    InputError,
    Lasso,
    MultiTaskLasso,
    PathCV,
    SparseGLM,
    SparseLogisticRegression,
    SparsePoissonRegression,
    convert,
    fit_path,
    load,
    open_dataset,
)

NAMES = np.array(["ash", "birch", "=cedar"])


def test_three_classes_agree_with_scikit_learn():
    X, codes = data("multinomial")
    ours = SparseLogisticRegression(0.05, l1_ratio=0, tol=1e-12).fit(X, y := NAMES[codes])
    theirs = linear_model.LogisticRegression(C=1 / (0.05 * y.size), tol=1e-10, max_iter=1000).fit(
        X, y
    )
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True
        )
    np.testing.assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-4)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_separable_classes_are_certified_at_a_tiny_alpha():
    X, y = data("multinomial", n=15, p=30)
    path = fit_path(SparseLogisticRegression(), X, y, alphas=7, min_ratio=1e-6)
    assert path.result.status == "converged" and path.model().score(X, y) == 1


def test_folds_hold_every_class():
    X, y = data("multinomial")
    y[np.flatnonzero(y == 2)[3:]] = 0
    assert np.isfinite(
        PathCV(SparseLogisticRegression(), alphas=3, cv=3).fit(X, y).loss_path_
    ).all()


@pytest.mark.parametrize("tasks", [1, 3])
def test_several_tasks_agree_with_scikit_learn(tasks):
    X, Y = data("squared", "multi-task")
    ours, theirs = (
        kind(0.2, tol=1e-12).fit(X, Y[:, :tasks] + 100)
        for kind in (MultiTaskLasso, linear_model.MultiTaskLasso)
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6, strict=True)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5, strict=True)


def test_the_trace_norm_lowers_the_rank():
    X, Y = data("squared", "trace")
    coef = SparseGLM(1.5, penalty="trace").fit(X, Y).coef_
    assert coef.shape == (3, 16) and 1 <= np.linalg.matrix_rank(coef) < 3


def test_counts_agree_with_scikit_learn():
    X, y = data("poisson")
    ours = SparsePoissonRegression(0.1, l1_ratio=0, tol=1e-12).fit(X, y)
    theirs = linear_model.PoissonRegressor(alpha=0.1, tol=1e-10, max_iter=1000).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-4)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), rel=1e-5)


@pytest.mark.parametrize("solver", ["newton", "hydra", "admm", "fista", "sdca-admm"])
def test_huge_counts_only_move_the_intercept(solver):
    X, y = data("poisson")
    small, large = (
        SparsePoissonRegression(solver=solver, tol=1e-9).fit(X, size * y) for size in (1, 1e9)
    )
    np.testing.assert_allclose(large.coef_, small.coef_, atol=1e-4)
    assert large.intercept_ - small.intercept_ == pytest.approx(np.log(1e9), abs=1e-3)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (SparsePoissonRegression(), np.zeros(90), "y is 0 in every row"),
        (SparseGLM(loss="hinge"), np.arange(90) % 3, "Only binary"),
        (
            SparseLogisticRegression(solver="sdca-admm"),
            np.arange(90) % 3,
            "several outputs.*'newton'",
        ),
        (SparseLogisticRegression(), np.arange(90) / 7, "y is continuous"),
    ],
)
def test_targets_that_do_not_suit_are_refused(model, y, message):
    with pytest.raises(InputError, match=message):
        model.set_params(n_workers=2).fit(data("squared")[0], y)


def test_several_targets_from_tables_arrays_and_stores(tmp_path):
    X, Y = data("squared", "multi-task")
    table = tmp_path / "data.csv"
    pd.DataFrame(X).add_prefix("x").assign(a=Y[:, 0], b=Y[:, 1], c=Y[:, 2]).to_csv(
        table, index=False
    )
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "Y.npy", Y)
    expected, named = (
        MultiTaskLasso(0.1).fit(X, Y).predict(X),
        open_dataset(table, target=list("abc")),
    )
    arrays = open_dataset(tmp_path / "X.npy", target=tmp_path / "Y.npy")
    for source in (named, arrays, convert(named, tmp_path / "store")):
        model = MultiTaskLasso(0.1, n_workers=2).fit(source)
        np.testing.assert_allclose(model.predict(source), expected, atol=1e-3, strict=True)
    with pytest.raises(InputError, match="3 targets.*'multi-task'"):
        Lasso().fit(named)


def test_the_command_line_with_three_classes(cli, tmp_path):
    (X, codes), (table, saved, out) = (
        data("multinomial"),
        (tmp_path / f for f in ("t.csv", "m", "o")),
    )
    frame = pd.DataFrame(X).add_prefix("x").assign(tree=NAMES[codes])
    frame.to_csv(table, index=False)
    options = "--target", "tree", "--loss", "logistic", "--penalty", "multi-task", "--path", 5
    assert cli("fit", table, *options, "--cv", 3, "--out", saved, processes=2).returncode == 0
    model = load(saved)
    cli("predict", saved, table, "--kind", "probability", "--out", out)
    np.testing.assert_allclose(np.loadtxt(out, delimiter=","), model.predict_proba(frame))
    cli("predict", saved, table, "--out", out)
    assert out.read_text().split() == [c.replace("=", "'=") for c in model.predict(frame)]
    cli("export", saved, "--out", out)
    written = pd.read_csv(out, index_col="feature")
    assert list(written) == [f"coefficient_{name}" for name in sorted(NAMES)]
    np.testing.assert_allclose(written[1:].T, model.coef_[:, model.coef_.any(axis=0)])
