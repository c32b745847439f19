"""Rows of a table as Arrow holds them, and finding columns by name."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

from distsparse.backends.communicator import Communicator
from distsparse.errors import InputError

# An "empty" column has shown no value yet, and an "unclear" one is neither numbers nor categories.
ColumnKind: TypeAlias = Literal["empty", "truth", "number", "unclear", "text"]
KINDS: tuple[ColumnKind, ...] = ("empty", "truth", "number", "unclear", "text")


class Column(NamedTuple):
    kind: ColumnKind
    doubt: str = ""  # why it is unclear


class Batch(NamedTuple):
    key: Any
    table: Any  # with the columns that were asked for, in that order and under those names
    place: Callable[[int], str]  # names a row in an error


def _plain(name: str) -> str:
    return " ".join(name.lstrip("#").casefold().split())


def find_columns(wanted: Iterable[str], names: Iterable[str], where: Any) -> list[str]:
    """The table's own spelling of each name. Letter case matters only where it tells two apart."""
    exact, alike = dict.fromkeys(names), dict[str, list[str]]()
    for name in exact:
        alike.setdefault(_plain(name), []).append(name)
    found: list[str] = []
    for name in wanted:
        options = [name] if name in exact else alike.get(_plain(name), [])
        if len(options) != 1:
            near = options or difflib.get_close_matches(name, exact) or list(exact)[:8]
            raise InputError(f"{where} has no column {name!r}; it has {', '.join(map(repr, near))}")
        found += options
    return found


def has_column(name: str, names: Iterable[str]) -> bool:
    return _plain(name) in map(_plain, names)


def merge_columns(known: dict[str, Column], found: dict[str, Column]) -> None:
    """Add what another file shows. A column that some files lack is refused when it is read."""
    spellings = {_plain(name): name for name in known}
    for name, column in found.items():
        own = name if name in known else spellings.get(_plain(name), name)
        known[own] = max(known.get(own, column), column, key=lambda each: KINDS.index(each.kind))


def merged_columns(comm: Communicator, own: dict[str, Column]) -> dict[str, Column]:
    known: dict[str, Column] = {}
    for theirs in comm.allgather(own):
        merge_columns(known, theirs)
    return known
