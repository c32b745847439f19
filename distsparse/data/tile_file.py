"""Tiles on disk, for stores and scratch files: laid out by column, each column with a checksum.

A tile is its values; then, if sparse, their rows; then its index: the checksums and, if sparse,
each column's count. All is little-endian. Genotype columns are padded to four bytes.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Array, Floats, Indices, Matrix
from distsparse.data.disk import DiskFile, checksums
from distsparse.errors import InputError
from distsparse.matrix.genotypes import Genotypes, line_bytes
from distsparse.matrix.lazy import Kind, Reader


class TileRecord(NamedTuple):
    top: int
    left: int
    height: int
    width: int
    kind: Kind
    itemsize: int
    stored: int
    offset: int
    index_checksum: int


def _narrowest(values: Array) -> Array:
    """float32 where that loses nothing, as with counts and indicators."""
    for sample in (values.ravel("K")[:256], values):
        with np.errstate(over="ignore"):
            narrow = sample.astype(np.float32, copy=False)
        if not (narrow == sample).all():
            return values
    return narrow


def write_tile(file: DiskFile, corner: tuple[int, int], values: Matrix) -> TileRecord:
    """Append a dense, CSC or genotype matrix."""
    (height, width), kind = values.shape, "dense"
    stored, index = height * width, []
    if sp.issparse(values):
        values.sum_duplicates()
        counts, kind, stored = np.diff(values.indptr).astype(np.int64), "sparse", int(values.nnz)
        streams = [_narrowest(values.data), values.indices.astype(np.int32, copy=False)]
        index = [counts.astype(np.uint32)]
    else:
        if isinstance(values, Genotypes):
            kind, padding = "genotypes", -values.lines.shape[1] % 4
            streams = [np.pad(values.lines, ((0, 0), (0, padding)))]
        else:
            streams = [np.ascontiguousarray(_narrowest(values).T)]
        counts = np.full(width, streams[0].shape[1])
    index.insert(0, sum(checksums(each, counts * each.itemsize) for each in streams))
    offset = file.append(*streams, *index)
    check = zlib.crc32(b"".join(each.tobytes() for each in index))
    return TileRecord(*corner, height, width, kind, streams[0].itemsize, stored, offset, check)  # type: ignore[arg-type]


class StoredTile(Reader):
    def __init__(self, file: DiskFile, record: TileRecord, fills: Floats | None = None) -> None:
        """`fills` stand for the missing calls of genotype columns."""
        self._file, self._record, self._fills = file, record, fills
        self.kind, self.stored = record.kind, record.stored
        self.shape = (record.height, record.width)
        self.dtype = np.dtype(np.float64 if record.itemsize == 8 else np.float32)
        self._line = record.height * record.itemsize
        if self.kind == "genotypes":
            self._line = (line_bytes(record.height) + 3) // 4 * 4
        self._index: tuple[Array, Any] | None = None

    def _sums_and_starts(self) -> tuple[Array, Any]:
        if self._index is None:
            record, sparse = self._record, self.kind == "sparse"
            skipped = record.stored * (record.itemsize + 4) if sparse else record.width * self._line
            data = self._file.read(record.offset + skipped, record.width * (8 + 4 * sparse))
            self._require(zlib.crc32(data.data) == record.index_checksum)
            sums, counts = np.split(data, [8 * record.width])
            starts = np.append(0, np.cumsum(counts.view(np.uint32), dtype=np.int64))
            self._require(not sparse or starts[-1] == record.stored)
            self._index = sums.view(np.uint64).copy(), starts
        return self._index

    def _require(self, sound: Any) -> None:
        if not sound:
            raise InputError(
                f"{self._file.name} is damaged: the tile at byte {self._record.offset:,} does not "
                "match its checksum"
            )

    def tally(self, columns: range, counts: Floats, share: float) -> None:
        if self.kind != "sparse":
            return super().tally(columns, counts, share)
        counts += share * np.diff(self._sums_and_starts()[1][columns.start : columns.stop + 1])

    def read(self, rows: range, columns: Indices) -> tuple[Matrix, int]:
        record, (sums, starts) = self._record, self._sums_and_starts()
        values: Matrix
        if self.kind == "sparse":
            firsts, counts = starts[columns], starts[columns + 1] - starts[columns]
            size, rows_at = record.itemsize, record.offset + record.stored * record.itemsize
            data = self._file.gather(record.offset + size * firsts, size * counts)
            places = self._file.gather(rows_at + 4 * firsts, 4 * counts)
            found = checksums(data, size * counts) + checksums(places, 4 * counts)
            self._require(places.view(np.uint32).max(initial=0) < record.height)
            pointers = np.append(0, np.cumsum(counts)).astype(np.int32)
            entries = data.view(self.dtype), places.view(np.int32), pointers
            values = sp.csc_array(entries, (record.height, columns.size))
            size = data.size + places.size
        else:
            sizes = np.full(columns.size, self._line)
            data = self._file.gather(record.offset + self._line * columns, sizes)
            found, size, lines = checksums(data, sizes), data.size, data.reshape(columns.size, -1)
            if self._fills is None:
                values = lines.view(self.dtype).T
            else:
                values = Genotypes(lines, record.height, self._fills[columns])
        self._require((found == sums[columns]).all())
        return (values if len(rows) == record.height else values[rows.start : rows.stop]), size
