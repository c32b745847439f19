"""The problem that a rank's solver and certificate work on, and points within it."""

from distsparse.problem.curvature import Curvature
from distsparse.problem.point import Point
from distsparse.problem.problem import Expansion, Problem

__all__ = ["Curvature", "Expansion", "Point", "Problem"]
