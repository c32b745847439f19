"""`distsparse doctor`."""

import dataclasses
import json
import sys
import time
from functools import partial
from typing import Annotated, Any

import typer

from distsparse.backends import open_backend
from distsparse.backends.launcher import launched_rank
from distsparse.cli import common

_REPORT_SECONDS = 3


def doctor(
    compile_kernels: Annotated[
        bool, typer.Option("--compile/--no-compile", help="Fill the numba cache if it is cold.")
    ] = True,
    workers: common.Workers = None,
    scheduler: common.Scheduler = None,
    backend_name: common.BackendName = "auto",
    as_json: common.Json = False,
) -> None:
    """Check every process and compile the kernels once. Start it as you would start the fit."""
    with common.command(backend_name, scheduler) as name:
        from distsparse.doctor import mpi_library
        from distsparse.doctor.diagnosis import Problem, diagnose
        from distsparse.doctor.examination import LargeWorkload, examine

        if name == "mpi":
            _start_mpi(as_json)
        with open_backend(name) as backend:
            look = partial(backend.run, partial(examine, name), LargeWorkload(), workers, None)
            processes, compiled = look(), []
            is_cold = not all(process.cache_is_warm for process in processes)
            if compile_kernels and is_cold and not _has_fault(diagnose(processes)):
                from distsparse.doctor import cache, warm_up

                if backend.coordinates:
                    print("compiling the kernels, which takes a minute or two", file=sys.stderr)
                fill = partial(cache.fill_caches, warm_up.compile_kernels)
                compiled, processes = backend.run(fill, LargeWorkload(), 1, None), look()
            problems = diagnose(processes)
            if name == "threads" and (text := mpi_library.mismatch(mpi_library.launcher_on_path())):
                problems.append(
                    Problem("warning", f"The mpirun on the PATH will not do: {text}", [0])
                )
            if backend.coordinates:
                _show(name, processes, compiled, problems, as_json)
    if _has_fault(problems):
        raise typer.Exit(common.FAILED)


def _start_mpi(as_json: bool) -> None:
    from distsparse.doctor import mpi_library
    from distsparse.doctor.diagnosis import Problem

    if mismatch := mpi_library.mismatch(mpi_library.launcher()):
        if launched_rank():
            time.sleep(_REPORT_SECONDS)  # at the first exit, a launcher kills rank 0 too
        else:
            _show("mpi", [], [], [Problem("fault", mismatch, [])], as_json)
        raise typer.Exit(common.FAILED)
    if (advice := mpi_library.start_may_hang()) and not launched_rank():
        print(advice, file=sys.stderr, flush=True)
    mpi_library.start()


def _has_fault(problems: list[Any]) -> bool:
    return any(problem.severity == "fault" for problem in problems)


def _show(
    backend: str, processes: list[Any], compiled: list[Any], problems: list[Any], as_json: bool
) -> None:
    from distsparse.doctor.report import describe

    findings = {
        "backend": backend,
        "problems": [problem._asdict() for problem in problems],
        "compiled": [each._asdict() for each in compiled],
        "processes": [dataclasses.asdict(process) for process in processes],
    }
    text = json.dumps(findings) if as_json else describe(backend, processes, compiled, problems)
    print(text, flush=True)
