"""What can be known and done about `mpirun` or `srun` without loading MPI."""

import os
import sys
import time
from types import TracebackType

# SLURM_NTASKS is left out: a plain batch script has it too.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")


def _first_set(names: tuple[str, ...], default: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)


def launched_processes() -> int:
    """How many processes a launcher started together with this one."""
    return _first_set(_SIZE_VARIABLES, 1)


def launched_rank() -> int:
    return _first_set(_RANK_VARIABLES, 0) if launched_processes() > 1 else 0


def abort_job_on_uncaught_error() -> None:
    """A process that dies alone would wait in MPI_Finalize while the others wait for it."""
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        previous(kind, error, trace)
        mpi = sys.modules.get("mpi4py.MPI")
        if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
            sys.stdout.flush()
            sys.stderr.flush()
            time.sleep(0.3)  # the launcher drops output that it has not yet forwarded
            mpi.COMM_WORLD.Abort(1)

    sys.excepthook = hook
