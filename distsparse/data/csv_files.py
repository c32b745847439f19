"""Delimited text: DuckDB finds the dialect in a sample, and Arrow parses each rank's share."""

import csv
import io
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv as arrow_csv

from distsparse.backends.communicator import Communicator
from distsparse.data import lines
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
from distsparse.errors import InputError

_HEAD_BYTES, _HEAD_LINES = 1 << 18, 30
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
_TRUTHS = {"true_values": ["TRUE", "True", "true"], "false_values": ["FALSE", "False", "false"]}
_TRUTH_WORDS = {word for words in _TRUTHS.values() for word in words}
_TYPES = {"truth": pa.bool_(), "text": pa.string()}
_NUMBERS = {
    mark: re.compile(rf"[+-]?((\d+\{mark}?\d*|\{mark}\d+)(e[+-]?\d+)?|inf(inity)?)", re.I | re.A)
    for mark in ".,"
}
_LIKE_A_NUMBER = re.compile(r"\W*\d[\d.,'\s]*(e[+-]?\d+)?\W*", re.I)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    names: list[str]
    skipped: int  # bytes before the first row
    sample: list[list[str]]

    def starts_record(self, line: bytes) -> bool:
        """False for nearly all lines that go on with a quoted value from the line before."""
        delimiter, parts = self.delimiter.encode(), self.tidy(line).split(b'"')
        if len(parts) % 2 == 0:
            return parts[-2].endswith(delimiter)
        return sum(part.count(delimiter) for part in parts[::2]) == len(self.names) - 1

    def tidy(self, text: bytes) -> bytes:
        return _tidy(text, self.delimiter, len(self.names))

    def records(self, text: bytes) -> Iterator[tuple[int, list[str]]]:
        """Each row with the number of lines before its last one. Slow: for samples and errors."""
        reader = csv.reader(
            io.StringIO(text.decode(errors="replace"), newline=""), delimiter=self.delimiter
        )
        return ((reader.line_num - 1, row) for row in reader if row)


def _tidy(text: bytes, delimiter: str, count: int) -> bytes:
    """Without aligning spaces, and with the empty rows of spreadsheets as blank lines."""
    if delimiter == " ":
        text = re.sub(rb"(?m)^ +| +(?=\r?$)| (?= )", b"", text.replace(b"\t", b" "))
    elif b"\n " in text or text.startswith(b" "):
        text = re.sub(rb"(?m)^ +(?=\r?$)", b"", text)
    marks = (delimiter * (count - 1)).encode()
    if marks and (text.startswith(marks) or b"\n" + marks in text):
        text = re.sub(rb"(?m)^%s(?=\r?$)" % re.escape(marks), b"", text)
    return text


def _delimiter(sample: list[bytes], file: Path) -> str:
    import duckdb

    query = """select Delimiter from sniff_csv(?, header = true, all_varchar = true,
        null_padding = true, quote = '"', escape = '"', comment = '', max_line_size = ?)"""
    text = b"\n".join([*sample, b""])
    with tempfile.NamedTemporaryFile() as copy, duckdb.connect(config={"threads": 1}) as database:
        copy.write(text)
        copy.flush()
        try:
            [(found,)] = database.execute(query, [copy.name, len(text) + 1000]).fetchall()
        except duckdb.Error as error:
            raise InputError(f"{file} is not delimited text; are its quotes paired?") from error
    # Tables beside PLINK sets often have spaces, which DuckDB does not try.
    return " " if found.encode() not in sample[-1] and b" " in sample[-1].strip() else found


def _is_named(name: str) -> bool:
    return name not in ("", "Unnamed: 0")  # as pandas calls an index that it read as a column


def _fields(line: bytes, delimiter: str) -> list[str]:
    text = _tidy(line, delimiter, 0).decode()
    return [name.strip() for name in next(csv.reader([text], delimiter=delimiter))]


