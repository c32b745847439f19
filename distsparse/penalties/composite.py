"""Penalties of the form h(x) + sum_g radius_g |D_g x| in x = scale * w, h being L1 and bounds."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from distsparse.arrays import Floats, Indices
from distsparse.penalties.banded import SaddleProx, is_banded
from distsparse.penalties.base import JUST_UNDER_ONE, BoundPenalty
from distsparse.penalties.chain import chain_prox
from distsparse.penalties.links import Links, dual_ascent, fuse
from distsparse.penalties.routing import Routing, is_graph, routing_of
from distsparse.penalties.separable import SeparablePenalty

_EXACT, _WARM = (0.0, 1_000_000), (1e-3, 2000)  # the residual's reduction, and the most iterations
_SEARCH, _SEARCH_STEPS = (1e-8, 10_000), 20
_LEAST_METRIC = 0.01  # of the median: a nearly weightless column would all but cut the graph
_NEARLY_EVEN = 100.0
_SMALL = 300  # rows and columns together, up to which any D is quick to factorise


class Shape:
    """What follows from D alone."""

    def __init__(
        self, matrix: Any, norms: Indices, radii: Floats, plain: Any, known: list[Routing]
    ) -> None:
        """`known` is shared by all folds, and holds the routing once it is needed."""
        self._known = known
        self.matrix, self.transposed = matrix, matrix.T
        self.links, self._absorbs = Links.of(matrix, norms, radii), plain.l1 > 0.0
        arrays = np.array([plain.l1, plain.lower, plain.upper])
        self.is_bare = not plain.l1.any() and np.isinf(arrays[1:]).all()
        is_banded_l1 = 0 < radii.size == self.links.radii.size and is_banded(matrix)
        self.firsts = matrix.indices[matrix.indptr[:-1]]
        self.is_chain = (
            is_banded_l1
            and is_graph(matrix)
            and (matrix.indices[matrix.indptr[1:] - 1] == self.firsts + 1).all()
            and (arrays[:, self.firsts] == arrays[:, self.firsts + 1]).all()
        )
        is_l1, is_small = 0 < radii.size == self.links.radii.size, sum(matrix.shape) <= _SMALL
        is_direct = is_l1 and not is_graph(matrix) and (is_banded_l1 or is_small)
        self.saddle = SaddleProx(matrix, radii, plain) if is_direct else None

    @property
    def routing(self) -> Routing:
        if not self._known:
            self._known.append(self._find_routing())
        return self._known[0]

    def _find_routing(self) -> Routing:
        """An L1 term takes up any residual on its own column, so it needs no routing."""
        if not self._absorbs.any():
            return routing_of(self.matrix)
        null = sp.eye_array(self._absorbs.size, format="csc")[:, np.flatnonzero(~self._absorbs)]
        return Routing(null, lambda _: np.zeros(self.matrix.shape[0]))


class Split(NamedTuple):
    """A pull on x as plain + D' linked."""

    plain: Floats
    linked: Floats


