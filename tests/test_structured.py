"""Every convex loss and penalty, by every solver that accepts it, against CVXPY."""

import os
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from problems import METHODS, method
from sklearn.base import clone
from structured import EDGES, LABELS, LOSSES, OVERLAPPING, PENALTIES, P, data
from structured_oracles import assert_certified, solve

from distsparse import (
    FusedLasso,
    GroupLasso,
    InputError,
    PathCV,
    SparseGLM,
    fit_path,
    load,
    penalties,
)
from distsparse.solvers import SOLVERS
from distsparse.solvers.base import Task

SLOW = ("hydra-sampled", "hydra-squared", "sdca-published")
# Each penalty meets the squared loss and one other, and each loss all kinds of penalty. Setting
# DISTSPARSE_EVERY_PAIR runs them all.
EVERY_PAIR = bool(os.environ.get("DISTSPARSE_EVERY_PAIR"))
OTHERS = [loss for loss in LOSSES if loss != "squared"]
PAIRS = [
    (loss, penalty)
    for (at, penalty), loss in product(enumerate(PENALTIES), LOSSES)
    if EVERY_PAIR
    or loss in ("squared", OTHERS[at % len(OTHERS)])
    or penalty in ("l1", "group", "graph")
]


def model_for(loss, penalty, **settings):
    return SparseGLM(0.03, loss=LOSSES[loss], penalty=PENALTIES[penalty], **settings)


def accepting(model, outputs):
    task = Task(model._loss(), model._penalty(), outputs)
    for name, (solver, layout) in METHODS.items():
        if not (SOLVERS[solver]() if isinstance(solver, str) else solver).obstacle(task, layout):
            yield name


@pytest.mark.parametrize(("loss", "penalty"), PAIRS)
def test_matches_cvxpy(loss, penalty):
    X, y = data(loss, penalty)
    model = model_for(loss, penalty)
    best, coef = solve(model, X, y)
    is_patient = loss != "hinge" and (EVERY_PAIR or penalty in ("l1", "graph"))
    names = [name for name in accepting(model, len(coef)) if is_patient or name not in SLOW]
    assert len(names) >= 4
    for name, ranks in product(names, (1, 3)):
        model.set_params(**method(name), n_workers=ranks).fit(X, y)
        assert_certified(model, X, y, best)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(("loss", "density"), [("squared", 0.4), ("logistic", 1.0)])
def test_weights_offsets_factors_and_idle_columns(loss, density, penalty):
    X, y = data(loss, penalty, seed=1, density=density)
    X = sp.lil_array(X) if density < 1 else X
    X[:, [4]], X[:, [9]] = 0.0, 0.1
    rng = np.random.default_rng(0)
    vectors = {"sample_weight": rng.integers(0, 4, len(y)), "offset": rng.normal(0, 0.3, len(y))}
    factor = rng.uniform(0.5, 2, P) * (np.arange(P) != 6)
    model = model_for(loss, penalty, standardize=True, penalty_factor=factor, n_workers=2)
    assert_certified(model.fit(X, y, **vectors), X, y, solve(model, X, y, **vectors)[0], **vectors)


@pytest.mark.parametrize("penalty", [name for name in PENALTIES if name != "trace"])
def test_bounds_and_no_intercept(penalty):
    X, y = data("squared", penalty, seed=2)
    settings = [{"positive": True}, {"fit_intercept": False}]
    if PENALTIES[penalty].bounds == "any":
        settings.append({"bounds": (-0.05, 0.1), "standardize": True})
    for own in settings:
        model = model_for("squared", penalty, **own).fit(X, y)
        assert_certified(model, X, y, solve(model, X, y)[0])
        lower, upper = model.bounds or (0.0 if model.positive else -np.inf, np.inf)
        assert lower <= model.coef_.min() <= model.coef_.max() <= upper


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", ["poisson", "multinomial"])
def test_a_path_starts_where_the_penalty_first_acts(loss, penalty):
    X, y = data(loss, penalty, seed=3)
    model = model_for(loss, penalty, tol=1e-8, n_workers=2)
    top = fit_path(model, X, y, alphas=1, min_ratio=1.0)
    path = fit_path(model, X, y, alphas=top.alphas[0] * np.array([3.0, 1.001, 0.95]))
    if penalty == "elasticnet" or not path.coefs[[0]].nnz:
        assert path.coefs[[1]].nnz == 0 < path.coefs[[2]].nnz
    np.testing.assert_allclose(path.objectives[:2], top.objectives[0], rtol=1e-7)
    assert path.objectives[2] < (1 - 1e-6) * top.objectives[0]


