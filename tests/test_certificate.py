"""The gap is never below the true error, and it closes."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_optimal, objective_of, solve
from problems import LOSSES, MAIN_METHODS, make, method
from scipy.optimize import nnls

from distsparse import ElasticNet, Lasso, SparseGLM


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    loss, n, p = draw(st.sampled_from(LOSSES)), 70, draw(st.sampled_from([1, 4, 15, 120]))
    X, y = make(loss, n, p, rng.integers(10**6), draw(st.sampled_from([1.0, 0.4])))
    model = {
        "loss": loss,
        "alpha": draw(st.sampled_from([0.3, 0.05, 0.01])),
        "l1_ratio": draw(st.sampled_from([1.0, 0.5, 0.0])),
        "fit_intercept": draw(st.booleans()),
        "standardize": draw(st.booleans()),
        "positive": draw(st.booleans()),
    }
    if draw(st.booleans()):
        model["penalty_factor"] = rng.uniform(0.3, 3, p) * (np.arange(p) >= draw(st.integers(0, 3)))
    if draw(st.booleans()):
        lower = rng.choice([-np.inf, -0.1, 0.0, 0.02], p)
        model["bounds"] = lower, rng.choice([np.inf, 0.05, 1e6], p)
    data = {}
    if draw(st.booleans()):
        data["sample_weight"] = np.append([1, 1], rng.integers(0, 5, n - 2))
    if draw(st.booleans()):
        data["offset"] = rng.standard_normal(n)
    how = method(draw(st.sampled_from(MAIN_METHODS))) | {"n_workers": draw(st.integers(1, 3))}
    return X, y, model, data, how


@settings(max_examples=250)
@given(problems(), st.sampled_from([1, 2, 5]))
def test_gap_bounds_the_error_and_closes(problem, iterations):
    X, y, model, data, how = problem
    best = solve(X, y, **model, **data)[-1]
    with warnings.catch_warnings(record=True, action="always") as complaints:
        early = SparseGLM(**model, **how, max_iter=iterations).fit(X, y, **data)
    value = objective_of(early, X, y, **model, **data)
    assert value - best <= early.dual_gap_ + 1e-13
    assert len(complaints) == (early.dual_gap_ > 1e-6 * value)
    assert_optimal(SparseGLM(**model, **how).fit(X, y, **data), X, y, best, **model, **data)


@pytest.mark.parametrize("name", MAIN_METHODS)
def test_closes_for_non_negative_least_squares(name):
    X, y = make()
    model = Lasso(0.0, positive=True, fit_intercept=False, tol=1e-10, n_workers=2, **method(name))
    coef, norm = nnls(X, y)
    assert_optimal(model.fit(X, y), X, y, norm**2 / (2 * y.size), alpha=0.0)
    np.testing.assert_allclose(model.coef_, coef, atol=1e-4)


@pytest.mark.parametrize("p", [23, 400])
@pytest.mark.parametrize("name", MAIN_METHODS)
def test_closes_for_ridge(name, p):
    X, y = make(p=p)
    centred = X - X.mean(axis=0)
    coef = np.linalg.solve(centred.T @ centred / y.size + 0.1 * np.eye(p), centred.T @ y / y.size)
    model = ElasticNet(0.1, l1_ratio=0.0, tol=1e-12, n_workers=2, **method(name)).fit(X, y)
    np.testing.assert_allclose(model.coef_, coef, atol=1e-5)
