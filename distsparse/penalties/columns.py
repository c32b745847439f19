"""Finding the columns that a user's groups or edges refer to."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from distsparse.arrays import Indices
from distsparse.errors import InputError


@dataclass(frozen=True)
class DataColumns:
    """A number is a position from 0. Text is a name, or else a number as the data's file counts."""

    count: int
    names: Sequence[str] = ()
    first: int = 0  # the number that the file gives its first column
    encoded: dict[str, range] = field(default_factory=dict)  # each one-hot column's levels
    covariates: int = 0  # the first columns, which no penalty touches

    def find(self, columns: Any, where: str) -> Indices:
        """Where they lie. A one-hot encoded column stands for all its levels."""
        given = np.asarray(columns, dtype=None if hasattr(columns, "dtype") else object)
        if given.dtype.kind in "iuf":
            return self._checked(given.ravel(), 0, where)
        found = [at for column in given.ravel().tolist() for at in self._places(column, where)]
        return np.array(found, dtype=np.int64)

    def by_name(self, values: Any) -> Any:
        """A pandas series as a mapping if its index holds names; anything else as it is."""
        is_named = self.names and hasattr(values, "iloc") and values.ndim == 1
        return (
            dict(values) if is_named and all(isinstance(k, str) for k in values.index) else values
        )

    def _checked(self, numbers: Any, first: int, where: str) -> Indices:
        last = first + self.count - 1
        if not (sound := (numbers >= first) & (numbers <= last) & (numbers % 1 == 0)).all():
            raise InputError(
                f"{where}: column {numbers[~sound][0]:g} is out of range; the data have the "
                f"columns {first} to {last}"
            )
        return numbers.astype(np.int64) - first

    def _places(self, column: Any, where: str) -> Sequence[int]:
        if isinstance(column, Real) and not isinstance(column, bool):
            if isinstance(column, int) and 0 <= column < self.count:
                return [column]
            return self._checked(np.array([float(column)]), 0, where).tolist()
        if not isinstance(column, str):
            raise InputError(f"{where}: {column!r} is neither a column's number nor its name")
        if options := self._by_name.get(column) or self._by_plain_name.get(column.casefold()):
            if len(options) > 1:
                raise InputError(f"{where}: several columns have the name {column!r}")
            return options[0]
        if column.removeprefix("-").removesuffix(".0").isdecimal():
            return self._checked(np.array([float(column)]), self.first, where).tolist()
        near = difflib.get_close_matches(column, self.names[:10_000]) or self.names[:5]
        hint = f"they have {', '.join(map(repr, near))}" if near else "they have only numbers"
        raise InputError(f"{where}: the data have no column {column!r}; {hint}")

    @cached_property
    def _by_name(self) -> dict[str, list[Sequence[int]]]:
        found: dict[str, list[Sequence[int]]] = defaultdict(list)
        for at, name in enumerate(self.names):
            found[name].append((at,))
        for name, levels in self.encoded.items():
            found[name].append(levels)
        return found

    @cached_property
    def _by_plain_name(self) -> dict[str, list[Sequence[int]]]:
        found: dict[str, list[Sequence[int]]] = defaultdict(list)
        for name, options in self._by_name.items():
            found[name.casefold()] += options
        return found

    def show(self, column: int) -> str:
        return repr(self.names[column]) if column < len(self.names) else str(column + self.first)
