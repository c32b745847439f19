"""What the commands share: options, the cluster, output files and exit statuses."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from distsparse.backends.launcher import launched_processes, launched_rank
from distsparse.errors import InputError, RankError

FAILED, BAD_INPUT, NOT_CONVERGED = 1, 2, 3
CLUSTER = "Where it runs"

Data = Annotated[list[str], typer.Argument(help="svmlight files, folders or globs.")]
IndexBase = Annotated[
    int | None, typer.Option(help="The first feature index, 0 or 1, if the files do not show it.")
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1, help="Threads in each process.", show_default="by size", rich_help_panel=CLUSTER
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(help="The address of a Dask scheduler.", rich_help_panel=CLUSTER)
]
BackendName = Annotated[
    str,
    typer.Option(
        "--backend",
        help="auto, threads, mpi or dask. auto is MPI under mpirun or srun.",
        rich_help_panel=CLUSTER,
    ),
]


@contextmanager
def command(backend: str, scheduler: str | None) -> Iterator[str]:
    """Connect to the cluster and name its backend; turn errors into a message and a status."""
    if backend == "auto":
        backend = "mpi" if launched_processes() > 1 else "dask" if scheduler else "threads"
    try:
        with ExitStack() as stack:
            if scheduler:
                if backend != "dask":
                    raise InputError(f"--scheduler is for Dask, but this is a run on {backend}")
                from distributed import Client

                stack.enter_context(Client(scheduler))
            yield backend
    except (ValueError, OSError, RankError, MemoryError) as error:
        # MPI processes all have the same error by now.
        if backend != "mpi" or launched_rank() == 0:
            print(f"distsparse: {error}", file=sys.stderr)
        bad_input = isinstance(error, ValueError | FileNotFoundError | PermissionError)
        raise typer.Exit(BAD_INPUT if bad_input else FAILED) from error


def require_writable(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse a bad output path before the work, not after it."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder")
    if out.exists() and any(file.exists() and out.samefile(file) for file in inputs):
        raise InputError(f"--out {out} is one of the input files")
    folder = out.resolve().parent
    if (out.is_file() or not out.exists()) and not os.access(folder, os.W_OK):
        cause = "cannot be written to" if folder.exists() else "does not exist"
        raise InputError(f"--out {out}: the folder {folder} {cause}")
