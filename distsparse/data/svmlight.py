"""svmlight files as a data set: each rank parses its own share of the bytes."""

import codecs
import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.backends.communicator import Communicator
from distsparse.data.parts import Parts
from distsparse.data.svmlight_parser import MalformedError, Rows, parse
from distsparse.errors import InputError

CHUNK_BYTES = 1 << 24
_BYTES_PER_ENTRY = 4  # on the low side, as parsing is work that more ranks share well

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Dataset:
    """A description of svmlight files. Nothing is read until a rank asks for its share."""

    files: tuple[Path, ...]
    index_base: int | None = None

    def entries(self, processes: int) -> int:
        return sum(self._sizes()) // (_BYTES_PER_ENTRY * processes)

    def read(self, comm: Communicator) -> Parts:
        chunks = dict(self._share(comm))
        indices = [rows.indices for rows in chunks.values() if rows.indices.size]
        extremes = [[-1, -1], *([-int(each.min()), int(each.max())] for each in indices)]
        negated_lowest, highest = comm.allreduce(np.max(extremes, axis=0), np.maximum).tolist()
        base = -negated_lowest if self.index_base is None else self.index_base
        width = max(0, highest + 1 - base)
        tiles = {(key, 0): self._matrix(key, rows, base, width) for key, rows in chunks.items()}
        return Parts(tiles, {"y": {key: rows.labels for key, rows in chunks.items()}}, base)

    def batches(self, comm: Communicator, base: int, width: int) -> Iterator[Any]:
        """This rank's rows in order, as CSR matrices. Columns beyond `width` are dropped."""
        for key, rows in self._share(comm):
            needed = int(rows.indices.max(initial=0)) + 1 - base
            matrix = self._matrix(key, rows, base, max(width, needed))
            yield matrix[:, :width] if needed > width else matrix

    def _matrix(self, key: tuple[int, int], rows: Rows, base: int, width: int) -> Any:
        if base and not rows.indices.all():
            raise InputError(
                f"{self.files[key[0]]} uses index 0, but indices were expected to start at 1. If "
                "all files count from 0, fit with index_base=0 (--index-base 0)"
            )
        np.subtract(rows.indices, base, out=rows.indices)
        starts = rows.starts.astype(np.int32) if rows.starts[-1] < 2**31 else rows.starts
        return sp.csr_array((rows.values, rows.indices, starts), (rows.labels.size, width))

    def _sizes(self) -> list[int]:
        for file in self.files:
            if not file.is_file():
                cause = "is not a regular file" if file.exists() else "does not exist"
                raise InputError(f"{file} {cause}")
        return [file.stat().st_size for file in self.files]

    def _share(self, comm: Communicator) -> Iterator[tuple[tuple[int, int], Rows]]:
        """The lines that start within this rank's share of the files, by file and position."""
        sizes = self._sizes()
        if sizes != comm.broadcast(sizes):
            raise InputError(f"{self.files[0]} and the files with it differ in size between ranks")
        first, last = (sum(sizes) * k // comm.size for k in (comm.rank, comm.rank + 1))
        for number, (file, size) in enumerate(zip(self.files, sizes, strict=True)):
            for position, text in _chunks(file, max(first, 0), min(last, size)):
                comm.check()
                try:
                    yield (number, position), parse(text)
                except MalformedError as error:
                    line = _line_number(file, position + error.position)
                    raise InputError(f"{file}, line {line}: {error}") from None
            first, last = first - size, last - size


def _chunks(file: Path, start: int, stop: int) -> Iterator[tuple[int, bytes]]:
    if start >= stop:
        return
    with file.open("rb") as stream:
        if start:
            stream.seek(start - 1)
            stream.readline()
        elif stream.read(3) != codecs.BOM_UTF8:
            stream.seek(0)
        while (position := stream.tell()) < stop:
            text = stream.read(min(CHUNK_BYTES, stop - position))
            if not text:
                raise InputError(f"{file} became shorter while it was being read")
            yield position, text if text.endswith(b"\n") else text + stream.readline()


def _line_number(file: Path, position: int) -> int:
    with file.open("rb") as stream:
        sizes = (min(CHUNK_BYTES, position - at) for at in range(0, position, CHUNK_BYTES))
        return 1 + sum(stream.read(size).count(b"\n") for size in sizes)


def _expand(location: Location) -> list[Path]:
    path = Path(location).expanduser().absolute()
    if path.is_dir():
        found = [file for file in path.iterdir() if file.is_file() and file.name[0] not in "._"]
    elif not path.exists() and glob.has_magic(str(location)):
        found = list(Path(path.anchor).glob(str(path.relative_to(path.anchor))))
    else:
        return [path]
    if not found:
        raise InputError(f"no files match {location}")
    return sorted(found)


def open_dataset(files: Location | Sequence[Location], *, index_base: int | None = None) -> Dataset:
    """Describe svmlight data: a file, a folder, a glob or a list of these.

    Indices count from 0 if any file uses index 0 and from 1 otherwise, unless `index_base` says.
    """
    if index_base not in (None, 0, 1):
        raise InputError(f"index_base must be 0 or 1, not {index_base!r}")
    locations = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not locations:
        raise InputError("no files were given")
    return Dataset(tuple(file for location in locations for file in _expand(location)), index_base)
