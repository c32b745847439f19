"""Every solver and layout on threads, against CVXPY and scikit-learn."""

import functools
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from oracles import assert_optimal, objective, solve
from problems import LOSSES, MAIN_METHODS, METHODS, make, method
from sklearn import linear_model

from distsparse import ElasticNet, InputError, Lasso, SparseGLM, fit_path, generate
from distsparse.backends.group import Alone
from distsparse.backends.threads import run_ranks
from distsparse.losses import Squared
from distsparse.matrix.assemble import block_of
from distsparse.matrix.sharded import ShardedMatrix
from distsparse.penalties import BoundPenalty, Penalty
from distsparse.problem import Problem
from distsparse.solvers import Hydra
from distsparse.solvers.hydra_sampled import safe_curvatures


@functools.cache
def solved(loss, density):
    X, y = make(loss, density=density)
    settings = {"loss": loss, "alpha": 0.02, "l1_ratio": 0.8}
    return X, y, settings, solve(X, y, **settings)


@pytest.mark.parametrize("ranks", [1, 2, 3])
@pytest.mark.parametrize("density", [1.0, 0.3])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("name", METHODS)
def test_matches_cvxpy(name, loss, density, ranks):
    X, y, settings, (coef, _, best) = solved(loss, density)
    model = SparseGLM(**settings, **method(name), tol=1e-9, n_workers=ranks).fit(X, y)
    assert_optimal(model, X, y, best, **settings)
    assert model.result_.ranks == ranks
    np.testing.assert_allclose(model.coef_.ravel(), coef, atol=1e-4)
    np.testing.assert_array_equal(model.coef_.ravel() == 0, abs(coef) < 1e-7)


@pytest.mark.parametrize("density", [1.0, 0.1])
@pytest.mark.parametrize("name", MAIN_METHODS)
def test_wide_path_matches_scikit_learn(name, density):
    X, y = make(n=60, p=1200, density=density)
    model = ElasticNet(l1_ratio=0.9, n_workers=2, **method(name))
    path = fit_path(model, X, y, alphas=20, min_ratio=0.1)
    peer = linear_model.ElasticNet(l1_ratio=0.9, tol=1e-10, max_iter=10**6, warm_start=True)
    assert path.coefs[[0]].nnz == 0 < path.coefs[[1]].nnz
    for at, alpha in enumerate(path.alphas):
        peer.set_params(alpha=alpha).fit(X, y)
        best = objective(X, y, peer.coef_, peer.intercept_, alpha=alpha, l1_ratio=0.9)
        assert_optimal(path.model(at), X, y, best, alpha=alpha, l1_ratio=0.9)


@pytest.mark.parametrize("ranks", [1, 3])
def test_tall_path_reads_the_data_a_few_times(ranks):
    X, y = make(n=5000, p=30)
    path = fit_path(Lasso(n_workers=ranks), X, y, alphas=30, min_ratio=1e-3)
    assert path.result.passes <= 4
    for at in (5, 29):
        peer = linear_model.Lasso(path.alphas[at], tol=1e-12, max_iter=10**5).fit(X, y)
        best = objective(X, y, peer.coef_, peer.intercept_, alpha=path.alphas[at])
        assert_optimal(path.model(at), X, y, best, alpha=path.alphas[at])


@pytest.mark.parametrize("name", MAIN_METHODS)
def test_recovers_a_known_optimum(name, tmp_path):
    store = generate(tmp_path / "store", 400, 1000, seed=3)
    alpha, columns, values = store.optimum
    model = Lasso(alpha, fit_intercept=False, tol=1e-11, n_workers=2, **method(name)).fit(store)
    np.testing.assert_array_equal(np.flatnonzero(model.coef_), columns)
    np.testing.assert_allclose(model.coef_[columns], values, atol=1e-5)


@pytest.mark.parametrize("name", METHODS)
def test_same_seed_and_ranks_give_the_same_bits(name):
    X, y = make("logistic", density=0.3)
    first, second = (
        SparseGLM(loss="logistic", n_workers=3, random_state=7, **method(name)).fit(X, y)
        for _ in range(2)
    )
    np.testing.assert_array_equal(first.coef_, second.coef_)
    assert first.result_.rounds == second.result_.rounds