@pytest.mark.parametrize("penalty", ["group", "latent", "graph", "trend", "multi-task", "trace"])
def test_alpha_zero_is_least_squares(penalty):
    X, y = data("squared", penalty)
    model = model_for("squared", penalty, tol=1e-10).set_params(alpha=0.0).fit(X, y)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(axis=0))[0].T
    np.testing.assert_allclose(model.coef_, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [
        ("huber", "sparse-group"),
        ("hinge", "l1"),
        ("logistic", "latent"),
        ("poisson", "graph"),
        ("squared", "multi-task"),
        ("multinomial", "l1"),
        ("multinomial", "trace"),
    ],
)
def test_folds_score_as_separate_fits_do(loss, penalty):
    X, y = data(loss, penalty, seed=4)
    model, rows = model_for(loss, penalty, tol=1e-9, n_workers=2), np.arange(len(y))
    splits = [(rows[rows % 3 != k], rows[rows % 3 == k]) for k in range(3)]
    chosen = PathCV(model, alphas=[0.1, 0.03], cv=splits).fit(X, y)
    for fold, (train, test) in enumerate(splits):
        alone = PathCV(model, alphas=[0.1, 0.03]).fit(
            X[train], y[train], validation=(X[test], y[test])
        )
        np.testing.assert_allclose(chosen.loss_path_[:, fold], alone.loss_path_[:, 0], rtol=2e-3)
    assert_certified(chosen.best_estimator_, X, y, solve(model, X, y, chosen.alpha_)[0])


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_saved_model_predicts_and_refits_alike(penalty, tmp_path):
    X, y = data("huber", penalty)
    model = model_for("huber", penalty).fit(X, y)
    model.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    np.testing.assert_array_equal(clone(loaded).fit(X, y).coef_, model.coef_)
    warm = loaded.set_params(warm_start=True).fit(X, y)
    assert warm.result_.objective == pytest.approx(model.result_.objective, rel=1e-6)


@pytest.mark.parametrize("density", [1.0, 0.3])
@pytest.mark.parametrize(
    ("loss", "penalty", "name"),
    [
        ("squared", "group", "hydra"),
        ("squared", "group", "newton"),
        ("logistic", "latent", "newton"),
        ("logistic", "l1", "sdca"),
        ("logistic", "fused", "sdca"),
        ("squared", "multi-task", "hydra"),
        ("multinomial", "l1", "hydra"),
        ("multinomial", "group", "newton"),
        ("squared", "mcp", "hydra"),
    ],
)
def test_streamed_paths_match_those_in_memory(loss, penalty, name, density, request):
    X, y = data(loss, penalty, n=150, p=400, density=density)
    own = {
        "group": penalties.GroupNorm(np.arange(400) % 97, l1_ratio=0.2),
        "latent": penalties.LatentGroups([range(k, k + 6) for k in range(0, 394, 4)]),
        "fused": penalties.Fused(l1_ratio=0.5),
    }
    model = SparseGLM(loss=LOSSES[loss], penalty=own.get(penalty, penalty), **method(name))
    resident = fit_path(model, X, y, alphas=4, min_ratio=0.3)
    request.getfixturevalue("tight")
    X = X if density < 1 else np.ascontiguousarray(X)
    streamed = fit_path(model.set_params(n_workers=2), X, y, alphas=resident.alphas)
    assert streamed.result.streamed and streamed.result.status.is_success
    np.testing.assert_allclose(streamed.objectives, resident.objectives, rtol=2e-6)


