"""Parquet files, shared among ranks by row group. Folders named key=value add a column."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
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
from distsparse.data.budget import Budget
from distsparse.data.dataset import size_of
from distsparse.data.disk import DiskFile
from distsparse.errors import InputError
from distsparse.matrix.streamed import windows

_PAGE_BYTES = 4 << 20  # a column's dictionary and current page, packed and unpacked
_PAGE_SHARE = 0.3  # of the budget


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
        self,
        comm: Communicator,
        kinds: dict[str, ColumnKind],
        budget: Budget,
        keep_empty: bool = False,
    ) -> Iterator[Batch]:
        sizes = list(map(size_of, self.files))
        first, last = (sum(sizes) * k / comm.size for k in (comm.rank, comm.rank + 1))
        for number, (file, keys) in enumerate(zip(self.files, self._partitions(), strict=True)):
            if first < sizes[number] and last > 0:
                share = first / max(1, sizes[number]), last / max(1, sizes[number])
                for row, table in _tables(file, keys, list(kinds), share, budget):
                    comm.check()
                    yield Batch((number, row), table, partial(_place, file, row))
            first, last = first - sizes[number], last - sizes[number]


def _tables(
    file: Path, keys: dict[str, Any], names: list[str], share: tuple[float, float], budget: Budget
) -> Iterator[tuple[int, Any]]:
    """The row groups whose middle lies within a share of the file's rows."""
    with _opened(file) as source:
        held, top = set(source.schema_arrow.names), 0
        height = max(64, budget.chunk // (8 * max(1, len(names))))
        own = find_columns(names, [*source.schema_arrow.names, *keys], file)
        for group in range(source.num_row_groups):
            row, top = top, top + source.metadata.row_group(group).num_rows
            if row == top or not share[0] <= (row + top) / 2 / source.metadata.num_rows < share[1]:
                continue
            stored = [name for name in own if name in held]
            for batch in _row_group(source, group, stored, height, _PAGE_SHARE * budget.rank):
                columns = [
                    batch[name] if name in held else pa.repeat(keys[name], batch.num_rows)
                    for name in own
                ]
                yield row, pa.table(columns, names)
                row += batch.num_rows


def _row_group(
    source: Any, group: int, names: list[str], height: int, limit: float
) -> Iterator[Any]:
    """Arrow holds whole pages of all the columns that it reads, so many go a few at a time."""
    facts = source.metadata.row_group(group)
    chunks = (facts.column(at) for at in range(facts.num_columns))
    sizes = {chunk.path_in_schema: chunk.total_uncompressed_size for chunk in chunks}
    pages = np.array([min(2 * sizes.get(name, 0), _PAGE_BYTES) for name in names], dtype=float)
    if pages.sum() <= limit:
        yield from source.iter_batches(height, [group], names, use_threads=False)
        return
    file, strips = DiskFile.scratch(), list[list[tuple[int, int]]]()
    for window in windows(pages, limit):
        strips.append([])
        for batch in source.iter_batches(height, [group], names[window], use_threads=False):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as stream:
                stream.write_batch(batch)
            data = np.frombuffer(sink.getvalue(), np.uint8)
            strips[-1].append((file.append(data), data.size))
    for places in zip(*strips, strict=True):
        parts = [pa.ipc.open_stream(pa.py_buffer(file.read(*place))).read_all() for place in places]
        yield pa.table([column for part in parts for column in part.columns], names)


def _place(file: Path, top: int, row: int) -> str:
    return f"{file}, row {top + row + 1}"
