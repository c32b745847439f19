"""The store: a folder of tiles that any rank can read by column, and a manifest written last."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.atomic import replacing
from distsparse.backends.communicator import Communicator
from distsparse.data.dataset import Dataset, size_of
from distsparse.data.disk import DiskFile
from distsparse.data.intake import Intake
from distsparse.data.parts import Parts
from distsparse.data.schema import Schema
from distsparse.data.tile_file import StoredTile, TileRecord
from distsparse.errors import InputError
from distsparse.matrix.assemble import Tile
from distsparse.matrix.lazy import LazyTile

FORMAT, VERSION, MANIFEST = "distsparse-store", 1, "manifest.json"


class Optimum(NamedTuple):
    """The Lasso's solution for a generated store, with or without an intercept."""

    alpha: float
    columns: Indices
    values: Floats


class Part(NamedTuple):
    """What one rank wrote."""

    size: int
    tiles: list[TileRecord]
    vectors: dict[str, list[TileRecord]]


def part_path(folder: Path, number: int) -> Path:
    return folder / f"part-{number:05}.bin"


def _checksum(content: Any) -> int:
    return zlib.crc32(json.dumps(content).encode())


def write_manifest(
    folder: Path, parts: list[Part], schema: Schema, optimum: Optimum | None = None
) -> None:
    content = {
        "tile_fields": TileRecord._fields,
        "parts": [part._asdict() for part in parts],
        "schema": schema.to_json(),
        "optimum": optimum and [optimum.alpha, optimum.columns.tolist(), optimum.values.tolist()],
    }
    header = {"format": FORMAT, "version": VERSION, "checksum": _checksum(content)}
    with replacing(folder / MANIFEST) as file:
        file.write(json.dumps(header | {"content": content}).encode())


def is_store(path: Path) -> bool:
    if not (path / MANIFEST).is_file():
        return False
    with (path / MANIFEST).open("rb") as file:
        return FORMAT.encode() in file.read(200) or part_path(path, 0).is_file()


@dataclass(frozen=True)
class Store(Dataset):
    format = "store"

    def __post_init__(self) -> None:
        if len(self.files) > 1:
            raise InputError(f"{self.files[0]} is a store, and a data set can be only one of them")

    @property
    def inputs(self) -> list[Path]:
        return list(self.files[0].iterdir())

    @property
    def is_tabular(self) -> bool:
        schema = self._content()["schema"]
        return bool(schema["encoding"]) and not schema["variants"]

    @property
    def optimum(self) -> Optimum | None:
        found = self._content()["optimum"]
        return found and Optimum(found[0], np.array(found[1], np.int64), np.array(found[2]))

    def entries(self, processes: int) -> int:
        return sum(map(size_of, self.files[0].glob("part-*.bin"))) // (4 * processes)

    def _content(self) -> Any:
        file = self.files[0] / MANIFEST
        size_of(file)
        try:
            manifest = json.loads(file.read_bytes())
            version = int(manifest["version"])
            sound = version > VERSION or manifest["checksum"] == _checksum(manifest["content"])
        except (ValueError, LookupError, TypeError):
            sound = False
        if not sound:
            raise InputError(f"{file} is damaged")
        if version > VERSION:
            raise InputError(
                f"{file} has format version {version}, but this distsparse reads up to {VERSION}: "
                "upgrade it"
            )
        return manifest["content"]

    def read(self, comm: Communicator, intake: Intake) -> Parts:
        if not comm.leads_process:
            return Parts({}, {})
        content = self._content()
        schema, tiles = Schema.from_json(content["schema"]), []
        vectors: dict[str, dict[int, Floats]] = {}
        for number, part in enumerate(Part(**fields) for fields in content["parts"]):
            file = DiskFile(path := part_path(self.files[0], number))
            is_ours = number % comm.processes.size == comm.processes.rank
            if is_ours and (size := size_of(path)) != part.size:
                raise InputError(f"{path} has {size:,} bytes, but {part.size:,} were written")
            for record in map(TileRecord._make, part.tiles):
                fills = None
                if schema.variants and record.kind == "genotypes":
                    fills = schema.variants.fills[record.left - schema.covariates :]
                tile = LazyTile.of(StoredTile(file, record, fills))
                tiles.append(Tile((record.top, record.left), tile))
            for name, records in part.vectors.items():
                pieces = vectors.setdefault(name, {})
                for record in map(TileRecord._make, records if is_ours else ()):
                    values = LazyTile.of(StoredTile(file, record)).load()
                    pieces[record.top] = values[:, 0].astype(float)
        return Parts({}, vectors, schema, tiles)
