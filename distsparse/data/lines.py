"""Sharing text files among ranks, in chunks of whole records."""

import codecs
import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from distsparse.backends.communicator import Communicator
from distsparse.data.dataset import size_of
from distsparse.errors import InputError

_MOST_LINES_IN_A_RECORD = 10_000
_READ_BYTES = 1 << 22


class Share(NamedTuple):
    """The records that start in a range of a file's bytes. A gzipped file has only one share."""

    number: int
    file: Path
    start: int
    stop: int | None


def _is_gzipped(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


@contextmanager
def opened(file: Path) -> Iterator[Any]:
    """The file's bytes, after any byte-order mark."""
    size_of(file)
    try:
        with gzip.open(file) if _is_gzipped(file) else file.open("rb") as stream:
            mark = stream.read(3)
            if mark[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                raise InputError(f"{file} is UTF-16 text: save it as UTF-8")
            stream.seek(3 if mark == codecs.BOM_UTF8 else 0)
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{file} is not a whole gzip file: {error}") from error


def shares(files: tuple[Path, ...], comm: Communicator) -> Iterator[Share]:
    sizes = list(map(size_of, files))
    if sizes != comm.broadcast(sizes):
        raise InputError(f"{files[0]} and the files with it differ in size between ranks")
    first, last = (sum(sizes) * k // comm.size for k in (comm.rank, comm.rank + 1))
    for number, (file, size) in enumerate(zip(files, sizes, strict=True)):
        if _is_gzipped(file):
            if size and first <= size // 2 < last:
                yield Share(number, file, 0, None)
        elif max(first, 0) < min(last, size):
            yield Share(number, file, max(first, 0), last if last < size else None)
        first, last = first - size, last - size


def chunks(
    share: Share,
    size: int,
    skipped: int = 0,
    starts_record: Callable[[bytes], bool] = lambda line: True,
) -> Iterator[tuple[int, bytes]]:
    """Positions and text of about `size` bytes, after the first `skipped` bytes of the file."""

    def to_next_record() -> tuple[list[bytes], bytes]:
        passed = [stream.readline()]
        while (line := stream.readline()) and not starts_record(line):
            if len(passed) > _MOST_LINES_IN_A_RECORD:
                break
            passed.append(line)
        return passed, line

    def boundary(position: int) -> int:
        if position <= skipped:
            return skipped
        stream.seek(position - 1)
        return position - 1 + sum(map(len, to_next_record()[0]))

    with opened(share.file) as stream:
        skipped = max(skipped, stream.tell())
        stop = float("inf") if share.stop is None else boundary(share.stop)
        position, line = boundary(share.start), b""
        stream.seek(position)
        while position < stop:
            left = stop - position - len(line)
            parts, line = [line, stream.read(int(max(0, min(size, left))))], b""
            if left > size:
                passed, line = to_next_record()
                parts += passed
            if not (text := b"".join(parts)):
                if share.stop is not None:
                    raise InputError(f"{share.file} became shorter while it was being read")
                return
            yield position, text[: int(min(len(text), stop - position))]
            position += len(text)


def line_number(file: Path, position: int) -> int:
    with opened(file) as stream:
        starts = range(stream.tell(), position, _READ_BYTES)
        return 1 + sum(stream.read(min(_READ_BYTES, position - at)).count(b"\n") for at in starts)
