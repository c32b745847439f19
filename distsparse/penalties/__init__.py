"""Penalties, one file each. They see coefficients, never X."""

from distsparse.penalties.adaptive import AdaptiveL1
from distsparse.penalties.base import BoundPenalty, ColumnSettings, Penalty
from distsparse.penalties.elastic_net import L1L2
from distsparse.penalties.fused import Fused
from distsparse.penalties.generalized import Generalized
from distsparse.penalties.group import GroupNorm
from distsparse.penalties.latent_groups import LatentGroups
from distsparse.penalties.lq import Lq
from distsparse.penalties.mcp import MCP
from distsparse.penalties.multi_task import MultiTask
from distsparse.penalties.overlapping_groups import OverlappingGroups
from distsparse.penalties.scad import SCAD
from distsparse.penalties.total_variation import TotalVariation
from distsparse.penalties.trace_norm import TraceNorm
from distsparse.penalties.trend import TrendFilter

# Each name's class, and the settings that the name implies.
PENALTIES: dict[str, tuple[type[Penalty], dict[str, float]]] = {
    "l1": (L1L2, {"l1_ratio": 1.0}),
    "l2": (L1L2, {"l1_ratio": 0.0}),
    "elasticnet": (L1L2, {"l1_ratio": 0.5}),
    "group": (GroupNorm, {}),
    "overlapping-groups": (OverlappingGroups, {}),
    "latent-groups": (LatentGroups, {}),
    "fused": (Fused, {}),
    "total-variation": (TotalVariation, {}),
    "trend": (TrendFilter, {}),
    "generalized": (Generalized, {}),
    "multi-task": (MultiTask, {}),
    "trace": (TraceNorm, {}),
    "adaptive": (AdaptiveL1, {}),
    "scad": (SCAD, {}),
    "mcp": (MCP, {}),
    "lq": (Lq, {}),
}

__all__ = [
    "L1L2",
    "MCP",
    "PENALTIES",
    "SCAD",
    "AdaptiveL1",
    "BoundPenalty",
    "ColumnSettings",
    "Fused",
    "Generalized",
    "GroupNorm",
    "LatentGroups",
    "Lq",
    "MultiTask",
    "OverlappingGroups",
    "Penalty",
    "TotalVariation",
    "TraceNorm",
    "TrendFilter",
]
