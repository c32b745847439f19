"""For a matrix D: the directions that it ignores, and a v with D'v = r for any r across them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import svd
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.sparse.linalg import lsqr

from distsparse.arrays import Floats, Indices
from distsparse.errors import InputError
from distsparse.jit import kernel
from distsparse.penalties.banded import Saddle, is_banded

_MOST_DENSE, _SPREADING = 25_000_000, 100


class Routing(NamedTuple):
    null: Any  # sparse, with orthonormal columns
    route: Callable[[Floats], Floats]


def is_graph(matrix: Any) -> bool:
    """Whether every row is one entry, or the difference of two."""
    counts = np.diff(matrix.indptr)
    return bool(((counts == 1) | ((counts == 2) & (matrix.sum(axis=1) == 0.0))).all())


def routing_bytes(matrix: Any) -> float:
    """What a singular value decomposition takes, if it will come to one."""
    if is_graph(matrix) or is_banded(matrix):
        return 0.0
    return 48.0 * min(_MOST_DENSE, np.unique(matrix.indices).size * max(matrix.shape))


def routing_of(matrix: Any) -> Routing:
    if is_graph(matrix):
        return _along_trees(matrix)
    touched = np.unique(matrix.indices)
    part, others = matrix[:, touched], np.setdiff1d(np.arange(matrix.shape[1]), touched)
    is_thin = is_banded(part) and touched.size * (touched.size - part.shape[0]) <= _MOST_DENSE
    null, route = _by_bands(part) if is_thin else _by_svd(part)
    every = sp.eye_array(matrix.shape[1], format="csc")
    null = sp.hstack([every[:, touched] @ sp.csc_array(null), every[:, others]], format="csc")
    return Routing(null, lambda residual: route(residual[touched]))


def _by_bands(matrix: Any) -> Routing:
    rows, count = matrix.shape
    solve = Saddle(matrix).solver(np.ones(count), np.zeros(rows))
    null = np.random.default_rng(0).standard_normal((count, count - rows))
    for _ in range(2 if null.size else 0):
        null = np.linalg.qr(solve(null, np.zeros((rows, count - rows)))[0])[0]
    return Routing(null, lambda residual: solve(residual, np.zeros(rows))[1])


def _by_svd(matrix: Any) -> Routing:
    rows, count = matrix.shape
    if count * max(rows, count) > _MOST_DENSE:
        raise InputError(
            f"a penalty matrix of {rows:,} x {count:,} that is neither a graph's nor banded is too "
            f"large to certify (the limit is {_MOST_DENSE:,} entries): give l1_ratio above 0"
        )
    left, values, right = svd(matrix.toarray(), full_matrices=rows < count)
    rank = np.count_nonzero(values > 1e-13 * values[0])
    left, across = left[:, :rank] / values[:rank], right[:rank]
    return Routing(right[rank:].T, lambda residual: left @ (across @ residual))


def _along_trees(matrix: Any) -> Routing:
    """Rows of one entry lead to a node that stands for zero, as does each other part's root."""
    rows, count = matrix.shape
    firsts, lasts = matrix.indptr[:-1], matrix.indptr[1:] - 1
    heads = matrix.indices[firsts].astype(np.int64)
    tails = np.where(firsts == lasts, count, matrix.indices[lasts])

    def graph(heads: Indices, tails: Indices) -> Any:
        return sp.csr_array((np.ones(heads.size), (heads, tails)), (count + 1, count + 1))

    _, labels = connected_components(graph(heads, tails), directed=False)
    loose = np.flatnonzero(labels[:-1] != labels[-1])
    _, roots, parts, sizes = np.unique(labels[loose], True, True, True)
    null = sp.csc_array((sizes[parts] ** -0.5, (loose, parts)), (count, sizes.size))
    rooted = graph(np.append(heads, loose[roots]), np.append(tails, np.full(roots.size, count)))
    order, parents = breadth_first_order(rooted, count, directed=False)
    # Of several rows between a node and its parent, the last is used.
    edges, entries = np.full(count, -1), np.zeros(count)
    for own, other, places in ((heads, tails, firsts), (tails, heads, lasts)):
        leading = np.flatnonzero(parents[own] == other)
        edges[own[leading]], entries[own[leading]] = leading, matrix.data[places[leading]]
    tree = order.astype(np.int64), parents.astype(np.int64), edges, entries

    def route(residual: Floats) -> Floats:
        # A tree alone would pile the whole residual onto a few edges, so spread most of it first.
        flows, spread = np.zeros(rows), np.zeros(rows)
        if rows > count - sizes.size and residual.any():
            spread = lsqr(matrix.T, residual, atol=0.0, btol=1e-6, iter_lim=_SPREADING)[0]
        _to_roots(*tree, np.append(residual - matrix.T @ spread, 0.0), flows)
        return flows + spread

    return Routing(null, route)


@kernel
def _to_roots(
    order: Indices, parents: Indices, edges: Indices, entries: Floats, sums: Floats, flows: Floats
) -> None:
    for k in range(order.size - 1, 0, -1):
        node = order[k]
        if edges[node] >= 0:
            flows[edges[node]] = sums[node] / entries[node]
            sums[parents[node]] += sums[node]