@dataclass(frozen=True, eq=False)
class CompositePenalty(BoundPenalty):
    shape: Shape
    plain: SeparablePenalty  # h, of x
    unscaled: SeparablePenalty  # h, of w
    scale: Floats
    memory: Floats  # the last dual variables, scaled; at the optimum they suit any metric
    alpha: float = 1.0

    def at(self, alpha: float) -> BoundPenalty:
        return self._at(alpha) if alpha else self.unscaled.at(0.0)

    def _at(self, alpha: float) -> "CompositePenalty":
        return replace(self, plain=self.plain.at(alpha), alpha=float(alpha))

    def __copy__(self) -> "CompositePenalty":
        return replace(self, memory=self.memory.copy())

    def clip(self, coef: Floats) -> Floats:
        return self.unscaled.clip(coef)

    def value(self, coef: Floats) -> float:
        x, links = self.scale * coef, self.shape.links
        linked = links.radii @ links.norms(self.shape.matrix @ x)
        return self.plain.value(x) + self.alpha * float(linked)

    def metric(self, curvature: Floats) -> Floats:
        own = curvature / self.scale**2
        is_exact = self.shape.saddle or (self.shape.is_bare and self.shape.is_chain)
        own = np.maximum(own, (1e-8 if is_exact else _LEAST_METRIC) * np.median(own))
        if self.shape.is_chain and not self.shape.is_bare and own.max() <= _NEARLY_EVEN * own.min():
            own[:] = own.mean()
        return own * self.scale**2

    def prox(self, target: Floats, metric: Floats) -> Floats:
        return replace(self, memory=np.zeros_like(self.memory))._prox(target, metric, _EXACT)

    def rough_prox(self, target: Floats, metric: Floats) -> Floats:
        return self._prox(target, metric, _WARM)

    def _prox(self, target: Floats, metric: Floats, effort: tuple[float, int]) -> Floats:
        if not (target.any() or self.clip(target).any()):  # every kink meets here
            return target.copy()
        target, metric = self.scale * target, metric / self.scale**2
        x, dual, is_exact = self._solve(target, metric, effort)
        if not is_exact:
            fuse(self.shape.links, self.plain.terms, self.alpha, metric, dual, x)
        return self.clip(x / self.scale)

    def _solve(
        self, target: Floats, metric: Floats, effort: tuple[float, int]
    ) -> tuple[Floats, Floats, bool]:
        if saddle := self.shape.saddle:
            x, dual = saddle.prox(self.alpha, target, metric, self.memory)
            return x, dual[: self.shape.matrix.shape[0]], True
        shape, links, dual = self.shape, self.shape.links, self.alpha * self.memory
        radii, is_exact = self.alpha * links.radii, True
        # L1 and bounds may follow the chain's prox if they treat neighbours alike.
        if shape.is_chain and (shape.is_bare or np.ptp(metric) <= 1e-13 * metric[0]):
            entries, between = links.values[::2], np.zeros(target.size - 1)
            between[shape.firsts] = radii * np.abs(entries)
            x = chain_prox(target, metric, between)
            dual = np.clip(np.cumsum(metric * (target - x))[shape.firsts] / entries, -radii, radii)
            x = self.plain.prox(x, metric if shape.is_bare else np.full(x.size, metric[0]))
        else:
            plain = (self.plain.at(0.0) if shape.is_bare else self.plain).terms
            x = dual_ascent(links, plain, self.alpha, target, metric, dual, *effort)
            is_exact = False
        self.memory[:] = dual / self.alpha
        return x, dual, is_exact

    def null_directions(self) -> Any:
        """As columns. Along these, only bounds can resist a pull."""
        return sp.diags_array(1.0 / self.scale) @ self.shape.routing.null

    def split(self, coef: Floats, pull: Floats, curvature: Floats) -> Split:
        """From a proximal gradient step, so it is off by as much as that step moves."""
        metric, terms = self.metric(curvature) / self.scale**2, self.plain.terms
        target = self.scale * coef + pull / self.scale / metric
        x, linked, _ = self._solve(target, metric, _WARM)
        plain = metric * (target - x) - self.shape.transposed @ linked
        plain *= x == np.where(plain > 0.0, terms.upper, terms.lower)
        if plain.any() and (null := self.shape.routing.null).nnz:
            # A bound that resists can take up a little more or less along the null directions.
            excess, weighted = null.T @ (pull / self.scale - plain), null.T * np.abs(plain)
            shares = lsqr(weighted.tocsr(), excess, atol=1e-14, btol=1e-14, iter_lim=100)[0]
            plain += np.abs(plain) * np.clip(shares, -1.0, 1.0)
        return Split(plain, linked)

    def mended(self, split: Split, pull: Floats) -> tuple[Split, Floats]:
        """The split made exact, and the part of `pull` that none could account for."""
        (null, route), transposed = self.shape.routing, self.shape.transposed
        residual = pull / self.scale - split.plain - transposed @ split.linked
        taken = residual * (self.plain.terms.l1 > 0.0)
        residual -= taken
        flows = route(residual - null @ (null.T @ residual))
        rest = residual - transposed @ flows
        return Split(split.plain + taken, split.linked + flows), self.scale * rest

    def split_scales(self, coef: Floats, split: Split) -> Floats:
        links = self.shape.links
        largest = (links.norms(split.linked) / links.radii).max(initial=0.0)
        limit = JUST_UNDER_ONE * self.alpha / largest if largest > self.alpha else 1.0
        return np.minimum(self.plain.dual_scales(self.scale * coef, split.plain), limit)

    def ample_alpha(self, pull: Floats) -> float:
        """One at which the norms alone could resist this pull, but for their null directions."""
        links = self.shape.links
        split, _ = self.mended(
            Split(np.zeros(pull.size), np.zeros(self.shape.matrix.shape[0])), pull
        )
        return float((links.norms(split.linked) / links.radii).max(initial=0.0))

    def rounding(self, coef: Floats) -> float:
        """How much of `value` may come from rounding the coefficients."""
        links, sizes = self.shape.links, abs(self.shape.matrix) @ np.abs(self.scale * coef)
        return 1e-15 * self.alpha * float(links.radii @ links.norms(sizes))

    def entry_alphas(self, pull: Floats) -> Floats:
        """The most that pull.w / penalty(w) can be, by Dinkelbach's steps from below."""
        metric, terms = self.metric(self.scale**2), self.plain.terms
        limits = np.abs(np.append(terms.lower, terms.upper))
        nearest = limits[limits > 0.0].min(initial=np.inf)
        # Steps are kept so short that only bounds at zero can matter.
        metric = metric * max(1.0, 2.0 * np.abs(pull / self.scale).max(initial=0.0) / nearest)
        unit, alpha, coef = self._at(1.0), 0.0, self.clip(pull / metric)
        least = 1e-12 * unit.value(coef)
        for _ in range(_SEARCH_STEPS):
            value = unit.value(coef)
            gain = max(float(pull @ coef) / value - alpha, 0.0) if value > least else 0.0
            alpha += gain
            if gain <= 1e-5 * alpha:
                break
            coef = self._at(alpha)._prox(pull / metric, metric, _SEARCH)
        return np.full(pull.size, (alpha + gain) * (1.0 + 1e-9))

    def conjugate(self, pull: Floats) -> float:
        return math.inf if pull.any() else 0.0  # a bound that needs no split

    def dual_scales(self, coef: Floats, pull: Floats) -> Floats:
        return np.zeros(1)
