"""Which rows or columns go to whom, and cutting tiles to match."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Array, Indices
from distsparse.jit import kernel
from distsparse.matrix.assemble import Tile
from distsparse.matrix.lazy import LazyTile

Spans: TypeAlias = list[tuple[int, int]]  # ascending half-open ranges of rows or columns

# Neighbouring columns are often correlated and converge faster on one rank, but text is often
# sorted by frequency, which would put the whole working set on the first. A few stripes serve both.
STRIPES = 8
_STRIPE_WIDTH, _FINE_STRIPES = 4000, 128  # many columns allow more, and share the work more evenly
_LINE_COST = 4  # an empty row or column costs about as much as this many entries


def length_of(spans: Spans) -> int:
    return sum(stop - start for start, stop in spans)


def positions(spans: Spans) -> Indices:
    return np.concatenate([np.arange(start, stop) for start, stop in [(0, 0), *spans]])


def within(spans: Spans, inner: Spans) -> Spans:
    """Where `inner` lies, given that it counts along `spans` joined end to end."""
    ends, found = list(accumulate(stop - start for start, stop in spans)), []
    for low, high in inner:
        while low < high:
            at = bisect_right(ends, low)
            shift, reached = spans[at][1] - ends[at], min(high, ends[at])
            found.append((low + shift, reached + shift))
            low = reached
    return found


def split_evenly(length: int, shares: int, preferred: Sequence[int] = ()) -> list[Spans]:
    """Edges move to a `preferred` place if one is near."""
    edges = [length * k // shares for k in range(shares + 1)]
    places = np.unique(preferred)
    for k in range(1, shares if places.size else 0):
        nearest = int(places[np.abs(places - edges[k]).argmin()])
        edges[k] = nearest if 10 * shares * abs(nearest - edges[k]) <= length else edges[k]
    return [[span] for span in pairwise(edges)]


def split_by_entries(counts: Indices, shares: int, is_striped: bool) -> list[Spans]:
    """Shares of rows or columns with about equally many entries."""
    fine = min(counts.size // _STRIPE_WIDTH, _FINE_STRIPES) // shares
    stripes = shares * (max(STRIPES, fine) if is_striped else 1)
    cost = np.cumsum(counts + _LINE_COST)
    marks = np.linspace(0, cost[-1] if cost.size else 0, stripes + 1)
    edges = np.searchsorted(cost, marks.astype(np.int64), side="right").tolist()
    spans: list[Spans] = [[] for _ in range(shares)]
    for stripe in range(stripes):
        lap, seat = divmod(stripe, shares)
        spans[shares - 1 - seat if lap % 2 else seat].append((edges[stripe], edges[stripe + 1]))
    return spans


def split_by_labels(labels: Indices, counts: Indices, shares: int) -> list[Spans]:
    """Shares of columns with about equally many entries, in which no label is parted."""
    _, firsts, groups = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    costs, owners = np.bincount(groups, counts + _LINE_COST)[order], np.empty_like(order)
    owners[order] = shares * (np.cumsum(costs) - costs / 2) // costs.sum()
    edges = np.flatnonzero(np.diff(owners[groups], prepend=-1, append=-1)).tolist()
    spans: list[Spans] = [[] for _ in range(shares)]
    for start, stop in pairwise(edges):
        spans[owners[groups[start]]].append((start, stop))
    return spans


def count_entries(tiles: list[Tile], axis: int, length: int) -> Indices:
    """The stored entries in each row (axis 0) or column (axis 1)."""
    counts = np.zeros(length, dtype=np.int64)
    for corner, values in tiles:
        here = counts[corner[axis] : corner[axis] + values.shape[axis]]
        if isinstance(values, LazyTile):
            tally = np.full(here.size, 0.0 if axis else values.size / max(1, here.size))
            if axis:
                values.tally(tally)
            here += np.ceil(tally).astype(np.int64)
        elif not sp.issparse(values):
            here += values.shape[1 - axis]
        elif values.format == ("csr", "csc")[axis]:
            here += np.diff(values.indptr)
        else:
            _tally(values.indices, here)
    return counts


@kernel
def _tally(indices: Array, counts: Indices) -> None:
    for k in range(indices.size):
        counts[indices[k]] += 1


def cut(tiles: list[Tile], spans: Spans, axis: int) -> Iterator[Tile]:
    """The tiles' parts within `spans`, placed as if the spans were joined end to end."""
    starts, stops = np.array(spans, dtype=np.int64).reshape(-1, 2).T
    joined = np.cumsum(stops - starts) - (stops - starts)
    for corner, values in tiles:
        first, extent = corner[axis], values.shape[axis]
        lows, highs = np.maximum(starts, first), np.minimum(stops, first + extent)
        hits = np.flatnonzero((lows < highs) & (min(values.shape) > 0))
        picks: list[tuple[int, slice | Indices]] = [
            (int(joined[k] + lows[k] - starts[k]), slice(lows[k] - first, highs[k] - first))
            for k in hits
        ]
        # Each slice of a sparse tile could scan all of it, and slivers of a dense one are slow.
        is_shredded = axis and isinstance(values, np.ndarray) and len(picks) > STRIPES
        if is_shredded or (sp.issparse(values) and len(picks) > 1):
            picks = [(picks[0][0], positions([(lows[k], highs[k]) for k in hits]) - first)]
        for place, pick in picks:
            if isinstance(pick, slice) and pick == slice(0, extent):
                part = values
            else:
                part = values[:, pick] if axis else values[pick]
            yield Tile((corner[0], place) if axis else (place, corner[1]), part)


def pieces(tiles: Iterable[Tile], entries: int) -> Iterator[Tile]:
    """The tiles in bands of rows with about so many entries."""
    for (top, left), values in tiles:
        height = max(1, values.shape[0] * entries // max(1, values.size))
        for start in range(0, values.shape[0], height):
            part = values if height >= values.shape[0] else values[start : start + height]
            yield Tile((top + start, left), part)
