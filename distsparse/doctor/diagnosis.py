"""From what the processes found to problems and their remedies."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from distsparse.data.budget import show_size
from distsparse.doctor.cache import source_digest
from distsparse.doctor.examination import Process

Severity = Literal["fault", "warning"]  # a fit will fail or always compile, or only be slower
Finding = tuple[Severity, str]

_LIBRARY_BYTES = 300_000_000  # Python and the libraries, before any data


class Problem(NamedTuple):
    severity: Severity
    text: str
    ranks: list[int]


def diagnose(processes: list[Process]) -> list[Problem]:
    """Each problem once, with all the ranks that have it. Faults come first."""
    hosts, ranks = defaultdict(list), defaultdict(list)
    for process in processes:
        hosts[process.host].append(process)
    for process in processes:
        for check in (_code, _cores, _thread_settings, _memory, _cache):
            for finding in check(process, hosts[process.host]):
                ranks[finding].append(process.rank)
    return sorted(Problem(*finding, own) for finding, own in ranks.items())


def _fault(text: str) -> Finding:
    return "fault", text


def _warning(text: str) -> Finding:
    return "warning", text


def _code(process: Process, _: list[Process]) -> Iterator[Finding]:
    if process.code != source_digest():
        yield _fault("Its distsparse differs from this one. Install the same on every host.")


def _cores(process: Process, on_host: list[Process]) -> Iterator[Finding]:
    cores = set(process.cores)
    threads = sum(other.threads for other in on_host if cores.issuperset(other.cores))
    if threads > process.usable_cores:
        yield _warning(
            f"{threads} threads share {process.usable_cores} core(s), and all ranks wait for the "
            "slowest. Start fewer processes on each host, lower --workers, or allow more cores."
        )
    idle = process.host_cores - len({core for other in on_host for core in other.cores})
    if len(cores) == 1 and idle > 0:
        yield _warning(
            f"Bound to one core while {idle} on the host stay idle. Start more processes, or give "
            "mpirun --bind-to none, or srun --cpus-per-task."
        )


def _thread_settings(process: Process, _: list[Process]) -> Iterator[Finding]:
    variables = process.thread_variables
    if process.blas_threads != 1 and variables.get("OMP_NUM_THREADS") != "1":
        yield _warning(
            "BLAS cannot be held to one thread for each rank. Set OMP_NUM_THREADS=1, and your "
            "BLAS's own variable if it has one."
        )
    for name, value in variables.items():
        if name == "LOKY_MAX_CPU_COUNT":
            if process.usable_cores < len(process.cores):
                yield _warning(f"{name}={value} leaves cores idle. Unset it.")
        elif value not in ("", "1", str(process.threads)):
            yield _warning(f"{name}={value} does not set the threads of a fit. Use --workers.")


def _memory(process: Process, on_host: list[Process]) -> Iterator[Finding]:
    # By default a fit takes half of the share, and counts on the rest for the libraries.
    if process.memory < 2 * _LIBRARY_BYTES:
        yield (_fault if process.memory < _LIBRARY_BYTES else _warning)(
            f"A process has {show_size(process.memory)} of memory, and its libraries alone take "
            f"about {show_size(_LIBRARY_BYTES)}. Start fewer on each host, or allow more memory."
        )
    if sum(other.memory for other in on_host) > max(other.host_memory for other in on_host):
        yield _warning(
            "Together the processes count on more memory than their host allows. Lower the "
            "workers' --memory-limit, or give the fit --memory."
        )


def _cache(process: Process, _: list[Process]) -> Iterator[Finding]:
    if not process.compiles:
        yield _fault("NUMBA_DISABLE_JIT is set, and the kernels only run compiled. Unset it.")
    elif not process.cache:
        yield _fault(
            "No numba cache can be written to, so every process compiles in every fit. Set "
            "NUMBA_CACHE_DIR to a writable folder."
        )
    elif process.cache_wanted not in (None, process.cache):
        yield _warning(
            f"NUMBA_CACHE_DIR ({process.cache_wanted}) cannot be written to, so numba uses another "
            "folder. Set it to a writable one."
        )
    if process.cache and not process.cache_is_warm:
        yield _warning(
            "The kernels are not compiled yet, so every process would compile them in its first "
            "fit. Run distsparse doctor without --no-compile, once it finds no fault."
        )
