"""A rank's clock, counters and history."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from distsparse.backends.base import Reporter
from distsparse.certificate import Certificate
from distsparse.engine.result import Progress


class Monitor:
    def __init__(self, report: Reporter | None) -> None:
        self._report, self._start = report, time.perf_counter()
        self.phase_seconds: dict[str, float] = defaultdict(float)
        self.history: list[Progress] = []
        self.passes = 0
        self.alphas = 0

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.phase_seconds[name] += time.perf_counter() - start

    def note(self, position: int, found: Certificate, certified: bool) -> None:
        seconds, alpha = time.perf_counter() - self._start, found.point.problem.alpha
        figures = found.objective, found.gap, found.nonzeros
        progress = Progress(seconds, alpha, position + 1, self.alphas, *figures, certified)
        self.history.append(progress)
        if self._report:
            self._report(progress)
