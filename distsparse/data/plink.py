"""PLINK .bed/.bim/.fam sets as a data set. The calls stay on disk until they are needed."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distsparse.arrays import Floats, Indices, Mask
from distsparse.backends.communicator import Communicator
from distsparse.data.dataset import size_of
from distsparse.data.disk import DiskFile
from distsparse.data.intake import Intake
from distsparse.data.parts import Parts
from distsparse.data.phenotypes import PhenotypeRoles
from distsparse.data.schema import Schema, Variants
from distsparse.errors import InputError
from distsparse.matrix.assemble import Tile
from distsparse.matrix.genotypes import Genotypes, line_bytes, mean_dosages
from distsparse.matrix.lazy import InMemory, LazyTile, Reader

_MAGIC = b"\x6c\x1b\x01"


class _Bed(Reader):
    kind, dtype = "genotypes", np.dtype(np.float32)

    def __init__(self, file: Path, counted: Mask, fills: Floats) -> None:
        """The `fills` that are NaN become the means over the `counted` rows as they are read."""
        self._file, self._counted, self._fills = DiskFile(file), counted, fills
        self.shape, self.stored = (counted.size, fills.size), counted.size * fills.size
        size, expected = size_of(file), len(_MAGIC) + fills.size * line_bytes(counted.size)
        if self._file.read(0, min(size, len(_MAGIC))).tobytes() != _MAGIC:
            raise InputError(f"{file} is not a PLINK .bed file in variant-major order")
        if size != expected:
            raise InputError(
                f"{file} has {size:,} bytes, but the {counted.size:,} samples of its .fam and the "
                f"{fills.size:,} variants of its .bim need {expected:,}"
            )

    def read(self, rows: range, columns: Indices) -> tuple[Genotypes, int]:
        size = line_bytes(self.shape[0])
        data = self._file.gather(len(_MAGIC) + size * columns, np.full(columns.size, size))
        lines = data.reshape(columns.size, size)
        if (unknown := np.isnan(self._fills[columns])).any():
            self._fills[columns[unknown]] = mean_dosages(lines, self._counted)[unknown]
        calls = Genotypes(lines, self.shape[0], self._fills[columns])
        return calls[rows.start : rows.stop], data.size


def _records(file: Path) -> Iterator[list[str]]:
    size_of(file)
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        for number, line in enumerate(stream, 1):
            if len(fields := line.split()) == 6:
                yield fields
            elif fields:
                raise InputError(f"{file}, line {number}: expected 6 values, found {len(fields)}")


@dataclass(frozen=True)
class Plink(PhenotypeRoles):
    format, _BYTES_PER_ENTRY = "plink", 0.25

    @property
    def inputs(self) -> list[Path]:
        sets = [file.with_suffix(end) for file in self.files for end in (".bed", ".bim", ".fam")]
        return sets + ([self.phenotypes] if self.phenotypes else [])

    def read(self, comm: Communicator, intake: Intake) -> Parts:
        if not comm.leads_process:
            return Parts({}, {})
        first = self.files[0].with_suffix(".fam")
        samples = [(family, name, value) for family, name, *_, value in _records(first)]
        text, counts = io.StringIO(), [0]
        for file in self.files:
            names = [tuple(fields[:2]) for fields in _records(file.with_suffix(".fam"))]
            if names != [sample[:2] for sample in samples]:
                raise InputError(f"{file.with_suffix('.fam')} lists other samples than {first}")
            counts.append(counts[-1])
            for _, name, _, _, effect, other in _records(file.with_suffix(".bim")):
                text.write(f"{name} {effect} {other}\n")
                counts[-1] += 1
        variants = Variants(text.getvalue(), np.full(counts[-1], np.nan))

        found = self._phenotypes(samples, intake)
        left, tiles = found.covariates.shape[1], []
        if left:
            tiles.append(Tile((0, 0), LazyTile.of(InMemory(found.covariates))))
        for file, start, stop in zip(self.files, counts, counts[1:], strict=False):
            bed = _Bed(file, found.counted, variants.fills[start:stop])
            tiles.append(Tile((0, left + start), LazyTile.of(bed)))
        schema = Schema(
            width=left + counts[-1],
            encoding=found.encoding,
            variants=variants,
            labels=found.labels,
            offset=self.offset or (intake.schema or Schema()).offset,
            left_out=int(np.count_nonzero(~found.counted)),
        )
        vectors = {name: {0: vector} for name, vector in found.vectors.items() if comm.rank == 0}
        return Parts({}, vectors, schema, tiles)
