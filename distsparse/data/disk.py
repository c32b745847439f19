"""Reading many ranges of a file without the GIL, and checksums quick enough for every read."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np
from numba import types

from distsparse.arrays import Array, Indices
from distsparse.errors import InputError
from distsparse.jit import kernel
from distsparse.matrix.lazy import Reader

_pread = types.ExternalFunction(
    "pread", types.intp(types.intc, types.uintp, types.uintp, types.int64)
)
_MOST_OPEN = 128
_NEAR = 1 << 15  # a gap shorter than this is quicker to read through than to skip


class DiskFile:
    """The first files that are read stay open, which keeps the system reading ahead in them."""

    _kept: ClassVar["weakref.WeakSet[DiskFile]"] = weakref.WeakSet()

    def __init__(self, name: Path | str, handle: IO[bytes] | None = None) -> None:
        self.name, self._handle, self.written = name, handle, 0
        self._lock = threading.Lock()

    @classmethod
    def scratch(cls) -> "DiskFile":
        """A file without a name, which goes however the process ends."""
        name = f"a scratch file in {tempfile.gettempdir()} (set TMPDIR to move it)"
        return cls(name, tempfile.TemporaryFile(buffering=0))

    def __del__(self) -> None:
        if self._handle:
            self._handle.close()

    @contextmanager
    def _opened(self, mode: str) -> Iterator[int]:
        try:
            with self._lock:
                if not self._handle and mode == "rb" and len(self._kept) < _MOST_OPEN:
                    self._handle = Path(self.name).open(mode, buffering=0)  # noqa: SIM115
                    self._kept.add(self)
                    _advise(self._handle.fileno(), 0, 0, "SEQUENTIAL")
            with (
                nullcontext(self._handle)
                if self._handle
                else Path(self.name).open(mode, 0) as handle
            ):
                yield handle.fileno()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.name)) from error

    def append(self, *arrays: Array) -> int:
        """Write contiguous arrays at the end, and return where the first one starts."""
        start = self.written
        with self._opened("ab") as descriptor:
            for array in arrays:
                rest = array.reshape(-1).view(np.uint8)
                while rest.size:
                    done = os.pwrite(descriptor, rest[: 1 << 30].data, self.written)
                    rest, self.written = rest[done:], self.written + done
        return start

    def sync(self) -> None:
        with self._opened("ab") as descriptor:
            os.fsync(descriptor)

    def read(self, start: int, size: int) -> Array:
        return self.gather(np.array([start]), np.array([size]))

    def gather(self, starts: Indices, sizes: Indices) -> Array:
        """The bytes of ascending ranges, end to end."""
        out = np.empty(int(sizes.sum()), np.uint8)
        with self._opened("rb") as descriptor:
            if starts[-1] - starts[0] > 2 * out.size:
                _announce(descriptor, starts, starts + sizes)
            missing = _gather(descriptor, starts, sizes, out.ctypes.data)
            if missing >= 0:
                os.pread(descriptor, 1, missing)  # raises the cause, if it is not the file's end
                raise InputError(f"{self.name} is cut short: it has no byte {missing:,}")
        return out


def _advise(descriptor: int, start: int, size: int, advice: str) -> None:
    if hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, start, size, getattr(os, f"POSIX_FADV_{advice}"))


def _announce(descriptor: int, starts: Indices, stops: Indices) -> None:
    """Let the disk work on scattered ranges all at once."""
    breaks = np.flatnonzero(starts[1:] - stops[:-1] > _NEAR)
    firsts, lasts = starts[np.append(0, breaks + 1)], stops[np.append(breaks, -1)]
    for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
        _advise(descriptor, first, max(1, last - first), "WILLNEED")


@kernel
def _gather(descriptor: int, starts: Indices, sizes: Indices, address: int) -> int:
    """Returns the position of the first byte that could not be read, or -1."""
    k = 0
    while k < starts.size:
        position = stop = starts[k]
        while k < starts.size and starts[k] == stop:
            stop, k = stop + sizes[k], k + 1
        while position < stop:
            wanted = np.uintp(min(stop - position, 1 << 30))
            done = _pread(np.intc(descriptor), np.uintp(address), wanted, position)
            if done <= 0:
                return position
            position, address = position + done, address + done
    return -1


def checksums(data: Array, sizes: Indices) -> Array:
    """For each of the consecutive ranges: the sum of its 32-bit words, times 1, 3, 5 and so on."""
    sums = np.empty(sizes.size, np.uint64)
    _checksums(np.frombuffer(data.reshape(-1).data.toreadonly(), np.uint32), sizes, sums)
    return sums


@kernel
def _checksums(words: Array, sizes: Indices, sums: Array) -> None:
    start = 0
    for k in range(sizes.size):
        own, total = words[start : start + sizes[k] // 4], np.uint64(0)
        for i in range(own.size):
            total += np.uint64(own[i]) * np.uint64(np.uint32(2 * i + 1))
        sums[k], start = total, start + own.size


class PlainColumns(Reader):
    """Dense columns that follow each other in a file."""

    kind = "dense"

    def __init__(self, file: DiskFile, offset: int, shape: tuple[int, int], dtype: Any) -> None:
        self._file, self._offset, self.dtype = file, offset, np.dtype(dtype)
        self.shape, self.stored = shape, shape[0] * shape[1]

    def read(self, rows: range, columns: Indices) -> tuple[Array, int]:
        size = self.dtype.itemsize
        starts = self._offset + (columns * self.shape[0] + rows.start) * size
        data = self._file.gather(starts, np.full(columns.size, len(rows) * size))
        return data.view(self.dtype).reshape(columns.size, len(rows)).T, data.size
