"""How far a fit has come, in terms that hold on any ranks: finished alphas and latest points."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Array, Floats, Mask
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
    tracks: int

    @classmethod
    def capture(cls, setup: Setup, alphas: Floats, lifting: Lifting) -> "Stage":
        records, points = list[Any](), list[Solution | Trail]()
        for number, track in enumerate(setup.tracks):
            for position, solution in sorted(track.solved.items()):
                points.append(solution)
                records.append((number, position, alphas[position], *solution[3:]))
            for alpha, guess in track.guesses.items():
                points.append(guess)
                least = track.least.get(alpha, np.inf)
                records.append((number, _UNFINISHED, alpha, least, 0, "", 0, 0, 0, 0))
        features = setup.tracks[0].problem.matrix.features
        gathered = gather(points, lifting, setup.shift, features, apart=True)
        return cls(alphas, np.array(records, RECORD), *gathered, len(setup.tracks))

    def restore(self, setup: Setup, lifting: Lifting) -> Iterator[tuple[int, Solution]]:
        """Bring the tracks to where they were. It yields the first track's finished alphas."""
        features = setup.tracks[0].problem.matrix.features
        points = scatter(self.coefs, self.intercepts, lifting, setup.shift, features)
        for record, point in zip(self.records.tolist(), points, strict=True):
            number, position, alpha, objective, gap, status, *figures = record
            track = setup.tracks[number]
            if position == _UNFINISHED:
                track.guesses[alpha] = track.resumed[alpha] = Trail(alpha, *point)
                track.least[alpha] = objective
                continue
            solution = Solution(*point, objective, gap, Status(status), *figures)
            track.accept(position, solution, self.alphas)
            if track.keeps_path:
                yield position, solution

    @property
    def failed(self) -> Mask:
        return np.isin(self.records["status"], [each for each in Status if not each.is_success])

    def retried(self) -> "Stage":
        """With the alphas that did not converge unfinished again."""
        records, failed = self.records.copy(), self.failed
        records["position"][failed], records["status"][failed] = _UNFINISHED, ""
        kept = np.flatnonzero(~failed | (records["nonzeros"] != BARE))
        return Stage(
            self.alphas, records[kept], self.coefs[kept], self.intercepts[kept], self.tracks
        )

    @property
    def finished(self) -> int:
        """How many alphas all tracks have finished."""
        tracks, positions = self.records["track"], self.records["position"]
        return int(np.bincount(tracks, positions != _UNFINISHED, self.tracks).min())


@dataclass(frozen=True)
class Snapshot:
    data: Marks
    stages: list[Stage]
    origin: str | None = None  # the folder that it is kept in

    @property
    def standing(self) -> tuple[float, ...]:
        """It grows as the fit advances, and not when the same work is done again."""
        records = self.stages[-1].records
        finished = int(np.count_nonzero(records["position"] != _UNFINISHED))
        least = records["objective"][np.isfinite(records["objective"])]
        return len(self.stages), finished, least.size, -float(f"{least.sum():.9g}")

    def retried(self) -> "Snapshot":
        """From the first stage with an alpha that did not converge, as later ones build on it."""
        for at, stage in enumerate(self.stages):
            if stage.failed.any():
                return replace(self, stages=[*self.stages[:at], stage.retried()])
        return self