@pytest.mark.parametrize(
    ("shape", "density", "expected"),
    [((500, 20), 1.0, ("newton", "samples")), ((300, 5000), 0.01, ("hydra", "features"))],
)
def test_auto_records_its_choice(shape, density, expected):
    result = Lasso(0.01).fit(*make("squared", *shape, density=density)).result_
    assert (result.solver, result.shard_by, result.ranks) == (*expected, 1)


@pytest.mark.parametrize("spectral", [True, False])
@pytest.mark.parametrize("tau", [1, 3, 6])
def test_published_steps_are_safe_in_expectation(tau, spectral):
    """E |X h_S|^2 <= (tau / width) sum(d h^2) for all h, with S drawn by (c, tau) sampling."""
    ranks, width, n = 3, 6, 40
    X = make(n=n, p=ranks * width, density=0.4)[0].toarray()
    gram = X.T @ X / n

    def curvatures(comm):
        own = slice(comm.rank * width, (comm.rank + 1) * width)
        matrix = ShardedMatrix(block_of(sp.csc_array(X[:, own])), comm, "features")
        rows, columns = (np.zeros(n), np.full(n, 1 / n), None), (np.arange(width), np.zeros(width))
        problem = Problem(
            matrix, Squared(), *rows, False, None, *columns, gram.diagonal()[own], 1 / n
        )
        found = safe_curvatures(problem, np.random.default_rng(comm.rank), width, spectral)(tau)
        return np.concatenate(comm.allgather(found))

    owner = np.arange(ranks * width) // width
    together = np.where(
        owner[:, None] == owner, tau * (tau - 1) / (width * (width - 1)), (tau / width) ** 2
    )
    np.fill_diagonal(together, tau / width)
    slack = np.diag(tau / width * run_ranks(curvatures, Alone(), ranks)) - together * gram
    assert np.linalg.eigvalsh(slack).min() >= -1e-12


@dataclass(frozen=True)
class BoundNorm(BoundPenalty):
    alpha: float = 1.0

    def at(self, alpha):
        return BoundNorm(alpha)

    def value(self, coef):
        return self.alpha * np.linalg.norm(coef)

    def metric(self, curvature):
        return np.full(curvature.size, curvature.mean())

    def prox(self, target, metric):
        return target * max(0.0, 1 - self.alpha / (metric[0] * np.linalg.norm(target)))

    def conjugate(self, pull):
        return 0.0 if np.linalg.norm(pull) <= self.alpha else np.inf

    def dual_scales(self, coef, pull):
        return np.array([min(1.0, (1 - 1e-15) * self.alpha / np.linalg.norm(pull))])

    def entry_alphas(self, pull):
        return np.full(pull.size, np.linalg.norm(pull))


class Norm(Penalty):
    separable = False

    def bind(self, columns):
        return BoundNorm()


@pytest.mark.parametrize("solver", ["auto", "fista", "admm"])
def test_a_users_own_penalty_needs_no_solver_edit(solver):
    X, y = make()
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    goal = cp.sum_squares(y - X @ coef - intercept) / (2 * y.size) + 0.3 * cp.norm(coef)
    best = cp.Problem(cp.Minimize(goal)).solve(cp.CLARABEL)
    model = SparseGLM(0.3, penalty=Norm(), solver=solver, n_workers=2).fit(X, y)
    assert model.result_.objective == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"solver": "hydra", "penalty": Norm()}, "non-separable.*solver='newton'"),
        ({"solver": "hydra", "shard_by": "samples"}, "shard_by='samples'.*solver='newton'"),
        ({"solver": "newton", "shard_by": "features"}, "solver='hydra'"),
        ({"solver": "sgd"}, "solver must be one of"),
    ],
)
def test_impossible_combinations_name_one_that_works(settings, message):
    with pytest.raises(InputError, match=message):
        SparseGLM(**settings).fit(*make())


@pytest.mark.parametrize(
    "settings", [{"tau": 0}, {"accelerated": True}, {"tau": 2, "local_passes": 2}]
)
def test_contradictory_hydra_settings_fail_at_once(settings):
    with pytest.raises(InputError, match="tau"):
        Hydra(**settings)
