"""Filling a store's draft folder, each rank its own part, and putting it in place."""

import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from distsparse.arrays import Array
from distsparse.backends.base import Reporter
from distsparse.backends.communicator import Communicator
from distsparse.data.budget import Budget
from distsparse.data.consolidate import as_lazy, band_count, consolidate
from distsparse.data.dataset import Dataset
from distsparse.data.disk import DiskFile
from distsparse.data.intake import Stash
from distsparse.data.schema import Schema
from distsparse.data.shard import take_share
from distsparse.data.store import Optimum, Part, is_store, part_path, write_manifest
from distsparse.data.survey import survey
from distsparse.data.tile_file import TileRecord, write_tile
from distsparse.errors import InputError

_BANDS = 8


@contextmanager
def drafting(store: Path, overwrite: bool) -> Iterator[Path]:
    """A hidden folder beside `store`, which takes its place if the block ends well."""

    def refuse_occupied() -> None:
        if is_store(store):
            if not overwrite:
                raise InputError(f"{store} exists: give overwrite=True (--overwrite) to replace it")
            ours = ("manifest.json", "part-*.bin")
            if other := [f for f in store.iterdir() if not any(map(f.match, ours))]:
                raise InputError(f"{store} also holds {other[0].name}, so it is not replaced")
        elif store.exists() and (not store.is_dir() or any(store.iterdir())):
            raise InputError(f"{store} exists and is not a store, so it is not replaced")

    refuse_occupied()
    if not store.parent.is_dir():
        raise InputError(f"the folder {store.parent} does not exist")
    draft = store.with_name(f".{store.name}.{uuid.uuid4().hex}.part")
    draft.mkdir()
    try:
        yield draft
        refuse_occupied()
        old = store.rename(draft.with_suffix(".old")) if is_store(store) else None
        draft.rename(store)
        if old:
            shutil.rmtree(old)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def finish(
    comm: Communicator,
    file: DiskFile,
    tiles: Iterable[TileRecord],
    vectors: dict[str, Array],
    top: int,
    schema: Schema,
    optimum: Optimum | None = None,
) -> None:
    """Add this rank's vectors, which start at row `top`. The first rank adds the manifest."""
    records = {
        name: [write_tile(file, (top, 0), vector.astype(float)[:, None])] if vector.size else []
        for name, vector in vectors.items()
    }
    file.sync()
    parts = comm.allgather(Part(file.written, list(tiles), records))
    if comm.rank == 0:
        write_manifest(Path(file.name).parent, parts, schema, optimum)
    comm.broadcast(None)


def write_converted(
    memory: int | None, draft: Path, comm: Communicator, dataset: Dataset, report: Reporter | None
) -> None:
    budget = Budget.of(memory, comm)
    found = survey(comm, dataset.read(comm, Stash(budget)))
    schema = found.schema or Schema(width=found.shape[1])
    if any(piece.dtype.kind not in "biuf" for own in found.vectors.values() for _, piece in own):
        raise InputError("a store takes a target of numbers, or text from a table")
    budget.require(64 * found.shape[1], f"the index of {found.shape[1]:,} columns")
    # Whole genotype columns are read at once anyway.
    bands = (
        1 if schema.variants else band_count(found.nbytes, found.shape[1], max(_BANDS, comm.size))
    )
    by_rows = bands >= comm.size and not schema.variants
    # A rank's part of a store is one run of rows or columns.
    runs = {
        layout: shares
        for layout, shares in found.lying.items()
        if all(one[1] == following[0] for spans in shares for one, following in pairwise(spans))
    }
    found = replace(found, lying=runs)
    share = take_share(comm, found, "samples" if by_rows else "features", budget, is_striped=False)
    found = replace(found, tiles=[], vectors={})
    tiles = as_lazy(share.tiles, share.spans, int(not by_rows), budget)
    file = DiskFile(part_path(draft, comm.rank))
    own_bands = round(bands / comm.size) if by_rows else bands
    top, left = (spans[0][0] if spans else 0 for spans in (share.rows, share.columns))
    records = [
        record._replace(top=record.top + top, left=record.left + left)
        for record in consolidate(tiles, found.sparse, own_bands, budget, comm, file)
    ]
    vectors = (
        share.vectors if by_rows or comm.rank == 0 else dict.fromkeys(share.vectors, np.empty(0))
    )
    finish(comm, file, records, vectors, top, schema.completed(comm))
