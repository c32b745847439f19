"""The peers on the workloads whose penalty is not the Lasso. Each returns dense coefficients."""

import numpy as np
import workloads


def _centred(X, y):
    means = X.mean(axis=0)
    return X - means, y - y.mean(axis=0), means


def scikit_learn_tasks(X, y, alphas, workload, cores, tol):
    from sklearn.linear_model import lasso_path

    centred, rest, means = _centred(X, y)
    settings = {"tol": tol, "max_iter": 100_000, "copy_X": False, "precompute": False}
    coefs = lasso_path(centred, rest, alphas=alphas, **settings)[1].transpose(2, 0, 1)
    return coefs.reshape(alphas.size, -1), y.mean(axis=0) - coefs @ means


def skglm(X, y, alphas, workload, cores, tol):
    from skglm import MCPRegression, MultiTaskLasso

    settings = {"tol": tol, "max_iter": 1000, "warm_start": True}
    if workload.penalty == "mcp":
        model = MCPRegression(gamma=workloads.GAMMA, **settings)
    else:
        model = MultiTaskLasso(fit_intercept=False, **settings)
        level, (X, y, means) = y.mean(axis=0), _centred(X, y)
    coefs, intercepts = [], []
    for alpha in alphas:
        model.set_params(alpha=alpha).fit(X, y)
        coefs.append(model.coef_.flatten())
        is_own = workload.penalty == "mcp"
        intercepts.append(model.intercept_ if is_own else level - model.coef_ @ means)
    return np.array(coefs), intercepts


def cvxpy(X, y, alphas, workload, cores, tol, solver):
    import cvxpy as cp

    coef, intercept, edges = cp.Variable(X.shape[1]), cp.Variable(), workloads.edges(X.shape[1])
    loss = cp.sum(cp.logistic(cp.multiply(1 - 2 * y, X @ coef + intercept))) / y.size
    penalty = (cp.norm1(coef) + cp.norm1(coef[edges[:, 0]] - coef[edges[:, 1]])) / 2
    names = {"SCS": ("eps_abs", "eps_rel"), "CLARABEL": ("tol_gap_abs", "tol_gap_rel", "tol_feas")}
    problem = cp.Problem(cp.Minimize(loss + alphas[0] * penalty))
    problem.solve(solver, **dict.fromkeys(names[solver], tol))
    return coef.value[None], [intercept.value]
