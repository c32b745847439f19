"""What each process finds out about itself."""

import os
import platform
import socket
import sys
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_info

from distsparse.backends.communicator import Communicator
from distsparse.backends.machine import allowed_cores, memory_limit, usable_cores
from distsparse.doctor import mpi_library
from distsparse.doctor.cache import Cache, source_digest

# joblib, which counts the cores, obeys the last.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


@dataclass(frozen=True)
class Process:
    rank: int
    host: str
    code: str  # a digest of distsparse's source
    software: str
    processor: str
    mpi: str | None
    launcher: str | None
    cores: list[int]  # that it may run on
    usable_cores: int  # after quotas
    host_cores: int  # that the job has here
    threads: int  # in a large fit
    thread_variables: dict[str, str]
    blas_threads: int | None  # during a fit; None if they cannot be set
    memory: int  # its share, in bytes
    host_memory: int
    compiles: bool
    cache: str | None  # None if no place can be written to
    cache_wanted: str | None
    cache_is_warm: bool


class LargeWorkload:
    """Makes a backend start as many threads as it ever would."""

    def entries(self, processes: int) -> int:
        return sys.maxsize


def examine(backend: str, comm: Communicator, *_: Any) -> list[Process]:
    """One rank's program. The first thread of each process answers for it."""
    own = _this_process(backend, comm) if comm.leads_process else None
    return [process for process in comm.allgather(own) if process]


def _this_process(backend: str, comm: Communicator) -> Process:
    cache, wanted = Cache.find(), numba.config.CACHE_DIR
    pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return Process(
        rank=comm.processes.rank,
        host=socket.gethostname(),
        code=source_digest(),
        software=(
            f"Python {platform.python_version()}, NumPy {np.__version__}, numba {numba.__version__}"
        ),
        processor=numba.config.CPU_NAME or get_host_cpu_name(),
        mpi=None if backend == "dask" else mpi_library.library(),
        launcher=None if backend == "dask" else mpi_library.launcher(),
        cores=sorted(allowed_cores()),
        usable_cores=usable_cores(),
        host_cores=int(os.environ.get("SLURM_CPUS_ON_NODE") or os.cpu_count() or 1),
        threads=comm.threads.size,
        thread_variables={
            name: os.environ[name] for name in _THREAD_VARIABLES if name in os.environ
        },
        blas_threads=max(pools, default=None),
        memory=int(comm.memory_limit),
        host_memory=memory_limit(),
        compiles=not numba.config.DISABLE_JIT,
        cache=str(cache.root.resolve()) if cache else None,
        cache_wanted=os.path.realpath(wanted) if wanted else None,
        cache_is_warm=bool(cache and cache.is_warm()),
    )
