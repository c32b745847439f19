"""What a fit reports."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats, Indices
from distsparse.certificate import Certificate
from distsparse.data.schema import Schema
from distsparse.engine.trail import Trail


class Status(StrEnum):
    CONVERGED = "converged"  # the gap is within the tolerance
    STATIONARY = "stationary"  # the most that can be shown for a penalty that is not convex
    MAX_ITER = "max_iter"
    STALLED = "stalled"  # rounding stopped the gap from falling

    @property
    def is_success(self) -> bool:
        return self in (Status.CONVERGED, Status.STATIONARY)


class Progress(NamedTuple):
    """One measurement of the gap. Unless `certified`, it covers the working set only."""

    seconds: float
    alpha: float
    position: int  # of the alpha, counted from 1
    alphas: int
    objective: float
    gap: float
    nonzeros: int
    certified: bool


class Solution(NamedTuple):
    """The answer at one alpha, on a rank's columns."""

    columns: Indices
    values: Floats
    intercept: float
    objective: float
    gap: float
    status: Status
    iterations: int
    nonzeros: int  # on all ranks
    loss: float
    held_out_loss: float = math.nan

    @classmethod
    def of(cls, trail: Trail, found: Certificate, status: Status, iterations: int) -> "Solution":
        loss = found.point.expansion.loss
        return cls(*trail[1:], found.objective, found.gap, status, iterations, found.nonzeros, loss)


@dataclass(frozen=True)
class Result:
    """How a fit went. For a path: its last point's objective and gap, and totals of the rest."""

    status: Status  # converged only if every alpha did
    objective: float
    gap: float
    iterations: int
    solver: str
    shard_by: str
    backend: str
    ranks: int
    rounds: int  # collective calls after loading
    passes: float  # over all the data; if they are streamed, bytes read over their size
    streamed: bool  # whether any rank left its block on disk
    bytes_sent: int  # handed to those collectives, summed over ranks
    bytes_resharded: int  # entries of X moved while loading
    peak_memory: int  # bytes resident in the largest process, at any time since it started
    phase_seconds: dict[str, float]
    history: list[Progress]
    stationarity: float | None = None  # in place of the gap, if the penalty is not convex

    def __repr__(self) -> str:
        shown = (f"{name}={value}" for name, value in vars(self).items() if name != "history")
        return f"Result({', '.join(shown)})"


@dataclass(frozen=True)
class Outcome:
    """Everything that the ranks found, with one row or entry for each alpha."""

    alphas: Floats
    coefs: Any  # SciPy CSR; a row has the coefficients of each output in turn
    intercepts: Floats  # with a column for each output, if there are several
    objectives: Floats
    gaps: Floats
    statuses: list[Status]
    result: Result
    classes: Array | None
    schema: Schema
    scores: Floats | None = None  # one column for each fold's held-out loss, or one for AIC or BIC
    chosen: int | None = None
    stationarities: Floats | None = None

    @property
    def n_features(self) -> int:
        return self.coefs.shape[1] // self.intercepts[0].size

    @property
    def feature_names(self) -> Array | None:
        names = self.schema.names
        return np.array(names, dtype=object) if len(names) == self.n_features else None
