"""A data set's shape and density, and the memory that fitting it needs."""

from typing import Any

import numpy as np

from distsparse.arrays import Matrix
from distsparse.backends.base import Reporter
from distsparse.backends.communicator import Communicator
from distsparse.data.budget import Budget
from distsparse.data.dataset import Dataset
from distsparse.data.intake import Intake
from distsparse.data.survey import Survey, survey
from distsparse.matrix.lazy import LazyTile, Reader, float_type, is_sparse


class _Outline(Reader):
    """A matrix's size without its entries."""

    def __init__(self, values: Matrix) -> None:
        self.kind, self.dtype = "sparse" if is_sparse(values) else "dense", float_type(values.dtype)
        self.shape, self.stored = values.shape, values.size

    def read(self, rows: range, columns: np.ndarray) -> Any:
        raise TypeError("an outline has no entries")


class _Measurer(Intake):
    def add(self, band: Any, values: Matrix, left: int = 0) -> None:
        self.tiles[band, left] = LazyTile.of(_Outline(values))


def survey_only(comm: Communicator, dataset: Dataset, report: Reporter | None) -> Survey:
    """It keeps no entry of X. A store or a PLINK set is not even read."""
    return survey(comm, dataset.read(comm, _Measurer(Budget.of(None, comm))))
