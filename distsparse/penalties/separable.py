"""A penalty that is a sum over columns, built from its formulas for one column."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from distsparse.arrays import Floats, Indices, Mask
from distsparse.jit import kernel
from distsparse.penalties.base import JUST_UNDER_ONE, BoundPenalty


class Terms(Protocol):
    """A NamedTuple of `alpha` and then per-column arrays, with `jit.method` formulas."""

    @property
    def lower(self) -> Floats: ...

    @property
    def upper(self) -> Floats: ...

    def term(self, j: int, w: float) -> float: ...

    def term_prox(self, j: int, target: float, metric: float) -> float: ...

    def term_conjugate(self, j: int, pull: float) -> float: ...

    def pull_limit(self, j: int, pull: float) -> float:
        """How large a pull of this sign may be before the conjugate is infinite."""

    def kink(self, j: int) -> float:
        """The term's slope next to zero, at alpha 1."""

    def piece(self, j: int, w: float) -> tuple[float, float, float, float]:
        """Slope, curvature and the two ends of the smooth piece around w: a point at a kink."""


@dataclass(frozen=True)
class SeparablePenalty(BoundPenalty):
    terms: Any

    screens = True

    def at(self, alpha: float) -> "SeparablePenalty":
        return replace(self, terms=self.terms._replace(alpha=float(alpha)))

    def take(self, columns: Indices) -> "SeparablePenalty":
        alpha, *arrays = self.terms
        return SeparablePenalty(type(self.terms)(alpha, *(array[columns] for array in arrays)))

    def value(self, coef: Floats) -> float:
        return _value(self.terms, coef)

    def prox(self, target: Floats, metric: Floats) -> Floats:
        coef = np.empty_like(target)
        _prox(self.terms, target, metric, coef)
        return coef

    def conjugate(self, pull: Floats) -> float:
        return _conjugate(self.terms, pull)

    def dual_scales(self, coef: Floats, pull: Floats) -> Floats:
        return np.array(_dual_scales(self.terms, coef, pull))

    def entry_alphas(self, pull: Floats) -> Floats:
        alphas = np.empty_like(pull)
        _entry_alphas(self.terms, pull, alphas)
        return alphas

    def clip(self, coef: Floats) -> Floats:
        return np.minimum(np.maximum(coef, self.terms.lower), self.terms.upper)

    def flat(self, coef: Floats, pull: Floats, negligible: Floats) -> Mask:
        flat = np.empty(coef.size, dtype=bool)
        _flat(self.terms, coef, pull, negligible, flat)
        return flat

    def continued(self, coef: Floats, change: Floats) -> Floats:
        return np.clip(coef + change, *self.pieces(coef)[2:])

    def pieces(self, coef: Floats) -> Floats:
        """The four rows of `Terms.piece`."""
        pieces = np.empty((4, coef.size))
        _pieces(self.terms, coef, pieces)
        return pieces


@kernel
def _value(terms: Terms, coef: Floats) -> float:
    total = 0.0
    for j in range(coef.size):
        if coef[j] != 0.0:
            total += terms.term(j, coef[j])
    return total


@kernel
def _prox(terms: Terms, target: Floats, metric: Floats, coef: Floats) -> None:
    for j in range(coef.size):
        coef[j] = terms.term_prox(j, target[j], metric[j])


@kernel
def _conjugate(terms: Terms, pull: Floats) -> float:
    total = 0.0
    for j in range(pull.size):
        total += terms.term_conjugate(j, pull[j])
    return total


@kernel
def _dual_scales(terms: Any, coef: Floats, pull: Floats) -> tuple[float, float]:
    # The second factor treats a slight ridge or a far bound as absent: their conjugates are
    # finite, but can be huge.
    needed = strict = 1.0
    for j in range(pull.size):
        size, kink = abs(pull[j]), terms.alpha * terms.kink(j)
        if size > kink:
            needed = min(needed, JUST_UNDER_ONE * terms.pull_limit(j, pull[j]) / size)
            if coef[j] != (terms.upper[j] if pull[j] > 0.0 else terms.lower[j]):
                strict = min(strict, JUST_UNDER_ONE * kink / size)
    return needed, min(needed, strict)


@kernel
def _entry_alphas(terms: Terms, pull: Floats, alphas: Floats) -> None:
    for j in range(pull.size):
        rises = pull[j] if terms.upper[j] > 0.0 else 0.0
        falls = -pull[j] if terms.lower[j] < 0.0 else 0.0
        size = rises if rises > falls else falls
        alphas[j] = size / terms.kink(j) if size > 0.0 else 0.0


@kernel
def _flat(terms: Any, coef: Floats, pull: Floats, negligible: Floats, flat: Mask) -> None:
    for j in range(coef.size):
        held = coef[j] == (terms.upper[j] if pull[j] > 0.0 else terms.lower[j])
        slope = max(terms.alpha * terms.kink(j), abs(terms.piece(j, coef[j])[0]))
        flat[j] = slope <= negligible[j] and not held and (coef[j] != 0.0 or pull[j] != 0.0)


@kernel
def _pieces(terms: Terms, coef: Floats, pieces: Floats) -> None:
    for j in range(coef.size):
        pieces[0, j], pieces[1, j], pieces[2, j], pieces[3, j] = terms.piece(j, coef[j])
