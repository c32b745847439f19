"""The prox of |D x|_1 for a banded D with independent rows, as in trend filtering.

First-order steps would need about length^(order + 1) iterations on a long smooth stretch. Instead
an interior-point method finds the knots, and one solve then meets them exactly.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dgbtrf, dgbtrs

from distsparse.arrays import Floats

_HELD = 1e100  # on the diagonal, it keeps a dual variable where it is
_KNOT_TRIES, _ITERATIONS = 4, 100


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
        self._bands = np.zeros((3 * width + 1, self._order.size), order="F")
        self._bands[2 * width + rows - columns, columns] = listed.data
        self._bands[2 * width + columns - rows, rows] = listed.data

    def solver(self, metric: Floats, give: Floats) -> Any:
        bands, width = self._bands.copy("F"), self._width
        bands[2 * width] = np.append(metric, -give)[self._order]
        factor, pivots, _ = dgbtrf(bands, width, width, overwrite_ab=True)

        def solve(upper: Floats, lower: Floats) -> tuple[Floats, Floats]:
            right = np.concatenate([upper, lower])[self._order]
            found = dgbtrs(factor, width, width, right, pivots)[0][self._places]
            return found[: self._count], found[self._count :]

        return solve

    def prox(self, target: Floats, metric: Floats, radii: Floats, dual: Floats) -> Floats:
        """`dual` suggests the knots, and is overwritten."""
        unit = metric.mean()
        metric, radii, signs = metric / unit, radii / unit, np.trunc(dual / radii * (1 + 1e-9))
        x, found, is_exact = self._on_knots(target, metric, radii, signs)
        if not is_exact:
            x, found, signs = self._interior(target, metric, radii)
            if (exact := self._on_knots(target, metric, radii, signs))[2]:
                x, found, _ = exact
        dual[:] = unit * np.clip(found, -radii, radii)
        return x

    def _on_knots(
        self, target: Floats, metric: Floats, radii: Floats, signs: Floats
    ) -> tuple[Floats, Floats, bool]:
        noise = 1e-15 * (abs(self.matrix) @ np.abs(target))
        for _ in range(_KNOT_TRIES):
            solve, x, dual = self.solver(metric, _HELD * np.abs(signs)), target, signs * radii
            for _ in range(2):  # the second round mends the first one's rounding
                change = solve(metric * (target - x) - self.transposed @ dual, -(self.matrix @ x))
                x, dual = x + change[0], dual + change[1]
            joining = (signs == 0.0) & (np.abs(dual) > radii * (1 + 1e-10))
            leaving = signs * (self.matrix @ x) < -noise
            if not (joining.any() or leaving.any()):
                return x, dual, True
            signs = np.where(joining, np.sign(dual), signs * ~leaving)
        return x, dual, False

    def _interior(
        self, target: Floats, metric: Floats, radii: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Mehrotra's steps. D x is split into `parts`, each tied to one of the dual's bounds."""
        x, sides, forms = target.copy(), np.array([[1.0], [-1.0]]), self.matrix @ target
        slacks = np.array([radii, radii])
        parts = np.maximum(sides * forms, 0.0) + np.abs(forms).mean() + 1e-300
        for _ in range(_ITERATIONS):
            dual, mean = 0.5 * (slacks[1] - slacks[0]), (parts * slacks).mean()
            size = metric @ (x - target) ** 2 + radii @ parts.sum(axis=0)
            if mean * parts.size <= 1e-14 * size + 1e-32 * (metric @ target**2):
                break
            solve, aim = self.solver(metric, (parts / slacks).sum(axis=0)), np.zeros_like(parts)
            upper, forms = metric * (target - x) - self.transposed @ dual, self.matrix @ x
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
