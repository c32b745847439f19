"""The memory budget, and how it is divided."""

import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from distsparse.backends.communicator import Communicator
from distsparse.errors import InputError
from distsparse.matrix.sharded import Layout

_DEFAULT_SHARE = 0.5  # of what the process may use; the rest is the caller's, and Python's
_LEAST = 2_000_000  # for a rank's buffers
# Bytes for each of a rank's rows and columns: once, and again for each weighting of the rows.
_PER_ROW = {"samples": 240, "features": 560}
_PER_COLUMN, _PER_ROW_AND_TRACK, _PER_COLUMN_AND_TRACK = 120, 24, 64
# Of the rest, as in `Room`. Feature shards need a Gram matrix only to project.
_SHARES = {"samples": (0.5, 0.35, 0.15), "features": (0.6, 0.05, 0.35)}
_UNITS = "kmgt"


def parse_size(size: Any) -> int | None:
    """Bytes, from a number or from text such as "2GB" or "512 MiB"."""
    if size is None:
        return None
    if isinstance(size, Real) and 0 < float(size) < math.inf:
        return int(float(size))
    if found := re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", str(size).lower()):
        number, unit, binary = found.groups()
        power = _UNITS.index(unit) + 1 if unit else 0
        return int(float(number) * (1024 if binary else 1000) ** power)
    raise InputError(f"memory must be a size such as '2GB' or a number of bytes, not {size!r}")


def process_budget(memory: int | None, limit: float) -> float:
    return _DEFAULT_SHARE * limit if memory is None else memory


def show_size(size: float) -> str:
    """Rounded up, so that a size shown as needed is enough."""
    power = min(len(_UNITS), int(math.log10(max(size, 1)) // 3))
    unit = _UNITS[power - 1].upper() if power else ""
    return f"{math.ceil(10 * size / 1000**power) / 10:g}{unit}B"


def least_bytes(shape: tuple[int, int], layout: Layout, ranks: int, tracks: int) -> float:
    """What each rank needs, even if all of X stays on disk."""
    own = (shape[0] / ranks, shape[1]) if layout == "samples" else (shape[0], shape[1] / ranks)
    per_row = _PER_ROW[layout] + tracks * _PER_ROW_AND_TRACK
    per_column = _PER_COLUMN + tracks * _PER_COLUMN_AND_TRACK
    return _LEAST + own[0] * per_row + own[1] * per_column


class Room(NamedTuple):
    """What a rank may spend beyond its vectors, in bytes."""

    matrix: float  # on resident columns of X, and on the path
    gram: float
    duals: float  # on points that wait for a pass to check them
    chunk: int  # on one read

    def gram_columns(self, threads: int) -> int:
        """In float32. The first thread keeps, copies and factorises it; all hold bands of it."""
        entries = self.gram * threads / (12 + 3 * threads)
        return max(16, int(math.sqrt(entries)))


@dataclass(frozen=True)
class Budget:
    rank: float  # bytes
    threads: int

    @classmethod
    def of(cls, memory: int | None, comm: Communicator) -> "Budget":
        """The same on all ranks, as their plans must agree."""
        process = process_budget(memory, comm.memory_limit)
        own = np.array([process / comm.threads.size, -comm.threads.size])
        rank, negated_threads = comm.allreduce(own, np.minimum).tolist()
        budget = cls(rank, int(-negated_threads))
        budget.require(_LEAST, "its buffers")
        return budget

    @property
    def chunk(self) -> int:
        """How much input to parse at once."""
        return int(np.clip(self.rank / 32, 1 << 16, 1 << 23))

    @property
    def tile(self) -> int:
        return int(np.clip(self.rank / 10, 1 << 17, 1 << 25))

    def require(self, needed: float, purpose: str) -> None:
        if needed > self.rank:
            raise InputError(
                f"the memory budget of {show_size(self.rank * self.threads)} is too small: a "
                f"process with {self.threads} thread(s) needs {show_size(needed * self.threads)} "
                f"for {purpose}. Raise memory (--memory), or use fewer threads or more processes"
            )

    def room(self, shape: tuple[int, int], layout: Layout, ranks: int, tracks: int) -> Room:
        """Refuses a budget that cannot hold the vectors."""
        needed = least_bytes(shape, layout, ranks, tracks)
        self.require(needed, f"the vectors of {shape[0]:,} rows and {shape[1]:,} columns")
        spare = self.rank - needed + _LEAST
        chunk = int(np.clip(spare / 40, 1 << 15, 1 << 22))
        spare -= 8 * chunk
        matrix, gram, duals = (spare * share for share in _SHARES[layout])
        return Room(matrix, gram, duals, chunk)
