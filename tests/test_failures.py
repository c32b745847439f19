"""Processes that are stopped, killed or stuck, on real MPI ranks and Dask workers."""

import json
import os
import signal
import time

import dask.array as da
import numpy as np
import pytest
from conftest import TESTS
from distributed import wait
from interruptions import Killed, eager, killed_after
from problems import make
from sklearn.datasets import dump_svmlight_file
from test_checkpoint import assert_same_path

from distsparse import Lasso, LassoCV, RankError, fit_path, load, open_dataset
from distsparse.backends import dask as dask_backend

ENDLESS = {"alpha": 1e-6, "tol": 0.0, "max_iter": 10**9, "solver": "fista"}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    X, y = make(n=50, p=200)
    dump_svmlight_file(X, y, str(file := tmp_path_factory.mktemp("data") / "data.svm"))
    return X, y, file


INTERRUPTED_COMMAND = """
import os, signal, sys
from interruptions import killed_after
from distsparse.cli import main
from distsparse.engine import checkpoint

def interrupt(how=sys.argv.pop(1)):
    if how == "signal":
        os.kill(os.getpid(), signal.SIGUSR1)
    os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)

checkpoint.WRITE_SECONDS = 0, 0
with killed_after(30, interrupt):
    main()
"""


def test_a_job_is_signalled_then_killed_while_saving_then_finished(cli, python, data, tmp_path):
    X, y, file = data
    out = tmp_path / "path.npz"
    fit = "fit", file, "--path", 30, "--checkpoint", tmp_path, "--out", out
    done = python("-c", INTERRUPTED_COMMAND, "signal", *fit, "--solver", "hydra", processes=2)
    assert (done.returncode, done.stderr.count("the same command resumes")) == (1, 1)
    done = python("-c", INTERRUPTED_COMMAND, "kill", *fit, "--solver", "admm", processes=3)
    assert (done.returncode != 0, done.stderr.count("resuming from")) == (True, 1)
    assert (len(list(tmp_path.glob(".*.part"))), out.exists()) == (1, False)
    done = cli(*fit, "--json")
    assert json.loads(done.stdout)["status"] == "converged"
    assert "with 0 of" not in done.stderr
    assert_same_path(load(out), fit_path(Lasso(), X, y, alphas=30))
    refused = cli(*fit, "--standardize", processes=2)
    assert (refused.returncode, refused.stderr.count("differs in standardize")) == (2, 1)


STUCK_SCRIPT = """
import time
from mpi4py import MPI
from distsparse import Lasso
from distsparse.backends import mpi
from problems import make

class Unreadable:
    def __array__(self, *_, **__):
        time.sleep(600 if MPI.COMM_WORLD.rank == 0 else 0)
        raise OSError("the disk has failed")

mpi.ABORT_SECONDS = 0.5
Lasso(backend="mpi").fit(Unreadable(), make()[1])
"""


def test_a_failure_ends_a_job_whose_other_rank_is_stuck(python):
    done = python("-c", STUCK_SCRIPT, processes=2, timeout=60)
    assert done.returncode == 1
    assert "rank 1: OSError: the disk has failed" in done.stderr


@pytest.fixture(scope="module")
def fragile_cluster(new_cluster):
    with new_cluster(2, env={"PYTHONPATH": str(TESTS)}) as cluster:
        yield cluster


@pytest.fixture
def fragile(fragile_cluster):
    """A client whose two workers take a snapshot at every step."""
    with fragile_cluster.get_client() as client:
        client.wait_for_workers(2)
        client.run(lambda: bool(eager().start()))
        yield client


def killer(client, which):
    victim = sorted(client.run(os.getpid).items())[which][1]
    return lambda: os.kill(victim, signal.SIGKILL)


@pytest.mark.parametrize(("kind", "victim"), [("lazy", 0), ("persisted", 1), ("file", 1)])
def test_a_killed_worker_is_survived(fragile, data, caplog, kind, victim):
    X, y, file = data
    blocks = da.from_array(X, chunks=(10, -1))
    given = {"lazy": (blocks, y), "persisted": ((blocks + 0).persist(), y)}
    model = LassoCV(alphas=4, min_ratio=0.2, cv=2, solver="admm", backend="dask")
    with killed_after(1, killer(fragile, victim)):
        found = model.fit(*given.get(kind, [open_dataset(file)])).path_
    assert caplog.text.count("going on from the last state") == 1
    assert_same_path(found, model.set_params(backend="threads").fit(X, y).path_)
    np.testing.assert_allclose(found.scores, model.loss_path_, rtol=1e-2)


def test_a_worker_killed_just_before_the_fit(fragile, data):
    X, y, _ = data
    blocks = (da.from_array(X, chunks=(10, -1)) + 1).persist()
    wait(blocks)
    killer(fragile, 0)()
    expected = Lasso(0.1).fit(X, y).result_.objective
    assert Lasso(0.1).fit(blocks, y).result_.objective == pytest.approx(expected, rel=2e-6)


def test_chunks_that_cannot_be_recomputed_are_named(fragile, data):
    X, y, _ = data
    [future] = fragile.scatter([X], workers=[min(fragile.nthreads())], hash=False)
    blocks = da.from_delayed(future, X.shape, X.dtype)
    with (
        pytest.raises(RankError, match="chunks of the data are gone"),
        killed_after(1, killer(fragile, 0)),
    ):
        Lasso(**ENDLESS).fit(blocks, y)


def test_data_that_kill_every_worker_end_the_fit(fragile, data, monkeypatch):
    monkeypatch.setattr(dask_backend, "MOST_LOSSES", 2)
    blocks = da.from_array(data[0]).map_blocks(lambda _: os._exit(1), meta=data[0][:0, :0])
    with pytest.raises(RankError, match="2 losses in a row"):
        Lasso().fit(blocks, data[1])


@pytest.mark.parametrize("chunks", [10, 50])
def test_a_cancelled_fit_frees_the_workers(client, data, chunks):
    def running(dask_worker):
        return len(dask_worker.active_keys)

    def cancel():
        assert any(client.run(running).values())
        raise Killed

    with pytest.raises(Killed), killed_after(1, cancel):
        Lasso(**ENDLESS).fit(da.from_array(data[0], chunks=(chunks, -1)), data[1])
    wait_until(lambda: not any(client.run(running).values()), seconds=10)


def test_a_checkpoint_moves_between_dask_and_threads(client, data, tmp_path, caplog):
    X, y, _ = data
    model, blocks = Lasso(checkpoint=tmp_path, solver="hydra"), da.from_array(X, chunks=(-1, 70))
    with pytest.raises(Killed), killed_after(20):
        fit_path(model, X, y, alphas=8, min_ratio=0.1)
    for each in (blocks, X):
        found = fit_path(model, each, y, alphas=8, min_ratio=0.1)
        assert_same_path(found, fit_path(Lasso(), X, y, alphas=8, min_ratio=0.1))
    assert caplog.text.count("resuming") == 2
    assert "with 8 of 8 alphas finished" in caplog.text
