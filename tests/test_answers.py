"""Awkward problems whose right answer is known."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from oracles import assert_optimal, solve
from problems import LOSSES, MAIN_METHODS, make, method
from scipy.special import logit
from sklearn.exceptions import ConvergenceWarning

from distsparse import ElasticNet, InputError, Lasso, SparseGLM, SparseLogisticRegression, fit_path

every_method = pytest.mark.parametrize("name", MAIN_METHODS)
every_storage = pytest.mark.parametrize("storage", [np.array, np.asfortranarray, sp.csr_array])


def assert_same_fit(model, other, atol=1e-4):
    np.testing.assert_allclose(model.coef_, other.coef_, atol=atol)
    np.testing.assert_allclose(model.intercept_, other.intercept_, atol=atol)


@every_method
@pytest.mark.parametrize("loss", LOSSES)
def test_seven_shards_sorted_by_target(name, loss):
    X, y = make(loss)
    order = np.argsort(y)
    sharded = SparseGLM(0.03, loss=loss, tol=1e-9, n_workers=7, **method(name))
    assert_same_fit(sharded.fit(X[order], y[order]), SparseGLM(0.03, loss=loss).fit(X, y))


@every_method
@every_storage
def test_more_ranks_than_rows_or_columns(name, storage):
    X, y = np.array([[1.0, 0], [0, 0], [2, 1], [0, 3]]), np.array([10, 10, 50, 50])
    model = SparseLogisticRegression(0.05, tol=1e-9, n_workers=6, **method(name))
    assert_same_fit(model.fit(storage(X), y), SparseLogisticRegression(0.05, tol=1e-9).fit(X, y))
    np.testing.assert_array_equal(model.predict(X), y)


@every_method
def test_rare_positives_above_alpha_max(name):
    X, y = make(n=500)[0], np.arange(500) < 10
    model = SparseLogisticRegression(10.0, n_workers=2, **method(name)).fit(X, y)
    assert not model.coef_.any()
    assert model.intercept_[0] == pytest.approx(logit(0.02), abs=1e-10)


@every_method
@every_storage
@pytest.mark.parametrize("standardize", [False, True])
def test_constant_columns_get_exactly_zero(name, storage, standardize):
    X, y = make()
    X[:60, 3] = 2.0  # constant on the first rank only
    settings = {"alpha": 0.02, "standardize": standardize, "tol": 1e-10}
    model = Lasso(**settings, warm_start=True, n_workers=2, **method(name))
    model.fit(np.column_stack([X, y, -y]), y)
    model.fit(storage(np.column_stack([X, np.zeros(101), np.full(101, 0.1)])), y)
    np.testing.assert_array_equal(model.coef_[-2:], 0.0)
    np.testing.assert_allclose(model.coef_[:-2], Lasso(**settings).fit(X, y).coef_, atol=1e-4)


@every_method
@every_storage
@pytest.mark.parametrize("loss", LOSSES)
def test_a_distant_column_moves_only_the_intercept(name, storage, loss):
    X, y = make(loss, p=6)
    X[:, 0] = 0.03 * (y + X[:, 0] / 2)
    settings = {"alpha": 0.001, "loss": loss, "tol": 1e-9}
    near = SparseGLM(**settings).fit(X, y)
    far = X + 1e6 * (np.arange(6) == 0)
    model = SparseGLM(**settings, n_workers=2, **method(name)).fit(storage(far), y)
    assert abs(near.coef_.ravel()[0]) > 1
    np.testing.assert_allclose(model.coef_, near.coef_, rtol=1e-4, atol=1e-4)
    linear = [A @ m.coef_.ravel() + m.intercept_ for A, m in ((far, model), (X, near))]
    np.testing.assert_allclose(*linear, atol=1e-3)


@every_method
def test_no_penalty_is_least_squares(name):
    X, y = make()
    model = Lasso(penalty_factor=np.zeros(23), tol=1e-10, n_workers=2, **method(name)).fit(X, y)
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(101)]), y)[0]
    np.testing.assert_allclose([*model.coef_, model.intercept_], expected, atol=1e-4)


@every_method
@pytest.mark.parametrize("loss", LOSSES)
def test_identical_unpenalised_columns(name, loss):
    X, y = make(loss)
    X[:, -1] = X[:, 0]
    factor = np.where(np.isin(np.arange(23), [0, 5, 22]), 0.0, 1.0)
    settings = {"alpha": 0.05, "loss": loss, "penalty_factor": factor}
    model = SparseGLM(**settings, n_workers=2, **method(name)).fit(X, y)
    assert_optimal(model, X, y, solve(X, y, **settings)[-1], **settings)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", ["newton", "hydra"])
def test_alpha_max_is_where_the_first_coefficient_enters(name, loss):
    X, y = make(loss, seed=1)
    rng = np.random.default_rng(0)
    factor = np.append([0, 0], rng.uniform(0.5, 2, 21))
    for weighted, shifted, factored, positive, standardize in itertools.product(
        [False, True], repeat=5
    ):
        data = {
            "sample_weight": rng.uniform(0, 2, 101) if weighted else None,
            "offset": rng.standard_normal(101) if shifted else None,
        }
        model = SparseGLM(
            loss=loss,
            penalty_factor=factor if factored else None,
            positive=positive,
            standardize=standardize,
            n_workers=2,
            **method(name),
        )
        top = fit_path(model, X, y, alphas=2, min_ratio=0.5, **data).alphas[0]
        for ratio in (1.001, 0.99):
            coef = model.set_params(alpha=ratio * top).fit(X, y, **data).coef_.ravel()
            assert coef[2 * factored :].any() == (ratio < 1)


@every_method
def test_bounds_hold_on_the_original_scale(name):
    X, y = make(p=8)
    y = X @ np.linspace(0, 0.6, 8) - 5 + 0.1 * y
    settings = {"alpha": 0.01, "bounds": (0.2, 0.4), "standardize": True}
    model = Lasso(**settings, n_workers=2, **method(name)).fit(X, y)
    assert (model.coef_.min(), model.coef_.max()) == (0.2, 0.4)
    assert model.intercept_ < -3
    assert_optimal(model, X, y, solve(X, y, **settings)[-1], **settings)


@every_method
@pytest.mark.parametrize("loss", LOSSES)
def test_integer_weights_equal_repeated_rows(name, loss):
    X, y = make(loss, n=60, p=8)
    counts = np.random.default_rng(0).choice([0, 1, 7, 300, 1000], 60)
    model = SparseGLM(0.02, loss=loss, standardize=True, tol=1e-10)
    repeated = SparseGLM(**model.get_params()).fit(X.repeat(counts, axis=0), y.repeat(counts))
    model.set_params(n_workers=3, **method(name)).fit(X, y, sample_weight=counts)
    assert_same_fit(model, repeated)


@every_method
@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_constant_target_gives_the_intercept_alone(name, alpha):
    model = Lasso(alpha, n_workers=2, **method(name)).fit(make()[0], np.full(101, 0.7))
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx(0.7, abs=1e-15)


def test_an_unsorted_grid_is_solved_or_flagged_at_every_alpha():
    X, y = make()
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        path = fit_path(Lasso(max_iter=1, solver="fista"), X, y, alphas=[0.01, 50.0, 0.1, 0.1])
    np.testing.assert_array_equal(path.alphas, [50.0, 0.1, 0.1, 0.01])
    assert path.statuses == ["converged", "max_iter", "max_iter", "max_iter"]
    assert path.result.status == "max_iter"


@every_method
@every_storage
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e100])
def test_an_unusable_entry_in_one_shard(name, storage, value):
    X, y = make()
    X[99, 20] = value
    with pytest.raises(InputError, match="NaN, infinity or values beyond .* in column 20"):
        Lasso(n_workers=3, **method(name)).fit(storage(X), y)


@every_method
def test_separable_labels_without_a_penalty_end_honestly(name):
    X = make(p=4)[0]
    y = X[:, 0] > 0
    with warnings.catch_warnings(record=True, action="always") as complaints:
        model = SparseLogisticRegression(0.0, max_iter=300, n_workers=2, **method(name)).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.dual_gap_ >= model.result_.objective  # the infimum is 0
    assert [each.category for each in complaints] == [ConvergenceWarning] * (
        model.result_.status != "converged"
    )


def test_a_warm_start_at_the_optimum_does_no_work():
    X, y = make()
    model = Lasso(0.02, warm_start=True, solver="fista")
    cold = model.fit(X, y).n_iter_
    assert model.fit(X, y).n_iter_ <= 1 < cold


def test_ridge_has_a_grid_but_no_ratios():
    X, y = make()
    lasso_top = np.abs(X.T @ (y - y.mean())).max() / y.size
    alphas = fit_path(ElasticNet(l1_ratio=0), X, y, alphas=3).alphas
    np.testing.assert_allclose(alphas, lasso_top * np.array([1e3, 1, 1e-3]))
    with pytest.raises(InputError, match="no alpha makes all"):
        fit_path(ElasticNet(l1_ratio=0), X, y, min_ratio=0.1)


def test_the_logistic_default_is_a_hundredth_of_alpha_max():
    X, y = make("logistic")
    top = np.abs(X.T @ (y - y.mean())).max() / y.size
    assert SparseLogisticRegression().fit(X, y).alpha_ == pytest.approx(0.01 * top)


@every_method
def test_reproduces_glmnet(public_data, name):
    table = pd.read_csv(public_data / "reference/xrnet/binomial_data.csv")
    fits = pd.read_csv(public_data / "reference/xrnet/binomial_glmnet.csv")
    assert len(fits) == 13
    for _, fit in fits.iterrows():
        factor = np.where(np.arange(10) < 2 * fit["first_two_unpenalised"], 0.0, 1.0)
        model = SparseLogisticRegression(
            fit["lambda"],
            l1_ratio=fit["alpha"],
            standardize=fit["standardize"],
            fit_intercept=fit["intercept"],
            penalty_factor=factor / factor.mean(),
            tol=1e-13,
            n_workers=2,
            **method(name),
        ).fit(table.drop(columns="y"), table["y"])
        found = np.append(model.intercept_, model.coef_)
        np.testing.assert_allclose(found, fit["b0":].to_numpy(float), atol=1e-5)
