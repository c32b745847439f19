import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

TESTS, BIN = Path(__file__).parent, Path(sys.executable).parent


def run(*command, processes=None, timeout=240, **variables):
    launcher = [BIN / "mpirun", "-n", processes] if processes else []
    return subprocess.run(
        [str(word) for word in (*launcher, *command)],
        capture_output=True,
        text=True,
        timeout=timeout,
        stdin=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": str(TESTS)} | variables,
    )


@pytest.fixture(scope="session")
def python():
    return lambda *arguments, **options: run(sys.executable, *arguments, **options)


@pytest.fixture(scope="session")
def cli():
    return lambda *arguments, **options: run(BIN / "distsparse", *arguments, **options)


@pytest.fixture(scope="session")
def mpirun(tmp_path_factory, python):
    """Calls `function(rank, size, *arguments)` on real MPI ranks and returns their results."""

    def call(processes, function, *arguments):
        folder = tmp_path_factory.mktemp("ranks")
        (folder / "call").write_bytes(pickle.dumps((function, arguments)))
        done = python("-m", "mpi4py", TESTS / "on_ranks.py", folder, processes=processes)
        assert done.returncode == 0, done.stderr
        return [pickle.loads((folder / str(rank)).read_bytes()) for rank in range(processes)]

    return call


@pytest.fixture(scope="session")
def public_data():
    if "DISTSPARSE_DATA" not in os.environ:
        pytest.skip("DISTSPARSE_DATA does not name the folder of public data sets")
    return Path(os.environ["DISTSPARSE_DATA"]).absolute()


@pytest.fixture(scope="session")
def new_cluster():
    """Starts worker processes on the loopback interface."""
    from distributed import LocalCluster

    def start(workers, **options):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        )

    return start


@pytest.fixture(scope="session")
def cluster(new_cluster):
    with new_cluster(3) as started:
        yield started


@pytest.fixture
def client(cluster):
    with cluster.get_client() as connected:
        yield connected


@pytest.fixture
def tight(monkeypatch):
    """Small data are streamed; call it to give X other room than 30 kB a rank."""
    from problems import tighten

    tighten(monkeypatch)
    return lambda matrix: tighten(monkeypatch, matrix)
