"""Blocks of genotypes, computed on while packed: one table look-up gives four rows."""

from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats, Indices, Mask, aligned, read_only
from distsparse.jit import entry, inline, kernel, method
from distsparse.matrix.block import Weights
from distsparse.matrix.dense import DenseByColumn
from distsparse.matrix.genotypes import CODES, DOSAGES, MISSING, Genotypes, code_at
from distsparse.simd import load, load_entries, splat, store, total

_MISSING_AT = 1024  # the table holds four dosages for each byte, then four marks of missing calls


_TABLE = aligned(2 * _MISSING_AT)
_TABLE[:] = np.append(DOSAGES, CODES == MISSING)


@inline
def _four(table: Floats, byte: int, fill: Any, shift: Any, gappy: bool) -> Any:
    values = load(table, 4 * np.intp(byte)) - shift
    return values + fill * load(table, _MISSING_AT + 4 * np.intp(byte)) if gappy else values


class PackedColumns(NamedTuple):
    lines: Array
    chosen: Indices
    length: int
    fills: Floats
    gappy: Mask  # whether a column has missing calls
    shift: Floats
    table: Floats

    @method
    def value_at(self, j: int, i: int) -> float:
        at = 4 * code_at(self.lines[self.chosen[j]], i)
        return self.table[at] + self.fills[j] * self.table[_MISSING_AT + at] - self.shift[j]

    @method
    def handle(self, j: int) -> Any:
        return self.lines[self.chosen[j]], self.fills[j], self.shift[j], self.gappy[j]

    @method
    def four_from(self, handle: Any, i: int) -> Any:
        line, fill, shift, gappy = handle
        return _four(self.table, line[np.uintp(i) >> np.uintp(2)], splat(fill), splat(shift), gappy)

    @method
    def column_dot(self, j: int, vector: Floats) -> float:
        line, table, gappy = self.lines[self.chosen[j]], self.table, self.gappy[j]
        fill, shift = splat(self.fills[j]), splat(self.shift[j])
        a = b = c = d = splat(0.0)
        for step in range(self.length // 16):
            k, i = np.uintp(4 * step), 16 * step
            a = a + _four(table, line[k], fill, shift, gappy) * load(vector, i)
            b = b + _four(table, line[k + np.uintp(1)], fill, shift, gappy) * load(vector, i + 4)
            c = c + _four(table, line[k + np.uintp(2)], fill, shift, gappy) * load(vector, i + 8)
            d = d + _four(table, line[k + np.uintp(3)], fill, shift, gappy) * load(vector, i + 12)
        product = total((a + b) + (c + d))
        for i in range(self.length & ~15, self.length):
            product += self.value_at(j, i) * vector[i]
        return product

    @method
    def column_add(self, j: int, scale: float, weights: Weights, vector: Floats) -> None:
        line, table, gappy = self.lines[self.chosen[j]], self.table, self.gappy[j]
        fill, shift, factor = splat(self.fills[j]), splat(self.shift[j]), splat(scale)
        for k in range(self.length // 4):
            values = _four(table, line[k], fill, shift, gappy)
            weighted = factor * load_entries(weights, 4 * k)
            store(vector, 4 * k, load(vector, 4 * k) + weighted * values)
        for i in range(self.length & ~3, self.length):
            vector[i] += scale * entry(weights, i) * self.value_at(j, i)

    @method
    def column_moments(self, j: int, weights: Weights) -> tuple[float, float]:
        line, table, gappy = self.lines[self.chosen[j]], self.table, self.gappy[j]
        fill, shift = splat(self.fills[j]), splat(self.shift[j])
        a = b = aa = bb = splat(0.0)
        for step in range(self.length // 8):
            first = _four(table, line[2 * step], fill, shift, gappy)
            second = _four(table, line[2 * step + 1], fill, shift, gappy)
            u = first * load_entries(weights, 8 * step)
            v = second * load_entries(weights, 8 * step + 4)
            a, b, aa, bb = a + u, b + v, aa + u * first, bb + v * second
        sums, squares = total(a + b), total(aa + bb)
        for i in range(self.length & ~7, self.length):
            sums += entry(weights, i) * self.value_at(j, i)
            squares += entry(weights, i) * self.value_at(j, i) ** 2
        return sums, squares


class PackedBlock(DenseByColumn):
    dtype = np.dtype(np.float64)

    def __init__(self, columns: PackedColumns) -> None:
        self.columns, self.shift = columns, columns.shift
        self.shape = (columns.length, columns.chosen.size)

    @classmethod
    def of(cls, calls: Genotypes) -> "PackedBlock":
        lines, count = read_only(np.ascontiguousarray(calls.lines)), calls.shape[1]
        gappy, fills = np.empty(count, dtype=bool), np.array(calls.fills)
        _find_gaps(lines, gappy)
        return cls(
            PackedColumns(
                lines, np.arange(count), calls.n_rows, fills, gappy, np.zeros(count), _TABLE
            )
        )

    def column_bytes(self) -> Floats:
        return np.full(self.shape[1], self.shape[0] / 4)

    def fill(
        self, out: Array, columns: Indices, start: int, shift: Floats, scale: Floats, root: Floats
    ) -> None:
        _fill(self.columns, out, columns, start, shift, scale, root, np.empty(root.size + 8))

    def take(self, columns: Indices) -> "PackedBlock":
        own = self.columns
        names = ("chosen", "fills", "gappy", "shift")
        return PackedBlock(own._replace(**{name: getattr(own, name)[columns] for name in names}))

    def shifted(self, shift: Floats) -> "PackedBlock":
        return PackedBlock(self.columns._replace(shift=self.shift + shift))


@kernel
def _find_gaps(lines: Array, gappy: Mask) -> None:
    for j in range(gappy.size):
        line, seen = lines[j], np.uint8(0)
        for k in range(line.size):
            seen = np.uint8(seen | (line[k] & ~(line[k] >> 1)))
        gappy[j] = (seen & 0x55) != 0


@kernel
def _fill(
    source: PackedColumns,
    out: Array,
    columns: Indices,
    start: int,
    shift: Floats,
    scale: Floats,
    root: Floats,
    unpacked: Floats,
) -> None:
    values = unpacked[start & 3 :]
    for k in range(columns.size):
        j, target, factor = columns[k], out[k], scale[k]
        line = source.lines[source.chosen[j]][start >> 2 : (start + root.size + 3) >> 2]
        fill, mean, gappy = splat(source.fills[j]), splat(shift[k]), source.gappy[j]
        for at in range(line.size):
            store(unpacked, 4 * at, _four(source.table, line[at], fill, mean, gappy))
        for i in range(root.size):
            target[i] = values[i] * factor * root[i]
