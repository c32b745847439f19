"""Penalties, one file each. They see coefficients, never X."""

from distsparse.penalties.base import BoundPenalty, ColumnSettings, Penalty
from distsparse.penalties.elastic_net import L1L2

PENALTIES: dict[str, Penalty] = {"l1": L1L2(1.0), "l2": L1L2(0.0), "elasticnet": L1L2(0.5)}

__all__ = ["L1L2", "PENALTIES", "BoundPenalty", "ColumnSettings", "Penalty"]
