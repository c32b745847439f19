"""CSV and Parquet files as a data set. Levels and missing values need a second pass."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from distsparse.backends.communicator import Communicator
from distsparse.data.batch import Batch, find_columns
from distsparse.data.encode import Census, categories, encode, numbers, refuse
from distsparse.data.intake import Intake
from distsparse.data.parts import Parts
from distsparse.data.roles import Roles, kinds_to_read
from distsparse.data.schema import Schema
from distsparse.errors import InputError

_MAX_LABELS = 1000


@dataclass(frozen=True)
class Csv(Roles):
    _: KW_ONLY
    ignore: tuple[str, ...] = ()
    hashed: tuple[str, ...] = ()
    buckets: int | None = None

    format = "csv"

    @property
    def is_tabular(self) -> bool:
        return True

    def read(self, comm: Communicator, intake: Intake) -> Parts:
        table, where, schema = (
            self._table(self.files, self.format == "parquet"),
            self.files[0],
            intake.schema,
        )
        columns = table.columns(comm)
        roles = self._vectors(columns, schema, where)
        if schema is None:
            others = {*roles.values(), *find_columns(self.ignore, columns, where)}
            features = [name for name in columns if name not in others]
            encoding = self._draft(columns, features, where, self.hashed, self.buckets)
        elif schema.encoding and not schema.variants:
            encoding = schema.encoding
        else:
            raise InputError(f"the model was not fitted to a table, so {where} cannot be matched")
        kinds, census = kinds_to_read(columns, encoding, roles, where), Census(encoding)
        vectors = Vectors(roles, {role for role, name in roles.items() if kinds[name] == "text"})
        # Without a target, a row of empty cells may be a sample that awaits its prediction.
        keep_empty = bool(schema) and not self.target
        for batch in table.batches(comm, kinds, intake.budget, keep_empty):
            vectors.add(batch)
            values = numbers(batch, encoding.numeric)
            if schema:
                intake.add(batch.key, encode(batch, encoding, values))
                continue
            census.add(batch, values)
            if census.is_final:
                intake.add(batch.key, values)
        labels = vectors.number(comm, schema and schema.labels)
        if schema:
            return Parts(intake.tiles, vectors.pieces, replace(schema, labels=labels))
        census = Census.joined(comm.allgather(census))
        encoding = census.encoding(find_columns(self.categorical, columns, where))
        if not census.is_final:
            intake.clear()
            for batch in table.batches(comm, kinds, intake.budget):
                intake.add(batch.key, encode(batch, encoding))
        pa.default_memory_pool().release_unused()
        schema = Schema(encoding=encoding, labels=labels, offset=roles.get("offset"))
        return Parts(intake.tiles, vectors.pieces, schema)


@dataclass(frozen=True)
class Parquet(Csv):
    format = "parquet"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decimal:
            raise InputError("decimal does not apply to parquet data")


class Vectors:
    """The target and its companions, by batch. Text becomes its place among the sorted values."""

    def __init__(self, roles: dict[str, str], texts: set[str]) -> None:
        self._roles = roles
        self._words: dict[str, dict[Any, list[str]]] = {role: {} for role in sorted(texts)}
        self.pieces: dict[str, dict[Any, Any]] = {role: {} for role in roles}

    def add(self, batch: Batch) -> None:
        for role, name in self._roles.items():
            if role in self._words:
                words, values = categories(batch, name)
                missing = np.array([word is None for word in words], dtype=bool)[values]
                self._words[role][batch.key] = words
                if role == "y" and len(words) > _MAX_LABELS:
                    raise InputError(f"the target {name!r} is text, with over {_MAX_LABELS} values")
            else:
                values = numbers(batch, [name])[:, 0].astype(float)
                missing = np.isnan(values)
            refuse(batch, [name], missing[:, None], "is missing")
            self.pieces[role][batch.key] = values

    def number(self, comm: Communicator, labels: Any) -> list[str] | None:
        """Number the text alike on all ranks, and return the target's labels if it is text."""
        for role, own in self._words.items():
            found = sorted(set().union(*comm.allgather(set().union(*own.values()))))
            if role == "y":
                if labels and (new := set(found) - set(labels)):
                    raise InputError(
                        f"the target has the label {min(new)!r}, unlike the training data"
                    )
                if [word.lower() for word in found] == ["case", "control"]:
                    found.reverse()  # the second label is the one that effects are for
                found = labels = labels or found
            codes = {word: float(at) for at, word in enumerate(found)}
            for key, words in own.items():
                self.pieces[role][key] = np.array([codes[w] for w in words])[self.pieces[role][key]]
        return labels if "y" in self._words else None
