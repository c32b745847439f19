"""Parsing svmlight text into rows, without the GIL."""

from typing import NamedTuple

import numpy as np
from numba import types

from distsparse.arrays import Array, Floats, Indices
from distsparse.data.survey import MAX_SPARSE_EXTENT
from distsparse.jit import inline, kernel

_strtod = types.ExternalFunction("strtod", types.float64(types.uintp, types.uintp))
_NEWLINE, _SPACE, _HASH, _COLON, _ZERO, _NINE, _Q, _I, _D, _MINUS, _POINT = b"\n #:09qid-."
_POWERS = 10.0 ** np.arange(23)  # all are exact
_MAX_INDEX = MAX_SPARSE_EXTENT - 1
_BAD_LABEL, _BAD_ENTRY, _BAD_VALUE, _BAD_ORDER, _BIG_INDEX = range(1, 6)
_FAULTS = {
    _BAD_LABEL: "the label must be one finite number",
    _BAD_ENTRY: "expected index:value",
    _BAD_VALUE: "the value must be a finite number",
    _BAD_ORDER: "indices must ascend within a line",
    _BIG_INDEX: f"an index may be at most {_MAX_INDEX:,}",
}


class Rows(NamedTuple):
    labels: Floats
    starts: Indices
    indices: Array
    values: Floats


class MalformedError(Exception):
    def __init__(self, position: int, fault: str) -> None:
        super().__init__(fault)
        self.position = position


def parse(text: bytes) -> Rows:
    """Whole lines of `label [qid:n] index:value ... [# comment]`."""
    text = text if b"\n" in text else text.replace(b"\r", b"\n")
    text = text if text.endswith(b"\n") else text + b"\n"
    data = np.frombuffer(text, dtype=np.uint8)
    lines, colons = _count(data)
    rows = Rows(
        np.empty(lines), np.zeros(lines + 1, np.int64), np.empty(colons, np.int32), np.empty(colons)
    )
    end = np.zeros(1, dtype=np.uintp)
    fault, position, count = _parse(data, data.ctypes.data, end, end.ctypes.data, rows)
    if fault:
        word = text[position : position + 40].split(maxsplit=1)[0].decode(errors="replace")
        raise MalformedError(position, f"{_FAULTS[fault]}, but found {word!r}")
    stored = rows.starts[count]
    return Rows(
        rows.labels[:count], rows.starts[: count + 1], rows.indices[:stored], rows.values[:stored]
    )


@kernel
def _count(data: Array) -> tuple[int, int]:
    lines = colons = 0
    for k in range(data.size):
        lines += data[k] == _NEWLINE
        colons += data[k] == _COLON
    return lines, colons


@inline
def _ends_word(byte: int) -> bool:
    return (byte == _SPACE) | (9 <= byte <= 13) | (byte == _HASH)


@inline
def _next_word(data: Array, at: int) -> int:
    """The start of the line's next word, or the end of the line."""
    while _ends_word(data[at]) and data[at] != _NEWLINE and data[at] != _HASH:
        at += 1
    if data[at] == _HASH:
        while data[at] != _NEWLINE:
            at += 1
    return at


@inline
def _number(data: Array, at: int, address: int, end: Array, end_address: int) -> tuple[float, int]:
    """The word at `at` as a number, or NaN if it is none; and where it ends."""
    if _ends_word(data[at]):  # strtod would skip ahead to the next word
        return np.nan, at
    # If the digits and the power of ten are both exact as floats, so is their rounded quotient.
    start = at + 1 if data[at] == _MINUS else at
    stop, digits, point = start, 0, -1
    while stop - start < _POWERS.size and digits < 2**53:
        byte = data[np.uintp(stop)]
        if byte >= _ZERO and byte <= _NINE:
            digits = 10 * digits + (byte - _ZERO)
        elif byte == _POINT and point < 0:
            point = stop
        else:
            if _ends_word(byte) and stop - start > (point >= 0):
                value = digits / _POWERS[stop - point - 1] if point >= 0 else float(digits)
                return (-value if start > at else value), stop
            break
        stop += 1
    value = _strtod(np.uintp(address + at), np.uintp(end_address))
    after = int(np.int64(end[0])) - address
    return (value if _ends_word(data[after]) else np.nan), after


@kernel
def _parse(
    data: Array, address: int, end: Array, end_address: int, rows: Rows
) -> tuple[int, int, int]:
    """Returns a fault or 0, its position, and the number of rows."""
    at = count = stored = 0
    while at < data.size:
        word = at = _next_word(data, at)
        if data[at] != _NEWLINE:
            rows.labels[count], at = _number(data, at, address, end, end_address)
            if not np.isfinite(rows.labels[count]):
                return _BAD_LABEL, word, count
            previous, word = -1, _next_word(data, at)
            while data[word] != _NEWLINE:
                at, index = word, 0
                if data[at] == _Q and data[at + 1] == _I and data[at + 2] == _D and previous < 0:
                    at, index = at + 3, -1
                while index >= 0 and _ZERO <= data[at] <= _NINE:
                    at, index = at + 1, min(10 * index + (data[at] - _ZERO), _MAX_INDEX + 1)
                if at == word or data[at] != _COLON:
                    return _BAD_ENTRY, word, count
                value, at = _number(data, at + 1, address, end, end_address)
                if not np.isfinite(value):
                    return _BAD_VALUE, word, count
                if index > _MAX_INDEX:
                    return _BIG_INDEX, word, count
                if 0 <= index <= previous:
                    return _BAD_ORDER, word, count
                if index >= 0:
                    rows.indices[stored], rows.values[stored] = index, value
                    stored, previous = stored + 1, index
                word = _next_word(data, at)
            count += 1
            rows.starts[count] = stored
        at = word + 1
    return 0, 0, count
