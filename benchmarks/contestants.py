"""One solver in a process of its own: `python contestants.py NAME FOLDER WORKLOAD CORES`.

It loads the data once, then for each tolerance on standard input fits and prints one JSON line.
"""

import json
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import structured_contestants as structured
import workloads


def distsparse(X, y, alphas, workload, cores, tol, solver):
    from distsparse import SparseGLM, fit_path, penalties

    penalty = workload.penalty
    if penalty == "group":
        penalty = penalties.GroupNorm(np.arange(X.shape[1]) // workloads.GROUP)
    elif penalty == "fused":
        penalty = penalties.Fused(workloads.edges(X.shape[1]), l1_ratio=0.5)
    model = SparseGLM(loss=workload.loss, penalty=penalty, tol=tol, solver=solver, n_workers=cores)
    path = fit_path(model, X, None if hasattr(X, "files") else y, alphas=alphas)
    return path.coefs, path.intercepts


def adelie(X, y, alphas, workload, cores, tol, lead_in):
    """A single alpha is reached through `lead_in` larger ones."""
    import adelie as ad

    count = alphas.size
    if count == 1:
        alphas = alphas[0] * np.geomspace(1, 50, lead_in + 1)[::-1]
    wrap = ad.matrix.sparse if sp.issparse(X) else ad.matrix.dense
    state = ad.grpnet(
        X if hasattr(X, "cols") else wrap(X, method="naive", n_threads=cores),
        ad.glm.gaussian(y) if workload.loss == "squared" else ad.glm.binomial(y),
        groups=np.arange(0, X.shape[1], workloads.GROUP) if workload.penalty == "group" else None,
        lmda_path=alphas,
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        n_threads=cores,
        progress_bar=False,
    )
    return state.betas[-count:], state.intercepts[-count:]


def scikit_learn(X, y, alphas, workload, cores, tol):
    from sklearn.linear_model import Lasso, LogisticRegression, lasso_path

    if y.ndim == 2:
        return structured.scikit_learn_tasks(X, y, alphas, workload, cores, tol)
    n, p = X.shape
    if workload.loss == "logistic":
        # liblinear penalises the intercept, and a large scaling makes that negligible.
        settings = {"l1_ratio": 1, "solver": "liblinear", "intercept_scaling": 100, "tol": tol}
        fits = [LogisticRegression(C=1 / (n * alpha), **settings).fit(X, y) for alpha in alphas]
        return np.vstack([fit.coef_ for fit in fits]), [fit.intercept_[0] for fit in fits]
    if sp.issparse(X):
        fits = [Lasso(alpha, tol=tol, max_iter=100_000).fit(X, y) for alpha in alphas]
        return np.vstack([fit.coef_ for fit in fits]), [fit.intercept_ for fit in fits]
    means, centred = np.ones(n) @ X / n, y - y.mean()
    if n > p:  # centring the Gram matrix spares it a copy of X
        given = {"precompute": X.T @ X - n * np.outer(means, means), "Xy": centred @ X}
    else:
        X, given = X - means, {"precompute": False}
    settings = {"tol": tol, "max_iter": 100_000, "copy_X": False, "check_input": False}
    coefs = lasso_path(X, centred, alphas=alphas, **settings, **given)[1].T
    return coefs, y.mean() - coefs @ means


CONTESTANTS = {
    "auto": partial(distsparse, solver="auto"),
    "hydra": partial(distsparse, solver="hydra"),
    "adelie": partial(adelie, lead_in=0),
    "adelie-path": partial(adelie, lead_in=5),
    "scikit-learn": scikit_learn,
    "skglm": structured.skglm,
    "SCS": partial(structured.cvxpy, solver="SCS"),
    "Clarabel": partial(structured.cvxpy, solver="CLARABEL"),
}


def packed(name, bed, X, cores):
    """Genotypes in each solver's own compact form."""
    if not name.startswith("adelie"):
        from distsparse import open_dataset

        return open_dataset(bed)
    import adelie as ad

    file = ad.io.snp_unphased(str(bed.with_suffix(".snpdat")))
    file.write(X, n_threads=cores)
    return ad.matrix.snp_unphased(file, n_threads=cores)


def main(name, folder, workload, cores):
    workload = workloads.WORKLOADS[workload]
    warnings.simplefilter("ignore")
    X, y, alphas = workloads.load(folder)
    given = (
        X.tocsr()
        if name == "scikit-learn" and workload.loss == "logistic" and sp.issparse(X)
        else X
    )
    if (bed := Path(folder) / "calls.bed").exists():
        given = packed(name, bed, X, int(cores))
    for line in sys.stdin:
        start = time.perf_counter()
        coefs, intercepts = CONTESTANTS[name](given, y, alphas, workload, int(cores), float(line))
        seconds = time.perf_counter() - start
        solved = len(intercepts) == alphas.size
        values = workloads.objectives(X, y, workload, alphas, coefs, intercepts) if solved else None
        print(json.dumps({"seconds": seconds, "objectives": values}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
