"""Turning a table's rows into a matrix, by value, so that every rank and every fit agree."""

import unicodedata
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from distsparse.arrays import Array, Floats, Matrix
from distsparse.data.batch import Batch, find_columns
from distsparse.data.schema import Encoding
from distsparse.errors import InputError

MAX_LEVELS = 100_000
# Writers of text spell the same number or truth value in different ways.
_SPELLINGS = ((r"^(-?\d+)\.0+$", r"\1"), ("^(True|TRUE)$", "true"), ("^(False|FALSE)$", "false"))


def numbers(batch: Batch, names: list[str]) -> Array:
    """The columns side by side, with NaN for missing values."""
    table = batch.table.select(names)
    if not (names and table.num_rows):
        return np.empty((table.num_rows, len(names)), order="F")
    if not set(table.schema.types) <= {pa.float32(), pa.float64()}:
        table = pa.table([_as_numbers(batch, name) for name in names], names)
    [whole] = table.combine_chunks().to_batches()
    values = np.array(whole.to_tensor(null_to_nan=True, row_major=False).to_numpy(), order="F")
    refuse(batch, names, np.isinf(values), "is infinite")
    return values


def _as_numbers(batch: Batch, name: str) -> Any:
    try:
        return pc.cast(batch.table[name], pa.float64(), safe=False)
    except pa.ArrowException as error:
        raise InputError(f"{batch.place(0)} or later, column {name!r}: {error}") from None


def refuse(batch: Batch, names: list[str], faulty: Array, fault: str) -> None:
    if faulty.any():
        row, column = np.argwhere(faulty)[0].tolist()
        raise InputError(f"{batch.place(row)}: the value in column {names[column]!r} {fault}")


def categories(batch: Batch, name: str) -> tuple[list[Any], Array]:
    """The column's distinct values as text, or None if missing; and each row's place among them."""
    column = batch.table[name].combine_chunks()
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    try:
        text = pc.utf8_trim_whitespace(column.dictionary.cast(pa.string()))
        for pattern, spelling in _SPELLINGS:
            text = pc.replace_substring_regex(text, pattern, spelling)
        words = text.to_pylist()
        if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
            words = [word and unicodedata.normalize("NFKC", word) for word in words]
    except pa.ArrowException as error:
        raise InputError(f"column {name!r} cannot be read as categories: {error}") from None
    if pa.types.is_floating(column.dictionary.type):
        values = column.dictionary.to_pylist()
        words = [None if v != v else str(v).removesuffix(".0") for v in values]
    places = column.indices.cast(pa.int32()).fill_null(len(words)).to_numpy()
    used = np.bincount(places, minlength=len(words) + 1) > 0
    words.append(None)
    return [words[at] or None for at in np.flatnonzero(used)], (np.cumsum(used) - 1)[places]


def encode(batch: Batch, encoding: Encoding, values: Array | None = None) -> Matrix:
    """`values` may hold the batch's `numbers` already. A level that is new gets no column."""
    values = numbers(batch, encoding.numeric) if values is None else values
    if (missing := np.isnan(values)).any():
        if encoding.fills is None:
            refuse(batch, encoding.numeric, missing, "is missing")
        values = np.where(missing, np.array(encoding.fills), values)
    if not (encoding.levels or encoding.hashed):
        return values
    (n_rows, left), others = values.shape, len(encoding.levels) + len(encoding.hashed)
    data = np.ones((n_rows, left + others), values.dtype if left else np.float32)
    columns = np.empty(data.shape, np.int32)
    data[:, :left], columns[:, :left] = values, np.arange(left)
    for at, name in enumerate([*encoding.levels, *encoding.hashed], left):
        words, places = categories(batch, name)
        if name in encoding.levels:
            known = pa.array(encoding.levels[name], pa.string())
            found = _find_levels(pa.array(words, pa.string()), known)
            data[:, at] = found[places] >= 0
            columns[:, at] = left + np.maximum(found[places], 0)
            left += len(known)
        else:
            from sklearn.utils import murmurhash3_32

            hashes = [murmurhash3_32(f"{name}={word or ''}", positive=True) for word in words]
            columns[:, at] = (left + np.array(hashes, np.int64) % encoding.buckets)[places]
    starts = np.arange(n_rows + 1, dtype=np.int32) * data.shape[1]
    matrix = sp.csr_array((data.ravel(), columns.ravel(), starts), (n_rows, encoding.width))
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix


def _find_levels(words: Any, known: Any) -> Array:
    """Their places, or -1. Letter case matters only if it tells known levels apart."""
    found = pc.index_in(words, known)
    if found.null_count and len(pc.unique(lower := pc.utf8_lower(known))) == len(known):
        found = pc.index_in(pc.utf8_lower(words), lower)
    return found.fill_null(-1).to_numpy()


def encode_frame(frame: Any, encoding: Encoding) -> Matrix:
    names = [*encoding.numeric, *encoding.levels, *encoding.hashed]
    own = find_columns(names, [name for name in frame.columns if isinstance(name, str)], "X")
    table = pa.table([pa.array(frame[name], from_pandas=True) for name in own], names)
    return encode(Batch(0, table, lambda row: f"X, row {row}"), encoding)


@dataclass
class Census:
    """What a draft encoding lacks: the columns' means and levels."""

    draft: Encoding
    totals: Floats = field(init=False)  # for each numeric column: sum, values, missing values
    levels: dict[str, set[Any]] = field(init=False)

    def __post_init__(self) -> None:
        self.totals = np.zeros((3, len(self.draft.numeric)))
        self.levels = {name: set() for name in self.draft.levels}

    def add(self, batch: Batch, values: Array) -> None:
        missing = np.isnan(values)
        if self.draft.fills is None:
            refuse(batch, self.draft.numeric, missing, "is missing")
        gaps = missing.sum(axis=0)
        sums = (np.nansum if gaps.any() else np.sum)(values, axis=0, dtype=float)
        self.totals += [sums, len(values) - gaps, gaps]
        for name in self.levels:
            self._add_levels(name, categories(batch, name)[0])

    def _add_levels(self, name: str, levels: Any) -> None:
        self.levels[name].update(levels)
        if len(self.levels[name]) > MAX_LEVELS:
            raise InputError(
                f"column {name!r} has over {MAX_LEVELS:,} distinct values: name it as hashed or "
                "ignored"
            )

    @classmethod
    def joined(cls, parts: list["Census"]) -> "Census":
        whole = cls(parts[0].draft)
        for part in parts:
            whole.totals += part.totals
            for name, levels in part.levels.items():
                whole._add_levels(name, levels)
        return whole

    @property
    def is_final(self) -> bool:
        """Whether the numbers seen so far are already the encoded matrix."""
        return not (self.levels or self.draft.hashed or self.totals[2].any())

    def encoding(self, categorical: list[str]) -> Encoding:
        """Levels may differ by letter case alone only in columns named as `categorical`."""
        for name, levels in self.levels.items():
            spellings: dict[str, str] = {}
            for level in sorted(filter(None, levels)) if name not in categorical else ():
                if (other := spellings.setdefault(level.lower(), level)) != level:
                    raise InputError(
                        f"column {name!r} has both {other!r} and {level!r}: spell them alike, or "
                        "name the column as categorical to keep them apart"
                    )
        means = self.totals[0] / np.maximum(self.totals[1], 1)
        return replace(
            self.draft,
            fills=None if self.draft.fills is None else means.tolist(),
            levels={name: sorted(own, key=lambda v: v or "") for name, own in self.levels.items()},
        )
