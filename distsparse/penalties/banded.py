"""The prox of |D x|_1 for a banded or small D, as in trend filtering.

First-order steps would need about length^(order + 1) iterations on a long smooth stretch. Instead
an interior-point method finds the knots, and one solve then meets them exactly.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgbtrf, dgbtrs

from distsparse.arrays import Floats

_HELD = 1e100  # on the diagonal, it keeps a dual variable where it is
_LOOSE = 1e-22  # and this keeps dependent rows from making the system singular
_WIDEST_BAND = 12
_KNOT_TRIES, _ITERATIONS = 4, 100


def is_banded(matrix: Any) -> bool:
    """Whether rows are short, and start ever further right, which makes them independent."""
    firsts, lasts = matrix.indices[matrix.indptr[:-1]], matrix.indices[matrix.indptr[1:] - 1]
    return bool((np.diff(firsts) > 0).all() and (lasts - firsts < _WIDEST_BAND).all())


class Saddle:
    """Systems [[diag(metric), D'], [D, -diag(give)]], which square no condition number."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.transposed, (self._rows, self._count) = matrix, matrix.T, matrix.shape
        middles = (matrix.indices[matrix.indptr[:-1]] + matrix.indices[matrix.indptr[1:] - 1]) / 2
        self._order = np.argsort(np.append(np.arange(self._count), middles), kind="stable")
        self._places = np.argsort(self._order)
        listed = sp.coo_array(matrix)
        rows, columns = self._places[self._count + listed.row], self._places[listed.col]
        self._width = width = int(np.abs(rows - columns).max(initial=0))
        self._entries = np.append(2 * width + rows - columns, 2 * width + columns - rows)
        self._lines, self._values = np.append(columns, rows), np.tile(listed.data, 2)

    def solver(self, metric: Floats, give: Floats) -> Any:
        width = self._width
        bands = np.zeros((3 * width + 1, self._order.size), order="F")
        bands[self._entries, self._lines] = self._values
        bands[2 * width] = np.append(metric, -give)[self._order]
        factor, pivots, _ = dgbtrf(bands, width, width, overwrite_ab=True)

        def solve(upper: Floats, lower: Floats) -> tuple[Floats, Floats]:
            right = np.concatenate([upper, lower])[self._order]
            found = dgbtrs(factor, width, width, right, pivots)[0][self._places]
            return found[: self._count], found[self._count :]

        return solve


class SaddleProx(Saddle):
    """L1 terms and bounds are further rows. A bound is a kink too steep for any pull to pass."""

    def __init__(self, matrix: Any, radii: Floats, plain: Any) -> None:
        kinds = plain.l1 > 0.0, np.isfinite(plain.lower), np.isfinite(plain.upper)
        absolute, lower, upper = map(np.flatnonzero, kinds)
        self._own, self._bounded = np.concatenate([absolute, lower, upper]), np.append(lower, upper)
        own = sp.eye_array(matrix.shape[1], format="csr")[self._own]
        super().__init__(sp.vstack([matrix, own], "csr"))
        self._radii = np.append(radii, plain.l1[absolute])
        self._sides = np.repeat([1.0, -1.0], [lower.size, upper.size])
        self._offsets = np.concatenate([0.0 * self._radii, plain.lower[lower], plain.upper[upper]])
        self._strongest = abs(matrix).T @ radii + plain.l1
        self._loose = _LOOSE if is_banded(self.matrix) else math.sqrt(_LOOSE)
        self._lower, self._upper = plain.lower, plain.upper

    def prox(
        self, alpha: float, target: Floats, metric: Floats, shares: Floats
    ) -> tuple[Floats, Floats]:
        """With its dual variables. `shares` guesses those over their radii; it is updated."""
        unit, at = metric.mean(), self._bounded
        metric, alpha, moved = metric / unit, alpha / unit, target.copy()
        beyond = np.abs(target - np.clip(target, self._lower, self._upper))[at]
        radii = np.append(alpha * self._radii, alpha * self._strongest[at] + metric[at] * beyond)
        radii[self._radii.size :] += alpha * self._radii.mean()
        np.add.at(moved, at, self._sides * radii[self._radii.size :] / metric[at])
        signs = np.trunc(shares * (1 + 1e-9))
        x, dual, is_exact = self._on_knots(moved, metric, radii, signs, shares * radii)
        if not is_exact:
            x, dual, signs = self._interior(moved, metric, radii)
            if (exact := self._on_knots(moved, metric, radii, signs, dual))[2]:
                x, dual, _ = exact
        shares[:] = np.clip(dual / radii, -1.0, 1.0)
        first = self._rows - self._own.size
        is_close = np.abs(self._forms(x)[first:]) <= 1e-14 * np.abs(moved[self._own])
        resting = np.flatnonzero(is_close | (np.abs(shares[first:]) < 1 - 1e-6))
        x[self._own[resting]] = self._offsets[first + resting]
        return np.clip(x, self._lower, self._upper), unit * shares * radii

    def _forms(self, x: Floats) -> Floats:
        return self.matrix @ x - self._offsets

    def _on_knots(
        self, target: Floats, metric: Floats, radii: Floats, signs: Floats, dual: Floats
    ) -> tuple[Floats, Floats, bool]:
        noise = 1e-15 * (abs(self.matrix) @ np.abs(target))
        for _ in range(_KNOT_TRIES):
            solve, x = self.solver(metric, _HELD * np.abs(signs) + self._loose), target
            dual = np.where(signs == 0.0, dual, signs * radii)
            for _ in range(3):  # the later rounds mend the first one's rounding
                change = solve(metric * (target - x) - self.transposed @ dual, -self._forms(x))
                x, dual = x + change[0], dual + change[1]
            joining = (signs == 0.0) & (np.abs(dual) > radii * (1 + 1e-10))
            leaving = signs * self._forms(x) < -noise
            if not (joining.any() or leaving.any()):
                return x, dual, True
            signs = np.where(joining, np.sign(dual), signs * ~leaving)
        return x, dual, False

    def _interior(
        self, target: Floats, metric: Floats, radii: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Mehrotra's steps. Each form is split into `parts`, one for each of its dual's bounds."""
        x, sides, forms = target.copy(), np.array([[1.0], [-1.0]]), self._forms(target)
        slacks = np.array([radii, radii])
        parts = np.maximum(sides * forms, 0.0) + np.abs(forms).mean() + 1e-300
        for _ in range(_ITERATIONS):
            dual, mean = 0.5 * (slacks[1] - slacks[0]), (parts * slacks).mean()
            size = metric @ (x - target) ** 2 + radii @ parts.sum(axis=0)
            if mean * parts.size <= 1e-14 * size + 1e-32 * (metric @ target**2):
                break
            solve, aim = self.solver(metric, (parts / slacks).sum(axis=0)), np.zeros_like(parts)
            upper, forms = metric * (target - x) - self.transposed @ dual, self._forms(x)
            for _ in range(2):
                move, turn = solve(upper, (sides * aim / slacks).sum(axis=0) - forms)
                eased = -sides * turn
                grown = (aim - parts * eased) / slacks - parts
                reach = 1.0 / max(
                    1.0, -(eased / slacks).min() / 0.99, -(grown / parts).min() / 0.99
                )
                reached = ((parts + reach * grown) * (slacks + reach * eased)).mean()
                aim = mean * (reached / mean) ** 3 - grown * eased
            x, parts, slacks = x + reach * move, parts + reach * grown, slacks + reach * eased
        is_knot = slacks / radii < parts / parts.max()
        return x, 0.5 * (slacks[1] - slacks[0]), (sides * is_knot).sum(axis=0)
