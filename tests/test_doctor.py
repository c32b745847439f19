"""`distsparse doctor`. Only the slow test lets it compile the kernels."""

import dataclasses
import json
import os
from functools import partial

import numba
import numpy as np
import pandas as pd
import pytest
from launching import slow
from problems import make
from sklearn.datasets import dump_svmlight_file

from distsparse.backends.group import Alone
from distsparse.backends.threads import run_ranks
from distsparse.doctor.cache import Cache, fill_caches
from distsparse.doctor.diagnosis import diagnose
from distsparse.doctor.examination import examine
from distsparse.doctor.report import describe

CHECK = "doctor", "--no-compile"


@pytest.fixture(scope="module")
def healthy():
    [process] = run_ranks(partial(examine, "dask"), Alone(), 1, 4e9)
    facts = {"cores": [0, 1], "usable_cores": 2, "host_cores": 2, "threads": 2}
    facts |= {"thread_variables": {}, "host_memory": 8e9}
    return dataclasses.replace(process, **facts, cache_wanted=None, cache_is_warm=True)


def test_mpi_ranks_report_their_threads_and_cache(cli, tmp_path):
    threads = os.cpu_count()
    done = cli(*CHECK, "--json", "--workers", threads, processes=2, NUMBA_CACHE_DIR=str(tmp_path))
    found = json.loads(done.stdout)
    assert (done.returncode, found["backend"], found["compiled"]) == (0, "mpi", [])
    for rank, process in enumerate(found["processes"]):
        assert (process["rank"], process["cache"]) == (rank, str(tmp_path))
        assert "MPICH" in process["mpi"] and "MPICH" in process["launcher"]
    crowded, cold = found["problems"]
    assert (f"{2 * threads} threads share" in crowded["text"], crowded["ranks"]) == (True, [0, 1])
    assert "not compiled yet" in cold["text"]


def test_dask_workers_report_too(cli, cluster):
    done = cli(*CHECK, "--scheduler", cluster.scheduler_address)
    assert (done.returncode, "3 (dask) on 1 host" in done.stdout) == (0, True)


def test_a_fault_is_status_1_and_nothing_is_compiled(cli, tmp_path):
    done = cli("doctor", SLURM_MEM_PER_NODE="200", NUMBA_CACHE_DIR=str(tmp_path))
    assert (done.returncode, "fault      A process has 209.8MB" in done.stdout) == (1, True)
    assert not list(tmp_path.rglob("*.nbc"))


def test_the_wrong_launcher_is_named_before_mpi_starts(cli):
    done = cli(*CHECK, OMPI_COMM_WORLD_SIZE="2", OMPI_COMM_WORLD_RANK="0")
    assert (done.returncode, "Open MPI's mpirun cannot start" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("change", "severity", "remedy"),
    [
        ({"code": "other"}, "fault", "Install the same"),
        ({"cache": None}, "fault", "Set NUMBA_CACHE_DIR"),
        ({"compiles": False}, "fault", "NUMBA_DISABLE_JIT"),
        ({"cache_wanted": "/read-only"}, "warning", "a writable one"),
        ({"threads": 3}, "warning", "lower --workers"),
        ({"cores": [0], "threads": 1}, "warning", "--bind-to none"),
        ({"blas_threads": None}, "warning", "OMP_NUM_THREADS=1"),
        ({"thread_variables": {"MKL_NUM_THREADS": "8"}}, "warning", "Use --workers"),
        ({"memory": 5e8}, "warning", "allow more memory"),
        ({"memory": 9e9}, "warning", "--memory-limit"),
    ],
)
def test_each_problem_has_its_remedy(healthy, change, severity, remedy):
    assert not diagnose([healthy])
    [problem] = diagnose([dataclasses.replace(healthy, **change)])
    assert (problem.severity, remedy in problem.text) == (severity, True)


def test_the_report_on_1000_ranks_is_short(healthy):
    processes = [
        dataclasses.replace(
            healthy, rank=rank, host=f"n{rank}", memory=4e9 + rank, threads=2 + (500 <= rank < 510)
        )
        for rank in range(1000)
    ]
    text = describe("mpi", processes, [], diagnose(processes))
    assert len(text.splitlines()) < 15
    assert " ".join(text.split()).count("[ranks 500-509 on n500, n501, n502, n503, ...]") == 2


def test_one_rank_fills_a_shared_cache_and_only_while_it_is_cold(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def compile_one():
        (tmp_path / "kernel.nbc").touch(exist_ok=False)
        return 1

    def compilations():
        return len(run_ranks(partial(fill_caches, compile_one), Alone(), 8))

    assert (compilations(), compilations(), Cache.find().is_warm()) == (1, 0, True)
    (tmp_path / "kernel.nbc").unlink()
    assert (Cache.find().is_warm(), compilations()) == (False, 1)


@slow
@pytest.mark.timeout(900)
def test_after_it_usual_fits_compile_nothing(cli, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    found = json.loads(cli("doctor", "--json", processes=2, **cache).stdout)
    assert [each["kernels"] > 50 for each in found["compiled"]] == [True]
    assert all(process["cache_is_warm"] for process in found["processes"])
    compiled = set(tmp_path.rglob("*.nbc"))

    X, y = make(n=9000, p=60)
    y = (y > 0).astype(float)
    dump_svmlight_file(X * (X > 0), y, str(svm := tmp_path / "X.svm"))
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(csv := tmp_path / "X.csv", index=False)
    np.save(npy := tmp_path / "X.npy", X.astype("float32"))
    np.save(target := tmp_path / "y.npy", y)
    store = tmp_path / "store"
    assert cli("convert", svm, store, **cache).returncode == 0
    for data in [svm], [csv, "--target", "y"], [npy, "--target", target], [store]:
        for processes, *settings in [
            (None, "--alpha-ratio", 0.05, "--loss", "logistic", "--memory", "7MB", "--workers", 1),
            (2, "--path", 10, "--cv", 3),
        ]:
            assert cli("fit", *data, *settings, processes=processes, **cache).returncode == 0
    assert set(tmp_path.rglob("*.nbc")) == compiled
