"""A penalty that is a sum over disjoint groups: each one's norm, and an L1 term for each column."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats, Indices, Mask
from distsparse.jit import kernel, method
from distsparse.penalties.base import JUST_UNDER_ONE, BoundPenalty, ColumnSettings


class GroupTerms(NamedTuple):
    """The last five arrays go by column. Bounds are 0 or infinite."""

    alpha: float
    members: Indices  # the columns, group after group
    starts: Indices
    radius: Floats  # the weight of the column's group
    l1: Floats
    scale: Floats  # within the norm; always positive
    lower: Floats
    upper: Floats

    @method
    def span(self, g: int) -> slice:
        return slice(self.starts[g], self.starts[g + 1])

    @method
    def group_value(self, members: Indices, coef: Floats) -> float:
        plain = squares = 0.0
        for j in members:
            plain += self.l1[j] * abs(coef[j])
            squares += (self.scale[j] * coef[j]) ** 2
        return self.alpha * (plain + self.radius[members[0]] * math.sqrt(squares))

    @method
    def unblocked(self, j: int, value: float) -> float:
        return max(self.lower[j], min(value, self.upper[j]))

    @method
    def group_prox(self, members: Indices, values: Floats, metric: Floats) -> None:
        """In place, for arrays that go by member."""
        radius, size = self.alpha * self.radius[members[0]], 0.0
        for a, j in enumerate(members):
            threshold = self.alpha * self.l1[j] / metric[a]
            values[a] = self.unblocked(j, values[a] - max(-threshold, min(values[a], threshold)))
            size += (metric[a] * values[a] / self.scale[j]) ** 2
        if radius == 0.0:
            return
        # Newton's method rises to the result's norm; with an even metric, in one step.
        norm = 0.0
        for _ in range(100 if size > radius * radius else 0):
            total = bend = 0.0
            for a, j in enumerate(members):
                share = metric[a] / (metric[a] * norm + radius * self.scale[j] ** 2)
                square = (share * values[a] * self.scale[j]) ** 2
                total += square
                bend += square * share
            step = total * (math.sqrt(total) - 1.0) / bend
            norm += max(step, 0.0)
            if step <= 1e-9 * norm:
                break
        for a, j in enumerate(members):
            values[a] *= metric[a] * norm / (metric[a] * norm + radius * self.scale[j] ** 2)

    @method
    def group_entry(self, members: Indices, pulls: Floats) -> float:
        """The alpha at which what L1 leaves of the pulls, by member, just fills the ball."""
        radius, alpha = self.radius[members[0]], 0.0
        for _ in range(100):
            squares = easing = largest = 0.0
            for a, j in enumerate(members):
                size = abs(self.unblocked(j, pulls[a]))
                excess = max(size - alpha * self.l1[j], 0.0) / self.scale[j]
                squares += excess * excess
                easing += excess * self.l1[j] / self.scale[j]
                if radius == 0.0 and size > 0.0:
                    largest = max(largest, size / self.l1[j])
            if radius == 0.0 or squares == 0.0:
                return max(alpha, largest)
            norm = math.sqrt(squares)
            step = (norm - alpha * radius) / (easing / norm + radius)
            alpha += step
            if easing == 0.0 or step <= 1e-12 * alpha:
                break
        return alpha


def _sorted(labels: Indices) -> tuple[Indices, Indices]:
    members = np.argsort(labels, kind="stable")
    return members, np.flatnonzero(np.diff(labels[members], prepend=-1, append=-1))


@dataclass(frozen=True, eq=False)
class GroupedPenalty(BoundPenalty):
    terms: GroupTerms
    labels: Indices
    across_outputs: bool  # whether each group is one column of X, once for every output

    screens = True

    @classmethod
    def of(
        cls, labels: Indices, weights: Floats, l1_ratio: float, columns: ColumnSettings
    ) -> "GroupedPenalty":
        """`labels` and `weights` go by column. Columns with the factor 0 leave their groups."""
        free = columns.factor == 0.0
        labels = np.where(free, labels.max(initial=0) + 1 + np.arange(free.size), labels)
        scale = np.where(free, 1.0, columns.factor * columns.scale)
        radius, l1 = (1.0 - l1_ratio) * weights * ~free, l1_ratio * scale * ~free
        terms = GroupTerms(1.0, *_sorted(labels), radius, l1, scale, columns.lower, columns.upper)
        return cls(terms, labels, bool(np.diff(terms.starts).max(initial=0) <= columns.outputs))

    def at(self, alpha: float) -> "GroupedPenalty":
        return replace(self, terms=self.terms._replace(alpha=float(alpha)))

    def take(self, columns: Indices) -> "GroupedPenalty":
        labels, arrays = self.labels[columns], (array[columns] for array in self.terms[3:])
        terms = GroupTerms(self.terms.alpha, *_sorted(labels), *arrays)
        return replace(self, terms=terms, labels=labels)

    def greatest(self, values: Array) -> Array:
        _, members, starts = self.terms[:3]
        found = np.empty_like(values)
        found[members] = np.maximum.reduceat(values[members], starts[:-1]).repeat(np.diff(starts))
        return found

    def windows(self, columns: Indices, width: int) -> list[Indices]:
        columns = columns[np.argsort(self.labels[columns], kind="stable")]
        labels = self.labels[columns]
        edges = np.unique(np.searchsorted(labels, labels[::width]))
        return [np.sort(window) for window in np.split(columns, edges)[1:]]

    def value(self, coef: Floats) -> float:
        return _value(self.terms, coef)

    def prox(self, target: Floats, metric: Floats) -> Floats:
        members, coef = self.terms.members, np.empty_like(target)
        values = target[members]
        _prox(self.terms, values, metric[members])
        coef[members] = values
        return coef

    def entry_alphas(self, pull: Floats) -> Floats:
        alphas = np.empty_like(pull)
        _entry_alphas(self.terms, pull[self.terms.members], alphas)
        return alphas

    def conjugate(self, pull: Floats) -> float:
        return 0.0 if self.entry_alphas(pull).max(initial=0.0) <= self.terms.alpha else math.inf

    def dual_scales(self, coef: Floats, pull: Floats) -> Floats:
        largest = self.entry_alphas(pull).max(initial=0.0)
        allowed = self.terms.alpha * JUST_UNDER_ONE**100
        return np.array([allowed / largest if largest > allowed else 1.0])

    def clip(self, coef: Floats) -> Floats:
        return np.clip(coef, self.terms.lower, self.terms.upper)

    def continued(self, coef: Floats, change: Floats) -> Floats:
        ahead = np.where(coef != 0.0, coef + change, 0.0)
        return self.clip(np.where((self.terms.l1 > 0.0) & (ahead * coef < 0.0), 0.0, ahead))

    def flat(self, coef: Floats, pull: Floats, negligible: Floats) -> Mask:
        terms = self.terms
        flat = terms.alpha * (terms.l1 + terms.radius * terms.scale) <= negligible
        if not flat.any():
            return flat
        held = coef == np.where(pull > 0.0, terms.upper, terms.lower)
        return flat & ~held & ((coef != 0.0) | (pull != 0.0))


@kernel
def _value(terms: GroupTerms, coef: Floats) -> float:
    total = 0.0
    for g in range(terms.starts.size - 1):
        total += terms.group_value(terms.members[terms.span(g)], coef)
    return total


@kernel
def _prox(terms: GroupTerms, values: Floats, metric: Floats) -> None:
    for g in range(terms.starts.size - 1):
        terms.group_prox(
            terms.members[terms.span(g)], values[terms.starts[g] :], metric[terms.starts[g] :]
        )


@kernel
def _entry_alphas(terms: GroupTerms, pulls: Floats, alphas: Floats) -> None:
    for g in range(terms.starts.size - 1):
        alpha = terms.group_entry(terms.members[terms.span(g)], pulls[terms.starts[g] :])
        for j in terms.members[terms.span(g)]:
            alphas[j] = alpha
