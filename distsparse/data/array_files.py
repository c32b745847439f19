"""Arrays on disk as a data set: NumPy's .npy, SciPy's .npz, Zarr and HDF5. Files stack by rows."""

import importlib
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.backends.communicator import Communicator
from distsparse.data.dataset import Dataset, size_of
from distsparse.data.disk import DiskFile, PlainColumns
from distsparse.data.intake import Intake
from distsparse.data.parts import Parts, as_vector, split_targets
from distsparse.data.schema import Schema
from distsparse.errors import InputError
from distsparse.matrix.assemble import Tile
from distsparse.matrix.lazy import LazyTile
from distsparse.matrix.streamed import windows

# NumPy reads headers with Python's parser, which in 3.11 can fail if two threads are in it.
_parsing = threading.Lock()


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    if not file.exists():
        raise InputError(f"{file} does not exist")
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{file} cannot be read as an array: {error}") from error


def _own(count: int, comm: Communicator) -> slice:
    return slice(count * comm.rank // comm.size, count * (comm.rank + 1) // comm.size)


@dataclass(frozen=True)
class Npy(Dataset):
    """`target` and its companions name .npy files."""

    _: KW_ONLY
    target: str | None = None
    weight: str | None = None
    offset: str | None = None
    fold: str | None = None

    format = "npy"

    @property
    def _named(self) -> dict[str, Any]:
        given = self.target, self.weight, self.offset, self.fold
        roles = zip(("y", "sample_weight", "offset", "groups"), given, strict=True)
        return {role: name for role, name in roles if name}

    @property
    def inputs(self) -> list[Path]:
        return [*self.files, *map(Path, self._named.values())]

    def read(self, comm: Communicator, intake: Intake) -> Parts:
        widths, shared = set(), self._in_place()
        for number, file in enumerate(self.files):
            with _blaming(file):
                widths.add(self._open(file).shape[1] if shared else self._add(number, comm, intake))
        widths |= {intake.schema.width} if intake.schema else set()
        if len(widths) > 1:
            others = "the model" if intake.schema else "the files with it"
            raise InputError(f"{self.files[0]} and {others} differ in width: {sorted(widths)}")
        read = {role: self._vector(name) for role, name in self._named.items() if comm.rank == 0}
        read |= split_targets(read["y"]) if "y" in read else {}
        vectors = {role: {0: as_vector(role, values)} for role, values in read.items()}
        return Parts(intake.tiles, vectors, Schema(width=widths.pop()), shared)

    def _vector(self, name: str) -> Any:
        with _blaming(Path(name)), _parsing:
            return np.load(name, allow_pickle=False)

    def _open(self, file: Path) -> Any:
        with _parsing:
            return _checked(file, np.load(file, mmap_mode="r", allow_pickle=False))

    def _in_place(self) -> list[Tile] | None:
        """Floats that lie by column need no scratch copy."""
        tiles, top = [], 0
        for file in self.files if self.format == "npy" else ():
            with _blaming(file):
                array = self._open(file)
            if not (array.flags.f_contiguous and array.dtype in (np.float32, np.float64)):
                return None
            reader = PlainColumns(DiskFile(file), array.offset, array.shape, array.dtype)
            tiles.append(Tile((top, 0), LazyTile.of(reader)))
            top += len(array)
        return tiles or None

    def _add(self, number: int, comm: Communicator, intake: Intake) -> int:
        """Read this rank's share of a file, and return its width."""
        array = self._open(self.files[number])
        (n_rows, n_columns), entries = array.shape, intake.budget.chunk // 8
        # Files that stack must be cut alike by column.
        height, width = getattr(self._open(self.files[0]), "chunks", None) or (1, max(1, n_columns))
        width *= max(1, min(-(-n_columns // width), entries // (height * width)))
        height *= max(1, entries // (height * width))
        corners = list(product(range(0, n_rows, height), range(0, n_columns, width)))
        for top, left in corners[_own(len(corners), comm)]:
            comm.check()
            if isinstance(array, np.memmap):  # a fresh map, as the pages of one count as memory
                array = self._open(self.files[number])
            piece = np.array(array[top : top + height, left : left + width], order="F")
            intake.add((number, top), piece, left)
        return n_columns


def _checked(file: Path, array: Any) -> Any:
    if len(getattr(array, "shape", ())) != 2 or np.dtype(array.dtype).kind not in "biuf":
        raise InputError(f"{file} does not hold a matrix of real numbers")
    return array


@dataclass(frozen=True)
class Npz(Npy):
    format = "npz"

    def _add(self, number: int, comm: Communicator, intake: Intake) -> int:
        with np.load(file := self.files[number], allow_pickle=False) as archive:
            if "format" not in archive:
                raise InputError(f"{file} was not written by scipy.sparse.save_npz")
            with _parsing:
                layout, shape = archive["format"].astype(str).item(), archive["shape"].tolist()
            if layout not in ("csr", "csc"):
                whole = sum(member.file_size for member in archive.zip.infolist())
                intake.budget.require(4 * whole, f"{file}, which as CSR or CSC would be streamed")
                if comm.rank == 0:
                    with _parsing:
                        matrix = sp.load_npz(file)
                    intake.add((number, 0), _checked(file, matrix).tocsr())
                return shape[1]
            with _parsing:
                starts = archive["indptr"].astype(np.int64)
            spans = windows(np.diff(starts) + 1.0, intake.budget.chunk // 12)
            # Files that stack must be cut alike by column, whatever their entries.
            if layout == "csc" and len(self.files) > 1:
                raise InputError(f"{file} is CSC, but files that stack by rows must be CSR")
            data, indices = (
                _Member(archive.zip.open(f"{name}.npy")) for name in ("data", "indices")
            )
            for span in spans[_own(len(spans), comm)]:
                comm.check()
                own, count = starts[span.start : span.stop + 1], span.stop - span.start
                entries = data.read(own[0], own[-1]), indices.read(own[0], own[-1]), own - own[0]
                if layout == "csr":
                    piece, top, left = sp.csr_array(entries, (count, shape[1])), span.start, 0
                else:
                    piece, top, left = sp.csc_array(entries, (shape[0], count)), 0, span.start
                _checked(file, piece).check_format()
                intake.add((number, top), piece, left)
        return shape[1]


class _Member:
    """A vector in a zip archive, read forwards in parts."""

    def __init__(self, stream: Any) -> None:
        np.lib.format.read_magic(stream)
        with _parsing:
            self._dtype = np.lib.format.read_array_header_1_0(stream)[2]
        self._stream, self._offset = stream, stream.tell()

    def read(self, start: int, stop: int) -> Any:
        self._stream.seek(self._offset + start * self._dtype.itemsize)
        data = self._stream.read((stop - start) * self._dtype.itemsize)
        return np.frombuffer(data, self._dtype).copy()


@dataclass(frozen=True)
class Hdf5(Npy):
    """`matrix`, `target` and its companions name arrays within the files."""

    _: KW_ONLY
    matrix: str = "X"

    format = "hdf5"

    @property
    def inputs(self) -> list[Path]:
        return list(self.files)

    def _root(self, file: Path) -> Any:
        size_of(file)
        return _library("h5py").File(file, "r")

    def _open(self, file: Path) -> Any:
        return _checked(file, self._root(file)[self.matrix])

    def _vector(self, name: str) -> Any:
        pieces = []
        for file in self.files:
            with _blaming(file):
                pieces.append(self._root(file)[name][:])
        return np.concatenate(pieces)


@dataclass(frozen=True)
class Zarr(Hdf5):
    format = "zarr"

    def _root(self, file: Path) -> Any:
        return _library("zarr").open_group(file, mode="r")

    def entries(self, processes: int) -> int:
        with _blaming(self.files[0]):
            return sum(self._open(file).size for file in self.files) // processes


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"these files need the package {name}: install it") from error
