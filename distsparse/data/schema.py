"""What a data set's columns mean. Models and stores keep it, so that new data can be matched."""

import base64
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices, Mask
from distsparse.backends.communicator import Communicator
from distsparse.errors import InputError


@dataclass(frozen=True)
class Encoding:
    """How a table becomes columns: the numbers, one column for each level, the hash buckets."""

    numeric: list[str]
    fills: list[float] | None = None  # for missing numbers; without them, those are refused
    levels: dict[str, list[str | None]] = field(default_factory=dict)  # None: a missing value
    hashed: list[str] = field(default_factory=list)
    buckets: int = 0

    @property
    def names(self) -> list[str]:
        """Of the columns before the buckets."""
        return self.numeric + [
            f"{name}={'' if level is None else level}"
            for name, levels in self.levels.items()
            for level in levels
        ]

    @property
    def width(self) -> int:
        return len(self.numeric) + sum(map(len, self.levels.values())) + self.buckets


@dataclass(frozen=True, eq=False)
class Variants:
    """Each variant's ID, the allele that its column counts, and the other allele."""

    text: str  # one line each: millions of separate strings would take ten times the memory
    fills: Floats  # for missing calls; NaN until a reader has come to that variant

    @property
    def ids(self) -> list[str]:
        return re.findall(r"(?m)^\S+", self.text)

    def lines(self) -> list[str]:
        return self.text.splitlines()


@dataclass(frozen=True)
class Schema:
    index_base: int | None = None  # of svmlight files
    width: int | None = None
    encoding: Encoding | None = None  # beside variants, of the covariates, which come first
    variants: Variants | None = None
    labels: list[str] | None = None  # a target of text; y counts into these
    offset: str | None = None  # the offset's column
    left_out: int = 0  # samples without a phenotype, which have no weight
    from_files: bool = False  # or else a data frame's columns must come in the same order

    @property
    def covariates(self) -> int:
        return self.encoding.width if self.variants and self.encoding else 0

    @property
    def is_named(self) -> bool:
        return bool(self.encoding or self.variants)

    @property
    def names(self) -> list[str]:
        """Of all columns but hash buckets."""
        return (self.encoding.names if self.encoding else []) + (
            self.variants.ids if self.variants else []
        )

    def has_columns_of(self, other: "Schema") -> bool:
        def signature(schema: Schema) -> Any:
            return (
                (schema.encoding or Encoding([])).names,
                schema.variants and schema.variants.text,
                schema.index_base,
            )

        named = all(each.is_named or each.index_base is not None for each in (self, other))
        return self.labels == other.labels and (not named or signature(self) == signature(other))

    def completed(self, comm: Communicator) -> "Schema":
        """With what all ranks have learnt by reading."""
        if not (variants := self.variants):
            return self
        fills = comm.allreduce(np.nan_to_num(variants.fills), np.maximum)
        return replace(self, variants=replace(variants, fills=fills))

    def to_json(self) -> dict[str, Any]:
        variants = self.variants and {
            "text": self.variants.text,
            "fills": base64.b64encode(self.variants.fills.astype("<f8").tobytes()).decode(),
        }
        return vars(self) | {
            "encoding": self.encoding and vars(self.encoding),
            "variants": variants,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Schema":
        encoding, variants = fields["encoding"], fields["variants"]
        parts: dict[str, Any] = {
            "encoding": encoding and Encoding(**encoding),
            "variants": variants
            and Variants(
                variants["text"], np.frombuffer(base64.b64decode(variants["fills"]), "<f8").copy()
            ),
        }
        return cls(**fields | parts)


class Match(NamedTuple):
    """For some of a model's columns: where the data have them, or -1 for a column of zeros."""

    places: Indices
    flipped: Mask  # the data count the other allele


def match(model: Schema, columns: Indices, data: Schema) -> Match:
    """Find the model's ascending `columns` in data that were encoded without it."""
    flipped = np.zeros(columns.size, dtype=bool)
    assert data.width is not None
    if not (model.is_named and data.is_named):
        if model.index_base is not None and data.index_base is not None:
            places = columns + model.index_base - data.index_base
            return Match(np.where(places < data.width, places, -1), flipped)
        if model.width != data.width:
            raise InputError(f"the data have {data.width} columns but the model has {model.width}")
        return Match(columns, flipped)
    ours, theirs = model.encoding or Encoding([]), data.encoding or Encoding([])
    plain = columns[columns < ours.width]
    places = np.empty(columns.size, dtype=np.int64)
    places[: plain.size] = _match_encoded(ours, plain, theirs)
    if model.variants and plain.size < columns.size:
        if not data.variants:
            raise InputError("the model was fitted to genotypes, but the data have none")
        found = _match_variants(model.variants, columns[plain.size :] - ours.width, data.variants)
        places[plain.size :], flipped[plain.size :] = found.places + theirs.width, found.flipped
    return Match(places, flipped)


def _match_encoded(ours: Encoding, columns: Indices, theirs: Encoding) -> list[int]:
    names, their_names = ours.names, theirs.names
    if ours.hashed and (set(ours.hashed), ours.buckets) != (set(theirs.hashed), theirs.buckets):
        raise InputError(f"the model needs {ours.hashed} hashed into {ours.buckets} buckets")
    known = {name: at for at, name in enumerate(their_names)}
    needed = [names[at] for at in columns if at < len(ours.numeric)]
    absent = [name for name in needed if name not in known]
    if absent := absent + [name for name in ours.levels if name not in theirs.levels]:
        raise InputError(f"the data have no column {absent[0]!r} of the kind that the model needs")
    return [
        known.get(names[at], -1) if at < len(names) else at - len(names) + len(their_names)
        for at in columns.tolist()
    ]


def _match_variants(ours: Variants, columns: Indices, theirs: Variants) -> Match:
    if ours.text == theirs.text:
        return Match(columns, np.zeros(columns.size, dtype=bool))
    every = ours.lines()
    keys = [every[at] for at in columns]
    found: dict[str, list[int]] = {
        spelling: [] for key in keys for spelling in (key, _swapped(key))
    }
    repeats = Counter(key for key in every if key in found)
    del every
    for at, key in enumerate(theirs.lines()):
        if key in found:
            found[key].append(at)
    for key in keys:
        count = len({*found[key], *found[_swapped(key)]})
        if count != 1 or repeats[key] > 1:
            name, effect, other = key.split()
            fault = "is not unique" if count else "is not in the data"
            raise InputError(f"the model's variant {name} with alleles {effect}/{other} {fault}")
    places = [(found[key] or found[_swapped(key)])[0] for key in keys]
    return Match(np.array(places), np.array([not found[key] for key in keys]))


def _swapped(key: str) -> str:
    name, effect, other = key.split()
    return f"{name} {other} {effect}"
