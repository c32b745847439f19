"""The communicator and the process around it, on threads."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from problems import make
from threadpoolctl import threadpool_info, threadpool_limits

import distsparse
from distsparse.backends.group import Alone
from distsparse.backends.threads import run_ranks


@pytest.mark.parametrize("size", range(1, 10))
def test_collectives_give_every_rank_the_same_bits(size):
    values = np.random.default_rng(size).standard_normal((size, 50))

    def work(comm):
        own = values[comm.rank].copy()
        found = comm.allreduce(own), comm.allreduce(own, np.maximum), comm.broadcast(own)
        return comm.allgather((comm.rank, *found))

    ranks, sums, largest, first = zip(*run_ranks(work, Alone(), size), strict=True)
    assert ranks == tuple(range(size))
    assert len({each.tobytes() for each in sums}) == 1
    np.testing.assert_allclose(sums[0], values.sum(axis=0))
    np.testing.assert_array_equal(largest, [values.max(axis=0)] * size)
    np.testing.assert_array_equal(first, [values[0]] * size)


@pytest.mark.parametrize("failing", [0, 2])
def test_one_failure_ends_all_ranks(failing):
    def work(comm):
        if comm.rank == failing:
            raise KeyError("lost")
        comm.allreduce(np.ones(1))

    with pytest.raises(KeyError, match="lost"):
        run_ranks(work, Alone(), 4)


def test_blas_has_one_thread_a_rank_and_gets_its_setting_back():
    def blas_threads(comm=None):
        return {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"}

    with threadpool_limits(2):
        before = blas_threads()
        assert run_ranks(blas_threads, Alone(), 2) == {1}
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: distsparse.Lasso(0.1).fit(*make()), range(6)))
        assert blas_threads() == before


def test_peak_memory_is_not_the_parents(python):
    ballast = np.ones(50_000_000)
    done = python("-c", "from distsparse.backends.machine import *; print(peak_memory())")
    assert 1e7 < int(done.stdout) < ballast.nbytes


COMPILE = """
import sys
import numpy as np
from distsparse.backends.launcher import launched_rank
from distsparse.matrix.assemble import block_of
X = np.arange(6.0).reshape(2, 3)
for dtype in np.roll(["f4", "f8"], launched_rank()):
    assert (block_of(np.asfortranarray(X, dtype)).matvec(np.ones(3)) == [3, 12]).all()
print(sys.modules["distsparse"].__file__)
"""


def test_ranks_share_an_empty_cache(python, tmp_path):
    for _ in ("compile", "load"):
        done = python("-c", COMPILE, processes=4, NUMBA_CACHE_DIR=str(tmp_path))
        assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.rglob("dense._combination*.nbc"))) == 2


def test_works_with_nowhere_to_cache(python, tmp_path):
    # Files stand where the cache folders would go, which stops even the superuser.
    copy, blocked = tmp_path / "distsparse", tmp_path / "file"
    shutil.copytree(
        Path(distsparse.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    for path in (blocked, *(file.with_name("__pycache__") for file in copy.rglob("__init__.py"))):
        path.touch()
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    done = python("-P", "-c", COMPILE, PYTHONPATH=str(tmp_path), **folders)
    assert done.stdout.strip() == str(copy / "__init__.py"), done.stderr
