"""A block that stays on disk. Each product reads the columns that it needs, chunk by chunk."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Array, Floats, Indices, Matrix
from distsparse.backends.communicator import Communicator
from distsparse.matrix.assemble import Tile, block_of
from distsparse.matrix.block import Block, Columns
from distsparse.matrix.genotypes import Genotypes
from distsparse.matrix.lazy import LazyTile
from distsparse.matrix.tiled import PiecewiseBlock, Placed, TiledBlock

_INDEX_BYTES = 16  # that reading a column costs, however empty it is
_CHUNKS_PER_PANEL = 2
_SLOW_SECONDS, _SLOW_RATE = 2e-3, 1e9  # on quicker reads, a second thread only gets in the way


def windows(costs: Array, limit: float) -> list[slice]:
    """Consecutive ranges that each cost about `limit` at most, or hold one item."""
    laps = (np.cumsum(costs) - costs) // limit
    edges = [0, *(np.flatnonzero(np.diff(laps)) + 1).tolist(), costs.size]
    return [slice(*pair) for pair in pairwise(edges)] if costs.size else []


class Meter:
    """What all views of one block have read. It also notices when another rank has failed."""

    def __init__(self, comm: Communicator) -> None:
        self.comm, self.bytes_read, self.is_slow = comm, 0, False


class StreamedBlock(PiecewiseBlock):
    is_streamed = True

    def __init__(
        self,
        tiles: list[Tile],
        shape: tuple[int, int],
        sparse: bool,
        chunk: int,
        meter: Meter,
        panel: float = 0.0,
    ) -> None:
        """It reads `chunk` bytes at a time, and holds `panel` bytes of rows for a Gram matrix."""
        self._panel = max(panel, _CHUNKS_PER_PANEL * chunk)
        self._tiles = sorted(tiles, key=lambda tile: tile.corner)
        self._edges = np.array(
            [(left, left + tile.shape[1]) for (_, left), tile in self._tiles], dtype=np.int64
        ).reshape(-1, 2)
        self.shape, self.is_sparse, self._chunk, self.meter = shape, sparse, chunk, meter
        self._rows, self._chosen = range(shape[0]), np.arange(shape[1])
        self._shift, self._bytes = np.zeros(shape[1]), np.zeros(shape[1])
        self._packed = np.zeros(shape[1], dtype=bool)
        readers = [tile.reader for _, tile in tiles]
        self._dtype = np.result_type(np.float32, *{reader.dtype for reader in readers})
        for (_, left), tile in tiles:
            held, kind = slice(left, left + tile.shape[1]), tile.reader.kind
            size = 0.25 if kind == "genotypes" else self._dtype.itemsize + 4 * sparse
            tile.tally(self._bytes[held], size)
            self._packed[held] = kind == "genotypes"

    @property
    def stored(self) -> int:
        if not self.is_sparse:
            return super().stored
        return int(self._bytes.sum() / (self._dtype.itemsize + 4))

    def column_bytes(self) -> Floats:
        return self._bytes

    def take(self, columns: Indices | slice) -> "StreamedBlock":
        part = copy(self)
        part._chosen, part._shift = self._chosen[columns], self._shift[columns]
        part._bytes, part._packed = self._bytes[columns], self._packed[columns]
        part.shape = (self.shape[0], part._chosen.size)
        return part

    def band(self, rows: slice) -> "StreamedBlock":
        part = copy(self)
        part._rows = self._rows[rows]
        part._bytes = self._bytes * (len(part._rows) / len(self._rows))
        part.shape = (len(part._rows), self.shape[1])
        return part

    def shifted(self, shift: Floats) -> "StreamedBlock":
        part = copy(self)
        part._shift = self._shift + shift
        return part

    def by_column(self) -> "StreamedBlock":
        return self

    def matmat(self, coefs: Floats) -> Floats:
        support = np.flatnonzero(coefs.any(axis=0))
        return PiecewiseBlock.matmat(self.take(support), coefs[:, support])

    def rows(self, band: slice) -> Matrix:
        return self.band(band).load().rows(slice(None))

    def pieces(self) -> Iterator[Placed]:
        for rows, columns, values in self._read():
            yield Placed(rows, columns, block_of(values).shifted(self._shift[columns]))

    def strips(self, labels: Indices | None = None) -> Iterator[tuple[Indices, Columns]]:
        own = np.arange(self.shape[1]) if labels is None else labels
        order, costs = np.argsort(own, kind="stable"), np.bincount(own, self._bytes + _INDEX_BYTES)
        ascending = own[order]
        for window in windows(costs, _CHUNKS_PER_PANEL * self._chunk):
            held = np.sort(order[slice(*np.searchsorted(ascending, [window.start, window.stop]))])
            part = self.take(held).load()
            for columns, strip in part.strips(None if labels is None else labels[held]):
                yield held[columns], strip

    def grams(
        self, weightings: list[Floats], columns: Indices, first: int, scale: Floats, dtype: Any
    ) -> Array:
        part, every = self.take(columns), np.arange(columns.size)
        grams = np.zeros((len(weightings), columns.size - first, columns.size), dtype)
        # A panel as large as the Gram matrices at most doubles the memory that they take.
        for rows in part.bands(max(self._panel, grams.nbytes)):
            own = [weights[rows] for weights in weightings]
            grams += part.band(rows).load().grams(own, every, first, scale, dtype)
        return grams

    def gram(
        self, weights: Floats, columns: Indices, first: int, scale: Floats, dtype: Any
    ) -> Array:
        return self.grams([weights], columns, first, scale, dtype)[0]

    def row_counts(self) -> Floats:
        counts = np.zeros(self.shape[0])
        for rows, _, block in self.pieces():
            counts[rows] += block.row_counts()
        return counts

    def load(self) -> Block:
        """The same block in memory."""
        if self.is_sparse:
            return block_of(self._sparse_in_windows()).shifted(self._shift)
        every = slice(0, self.shape[0])
        parts = [Placed(every, columns, block_of(values)) for columns, values in self.joined()]
        whole = TiledBlock(parts, self.shape, np.zeros(self.shape[1]))
        return (parts[0].block if len(parts) == 1 else whole).shifted(self._shift)

    def joined(self) -> list[tuple[Indices, Matrix]]:
        """The unshifted entries as one matrix for each kind of column, with where those lie."""
        if self.is_sparse:
            return [(np.arange(self.shape[1]), self._sparse())]
        plain, packed = np.flatnonzero(~self._packed), np.flatnonzero(self._packed)
        values = np.empty((self.shape[0], plain.size), self._dtype, order="F")
        for rows, columns, piece in self.take(plain)._read():
            values.T[columns, rows] = piece.T
        calls = Genotypes.empty(self.shape[0], packed.size)
        for rows, columns, piece in self.take(packed)._read():
            calls.paste(rows.start, columns, piece, range(piece.n_rows))
        if not packed.size:
            return [(plain, values)]
        return [(plain, values), (packed, calls)] if plain.size else [(packed, calls)]

    def _sparse(self) -> Any:
        pieces = list(self._read())
        if len(pieces) == 1 and pieces[0].block.shape == self.shape:
            _, columns, whole = pieces[0]
            if (columns[1:] > columns[:-1]).all():
                return sp.csc_array(whole)
        entries = [(np.empty(0, self._dtype), np.empty(0, np.int32), np.empty(0, np.int32))]
        while pieces:
            rows, columns, piece = pieces.pop(0)
            piece = sp.coo_array(piece)
            entries.append((piece.data, piece.row + rows.start, columns.astype("i4")[piece.col]))
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        del entries
        return sp.csc_array((values, tuple(places)), self.shape)

    def _sparse_in_windows(self) -> Any:
        """Joining copies several times over, so do it a little at a time."""
        values, rows = np.empty(self.stored, self._dtype), np.empty(self.stored, np.int32)
        starts, filled = np.zeros(self.shape[1] + 1, np.int64), 0
        for window in windows(self._bytes + _INDEX_BYTES, self._chunk):
            part = self.take(window)._sparse()
            if (end := filled + part.nnz) > values.size:
                for array in (values, rows):
                    array.resize(end * 9 // 8, refcheck=False)
            values[filled:end], rows[filled:end] = part.data, part.indices
            starts[1:][window], filled = part.indptr[1:].astype(np.int64) + filled, end
        index_type = np.int32 if filled < 2**31 else np.int64
        return sp.csc_array((values[:filled], rows[:filled], starts.astype(index_type)), self.shape)

    def bands(self, limit: float) -> list[slice]:
        """Row ranges of at most `limit` bytes. They follow the tiles, which are read whole."""
        tops = {top - self._rows.start for (top, _), _ in self._tiles}
        edges = sorted({0, self.shape[0]} | {top for top in tops if 0 < top < self.shape[0]})
        height = max(1, int(limit * self.shape[0] / max(1.0, self._bytes.sum())))
        return [
            slice(start, min(start + height, bottom))
            for top, bottom in pairwise(edges)
            for start in range(top, bottom, height)
        ]

    def _requests(self) -> Iterator[tuple[slice, Indices, LazyTile, Indices]]:
        order = np.argsort(self._chosen, kind="stable")
        ascending, own = self._chosen[order], self._rows
        firsts, lasts = np.searchsorted(ascending, self._edges.T)
        for at in np.flatnonzero(firsts < lasts):
            (top, left), tile = self._tiles[at]
            start, stop = max(top, own.start), min(top + tile.shape[0], own.stop)
            if start >= stop:
                continue
            places, rows = order[firsts[at] : lasts[at]], slice(start - own.start, stop - own.start)
            sources = ascending[firsts[at] : lasts[at]] + (tile.columns.start - left)
            costs = self._bytes[places] * (tile.reader.shape[0] / len(own)) + _INDEX_BYTES
            for window in windows(costs, self._chunk):
                yield rows, places[window], tile[start - top : stop - top], sources[window]

    def _read(self) -> Iterator[Placed]:
        """Raw pieces. If the system's own read-ahead falls behind, a thread reads the next one."""

        def fetch(rows: slice, places: Indices, tile: LazyTile, sources: Indices) -> Placed:
            start = time.perf_counter()
            values, size = tile.reader.read(tile.rows, sources)
            self.meter.bytes_read += size
            self.meter.is_slow = time.perf_counter() - start > _SLOW_SECONDS + size / _SLOW_RATE
            return Placed(rows, places, values)

        current: list[Placed] = []
        with ThreadPoolExecutor(1) as helper:
            for request in self._requests():
                self.meter.comm.check()
                ahead = helper.submit(fetch, *request) if self.meter.is_slow and current else None
                while current:
                    yield current.pop()
                current.append(ahead.result() if ahead else fetch(*request))
        yield from current
