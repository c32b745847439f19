"""The communicator, and the three ways to start ranks: threads, MPI and Dask."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from distsparse.errors import InputError

if TYPE_CHECKING:
    from distsparse.backends.base import Backend


def open_backend(name: str) -> "AbstractContextManager[Backend]":
    """The named backend, importing only the libraries that it needs."""
    if name == "threads":
        from distsparse.backends.threads import Threads

        return nullcontext(Threads())
    if name == "dask":
        from distsparse.backends.dask import open_dask

        return open_dask()
    if name == "mpi":
        try:
            from distsparse.backends.mpi import open_mpi
        except (ImportError, RuntimeError) as error:
            raise InputError(
                "MPI needs mpi4py and an MPI library: install distsparse with the extra [mpi] to "
                f"use the site's MPI, or [mpich] to bring one along ({error})"
            ) from error
        return open_mpi()
    raise InputError(f"backend must be 'auto', 'threads', 'mpi' or 'dask', not {name!r}")
