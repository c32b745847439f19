"""The adaptive Lasso: columns that a first fit found strong are penalised less."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from distsparse.errors import InputError, require_number
from distsparse.penalties.base import ColumnSettings, Penalty
from distsparse.penalties.columns import DataColumns
from distsparse.penalties.elastic_net import L1L2
from distsparse.penalties.separable import SeparablePenalty


def _by_position(initial: Any, data: DataColumns) -> Any:
    if not isinstance(initial := data.by_name(initial), Mapping):
        return initial
    values = np.array(list(initial.values()), dtype=float).reshape(
        len(initial), -1 if initial else 1
    )
    if (columns := data.find(list(initial), "initial")).size != len(values):
        raise InputError("initial: name each level of a one-hot column, such as 'colour=red'")
    table = np.zeros((values.shape[1], data.count))
    table[:, columns] = values.T
    return table


@dataclass(frozen=True, eq=False)
class AdaptiveL1(Penalty):
    """sum_j |w_j| / |initial_j|^power. A column whose initial coefficient is 0 stays out.

    `initial` has a number for each column, or maps columns to those that are not 0.
    By default it is the Lasso at 0.01 x alpha_max, fitted afresh for each fold.
    """

    initial: Any = None
    power: float = 1.0

    separable = True

    def __post_init__(self) -> None:
        require_number("power", self.power, 1e-3, 10.0)

    def pilot(self) -> Penalty | None:
        return L1L2() if self.initial is None else None

    def for_data(self, data: DataColumns) -> Penalty:
        if self.initial is None:
            return self
        try:
            initial = np.atleast_2d(np.asarray(_by_position(self.initial, data), dtype=float))
        except TypeError:
            raise InputError("initial must hold numbers, such as a fitted model's coef_") from None
        if initial.shape[1:] != (data.count,) or not np.isfinite(initial).all():
            raise InputError(f"initial must hold a finite number for each of {data.count} columns")
        return AdaptiveL1(initial, self.power)

    def bind(self, columns: ColumnSettings) -> SeparablePenalty:
        initial = columns.pilot
        if initial is None:
            if len(self.initial) not in (1, columns.outputs):
                raise InputError(f"initial has {len(self.initial)} rows, not one for each output")
            initial = self.initial[
                np.arange(columns.places.size) % len(self.initial), columns.places
            ]
        sizes = np.abs(columns.scale * initial) ** self.power
        out, rest = (sizes < 1e-100) & (columns.factor > 0.0), np.clip(0.0, *columns[2:4])
        lower, upper = (np.where(out, rest, bound) for bound in columns[2:4])
        factor = columns.factor / np.where(sizes < 1e-100, 1.0, sizes)
        return L1L2().bind(ColumnSettings(factor, columns.scale, lower, upper))
