"""Parquet files, shared among ranks by row group. Folders named key=value add a column."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from distsparse.backends.communicator import Communicator
from distsparse.data.batch import (
    Batch,
    Column,
    ColumnKind,
    find_columns,
    merge_columns,
    merged_columns,
)
from distsparse.data.dataset import size_of
from distsparse.errors import InputError


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    size_of(file)
    try:
        with pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False) as table:
            yield table
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file} cannot be read as Parquet: {error}") from error


def column_of(kind: Any) -> Column:
    types = pa.types
    if types.is_null(kind):
        return Column("empty")
    if any(
        test(kind)
        for test in (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    ):
        return Column("number")
    if types.is_dictionary(kind) or "string" in str(kind).partition("<")[0]:
        return Column("text")
    return Column("unclear", f"has the type {kind}")


@dataclass(frozen=True)
class ParquetFiles:
    files: tuple[Path, ...]

    def _partitions(self) -> list[dict[str, str | None]]:
        """For each file, the keys in the folders that tell the files apart."""
        root = os.path.commonpath([file.parent for file in self.files])
        pairs = [
            [part.split("=", 1) for part in file.parent.relative_to(root).parts if "=" in part]
            for file in self.files
        ]
        return [
            {key: None if "__HIVE_DEFAULT" in value else unquote(value) for key, value in own}
            for own in pairs
        ]

    def columns(self, comm: Communicator) -> dict[str, Column]:
        own: dict[str, Column] = {}
        for file, keys in list(zip(self.files, self._partitions(), strict=True))[
            comm.rank :: comm.size
        ]:
            with _opened(file) as table:
                schema = table.schema_arrow
            index = (schema.pandas_metadata or {}).get("index_columns", [])
            found = {f.name: column_of(f.type) for f in schema if f.name not in index}
            for key, value in keys.items():
                is_number = value and value.lstrip("-").replace(".", "", 1).isdecimal()
                found.setdefault(
                    key, Column("number" if is_number else "text" if value else "empty")
                )
            merge_columns(own, found)
        return merged_columns(comm, own)

    def batches(
        self, comm: Communicator, kinds: dict[str, ColumnKind], size: int, keep_empty: bool = False
    ) -> Iterator[Batch]:
        sizes, height = list(map(size_of, self.files)), max(64, size // (8 * max(1, len(kinds))))
        first, last = (sum(sizes) * k / comm.size for k in (comm.rank, comm.rank + 1))
        for number, (file, keys) in enumerate(zip(self.files, self._partitions(), strict=True)):
            if first < sizes[number] and last > 0:
                share = first / max(1, sizes[number]), last / max(1, sizes[number])
                for row, table in _tables(file, keys, list(kinds), share, height):
                    comm.check()
                    yield Batch((number, row), table, partial(_place, file, row))
            first, last = first - sizes[number], last - sizes[number]


def _tables(
    file: Path, keys: dict[str, Any], names: list[str], share: tuple[float, float], height: int
) -> Iterator[tuple[int, Any]]:
    """The row groups whose middle lies within a share of the file's rows."""
    with _opened(file) as source:
        held, top = set(source.schema_arrow.names), 0
        own = find_columns(names, [*source.schema_arrow.names, *keys], file)
        for group in range(source.num_row_groups):
            row, top = top, top + source.metadata.row_group(group).num_rows
            if row == top or not share[0] <= (row + top) / 2 / source.metadata.num_rows < share[1]:
                continue
            stored = [name for name in own if name in held]
            for batch in source.iter_batches(height, [group], stored, use_threads=False):
                columns = [
                    batch[name] if name in held else pa.repeat(keys[name], batch.num_rows)
                    for name in own
                ]
                yield row, pa.table(columns, names)
                row += batch.num_rows


def _place(file: Path, top: int, row: int) -> str:
    return f"{file}, row {top + row + 1}"
