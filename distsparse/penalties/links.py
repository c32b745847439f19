"""Sums of norms of linear forms, |D w|, and the prox that needs nothing but products with D."""

import math
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats, Indices
from distsparse.jit import inline, kernel, method

_INSIDE = 1.0 - 1e-12


class Links(NamedTuple):
    """The rows of D by entry, and which runs of rows share a norm, with its weight."""

    row_starts: Array  # indices are unsigned, which spares numba its checks for negative ones
    columns: Array
    values: Floats
    norm_starts: Array
    radii: Floats

    @classmethod
    def of(cls, matrix: Any, norms: Indices, radii: Floats) -> "Links":
        """`norms` numbers each row's norm and ascends; `radii` goes by row."""
        starts = np.flatnonzero(np.diff(norms, prepend=-1, append=-1))
        row_starts, columns = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32)
        return cls(
            row_starts,
            columns,
            matrix.data.astype(float),
            starts.astype(np.uint64),
            radii[starts[:-1]],
        )

    def norms(self, forms: Floats) -> Floats:
        if forms.size == self.radii.size:
            return np.abs(forms)
        return np.sqrt(np.add.reduceat(forms * forms, self.norm_starts[:-1].view(np.int64)))

    @method
    def entries(self, row: int) -> range:
        return range(self.row_starts[row], self.row_starts[row + np.uint64(1)])

    @method
    def norm_rows(self, norm: int) -> range:
        return range(self.norm_starts[norm], self.norm_starts[norm + 1])


@inline
def _primal(
    links: Links, plain: Any, target: Floats, metric: Floats, dual: Floats, x: Floats
) -> None:
    for j in range(x.size):
        x[j] = 0.0
    for row in range(np.uint64(dual.size)):
        for k in links.entries(row):
            x[links.columns[k]] += links.values[k] * dual[row]
    for j in range(x.size):
        x[j] = target[j] - x[j] / metric[j]
    for j in range(x.size if plain.alpha else 0):
        x[j] = plain.term_prox(j, x[j], metric[j])


@kernel
def _step_sizes(links: Links, metric: Floats, load: Floats, steps: Floats) -> None:
    """The diagonal bound of Pock and Chambolle, the same within a norm."""
    for j in range(load.size):
        load[j] = 0.0
    for k in range(links.columns.size):
        load[links.columns[k]] += abs(links.values[k]) / metric[links.columns[k]]
    for norm in range(steps.size):
        largest = 0.0
        for row in links.norm_rows(norm):
            total = 0.0
            for k in links.entries(row):
                total += abs(links.values[k]) * load[links.columns[k]]
            largest = max(largest, total)
        steps[norm] = 1.0 / largest


@kernel
def _ascend(
    links: Links,
    plain: Any,
    alpha: float,
    target: Floats,
    metric: Floats,
    steps: Floats,
    dual: Floats,
    ahead: Floats,
    new: Floats,
    x: Floats,
    reduction: float,
    floor: float,
    iterations: int,
) -> None:
    momentum, goal = 1.0, floor
    for iteration in range(iterations):
        _primal(links, plain, target, metric, ahead, x)
        residual = agreement = 0.0
        for norm in range(steps.size):
            step, radius, squares = steps[norm], alpha * links.radii[norm], 0.0
            for row in links.norm_rows(norm):
                form = 0.0
                for k in links.entries(row):
                    form += links.values[k] * x[links.columns[k]]
                new[row] = ahead[row] + step * form
                squares += new[row] * new[row]
            shrink = radius / math.sqrt(squares) if squares > radius * radius else 1.0
            stiffness = 1.0 / step
            for row in links.norm_rows(norm):
                new[row] *= shrink
                slope = (new[row] - ahead[row]) * stiffness
                residual += slope * (new[row] - ahead[row])
                agreement += slope * (new[row] - dual[row])
        previous = 1.0 if agreement < 0.0 else momentum
        momentum = 0.5 + math.sqrt(0.25 + previous * previous)
        reach = (previous - 1.0) / momentum
        for row in range(dual.size):
            ahead[row] = new[row] + reach * (new[row] - dual[row])
            dual[row] = new[row]
        if iteration == 0:
            goal = max(floor, reduction * reduction * residual)
        if residual <= goal:
            break
    _primal(links, plain, target, metric, dual, x)


def dual_ascent(
    links: Links,
    plain: Any,
    alpha: float,
    target: Floats,
    metric: Floats,
    dual: Floats,
    reduction: float,
    iterations: int,
) -> Floats:
    """The prox by accelerated projected steps on `dual`, which is improved in place.

    A `plain` at alpha 0 is taken to have no bounds either.
    """
    x, steps = np.empty_like(target), np.empty_like(links.radii)
    _step_sizes(links, metric, x, steps)
    vectors, floor = (dual, dual.copy(), np.empty_like(dual), x), 1e-31 * float(metric @ target**2)
    _ascend(links, plain, alpha, target, metric, steps, *vectors, reduction, floor, iterations)
    return x


def fuse(links: Links, plain: Any, alpha: float, metric: Floats, dual: Floats, x: Floats) -> None:
    """Make exact the zeros and equalities of the norms whose dual lies inside its ball."""
    _fuse(links, plain, alpha, metric, dual, x, np.arange(x.size), metric.copy())


@inline
def _root(parents: Indices, j: Any) -> int:
    while parents[j] != j:
        parents[j] = parents[parents[j]]
        j = parents[j]
    return j


@kernel
def _fuse(
    links: Links,
    plain: Any,
    alpha: float,
    metric: Floats,
    dual: Floats,
    x: Floats,
    parents: Indices,
    masses: Floats,
) -> None:
    # A value at a kink or a bound outweighs all others.
    for j in range(x.size):
        _, _, low, high = plain.piece(j, x[j])
        masses[j] = math.inf if low == high else masses[j]
    for norm in range(links.radii.size):
        squares = 0.0
        for row in links.norm_rows(norm):
            squares += dual[row] * dual[row]
        if squares >= _INSIDE * (alpha * links.radii[norm]) ** 2:
            continue
        for row in links.norm_rows(norm):
            k = np.int64(links.row_starts[row])
            count = np.int64(links.row_starts[row + np.uint64(1)]) - k
            a = _root(parents, np.int64(links.columns[k]))
            if count == 1:
                x[a], masses[a] = 0.0, math.inf
            elif count == 2 and links.values[k] == -links.values[k + 1]:
                b = _root(parents, np.int64(links.columns[k + 1]))
                if a != b:
                    a, b = (a, b) if masses[a] >= masses[b] else (b, a)
                    if masses[b] < math.inf:
                        x[a] += (x[b] - x[a]) * (masses[b] / (masses[a] + masses[b]))
                    parents[b], masses[a] = a, masses[a] + masses[b]
    for j in range(x.size):
        x[j] = x[_root(parents, j)]
