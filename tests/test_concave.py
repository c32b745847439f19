"""SCAD, MCP and L_q, and the adaptive Lasso's own first fit."""

import json

import numpy as np
import pytest
from problems import make
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from distsparse import Lasso, PathCV, SparseGLM, fit_path, load
from distsparse.penalties import MCP, SCAD, AdaptiveL1, Lq

CURVES = {
    "mcp": lambda t, a: np.where(t <= 3 * a, a * t - t * t / 6, 1.5 * a * a),
    "scad": lambda t, a: np.select(
        [t <= a, t <= 3.7 * a], [a * t, (7.4 * a * t - t * t - a * a) / 5.4], 2.35 * a * a
    ),
    "lq": lambda t, a: a * np.sqrt(t),
}


def objective(name, loss, X, y, alpha, coef, intercept):
    z = X @ np.ravel(coef) + intercept
    losses = (y - z) ** 2 / 2 if loss == "squared" else np.logaddexp(0, z) - y * z
    return losses.mean() + CURVES[name](np.abs(coef), alpha).sum()


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("solver", ["newton", "hydra"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("name", CURVES)
def test_ends_at_a_local_minimum_below_its_convex_start(name, loss, solver, ranks):
    X, y = make(loss, n=200, p=60)
    settings = {"loss": loss, "solver": solver, "n_workers": ranks, "tol": 1e-9}
    model, start = (SparseGLM(0.05, penalty=own, **settings).fit(X, y) for own in (name, "l1"))
    result, coef = model.result_, model.coef_.ravel()

    def at(coef, intercept=model.intercept_):
        return objective(name, loss, X, y, 0.05, coef, intercept)

    assert result.status == "stationary" and result.stationarity <= 1e-9 * result.objective
    assert np.isnan(model.dual_gap_) and np.isnan(result.gap)
    assert result.objective == pytest.approx(at(coef), rel=1e-12)
    assert result.objective < at(start.coef_, start.intercept_)
    assert min(at(coef + step) for step in 1e-5 * np.vstack([np.eye(60), -np.eye(60)])) >= at(coef)


@pytest.mark.parametrize("name", ["mcp", "scad"])
def test_reaches_the_objective_of_skglm(name):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    for seed, (n, p) in enumerate([(300, 40), (100, 400)] * 4):
        X, y = make(n=n, p=p, seed=seed)
        X = np.asfortranarray(scale(X))
        alpha = 0.15 * np.abs(X.T @ y).max() / n
        theirs = penalties.MCPenalty(alpha, 3.0) if name == "mcp" else penalties.SCAD(alpha, 3.7)
        peer = GeneralizedLinearEstimator(
            datafits.Quadratic(), theirs, solvers.AndersonCD(tol=1e-10, ws_strategy="fixpoint")
        ).fit(X, y)
        ours = SparseGLM(alpha, penalty=name).fit(X, y).result_.objective
        assert ours <= (1 + 1e-9) * objective(
            name, "squared", X, y, alpha, peer.coef_, peer.intercept_
        )


@pytest.mark.parametrize("penalty", [MCP(2.0), SCAD(), Lq(0.7)])
def test_paths_folds_and_files(penalty, tmp_path):
    X, y = make(n=120, p=40)
    chosen = PathCV(SparseGLM(penalty=penalty), alphas=12, min_ratio=0.05).fit(X, y)
    chosen.save(tmp_path / "model.npz")
    loaded, alone = (
        load(tmp_path / "model.npz"),
        SparseGLM(chosen.alpha_, penalty=penalty).fit(X, y),
    )
    assert set(loaded.path_.statuses) == {"stationary"} and loaded.path_.coefs[[0]].nnz == 0
    assert loaded.result_.stationarity == chosen.result_.stationarity is not None
    np.testing.assert_array_equal(loaded.coef_, chosen.coef_)
    assert loaded.result_.objective == pytest.approx(alone.result_.objective, rel=0.02)


def test_a_fit_that_is_cut_short_says_what_it_missed():
    with pytest.warns(ConvergenceWarning, match="stationarity measure"):
        model = SparseGLM(0.02, penalty="mcp", solver="hydra", max_iter=1).fit(*make())
    assert model.result_.status == "max_iter"


def test_the_command_line_claims_no_gap(cli, tmp_path):
    X, y = make()
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    command = "fit", tmp_path / "X.npy", "--target", tmp_path / "y.npy", "--alpha", 0.1
    done = cli(*command, "--penalty", "scad", "--gamma", 3, "--json")
    summary = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (done.returncode, summary["status"], summary["gap"]) == (0, "stationary", None)
    assert "not certified" in cli(*command, "--penalty", "lq").stdout


def test_the_adaptive_lasso_takes_its_weights_from_each_folds_own_rows():
    X, y = make(n=120)
    train, test, settings = slice(80), slice(80, None), {"standardize": True, "tol": 1e-10}
    first = fit_path(Lasso(**settings), X[train], y[train], alphas=1).model()
    expected = SparseGLM(0.02, penalty=AdaptiveL1(first.coef_), **settings).fit(X[train], y[train])
    model = SparseGLM(0.02, penalty="adaptive", n_workers=2, **settings)
    np.testing.assert_allclose(model.fit(X[train], y[train]).coef_, expected.coef_, atol=1e-4)
    rows = np.arange(120)
    folded = PathCV(model, alphas=[0.02], cv=[(rows[train], rows[test])]).fit(X, y)
    error = np.mean((expected.predict(X[test]) - y[test]) ** 2) / 2
    assert folded.loss_path_[0, 0] == pytest.approx(error, rel=1e-4)
