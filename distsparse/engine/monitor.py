"""A rank's clock, counters and history."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from distsparse.arrays import Floats
from distsparse.backends.base import Reporter
from distsparse.certificate import Certificate
from distsparse.engine.result import Progress, Solution


class Monitor:
    def __init__(self, report: Reporter | None) -> None:
        self._report, self._start = report, time.perf_counter()
        self.phase_seconds: dict[str, float] = defaultdict(float)
        self.history: list[Progress] = []
        self.passes = 0
        self.alphas: Floats = np.empty(0)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.phase_seconds[name] += time.perf_counter() - start

    def note(self, position: int, found: Certificate | Solution) -> None:
        """A solution is certified; a certificate may cover a working set only."""
        figures = found.objective, found.gap, found.nonzeros, isinstance(found, Solution)
        seconds, alpha = time.perf_counter() - self._start, float(self.alphas[position])
        progress = Progress(seconds, alpha, position + 1, self.alphas.size, *figures)
        self.history.append(progress)
        if self._report:
            self._report(progress)
