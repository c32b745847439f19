"""One pass of coordinate or block descent over a quadratic model, for each kind of penalty."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.jit import inline, kernel, method
from distsparse.penalties import BoundPenalty
from distsparse.penalties.concave import ConcavePenalty
from distsparse.penalties.grouped import GroupedPenalty, GroupTerms
from distsparse.penalties.separable import SeparablePenalty

_LARGEST_BLOCK = 48  # larger groups get one gradient step, and no Hessian of their own
_BLOCK_STEPS, _POWER_STEPS, _POWER_MARGIN = 5, 12, 1.15


class Quadratic(Protocol):
    """A NamedTuple with `jit.method`s. `state` is linear in the coefficients and gives slopes."""

    @property
    def diagonal(self) -> Floats: ...

    def slope(self, j: int, coef: float, state: Floats) -> float: ...

    def response(self, j: int, change: float, state: Floats) -> float:
        """What moves from a state of zeros add to the slope, `change` being column j's own."""

    def move(self, j: int, change: float, state: Floats) -> None: ...


class Sweeper(Protocol):
    def sweep(
        self, model: Quadratic, order: Indices, coef: Floats, state: Floats, every: bool
    ) -> float:
        """Improve each column or group in turn, or each non-zero one. Returns the squared move."""

    def fall(self, old: Floats, new: Floats, count: int) -> float:
        """Of the penalty, with a margin for its rounding, which would hide the last small gains."""


@kernel
def sweep(
    sweeper: Sweeper, model: Quadratic, order: Indices, coef: Floats, state: Floats, every: bool
) -> float:
    return sweeper.sweep(model, order, coef, state, every)


class _Exact(NamedTuple):
    terms: Any

    @method
    def stepped(self, j: int, old: float, target: float, metric: float) -> float:
        return self.terms.term_prox(j, target, metric)


class _Downhill(NamedTuple):
    """A leap to another valley would be judged by a model that holds only nearby."""

    terms: Any

    @method
    def stepped(self, j: int, old: float, target: float, metric: float) -> float:
        return self.terms.downhill(j, old, target, metric, 0.01)


class _ByColumn(NamedTuple):
    rule: Any

    @method
    def sweep(
        self, model: Quadratic, order: Indices, coef: Floats, state: Floats, every: bool
    ) -> float:
        moved = 0.0
        for k in range(order.size):
            j = order[k]
            old = coef[j]
            if every or old != 0.0:
                diagonal = model.diagonal[j]
                target = old - model.slope(j, old, state) / diagonal
                coef[j] = self.rule.stepped(j, old, target, diagonal)
                change = coef[j] - old
                if change != 0.0:
                    model.move(j, change, state)
                    moved += diagonal * change * change
        return moved

    @method
    def fall(self, old: Floats, new: Floats, count: int) -> float:
        total = 0.0
        for j in range(count):
            if new[j] != old[j]:
                before = self.rule.terms.term(j, old[j])
                total += (before - self.rule.terms.term(j, new[j])) + 1e-15 * before
        return total


class _ByGroup(NamedTuple):
    terms: GroupTerms
    is_diagonal: bool  # whether a group's columns share no rows
    offsets: Indices  # of each group's Hessian within `blocks`; it has none if that is empty
    blocks: Floats
    stiffness: Floats  # each Hessian's norm over its diagonal, or 0 until it is needed
    scratch: Floats
    probe: Floats  # a state of zeros

    @method
    def sweep(
        self, model: Quadratic, order: Indices, coef: Floats, state: Floats, every: bool
    ) -> float:
        moved, pulls, new = 0.0, self.scratch[0], self.scratch[1]
        for g in order:
            members, is_active = self.terms.members[self.terms.span(g)], False
            for j in members:
                is_active |= coef[j] != 0.0
            if not (is_active or every):
                continue
            for a, j in enumerate(members):
                pulls[a] = -model.slope(j, coef[j], state)
            if not is_active and self.terms.group_entry(members, pulls) <= self.terms.alpha:
                continue
            block = self.blocks[self.offsets[g] : self.offsets[g + 1]]
            if self.stiffness[g] == 0.0:
                self.stiffness[g] = _measure(self, model, members, block)
            _solve_block(self, model, members, block, self.stiffness[g], coef)
            for a, j in enumerate(members):
                change = new[a] - coef[j]
                if change != 0.0:
                    coef[j] = new[a]
                    model.move(j, change, state)
                    moved += model.diagonal[j] * change * change
        return moved

    @method
    def fall(self, old: Floats, new: Floats, count: int) -> float:
        total = 0.0
        for g in range(self.stiffness.size):
            members = self.terms.members[self.terms.span(g)]
            before = self.terms.group_value(members, old)
            total += (before - self.terms.group_value(members, new)) + 1e-15 * before
        return total