def _header(sample: list[bytes], delimiter: str) -> tuple[int, list[str]]:
    """The first line as wide as most. A spreadsheet pads its title to that width too."""
    rows = [_fields(line, delimiter) for line in sample]
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    at = next((at for at, row in enumerate(rows) if len(row) == width and any(row[width > 1 :])), 0)
    if at and len(rows[at - 1]) == width - 1 > 1 and any(map(_LIKE_A_NUMBER.fullmatch, rows[at])):
        # The header is a name short: R's row names have none, nor has a last separator.
        is_trailing = not any(row[-1] for row in rows[at:] if row)
        return at - 1, [*rows[at - 1], ""] if is_trailing else ["", *rows[at - 1]]
    return at, rows[at]


def dialect_of(file: Path, like: Dialect | None = None, sampled: bool = True) -> Dialect:
    with lines.opened(file) as stream:
        start = stream.tell()
        head = b"".join(islice(stream, _HEAD_LINES)) + stream.read(_HEAD_BYTES) + stream.readline()
        is_whole = not stream.read(1)
    try:
        head.decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text: {error}") from None
    every = head.splitlines(keepends=True)
    kept = (
        (line.rstrip(b"\r\n"), end)
        for line, end in zip(every, accumulate(map(len, every)), strict=True)
        if line.strip(b" \t\r\n,;|").replace(b'""', b"").strip(b",;|\t")
    )
    if not (first := list(islice(kept, _HEAD_LINES))):
        raise InputError(f"{file} is empty")
    sample, ends, record = [], [], []
    for line, end in first:  # a quoted value may span lines
        record.append(line)
        if (text := b" ".join(record)).count(b'"') % 2 == 0:
            sample.append(text)
            ends.append(end)
            record = []
    if not sample:
        raise InputError(f"{file} starts with a quotation mark that is never closed")
    if like and _fields(sample[0], like.delimiter) == like.names:
        delimiter, header, names = like.delimiter, 0, like.names
    else:
        header, names = _header(sample, delimiter := _delimiter(sample, file))
    skipped = ends[header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{file} has two columns named {repeated[0]!r}")
    dialect = Dialect(delimiter, names, start + skipped, [])
    rows = [row for _, row in dialect.records(dialect.tidy(head[skipped:]))] if sampled else []
    dialect.sample.extend(row for row in rows[: None if is_whole else -1] if len(row) == len(names))
    return dialect


@dataclass(frozen=True)
class CsvFiles:
    files: tuple[Path, ...]
    decimal: str | None = None

    def columns(self, comm: Communicator) -> dict[str, Column]:
        """The first files with values decide the kinds. Of the others only the names count."""
        # Spark and its kind leave empty files for empty partitions.
        files, dialect = list(filter(size_of, self.files)) or self.files, None
        known: dict[str, Column] = {}
        for file in files if comm.rank == 0 else ():
            dialect = dialect_of(file, dialect)
            merge_columns(known, self._columns(file, dialect))
            if all(column.kind != "empty" for column in known.values()):
                break
        for file in files[1 + comm.rank :: comm.size]:
            dialect = dialect_of(file, dialect, sampled=False)
            merge_columns(known, dict.fromkeys(filter(_is_named, dialect.names), Column("empty")))
        return merged_columns(comm, known)

    def _columns(self, file: Path, dialect: Dialect) -> dict[str, Column]:
        number, columns = _NUMBERS[self._decimal(file, dialect)], {}
        for at, name in enumerate(dialect.names):
            values = {row[at].strip() for row in dialect.sample}.difference(_MISSING)
            if not _is_named(name):
                if at and values:
                    raise InputError(f"{file}: column {at + 1} has values but no name")
            elif words := {value for value in values if not number.fullmatch(value)}:
                alike = sum(bool(_LIKE_A_NUMBER.fullmatch(value)) for value in values)
                columns[name] = Column("truth" if values <= _TRUTH_WORDS else "text")
                if 2 * alike > len(values):
                    columns[name] = Column("unclear", f"looks numeric but holds {min(words)!r}")
            else:
                columns[name] = Column("number" if values else "empty")
        return columns

    def _decimal(self, file: Path, dialect: Dialect) -> str:
        if self.decimal:
            return self.decimal
        values = {value.strip() for row in dialect.sample for value in row if "," in value}
        commas = {value for value in values if _NUMBERS[","].fullmatch(value)}
        points = (value for row in dialect.sample for value in row if "." in value)
        if not commas or any(_NUMBERS["."].fullmatch(value.strip()) for value in points):
            return "."
        if all(map(_GROUPED.fullmatch, commas)):
            raise InputError(
                f"{file}: the comma in {min(commas)!r} may mark decimals or thousands. Give "
                "decimal=',' (--decimal ,) for decimals, or save it without thousands separators"
            )
        return ","

    def batches(
        self,
        comm: Communicator,
        kinds: dict[str, ColumnKind],
        budget: Budget,
        keep_empty: bool = False,
    ) -> Iterator[Batch]:
        dialect = None
        for share in lines.shares(self.files, comm):
            dialect = dialect_of(share.file, dialect)
            own = find_columns(kinds, filter(None, dialect.names), share.file)
            types = {
                name: _TYPES.get(kind, pa.float64())
                for name, kind in zip(own, kinds.values(), strict=True)
            }
            converting = arrow_csv.ConvertOptions(
                column_types=types,
                include_columns=own,
                null_values=_padded(_MISSING),
                strings_can_be_null=True,
                decimal_point=self._decimal(share.file, dialect),
                **{name: _padded(words) for name, words in _TRUTHS.items()},
            )
            for position, raw in lines.chunks(
                share, budget.chunk, dialect.skipped, dialect.starts_record
            ):
                comm.check()
                text = dialect.tidy(raw)
                if keep_empty and len(text) < len(raw) and dialect.delimiter != " ":
                    text = _without_last_empty_rows(share.file, position + len(raw), raw, dialect)
                if text.isspace() or not text:
                    continue
                place = partial(_place, share.file, position, dialect, text)
                try:
                    table = _parse(text, dialect, converting)
                except pa.ArrowInvalid as error:
                    raise InputError(_explain(str(error), dialect, place)) from None
                yield Batch((share.number, position), table.rename_columns(list(kinds)), place)


def _without_last_empty_rows(file: Path, end: int, text: bytes, dialect: Dialect) -> bytes:
    blanks, text = dialect.delimiter.encode() + b" \r\n", _tidy(text, dialect.delimiter, 0)
    with lines.opened(file) as stream:
        stream.seek(end)
        if any(line.strip(blanks) for line in stream):
            return text
    filled = len(text.rstrip(blanks))
    return b"".join([text[:filled], *text[filled:].splitlines()[: bool(filled)]])


def _padded(words: list[str]) -> list[str]:
    """Arrow trims spaces around numbers only."""
    return [
        f"{before}{word}{after}" for word in words for before in ("", " ") for after in ("", " ")
    ]


def _parse(text: bytes, dialect: Dialect, converting: Any) -> Any:
    reading = arrow_csv.ReadOptions(
        use_threads=False, block_size=len(text) + 1, column_names=dialect.names
    )
    parsing = arrow_csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=True)
    return arrow_csv.read_csv(pa.BufferReader(text), reading, parsing, converting)


def _place(file: Path, position: int, dialect: Dialect, text: bytes, row: int) -> str:
    before, _ = next(islice(dialect.records(text), row, None), (0, None))
    return f"{file}, line {lines.line_number(file, position) + before}"


def _explain(message: str, dialect: Dialect, place: Any) -> str:
    """Arrow counts rows within the chunk and columns by number."""
    row, column = (re.search(rf"{word} #(\d+): ", message) for word in ("Row", "column"))
    where = place(int(row[1]) - 1 if row else 0)
    cause = message[max((each.end() for each in (row, column) if each), default=0) :][:200]
    if not column:
        return f"{where}: {cause}"
    advice = "" if "UTF8" in cause else ". Mend it, or name the column as categorical or ignored"
    return f"{where}, column {dialect.names[int(column[1])]!r}: {cause}{advice}"
