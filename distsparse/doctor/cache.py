"""Where numba keeps the kernels, whether they are there, and who compiles them if not."""

import functools
import hashlib
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numba

from distsparse.backends.communicator import Communicator
from distsparse.backends.machine import rounding_signature

_PACKAGE = Path(__file__).parents[1]


@functools.cache
def source_digest() -> str:
    sources = b"".join(file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]


class Cache(NamedTuple):
    root: Path
    receipt: Path  # lists the files that the warm-up left for this code and kind of processor

    @classmethod
    def find(cls) -> "Cache | None":
        """The first of numba's places that can be written to. It reads from no other."""
        try:
            own = Path(numba.njit(cache=True)(_probe).stats.cache_path)
        except (RuntimeError, AttributeError):  # no such place, or NUMBA_DISABLE_JIT
            return None
        kind = repr((source_digest(), sys.implementation.cache_tag, rounding_signature()))
        name = f"warm-{hashlib.sha256(kind.encode()).hexdigest()[:16]}"
        return cls(_PACKAGE if own.name == "__pycache__" else own.parent, own / name)

    def is_warm(self) -> bool:
        if not self.receipt.exists():
            return False
        return all((self.root / name).exists() for name in self.receipt.read_text().splitlines())

    def note_warm(self) -> None:
        files = self.root.rglob("*.nb[ci]")
        self.receipt.write_text("".join(f"{file.relative_to(self.root)}\n" for file in files))

    def claim(self, comm: Communicator) -> bool:
        """True on one of the processes that see this folder and have this kind of processor.

        Paths cannot tell a shared folder from one on each host; a file that only one can make does.
        """
        token = self.receipt.with_suffix(f".{comm.broadcast(uuid.uuid4().hex)}")
        try:
            token.touch(exist_ok=False)
        except FileExistsError:
            won = False
        else:
            won = True
        comm.allgather(None)
        if won:
            token.unlink()
        return won


def _probe() -> None:
    """numba chooses a folder by a function's file."""


class Compilation(NamedTuple):
    rank: int
    kernels: int
    seconds: float


def fill_caches(
    compile_kernels: Callable[[], int], comm: Communicator, *_: Any
) -> list[Compilation]:
    """One rank's program, for one rank in each process. All must have a cache."""
    cache, own, started = Cache.find(), None, time.perf_counter()
    assert cache
    if cache.claim(comm) and not cache.is_warm():
        own = Compilation(comm.rank, compile_kernels(), round(time.perf_counter() - started, 1))
        cache.note_warm()
    return [each for each in comm.allgather(own) if each]
