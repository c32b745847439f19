"""Fits on real MPI ranks."""

import functools
import gzip
import os

import mpi_programs as programs
import numpy as np
import pandas as pd
import pytest
from launching import slow
from oracles import assert_optimal, solve
from problems import make
from sklearn.datasets import dump_svmlight_file

from distsparse import Lasso, LassoCV, SparseLogisticRegression


@functools.cache
def optimum(loss, density):
    return solve(*programs.sorted_problem(loss, density), loss=loss, **programs.SETTINGS)[-1]


def assert_all_optimal(results, ranks):
    assert list(results[0]) == programs.CASES
    for case, model in results[0].items():
        _, loss, density = case
        X, y = programs.sorted_problem(loss, density)
        assert_optimal(model, X, y, optimum(loss, density), loss=loss, **programs.SETTINGS)
        assert (model.result_.ranks, model.result_.bytes_resharded) == (ranks, 0)
        for other in results[1:]:
            np.testing.assert_array_equal(other[case].coef_, model.coef_)
            assert other[case].intercept_ == model.intercept_


@pytest.mark.parametrize(
    ("processes", "threads"),
    [pytest.param(1, 1, marks=slow), pytest.param(2, 1, marks=slow), (3, 1), (2, 2)],
)
def test_every_method_on_uneven_ranks(mpirun, processes, threads):
    assert_all_optimal(mpirun(processes, programs.every_method, threads), processes * threads)


def test_ranks_that_round_differently_stay_in_step(mpirun):
    assert_all_optimal(mpirun(2, programs.unlike_processors), 2)


def test_long_messages_and_resharding_go_in_pieces(mpirun, tmp_path):
    X, y = make()
    dump_svmlight_file(X, y, str(tmp_path / "data.svm"))
    models = mpirun(3, programs.small_messages, tmp_path / "data.svm")[2]
    for model in models:
        assert_optimal(model, X, y, solve(X, y, alpha=0.02)[-1], alpha=0.02)
    assert [model.result_.bytes_resharded > 0 for model in models] == [True, True, False]


def check_out_of_core(folder, run):
    X, y = make(n=120, p=300, density=0.4)
    dump_svmlight_file(X, y, str(folder / "data.svm"), zero_based=False)
    (folder / "data.svm.gz").write_bytes(gzip.compress((folder / "data.svm").read_bytes()))
    pd.DataFrame(X.toarray()).assign(y=y).to_csv(folder / "data.csv", index=False)
    expected = LassoCV(**programs.FOLDED).fit(X, y)
    found = run()
    assert len(found) == 9
    for errors, predictions in found.values():
        np.testing.assert_allclose(errors, expected.mse_path_, rtol=1e-3)
        np.testing.assert_allclose(predictions, expected.predict(X), atol=1e-3)


@pytest.mark.parametrize(("processes", "threads"), [(3, 1), (2, 2)])
def test_out_of_core(mpirun, tmp_path, processes, threads):
    check_out_of_core(tmp_path, lambda: mpirun(processes, programs.tightly, tmp_path, threads)[-1])


def test_degenerate_shards(mpirun):
    expected = SparseLogisticRegression(0.01, tol=1e-10).fit(*programs.degenerate_problem())
    for model in mpirun(3, programs.degenerate_shards)[0]:
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4)
        assert model.classes_.tolist() == [10, 50]


def test_ranks_and_their_threads_stay_within_the_cores(mpirun):
    cores = len(os.sched_getaffinity(0))
    for ranks, during, before, after in mpirun(2, programs.default_threads):
        assert (ranks <= max(2, cores), during, after) == (True, {1}, before)


def test_mistakes_are_raised_on_all_ranks_and_leave_mpi_usable(mpirun):
    (messages, model), (others, _) = mpirun(2, programs.mistakes)
    assert messages == others
    expected = {
        "nan": "rank 1: X contains NaN",
        "width": "on rank 1 has 22 columns",
        "length": "rank 1: inconsistent numbers of samples",
        "swapped-lengths": "inconsistent numbers of samples",
        "text": "rank 1: could not convert",
        "alpha": "rank 1: alpha must be",
        "differing": "different parameters",
        "copies": "every rank passed the same X",
        "unnamed": "name the backend",
        "targets": "differ between ranks",
    }
    assert {
        name: messages.get(name)
        for name in expected
        if expected[name] not in messages.get(name, "")
    } == {}
    np.testing.assert_allclose(model.coef_, Lasso(0.02).fit(*make()).coef_, atol=1e-3)


FAILING_SCRIPT = """
import sys
import numpy as np
from distsparse import Lasso, open_dataset
from mpi4py import MPI

rank, (fault, file) = MPI.COMM_WORLD.rank, sys.argv[1:]
if fault == "raise" and rank == 1:
    raise KeyError("before the fit")
Lasso(0.1).fit(open_dataset(file + ".missing" * (fault == "missing" and rank == 1)))
"""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "KeyError: 'before the fit'"),
        ("missing", "rank 1: {}.missing does not exist"),
        ("line", "rank 1: {}, line 90: the value must be a finite number"),
    ],
)
def test_one_failing_rank_ends_a_plain_script(python, tmp_path, fault, message):
    file = tmp_path / "data.svm"
    file.write_text("1 1:2\n" * 89 + "1 1:x\n" * (fault == "line") + "2 1:3\n" * 10)
    done = python("-c", FAILING_SCRIPT, fault, file, processes=2, timeout=60)
    assert done.returncode != 0
    assert message.format(file) in done.stderr


FAILING_COMMAND = """
import sys
from distsparse.backends.launcher import launched_rank
from distsparse.cli import main
from distsparse.engine import rank

fault = sys.argv.pop(1)
if launched_rank() == 1 and fault == "missing":
    sys.argv[2] += ".missing"
elif launched_rank() == 1:
    rank.set_up = lambda *_: {}["within the fit"]
main()
"""


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("missing", 2, "rank 1: {}.missing does not exist"),
        ("raise", 1, "rank 1: KeyError: 'within the fit'"),
    ],
)
def test_one_failing_rank_ends_the_command(python, tmp_path, fault, status, message):
    (file := tmp_path / "data.svm").write_text("1 1:2\n2 1:3\n" * 50)
    done = python("-c", FAILING_COMMAND, fault, "fit", file, processes=2, timeout=60)
    assert (done.returncode, done.stderr.count(message.format(file))) == (status, 1)
