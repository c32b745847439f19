"""This process's cores, memory and numerical libraries."""

import ctypes
import functools
import os
import platform
import resource
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numba
import numpy as np
import scipy.linalg
from numba.core.registry import cpu_target
from threadpoolctl import ThreadpoolController

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

_lock = threading.Lock()
_limit = ExitStack()
_running_fits = 0


def allowed_cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


@functools.cache
def usable_cores() -> int:
    """Cores that this process may keep busy, after affinity and container quotas."""
    from joblib import cpu_count

    return cpu_count()


@functools.cache
def memory_limit() -> int:
    """The bytes that this job may use here: the least of RAM, cgroups and Slurm's grant."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *cgroup_limits(Path("/"))]
    per_core = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    granted = per_core * int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    granted = granted or int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    return min([*limits, granted << 20] if granted else limits)


def cgroup_limits(root: Path) -> Iterator[int]:
    """Of this process's group and those above it: Slurm limits the job, not each task."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # absent, or "max"
                yield int((root / "sys/fs/cgroup" / mount / folder / name).read_text())


def peak_memory() -> int:
    """The most bytes that this process has had resident."""
    if sys.platform == "linux":  # where getrusage starts from the size of the parent process
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Dask has glibc return freed memory at once, so every temporary faults its pages in anew."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdigit() or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, mapped = ctypes.CDLL(None), os.environ.get("MALLOC_MMAP_THRESHOLD_", 1 << 17)
    # As far as glibc raises them by itself when it is left alone.
    libc.mallopt(_M_MMAP_THRESHOLD, 1 << 25)
    libc.mallopt(_M_TRIM_THRESHOLD, 1 << 26)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_THRESHOLD, int(mapped))
        libc.mallopt(_M_TRIM_THRESHOLD, int(trim))
        libc.malloc_trim(0)


@contextmanager
def tuned_process() -> Iterator[None]:
    """BLAS gets one thread, as ranks are the only parallelism. The last fit to end restores all."""
    global _running_fits
    with _lock:
        if not _running_fits:
            _limit.enter_context(_blas().limit(limits=1))
            _limit.enter_context(_reusing_memory())
        _running_fits += 1
    try:
        yield
    finally:
        with _lock:
            _running_fits -= 1
            if not _running_fits:
                _limit.close()


@functools.cache
def rounding_signature() -> str:
    """Equal in two processes only if the same arithmetic gives the same bits in both."""
    blas = sorted(f"{entry['version']} {entry.get('architecture')}" for entry in _blas().info())
    processor = cpu_target.target_context.codegen().magic_tuple()
    return repr((processor, blas, numba.__version__, np.__version__, scipy.__version__))
