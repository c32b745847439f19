"""How far a fit has come, in terms that hold on any ranks: finished alphas and latest points."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats
from distsparse.engine.fingerprint import Marks
from distsparse.engine.gathering import gather, scatter
from distsparse.engine.lifting import Lifting
from distsparse.engine.result import Solution, Status
from distsparse.engine.setup import Setup
from distsparse.engine.track import BARE
from distsparse.engine.trail import Trail

_UNFINISHED = -1
# A solution's figures follow in the order of `Solution`.
RECORD = np.dtype(
    [
        *(("track", "<i8"), ("position", "<i8"), ("alpha", "<f8")),
        *(("objective", "<f8"), ("gap", "<f8"), ("status", "<U10"), ("iterations", "<i8")),
        *(("nonzeros", "<i8"), ("loss", "<f8"), ("held_out_loss", "<f8")),
    ]
)


class Stage(NamedTuple):
    """The path, or a pilot fit. Each record has a row of `coefs` and of `intercepts`."""

    alphas: Floats
    records: Array
    coefs: Any  # SciPy CSR; for a fold, only the last finished alpha has its coefficients
    intercepts: Floats

    @classmethod
    def capture(cls, setup: Setup, alphas: Floats, lifting: Lifting) -> "Stage":
        records, points = list[Any](), list[Solution | Trail]()
        for number, track in enumerate(setup.tracks):
            for position, solution in sorted(track.solved.items()):
                points.append(solution)
                records.append((number, position, alphas[position], *solution[3:]))
            for alpha, guess in track.guesses.items():
                points.append(guess)
                records.append((number, _UNFINISHED, alpha, 0, 0, "", 0, 0, 0, 0))
        features = setup.tracks[0].problem.matrix.features
        gathered = gather(points, lifting, setup.shift, features, apart=True)
        return cls(alphas, np.array(records, RECORD), *gathered)

    def restore(self, setup: Setup, lifting: Lifting) -> Iterator[tuple[int, Solution]]:
        """Bring the tracks to where they were. It yields the first track's finished alphas."""
        features = setup.tracks[0].problem.matrix.features
        points = scatter(self.coefs, self.intercepts, lifting, setup.shift, features)
        for record, point in zip(self.records.tolist(), points, strict=True):
            number, position, alpha, objective, gap, status, *figures = record
            track = setup.tracks[number]
            if position == _UNFINISHED:
                track.guesses[alpha] = track.resumed[alpha] = Trail(alpha, *point)
                continue
            solution = Solution(*point, objective, gap, Status(status), *figures)
            track.accept(position, solution, self.alphas)
            if track.keeps_path:
                yield position, solution

    def retried(self) -> "Stage":
        """With the alphas that did not converge unfinished again."""
        records = self.records.copy()
        failed = np.isin(records["status"], [each for each in Status if not each.is_success])
        records["position"][failed] = _UNFINISHED
        kept = np.flatnonzero(~failed | (records["nonzeros"] != BARE))
        return Stage(self.alphas, records[kept], self.coefs[kept], self.intercepts[kept])

    @property
    def finished(self) -> int:
        """How many alphas all tracks have finished."""
        tracks, positions = self.records["track"], self.records["position"]
        return int(min(np.bincount(tracks, positions != _UNFINISHED), default=0))


@dataclass(frozen=True)
class Snapshot:
    data: Marks
    stages: list[Stage]
    origin: str | None = None  # the folder that it was read from
