"""The phenotype and covariates of a PLINK set's samples, from its .fam file or joined by ID."""

from collections import Counter
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from distsparse.arrays import Array, Floats, Indices, Mask
from distsparse.backends.communicator import Communicator
from distsparse.data.batch import Batch, find_columns, has_column
from distsparse.data.encode import Census, categories, encode, numbers
from distsparse.data.intake import Intake
from distsparse.data.parts import target_roles
from distsparse.data.roles import PARQUET_SUFFIXES, Roles, kinds_to_read
from distsparse.data.schema import Encoding
from distsparse.data.tables import Vectors
from distsparse.errors import InputError

_ABSENT = -9.0  # PLINK's mark of a missing phenotype or covariate

Samples = list[tuple[str, str, str]]  # the family, the individual and the .fam's phenotype


class Phenotypes(NamedTuple):
    counted: Mask  # the samples that take part
    vectors: dict[str, Floats]
    covariates: Array
    encoding: Encoding | None = None
    labels: list[str] | None = None


@dataclass(frozen=True)
class PhenotypeRoles(Roles):
    _: KW_ONLY
    phenotypes: Path | None = None
    covariates: tuple[str, ...] = ()
    id: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("target", "weight", "offset", "fold", "covariates", "categorical", "id"):
            if getattr(self, name) and not self.phenotypes:
                raise InputError(f"{name} names a column of the phenotypes table, so give that too")

    def for_prediction(self) -> "PhenotypeRoles":
        """With a target, samples that lack it would get no covariates."""
        return replace(self, target=None, weight=None, fold=None)

    def _phenotypes(self, samples: Samples, intake: Intake) -> Phenotypes:
        """With a schema but no target, as for predictions, every sample takes part."""
        schema, count = intake.schema, len(samples)
        y = _fam_phenotype(samples) if not self.target else None
        has_value = np.ones(count, bool) if y is None else ~np.isnan(y)
        if self.phenotypes:
            found = self._from_table(samples, has_value, intake)
        elif schema and (schema.covariates or schema.offset):
            raise InputError("the model has covariates or an offset, so give the phenotypes table")
        else:
            found = Phenotypes(has_value, {}, np.empty((count, 0)))
        if y is not None:
            found.vectors["y"] = y
        if not found.counted.all() and "y" in found.vectors:
            found.vectors["sample_weight"] = np.where(
                found.counted, found.vectors.get("sample_weight", 1.0), 0.0
            )
            found.vectors["y"][~found.counted] = found.vectors["y"][found.counted][0]
        return found

    def _from_table(self, samples: Samples, counted: Mask, intake: Intake) -> Phenotypes:
        assert self.phenotypes
        file, schema, alone = self.phenotypes, intake.schema, Communicator()
        source = self._table((file,), file.suffix.lower() in PARQUET_SUFFIXES)
        columns = source.columns(alone)
        roles = self._vectors(columns, schema, file)
        if schema:
            encoding = schema.encoding or Encoding([])
        else:
            features = list(dict.fromkeys(find_columns(self.covariates, columns, file)))
            if both := set(features) & set(roles.values()):
                raise InputError(f"column {min(both)!r} is named for two purposes")
            encoding = self._draft(columns, features, file)
        ids = [self.id or ("IID" if has_column("IID", columns) else next(iter(columns)))]
        ids = find_columns(["FID"] * has_column("FID", columns) + ids, columns, file)
        kinds = kinds_to_read(columns, encoding, roles, file)
        kinds.update(dict.fromkeys(ids, "text"))
        if not (tables := [each.table for each in source.batches(alone, kinds, intake.budget)]):
            raise InputError(f"{file} has no rows")
        table = Batch(
            0,
            pa.concat_tables(tables, promote_options="permissive"),
            lambda at: f"{file}, row {at + 1}",
        )

        rows = _join(samples, [_texts(table, name) for name in ids], f"{file}, column {ids[-1]!r}")
        if schema and not self.target:
            if (encoding.width or "offset" in roles) and rows.min() < 0:
                raise InputError(f"{file} has no row for the sample {samples[rows.argmin()][1]}")
            taken = rows >= 0
        else:
            taken = counted = counted & (rows >= 0)
            for name in map(roles.__getitem__, target_roles(roles)):
                taken = counted = counted & _has_target(table, name, kinds[name])[rows]
            if not counted.any():
                raise InputError(f"no sample in {file} has a phenotype")
        batch = Batch(0, table.table.take(rows[taken]), lambda at: table.place(rows[taken][at]))
        vectors = Vectors(roles, {role for role, name in roles.items() if kinds[name] == "text"})
        vectors.add(batch)
        labels = vectors.number(alone, schema and schema.labels)
        values = numbers(batch, encoding.numeric)
        values[values == _ABSENT] = np.nan
        if not schema:
            census = Census(encoding)
            census.add(batch, values)
            encoding = census.encoding(find_columns(self.categorical, columns, file))
        spread = {role: _spread(own[0], taken) for role, own in vectors.pieces.items()}
        return Phenotypes(
            counted, spread, _spread(encode(batch, encoding, values), taken), encoding, labels
        )


def _fam_phenotype(samples: Samples) -> Floats | None:
    def number(text: str) -> float:
        try:
            return np.nan if text.upper() == "NA" else float(text)
        except ValueError:
            raise InputError(
                f"the .fam file has the phenotype {text!r}: use a table for text"
            ) from None

    y = _without_marks(np.array([number(value) for *_, value in samples]))
    return None if np.isnan(y).all() else y


def _without_marks(y: Floats) -> Floats:
    y[y == _ABSENT] = np.nan
    if set(np.unique(y[~np.isnan(y)])) in ({0.0}, {0.0, 1.0, 2.0}):  # 1 is a control, 2 a case
        y[y == 0.0] = np.nan
    return y


def _texts(batch: Batch, name: str) -> list[Any]:
    words, places = categories(batch, name)
    return [words[at] for at in places]


def _has_target(batch: Batch, name: str, kind: str) -> Mask:
    if kind == "text":
        return np.array([word is not None for word in _texts(batch, name)])
    return ~np.isnan(_without_marks(numbers(batch, [name])[:, 0]))


def _join(samples: Samples, ids: list[list[Any]], where: str) -> Indices:
    """Each sample's row in the table, or -1. The family counts only where individuals repeat."""
    by_family = len(ids) == 2 and any(
        len(set(names)) < len(names) for names in (ids[1], [sample[1] for sample in samples])
    )
    theirs = list(zip(*ids[0 if by_family else -1 :], strict=True))
    ours = [sample[0 if by_family else 1 : 2] for sample in samples]
    rows, repeats, our_repeats = (
        {key: at for at, key in enumerate(theirs)},
        Counter(theirs),
        Counter(ours),
    )
    for key in ours:
        if key in rows and max(repeats[key], our_repeats[key]) > 1:
            raise InputError(f"{where}: the sample ID {' '.join(key)} is not unique")
    found = np.array([rows.get(key, -1) for key in ours])
    if found.max() < 0:
        raise InputError(
            f"{where} holds none of the .fam file's IDs, such as {ours[0][-1]}: name the right "
            "column as id (--id)"
        )
    return found


def _spread(values: Any, taken: Mask) -> Array:
    """With rows of zeros for the samples that were not taken."""
    spread = np.zeros((taken.size, *values.shape[1:]), order="F")
    spread[taken] = values.toarray() if sp.issparse(values) else values
    return spread
