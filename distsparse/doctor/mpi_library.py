"""Whether mpi4py's library and the launcher belong together, found out before MPI starts.

Under the wrong launcher, starting MPI either ends the process or leaves each one alone.
"""

import os
import shutil
import subprocess

_OPEN_MPI, _HYDRA = "Open MPI's mpirun", "Hydra (MPICH's mpirun)"
_PMIX, _PMI2, _NO_PMI = "srun --mpi=pmix", "srun --mpi=pmi2", "srun --mpi=none"


def library() -> str | None:
    """Its name and version. This loads MPI but does not start it."""
    try:
        import mpi4py

        mpi4py.rc(initialize=False, finalize=True)
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def start() -> None:
    """Do what `library` put off."""
    if library():
        from mpi4py import MPI

        if not MPI.Is_initialized():
            MPI.Init_thread()


def launcher() -> str | None:
    """What started this process, if it is one that we know."""
    if "OMPI_COMM_WORLD_SIZE" in os.environ:
        return _OPEN_MPI
    if "MPI_LOCALNRANKS" in os.environ:
        return _HYDRA
    if "SLURM_STEP_NUM_TASKS" not in os.environ:
        return None
    if "PMIX_RANK" in os.environ:
        return _PMIX
    if "PMI_FD" in os.environ:
        return _PMI2
    return "srun" if any(name.startswith("PMI") for name in os.environ) else _NO_PMI


def launcher_on_path() -> str | None:
    if not (mpirun := shutil.which("mpirun")):
        return None
    version = subprocess.run([mpirun, "--version"], capture_output=True, text=True).stdout
    if "HYDRA" in version:
        return _HYDRA
    return _OPEN_MPI if "Open MPI" in version or "OpenRTE" in version else None


def mismatch(launcher: str | None) -> str | None:
    """Why this launcher cannot start the library, and what can."""
    if not (name := library()):
        return None
    from mpi4py import MPI

    # A site's build may speak more protocols, so only what is sure to fail is refused.
    build = MPI.Get_library_version()
    if name.startswith("Open MPI"):
        wrong = [_HYDRA] if name < "Open MPI 5" else [_HYDRA, _PMI2]
        right = f"{_OPEN_MPI} or {_PMIX}"
    else:
        wrong = [_OPEN_MPI, _PMIX] if "configure" in build and "pmix" not in build else []
        right = f"{_HYDRA} or {_PMI2}"
    if launcher not in [*wrong, _NO_PMI]:
        return None
    return f"mpi4py uses {name}, which {launcher} cannot start. Use {right}."


def start_may_hang() -> str | None:
    """To be said beforehand, as nothing can be said afterwards."""
    if launcher() != _PMI2 or os.environ.get("MPIR_CVAR_CH4_NETMOD") == "ofi" or not library():
        return None
    from mpi4py import MPI

    if "ch4:ucx" not in MPI.Get_library_version():
        return None
    return (
        "Slurm's PMI may refuse MPICH's long UCX addresses. If this hangs, set "
        "MPIR_CVAR_CH4_NETMOD=ofi, or use mpirun in place of srun."
    )
