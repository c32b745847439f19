"""Seeded problems, and answers to them that owe nothing to distsparse."""

import warnings

import cvxpy as cp
import numpy as np
import scipy.sparse as sp


def dense(X):
    return X.toarray() if sp.issparse(X) else np.asarray(X)


def objective(X, y, coef, intercept, **settings):
    return float(_objective(X, y, np.ravel(coef), np.ravel(intercept)[0], **settings).value)


def objective_of(model, X, y, **settings):
    return objective(X, y, model.coef_, model.intercept_, **settings)


def solve(X, y, bounds=(None, None), positive=False, fit_intercept=True, **settings):
    """CVXPY's feasible coefficients, intercept and objective."""
    p = X.shape[1]
    lower = np.broadcast_to(-np.inf if bounds[0] is None else bounds[0], p)
    upper = np.broadcast_to(np.inf if bounds[1] is None else bounds[1], p)
    lower = np.maximum(lower, 0.0) if positive else lower
    near = np.where(upper < 1e5, upper, np.inf)  # a far bound upsets Clarabel
    coef, intercept = cp.Variable(p, bounds=[lower.copy(), near]), cp.Variable()
    goal = _objective(X, y, coef, intercept if fit_intercept else 0.0, **settings)
    with warnings.catch_warnings(action="ignore"):
        cp.Problem(cp.Minimize(goal)).solve(
            cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12, accept_unknown=True
        )
    found = np.clip(coef.value, lower, upper), float(intercept.value) if fit_intercept else 0.0
    return *found, objective(X, y, *found, **settings)


def _objective(
    X,
    y,
    coef,
    intercept,
    alpha,
    loss="squared",
    l1_ratio=1.0,
    penalty_factor=1.0,
    standardize=False,
    sample_weight=None,
    offset=None,
    **constraints,
):
    X = dense(X).astype(float)
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
    weights = weights / weights.sum()
    z = X @ coef + intercept + (0.0 if offset is None else offset)
    if loss == "squared":
        losses = cp.square(y - z) / 2
    else:
        losses = cp.logistic(cp.multiply(np.where(y == np.max(y), -1.0, 1.0), z))
    spread = np.sqrt(weights @ (X - weights @ X) ** 2) if standardize else np.ones(X.shape[1])
    scaled = cp.multiply(spread, coef)
    terms = l1_ratio * cp.abs(scaled) + (1 - l1_ratio) / 2 * cp.square(scaled)
    return weights @ losses + alpha * cp.sum(cp.multiply(penalty_factor, terms))


def assert_optimal(model, X, y, best, **settings):
    """The model converged, reports its true objective, and is within its gap of `best`."""
    value = objective_of(model, X, y, **settings)
    assert model.result_.status == "converged"
    assert abs(model.result_.objective - value) <= 1e-10 * value + 1e-14
    assert value - best <= model.dual_gap_ + 1e-12 * value + 1e-14
    assert model.dual_gap_ <= max(model.tol * value, 1e-12)
