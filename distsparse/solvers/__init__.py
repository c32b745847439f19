"""Solvers. Each is frozen settings; pass one as `solver=`, or its name for the defaults."""

from distsparse.solvers.admm import Admm
from distsparse.solvers.base import Solver
from distsparse.solvers.choice import SOLVERS
from distsparse.solvers.fista import Fista
from distsparse.solvers.hydra import Hydra
from distsparse.solvers.newton import Newton
from distsparse.solvers.sdca_admm import SdcaAdmm

__all__ = ["SOLVERS", "Admm", "Fista", "Hydra", "Newton", "SdcaAdmm", "Solver"]