@pytest.mark.parametrize("name", ["hydra", "newton", "newton-lbfgs"])
@pytest.mark.parametrize("size", [7, 60])
def test_wide_group_paths_with_working_sets(name, size):
    X, y = data("squared", n=70, p=840)
    model = GroupLasso(groups=np.arange(840) // size, l1_ratio=0.3, n_workers=3, **method(name))
    path = fit_path(model, X, y, alphas=6, min_ratio=0.2)
    assert_certified(path.model(), X, y, solve(model, X, y, path.alphas[-1])[0])


def test_permuting_columns_permutes_the_answer():
    X, y = data("squared")
    factor, order = 1.0 * (np.arange(P) != 3), np.random.default_rng(0).permutation(P)
    first, second = (
        GroupLasso(0.2, groups=LABELS[own], l1_ratio=0.5, penalty_factor=factor[own], tol=1e-12)
        .set_params(solver="hydra", n_workers=3)
        .fit(X[:, own], y)
        for own in (np.arange(P), order)
    )
    np.testing.assert_allclose(second.coef_, first.coef_[order], atol=1e-6)
    assert first.coef_[3] != 0 and (first.coef_ == 0).any()


@pytest.mark.parametrize("name", ["newton", "fista-samples", "admm-consensus", "sdca"])
def test_zeros_and_fused_values_are_exact(name):
    X, y = data("logistic")
    for penalty, alpha in [(PENALTIES["sparse-graph"], 0.02), (PENALTIES["overlapping"], 0.05)]:
        model = SparseGLM(alpha, loss="logistic", penalty=penalty, n_workers=2, **method(name))
        coef, [expected] = model.fit(X, y).coef_[0], solve(model, X, y)[1]
        np.testing.assert_array_equal(coef == 0, abs(expected) < 1e-7)
        fused = np.diff(coef[EDGES]) == 0
        np.testing.assert_array_equal(fused, abs(np.diff(expected[EDGES])) < 1e-7)
        assert 0 < np.count_nonzero(coef) < P and fused.any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"penalty": penalties.GroupNorm(OVERLAPPING)}, "column 0 is in more.*OverlappingGroups"),
        ({"penalty": penalties.GroupNorm([0, 1])}, "2 labels but X has 16"),
        ({"penalty": penalties.GroupNorm(LABELS, [1, -1, 1])}, "not negative, not -1"),
        ({"penalty": penalties.GroupNorm({"a": ["age"]})}, "group 'a'.*no column 'age'"),
        ({"penalty": penalties.GroupNorm({"a": [1]}, {"b": 2})}, "'b', which is not a group"),
        ({"penalty": penalties.GroupNorm([[1], []])}, "group 1 has no columns"),
        ({"penalty": penalties.Fused([(0, 16)])}, "column 16 is out of range"),
        ({"penalty": penalties.Fused(np.array([(0, -1)]))}, "column -1 is out of range"),
        ({"penalty": penalties.Fused([(0, 1.5)])}, "column 1.5 is out of range"),
        ({"penalty": penalties.Fused([(0, 1, 2)])}, "pairs"),
        ({"penalty": penalties.Fused([(0, 1)], [-2])}, "edge weights.*not negative"),
        ({"penalty": penalties.TotalVariation((3, 5))}, "15 cells but X has 16"),
        ({"penalty": penalties.Generalized(np.eye(3))}, "shape \\(3, 3\\)"),
        ({"penalty": penalties.AdaptiveL1([1.0])}, "each of 16 columns"),
        ({"penalty": "total-variation"}, "needs shape"),
        ({"penalty": "mcp", "l1_ratio": 0.5}, "l1_ratio does not apply"),
        ({"penalty": "mcp", "solver": "admm"}, "not convex.*solver='newton'"),
        ({"penalty": "fused", "solver": "hydra"}, "non-separable.*solver='newton'"),
        ({"penalty": "latent-groups", "shard_by": "features"}, "shard_by='samples' can"),
        ({"penalty": "group", "bounds": (-1, 1)}, "no bounds but 0"),
        ({"penalty": "trace", "positive": True}, "takes no bounds"),
        ({"loss": "poisson"}, "not negative"),
        ({"loss": LOSSES["huber"]._replace(delta=0)}, "delta must be"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises(InputError, match=message):
        SparseGLM(0.1, n_workers=2, **settings).fit(*data("squared"))


@pytest.mark.parametrize("solver", ["auto", "hydra"])
def test_hinge_on_separable_data(solver):
    X, y = data("hinge", n=50, p=120)
    penalty = penalties.GroupNorm(np.arange(120) // 4)
    model = SparseGLM(loss="hinge", penalty=penalty, solver=solver).fit(X, y)
    assert_certified(model, X, y, solve(model, X, y, model.alpha_)[0])


def test_series_are_matched_by_name_and_saved_whole(tmp_path):
    X, y = data("squared", p=4)
    frame, named = pd.DataFrame(X, columns=list("abcd")), {"a": 0, "c": 1, "b": 0, "d": 1}
    edges = pd.DataFrame({"u": ["a", "d"], "v": ["b", "c"], "w": [2.0, 0.5]})
    for model, plain in [
        (GroupLasso(0.3, groups=pd.Series(named)), GroupLasso(0.3, groups=[0, 0, 1, 1])),
        (
            FusedLasso(0.1, edges=edges[["u", "v"]], weights=edges["w"]),
            FusedLasso(0.1, edges=[(0, 1), (3, 2)], weights=[2, 0.5]),
        ),
    ]:
        model.fit(frame, y).save(tmp_path / "model.npz")
        again = clone(load(tmp_path / "model.npz")).fit(frame, y)
        np.testing.assert_allclose(
            [model.coef_, again.coef_], [plain.fit(X, y).coef_] * 2, atol=1e-9
        )


def test_a_trend_on_columns_of_very_different_scales():
    X, y = data("squared", n=30, p=6)
    model = SparseGLM(penalty=penalties.TrendFilter(2), max_iter=50)
    assert fit_path(model, X * np.logspace(-3, 3, 6), y, alphas=4).result.status == "converged"


@pytest.mark.parametrize("l1_ratio", [0.0, 0.1])
def test_a_long_trend_within_bounds(l1_ratio):
    X, y = data("squared", n=200, p=100)
    model = SparseGLM(penalty=penalties.TrendFilter(2, l1_ratio), positive=True, max_iter=50)
    path = fit_path(model, X, y, alphas=3)
    assert_certified(path.model(), X, y, solve(model, X, y, path.alphas[-1])[0])


def test_a_null_space_beyond_the_budget_is_refused():
    X, y = data("squared", p=1500)
    matrix = sp.random_array((1500, 1500), density=0.003, rng=np.random.default_rng(0))
    with pytest.raises(InputError, match="null space of the penalty matrix"):
        SparseGLM(penalty=penalties.Generalized(matrix), memory="50MB").fit(X, y)


@pytest.mark.parametrize("penalty", ["image", "trend", "generalized"])
def test_a_hinge_that_bends_in_no_row_is_still_certified(penalty):
    X, y = data("hinge", seed=5)
    model = model_for("hinge", penalty, bounds=(0.5, None), fit_intercept=False).fit(X, y)
    assert_certified(model, X, y, solve(model, X, y)[0])