@inline
def _measure(sweeper: _ByGroup, model: Quadratic, members: Indices, block: Floats) -> float:
    """Fill in the group's Hessian if it has room, and bound its norm over its diagonal."""
    size, probe = members.size, sweeper.probe
    if sweeper.is_diagonal or size == 1:
        return 1.0
    vector, image, norm = sweeper.scratch[1], sweeper.scratch[2], 0.0
    if block.size:
        for a, j in enumerate(members):
            unit, total = 1.0 / math.sqrt(model.diagonal[j]), 1.0
            model.move(j, unit, probe)
            for b in range(a + 1, size):
                found = model.response(members[b], 0.0, probe) / unit
                block[a * size + b] = block[b * size + a] = found
            model.move(j, -unit, probe)
            block[a * size + a] = model.diagonal[j]
            for b, k in enumerate(members):
                total += abs(block[a * size + b]) * unit / math.sqrt(model.diagonal[k]) * (a != b)
            norm = max(norm, total)
        return norm
    for a in range(size):
        image[a], norm = 0.5 + math.sin(1.0 + a * a), 1.0
    for _ in range(_POWER_STEPS):
        for a, j in enumerate(members):
            vector[a] = image[a] / (norm * math.sqrt(model.diagonal[j]))
            model.move(j, vector[a], probe)
        norm = 1e-300
        for a, j in enumerate(members):
            image[a] = model.response(j, vector[a], probe) / math.sqrt(model.diagonal[j])
            norm += image[a] * image[a]
        norm = math.sqrt(norm)
        for a, j in enumerate(members):
            model.move(j, -vector[a], probe)
    return max(1.0, _POWER_MARGIN * norm)


@inline
def _solve_block(
    sweeper: _ByGroup,
    model: Quadratic,
    members: Indices,
    block: Floats,
    stiffness: float,
    coef: Floats,
) -> None:
    """Accelerated proximal gradient steps from the pulls in scratch[0] to scratch[1]."""
    scratch, size = sweeper.scratch, members.size
    pulls, new, last, ahead, metric = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for a, j in enumerate(members):
        last[a], ahead[a], metric[a] = coef[j], 0.0, stiffness * model.diagonal[j]
    for step in range(_BLOCK_STEPS if block.size else 1):
        for a, j in enumerate(members):
            pull, row = pulls[a], block[a * size :]
            for b in range(size if step else 0):
                pull -= row[b] * ahead[b]
            new[a] = coef[j] + ahead[a] + pull / metric[a]
        sweeper.terms.group_prox(members, new, metric)
        for a, j in enumerate(members):
            ahead[a] = new[a] - coef[j] + step / (step + 3.0) * (new[a] - last[a])
            last[a] = new[a]


def sweeper_for(penalty: BoundPenalty, state_size: int) -> Any:
    """It suits one model only. Its `order` counts in `units`."""
    if isinstance(penalty, SeparablePenalty):
        rule = _Downhill if isinstance(penalty, ConcavePenalty) else _Exact
        return _ByColumn(rule(penalty.terms))
    assert isinstance(penalty, GroupedPenalty)
    sizes, is_diagonal = np.diff(penalty.terms.starts), penalty.across_outputs
    has_block = (sizes > 1) & (sizes <= _LARGEST_BLOCK) & (not is_diagonal)
    offsets = np.append(0, np.cumsum(sizes**2 * has_block))
    room = np.empty(offsets[-1]), np.zeros(sizes.size), np.empty((5, sizes.max(initial=0)))
    return _ByGroup(penalty.terms, is_diagonal, offsets, *room, np.zeros(state_size))


class Hessians:
    """The groups' Hessians, kept from one working set to the next while the curvature holds."""

    def __init__(self) -> None:
        self._last: tuple[_ByGroup, Indices] | None = None

    def restore(self, sweeper: Any, columns: Indices) -> None:
        """Give it those that are known. `columns` are as in `Problem`."""
        if not isinstance(sweeper, _ByGroup):
            return
        keys = columns[sweeper.terms.members[sweeper.terms.starts[:-1]]]
        if self._last:
            _, old, new = np.intersect1d(self._last[1], keys, True, return_indices=True)
            _copy_hessians(self._last[0], old, sweeper, new)
        self._last = sweeper, keys


@kernel
def _copy_hessians(source: _ByGroup, old: Indices, target: _ByGroup, new: Indices) -> None:
    for k in range(old.size):
        target.stiffness[new[k]] = source.stiffness[old[k]]
        block = source.blocks[source.offsets[old[k]] : source.offsets[old[k] + 1]]
        for i in range(block.size):
            target.blocks[target.offsets[new[k]] + i] = block[i]


def units(penalty: BoundPenalty, count: int) -> Indices:
    """For each column, the number of what is updated at once: the column, or its group."""
    if not isinstance(penalty, GroupedPenalty):
        return np.arange(count)
    numbers, sizes = np.empty(count, np.int64), np.diff(penalty.terms.starts)
    numbers[penalty.terms.members] = np.repeat(np.arange(sizes.size), sizes)
    return numbers
