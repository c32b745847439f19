"""Block-angular data on MPI ranks and Dask workers, which exchange only shared rows."""

import numpy as np
import pytest
from angular import BLOCKS, CASES, ROWS, SHARED, WIDTH, angular, every_case, fit_case, on_a_budget
from oracles import assert_optimal, solve
from test_checkpoint import assert_same_path
from test_dask import lying

from distsparse import Lasso


@pytest.mark.parametrize(("processes", "threads"), [(3, 1), (2, 2)])
def test_the_answers_are_those_of_one_process(mpirun, tmp_path, processes, threads):
    fitted = mpirun(processes, every_case, threads, tmp_path)[-1]
    assert list(fitted) == list(CASES)
    for name, path in fitted.items():
        expected = fit_case(name, slice(None), n_workers=1, checkpoint=None)
        assert_same_path(path, expected)
        assert (path.gaps <= 1e-6 * path.objectives).all()
        if path.scores is not None:
            np.testing.assert_allclose(path.scores, expected.scores, rtol=1e-3)
        each = path.result.bytes_sent / (path.result.rounds * path.result.ranks)
        assert name == "one-block-has-the-weight" or each < 8 * 10 * SHARED < ROWS
        # The checkpoint that those ranks left fits the same data held in another way.
        assert_same_path(fit_case(name, slice(None), checkpoint=tmp_path / name), path, 1e-15)


def test_on_dask_against_an_oracle(client):
    X, y = angular()
    blocks = lying(client, X, 1, [slice(k * WIDTH, (k + 1) * WIDTH) for k in range(BLOCKS)])
    model = Lasso(0.002, solver="hydra").fit(blocks, y)
    assert_optimal(model, X, y, solve(X, y, alpha=0.002)[-1], alpha=0.002)
    assert model.result_.bytes_sent < ROWS * model.result_.rounds


def test_the_budget_need_not_hold_vectors_of_all_rows(mpirun):
    status, message = mpirun(3, on_a_budget)[0]
    assert status == "converged"
    assert "the memory budget of 12MB is too small" in message
