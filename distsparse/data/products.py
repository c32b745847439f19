"""X times the coefficients, a row of them for each output: what a prediction needs."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Floats, Matrix
from distsparse.backends.base import Reporter
from distsparse.backends.communicator import Communicator
from distsparse.data import plan
from distsparse.data.budget import Budget
from distsparse.data.dataset import Dataset
from distsparse.data.intake import Intake
from distsparse.data.parts import Parts, as_matrix, require_rows
from distsparse.data.schema import Schema, match
from distsparse.errors import InputError
from distsparse.matrix.assemble import block_of, extent
from distsparse.matrix.lazy import is_sparse
from distsparse.matrix.streamed import Meter, StreamedBlock


def product(X: Any, coef: Floats) -> Floats:
    X = as_matrix(X)
    values = X.data if sp.issparse(X) else X
    with np.errstate(all="ignore"):
        suspect = values.dtype.kind == "f" and not np.isfinite(values.sum())
    if suspect and not np.isfinite(values).all():
        raise InputError("X contains NaN or infinity")
    return X @ coef.T if sp.issparse(X) else block_of(X).matmat(np.ascontiguousarray(coef)).T


class _Multiplier(Intake):
    def __init__(self, budget: Budget, schema: Schema, coef: Floats) -> None:
        super().__init__(budget, schema)
        self._coef, self.products = coef, dict[Any, Floats]()

    def add(self, band: Any, values: Matrix, left: int = 0) -> None:
        own = self._coef[:, left : left + values.shape[1]]
        if (
            own.shape[1] == values.shape[1]
        ):  # or else the reader is about to refuse the file's width
            self.products[band] = self.products.get(band, 0.0) + product(values, own)


def dataset_product(
    coef: Floats,
    schema: Schema,
    memory: int | None,
    comm: Communicator,
    dataset: Dataset,
    report: Reporter | None,
) -> tuple[Floats, bool]:
    """With the data's offset added, and whether they had one. Each rank streams its share."""
    intake = _Multiplier(Budget.of(memory, comm), schema, coef)
    parts = dataset.read(comm, intake)
    offsets = parts.vectors.get("offset", {})
    if (lead := comm.threads.broadcast(parts)).shared:
        z = comm.allreduce(_shared_product(lead, coef, schema, intake.budget, comm))
    else:
        z = _joined(comm, intake.products, len(coef))
    if (offset := _joined(comm, {band: own[:, None] for band, own in offsets.items()}, 1)).size:
        require_rows("offset", offset.size, len(z))
        z += offset
    if not np.isfinite(z).all():
        raise InputError(f"{dataset.files[0]} or its offset contains NaN or infinity")
    return z, bool(offset.size)


def _joined(comm: Communicator, own: dict[Any, Floats], width: int) -> Floats:
    """All ranks' bands end to end, added up where they share one."""

    def join() -> Floats:
        bands: dict[Any, Floats] = {}
        for band, values in (item for theirs in everyone for item in theirs.items()):
            bands[band] = bands[band] + values if band in bands else values
        return np.concatenate([np.empty((0, width)), *(bands[band] for band in sorted(bands))])

    everyone = comm.allgather(own)
    whole = comm.once(join)
    return whole if comm.leads_process else whole.copy()


def _shared_product(
    parts: Parts, coef: Floats, model: Schema, budget: Budget, comm: Communicator
) -> Floats:
    """This rank's share of the model's columns: no others are read."""
    assert parts.shared
    assert parts.schema
    support, data = np.flatnonzero(coef.any(axis=0)), parts.schema
    places, flipped = comm.once(lambda: match(model, support, data))
    [(first, last)] = plan.split_evenly(support.size, comm.size)[comm.rank]
    own = first + np.flatnonzero(places[first:last] >= 0)
    support, places, flipped = support[own], places[own], flipped[own]
    if model.variants and data.variants:
        calls = support >= model.covariates
        fills = model.variants.fills[support[calls] - model.covariates]
        data.variants.fills[places[calls] - data.covariates] = np.where(
            flipped[calls], 2 - fills, fills
        )
    sparse = any(is_sparse(tile) for _, tile in parts.shared)
    block = StreamedBlock(
        parts.shared, extent(parts.shared), sparse, budget.chunk // 2, Meter(comm)
    )
    values = coef[:, support]
    products = block.take(places).matmat(np.where(flipped, -values, values))
    return np.ascontiguousarray(products.T) + 2 * values[:, flipped].sum(axis=1)
