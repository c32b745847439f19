"""What a table's columns are for: the target and its companions, and each kind of feature."""

from collections import Counter
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distsparse.data.batch import Column, ColumnKind, find_columns, has_column
from distsparse.data.dataset import Dataset
from distsparse.data.parts import target_role
from distsparse.data.schema import Encoding, Schema
from distsparse.errors import InputError

if TYPE_CHECKING:
    from distsparse.data.csv_files import CsvFiles
    from distsparse.data.parquet_files import ParquetFiles

DEFAULT_BUCKETS, _MAX_BUCKETS = 1 << 20, 1 << 30
PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")


@dataclass(frozen=True)
class Roles(Dataset):
    """The options of a data set that reads a table."""

    _: KW_ONLY
    target: str | tuple[str, ...] | None = None
    weight: str | None = None
    offset: str | None = None
    fold: str | None = None
    categorical: tuple[str, ...] = ()
    missing: str = "mean"
    decimal: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("missing", ("mean", "error")), ("decimal", (None, ".", ","))):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")

    def _table(self, files: tuple[Path, ...], is_parquet: bool) -> "CsvFiles | ParquetFiles":
        from distsparse.data.csv_files import CsvFiles
        from distsparse.data.parquet_files import ParquetFiles

        return ParquetFiles(files) if is_parquet else CsvFiles(files, self.decimal)

    def _vectors(
        self, columns: dict[str, Column], schema: Schema | None, where: Any
    ) -> dict[str, str]:
        """The column of each vector that there is."""
        offset = self.offset or (schema and schema.offset)
        targets = self.target or ()
        if isinstance(targets, str):
            is_one = has_column(targets, columns)
            targets = (targets,) if is_one else tuple(name.strip() for name in targets.split(","))
        given = {
            **{target_role(number): name for number, name in enumerate(targets)},
            "sample_weight": self.weight,
            "offset": offset,
            "groups": self.fold,
        }
        return {
            role: find_columns([name], columns, where)[0] for role, name in given.items() if name
        }

    def _draft(
        self,
        columns: dict[str, Column],
        features: list[str],
        where: Any,
        hashed: tuple[str, ...] = (),
        buckets: int | None = None,
    ) -> Encoding:
        """An encoding that still lacks its means and levels."""
        if buckets is not None and not (
            hashed and isinstance(buckets, Integral) and 1 <= buckets <= _MAX_BUCKETS
        ):
            raise InputError(f"buckets goes with hashed columns, and is from 1 to {_MAX_BUCKETS:,}")
        one_hot, own = (find_columns(each, columns, where) for each in (self.categorical, hashed))
        for name, count in Counter(one_hot + own).items():
            if count > 1 or name not in features:
                raise InputError(f"column {name!r} is named for two purposes")
        rest = [name for name in features if name not in own]
        texts = {name for name in rest if name in one_hot or _kind(name, columns, where) == "text"}
        return Encoding(
            numeric=[name for name in rest if name not in texts],
            fills=[] if self.missing == "mean" else None,
            levels={name: [] for name in rest if name in texts},
            hashed=own,
            buckets=int(buckets or DEFAULT_BUCKETS) if own else 0,
        )


def _kind(name: str, columns: dict[str, Column], where: Any) -> ColumnKind:
    if columns[name].kind == "unclear":
        raise InputError(
            f"{where}: column {name!r} {columns[name].doubt}. Mend it, or name the column as "
            "categorical or ignored"
        )
    return columns[name].kind


def kinds_to_read(
    columns: dict[str, Column], encoding: Encoding, vectors: dict[str, str], where: Any
) -> dict[str, ColumnKind]:
    kinds: dict[str, ColumnKind] = {}
    for role, name in vectors.items():
        if name in kinds:
            raise InputError(f"column {name!r} is named for two purposes")
        is_text = role == "groups" or (role == "y" and columns[name].kind == "text")
        kinds[name] = "text" if is_text else _numeric(columns[name])
    own = find_columns(encoding.numeric, columns, where)
    kinds |= {name: _numeric(columns[at]) for name, at in zip(encoding.numeric, own, strict=True)}
    return kinds | dict.fromkeys([*encoding.levels, *encoding.hashed], "text")


def _numeric(column: Column) -> ColumnKind:
    return "truth" if column.kind == "truth" else "number"
