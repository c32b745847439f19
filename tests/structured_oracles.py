"""Every loss and convex penalty written out for CVXPY, from the formulas in the manual."""

import warnings

import cvxpy as cp
import numpy as np
from oracles import dense
from scipy.special import xlogy

from distsparse import losses, penalties


def _loss(loss, y, z):
    """For each row; z has a column for each output."""
    if loss.classifies:
        classes = np.unique(y)
        if classes.size > 2:
            return cp.log_sum_exp(z, axis=1) - cp.sum(cp.multiply(y[:, None] == classes, z), axis=1)
        margins = cp.multiply(np.where(y == classes[1], 1.0, -1.0), z[:, 0])
        if isinstance(loss, losses.Logistic):
            return cp.logistic(-margins)
        if isinstance(loss, losses.Hinge):
            return cp.pos(1 - margins)
        return cp.huber(cp.pos(1 - margins), loss.smoothing) / (2 * loss.smoothing)
    y = y.reshape(len(y), -1)
    if isinstance(loss, losses.Poisson):
        return cp.sum(cp.exp(z) - y - cp.multiply(y, z) + xlogy(y, y), axis=1)
    doubled = cp.huber(z - y, loss.delta) if isinstance(loss, losses.Huber) else cp.square(z - y)
    return cp.sum(doubled, axis=1) / 2


def _groups(penalty):
    groups = penalty.groups
    if np.isscalar(groups[0]):
        groups = [np.flatnonzero(np.asarray(groups) == label) for label in np.unique(groups)]
    weights = [len(own) ** 0.5 for own in groups] if penalty.weights is None else penalty.weights
    return list(zip(map(np.array, groups), weights, strict=True))


def _terms(penalty, p):
    """Matrices D for which the penalty is the sum of |D w|, for each output."""
    eye = np.eye(p)
    if isinstance(penalty, penalties.Fused):
        edges = [(j, j + 1) for j in range(p - 1)] if penalty.edges is None else penalty.edges
        weights = np.ones(len(edges)) if penalty.weights is None else penalty.weights
        return [w * (eye[[i]] - eye[[j]]) for (i, j), w in zip(edges, weights, strict=True)]
    if isinstance(penalty, penalties.TotalVariation):
        (height, width), terms = penalty.shape, []
        for j in range(p):
            near = [j + 1] * (j % width < width - 1) + [j + width] * (j // width < height - 1)
            rows = eye[near] - eye[j]
            terms += [rows] * bool(near) if penalty.isotropic else list(rows[:, None])
        return terms
    if isinstance(penalty, penalties.TrendFilter):
        return list(np.diff(eye, penalty.order + 1, axis=0)[:, None])
    return list(dense(penalty.matrix)[:, None])


def penalty_of(penalty, coef, factor, scale):
    """The value at alpha 1 and its constraints. `coef` has a column for each output."""
    p, outputs = coef.shape
    x = cp.multiply(scale[:, None], coef)
    weighted, share = cp.multiply(factor[:, None], x), getattr(penalty, "l1_ratio", 0.0)
    if isinstance(penalty, penalties.AdaptiveL1):
        sizes = np.abs(scale * penalty.initial) ** penalty.power
        out = np.flatnonzero((sizes == 0) & (factor > 0))
        return cp.sum((1 / np.where(sizes, sizes, 1)) @ cp.abs(weighted)), [coef[out] == 0]
    if isinstance(penalty, penalties.LatentGroups):
        groups, value = _groups(penalty), 0
        parts = [cp.Variable((len(own), outputs)) for own, _ in groups]
        for part, (own, weight) in zip(parts, groups, strict=True):
            part = cp.multiply(factor[own, None], part)
            value += (1 - share) * weight * cp.norm(part, "fro") + share * cp.sum(cp.abs(part))
        pairs = zip(parts, groups, strict=True)
        return value, [x == sum(np.eye(p)[:, own] @ part for part, (own, _) in pairs)]
    if isinstance(penalty, penalties.L1L2):
        rest = cp.sum(factor @ cp.square(x)) / 2
    elif isinstance(penalty, penalties.GroupNorm):
        rest = sum(weight * cp.norm(weighted[own], "fro") for own, weight in _groups(penalty))
    elif isinstance(penalty, penalties.MultiTask):
        rest = cp.sum(cp.norm(weighted, axis=1))
    elif isinstance(penalty, penalties.TraceNorm):
        rest = cp.normNuc(weighted)
    else:
        rest = 0
        for term in (term for term in _terms(penalty, p) if term.any()):
            least = np.where(term != 0, factor, np.inf).min(axis=1, keepdims=True)
            rest += cp.sum(cp.norm((least * term) @ x, axis=0))
    return (1 - share) * rest + share * cp.sum(cp.abs(weighted)), []


def minimise(goal, constraints):
    with warnings.catch_warnings(action="ignore"):
        return cp.Problem(cp.Minimize(goal), constraints).solve(
            cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11, accept_unknown=True
        )


def _objective(model, X, y, coef, intercept, alpha, sample_weight=None, offset=None):
    X = dense(X).astype(float)
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
    weights, p = weights / weights.sum(), X.shape[1]
    z = X @ coef + np.ones((len(X), 1)) @ intercept + (0.0 if offset is None else offset[:, None])
    spread = np.sqrt(weights @ (X - weights @ X) ** 2)
    scale = np.where(spread > 1e-12, spread, 1.0) if model.standardize else np.ones(p)
    factor = np.ones(p) * (1.0 if model.penalty_factor is None else model.penalty_factor)
    value, constraints = penalty_of(model._penalty(), coef, factor, scale)
    return weights @ _loss(model._loss(), np.asarray(y), z), alpha * value, constraints


def solve(model, X, y, alpha=None, **vectors):
    """The least objective for an estimator's settings, and its coefficients by output."""
    classes = np.unique(y).size if model._loss().classifies else 0
    outputs = classes if classes > 2 else np.size(y) // len(y)
    coef, intercept = cp.Variable((X.shape[1], outputs)), cp.Variable((1, outputs))
    loss, value, limits = _objective(model, X, y, coef, intercept, alpha or model.alpha, **vectors)
    lower, upper = model.bounds or (None, None)
    limits += [intercept == 0] * (not model.fit_intercept) + [coef >= 0] * model.positive
    limits += ([] if lower is None else [coef >= lower]) + (
        [] if upper is None else [coef <= upper]
    )
    return minimise(loss + value, limits), coef.value.T


def assert_certified(model, X, y, best, **vectors):
    """The model reports its true objective, which is within its gap of `best`."""
    coef, intercept = (cp.Constant(np.atleast_2d(a)) for a in (model.coef_, model.intercept_))
    loss, value, limits = _objective(model, X, y, coef.T, intercept, model.alpha_, **vectors)
    result, is_latent = model.result_, isinstance(model._penalty(), penalties.LatentGroups)
    true = float(loss.value + (minimise(value, limits) if is_latent else value.value))
    assert result.status == "converged"
    # The latent objective is that of the fit's own parts, which may not be the very best.
    assert -1e-9 * true <= result.objective - true <= 1e-9 * true + is_latent * result.gap
    assert -1e-7 * best <= result.objective - best <= result.gap + 1e-9 * best
    assert result.gap <= model.tol * result.objective
