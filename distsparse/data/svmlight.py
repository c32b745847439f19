"""svmlight files as a data set: each rank parses its own share of the bytes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.backends.communicator import Communicator
from distsparse.data import lines
from distsparse.data.dataset import Dataset
from distsparse.data.intake import Intake
from distsparse.data.parts import Parts
from distsparse.data.schema import Schema
from distsparse.data.svmlight_parser import MalformedError, Rows, parse
from distsparse.errors import InputError
from distsparse.matrix.lazy import LazyTile


@dataclass(frozen=True)
class Svmlight(Dataset):
    index_base: int | None = None

    format = "svmlight"

    def __post_init__(self) -> None:
        if self.index_base not in (None, 0, 1):
            raise InputError(f"index_base must be 0 or 1, not {self.index_base!r}")

    def read(self, comm: Communicator, intake: Intake) -> Parts:
        schema, base = intake.schema, self.index_base
        if schema and (base := schema.index_base if base is None else base) is None:
            raise InputError(
                "the model was not fitted to svmlight files, so say where their indices start: "
                "index_base=0 or 1 (--index-base)"
            )
        labels, lowest, highest = {}, 1, -1
        for share in lines.shares(self.files, comm):
            for position, text in lines.chunks(share, intake.budget.chunk):
                comm.check()
                rows = _parse(share, position, text)
                lowest = min(lowest, int(rows.indices.min(initial=1)))
                if base and not lowest:
                    raise InputError(
                        f"{share.file} uses index 0, but indices were expected to start at 1. If "
                        "all files count from 0, fit with index_base=0 (--index-base 0)"
                    )
                matrix = _matrix(rows)
                highest = max(highest, matrix.shape[1] - 1)
                labels[share.number, position] = rows.labels
                conformed = _moved(matrix, base, schema.width) if schema else matrix
                intake.add((share.number, position), conformed)
        if schema:
            return Parts(intake.tiles, {"y": labels}, schema)
        negated, highest = comm.allreduce(np.array([-lowest, highest]), np.maximum).tolist()
        base = -negated if base is None else base
        width = max(0, highest + 1 - base)
        tiles = {key: _moved(tile, base, width) for key, tile in intake.tiles.items()}
        return Parts(tiles, {"y": labels}, Schema(index_base=base))


def _parse(share: lines.Share, position: int, text: bytes) -> Rows:
    try:
        return parse(text)
    except MalformedError as error:
        line = lines.line_number(share.file, position + error.position)
        raise InputError(f"{share.file}, line {line}: {error}") from None


def _matrix(rows: Rows) -> Any:
    entries = rows.values, rows.indices, rows.starts.astype(np.int32)
    return sp.csr_array(entries, (rows.labels.size, int(rows.indices.max(initial=-1)) + 1))


def _moved(tile: Any, base: Any, width: Any) -> Any:
    """The tile with `width` columns, counted from `base`. A matrix is changed in place."""
    if isinstance(tile, LazyTile):
        return replace(tile, columns=range(base, base + width))
    tile.indices -= base
    shape = (tile.shape[0], max(width, tile.shape[1] - base))
    wide = sp.csr_array((tile.data, tile.indices, tile.indptr), shape)
    return wide[:, :width] if shape[1] > width else wide
