"""Genotype calls packed four to a byte, as in a PLINK .bed file."""

from dataclasses import dataclass

import numpy as np

from distsparse.arrays import Array, Floats, read_only
from distsparse.jit import inline, kernel

MISSING = 0b01
# The two-bit codes of each byte, and how many effect alleles they stand for.
CODES = (np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3
DOSAGES = np.array([2.0, 0.0, 1.0, 0.0])[CODES]
_TALLIES = DOSAGES.sum(axis=1).astype(np.int64) + ((CODES == MISSING).sum(axis=1) << 32)


def line_bytes(n_rows: int) -> int:
    return (n_rows + 3) // 4


@dataclass(frozen=True, eq=False)
class Genotypes:
    """A matrix with one line of bytes for each column. Bits past the last row mean nothing."""

    lines: Array
    n_rows: int
    fills: Floats  # each column's value for a missing call

    @classmethod
    def empty(cls, n_rows: int, n_columns: int) -> "Genotypes":
        return cls(np.zeros((n_columns, line_bytes(n_rows)), np.uint8), n_rows, np.zeros(n_columns))

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.lines)

    def __getitem__(self, rows: slice) -> "Genotypes":
        start, stop, _ = rows.indices(self.n_rows)
        if (start, stop) == (0, self.n_rows):
            return self
        part = Genotypes.empty(stop - start, len(self.lines))
        part.paste(0, np.arange(len(self.lines)), self, range(start, stop))
        return part

    def paste(self, top: int, columns: Array, source: "Genotypes", rows: range) -> None:
        """Write the source's `rows` into these columns, from row `top` down."""
        _paste(read_only(source.lines), rows.start, len(rows), self.lines, top, columns)
        self.fills[columns] = source.fills


def mean_dosages(lines: Array, counted: Array) -> Floats:
    """Each line's mean over its calls in the rows that `counted` marks; 0 if there are none."""
    ignored = np.packbits(np.repeat(counted, 2), bitorder="little") ^ np.uint8(255)
    tallies = np.empty(len(lines), np.int64)
    _tally(read_only(lines), ignored, _TALLIES, tallies)
    return (tallies & 0xFFFFFFFF) / np.maximum(1, np.count_nonzero(counted) - (tallies >> 32))


@kernel
def _tally(lines: Array, ignored: Array, table: Array, tallies: Array) -> None:
    for j in range(lines.shape[0]):
        line, total = lines[j], 0
        for k in range(ignored.size):
            total += table[np.uint8(line[k] | ignored[k])]  # the code 0b11 counts for nothing
        tallies[j] = total


@inline
def code_at(line: Array, row: int) -> int:
    return (line[row >> 2] >> (2 * (row & 3))) & 3


@inline
def _put(line: Array, row: int, code: int) -> None:
    place = 2 * (row & 3)
    line[row >> 2] = (line[row >> 2] & ~(3 << place)) | (code << place)


@kernel
def _paste(source: Array, first: int, count: int, target: Array, top: int, columns: Array) -> None:
    head = min(count, -top % 4)
    whole = max(0, (count - head) // 4 - 1)  # the last byte may have none after it to read
    place = 2 * ((first + head) & 3)
    for j in range(columns.size):
        line, out = source[j], target[columns[j]]
        here, there = line[(first + head) >> 2 :], out[(top + head) >> 2 :]
        following = here[1:]
        for k in range(whole):
            there[k] = (here[k] >> place) | (following[k] << (8 - place))
        for i in range(head):
            _put(out, top + i, code_at(line, first + i))
        for i in range(head + 4 * whole, count):
            _put(out, top + i, code_at(line, first + i))
