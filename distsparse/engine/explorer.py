"""Taking all tracks along the path: by Gram matrices, by pools of columns, or on all columns."""

from dataclasses import dataclass

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.certificate import Certificate
from distsparse.data.budget import Budget, Room
from distsparse.engine import compress
from distsparse.engine.driver import Driver
from distsparse.engine.job import Job
from distsparse.engine.keeper import Keeper
from distsparse.engine.monitor import Monitor
from distsparse.engine.result import Solution, Status
from distsparse.engine.rounds import Rounds
from distsparse.engine.setup import Setup
from distsparse.engine.track import Track
from distsparse.engine.trail import Trail
from distsparse.problem import Point, Problem
from distsparse.solvers.base import Solver, Workspace

_POOLED_COLUMNS = 5000  # in memory, folds gain by sharing passes only over at least so many
_POOLED_SHARE = 0.15
_OVERSHOOT = 10  # alphas


@dataclass
class Explorer:
    job: Job
    setup: Setup
    solver: Solver
    shape: tuple[int, int]
    budget: Budget
    room: Room
    is_streamed: bool
    monitor: Monitor
    keeper: Keeper | None

    def __post_init__(self) -> None:
        self._tracks, self._alphas = self.setup.tracks, self.setup.alphas
        self._matrix = self._tracks[0].problem.matrix
        self._rng = np.random.default_rng([self.job.seed, self._matrix.comm.rank])
        self._compressed: dict[Track, compress.Compressed] | None = None
        self._rounds: Rounds | None = None

    def run(self) -> tuple[Floats, Floats | None]:
        """The alphas that the path came to, and their scores. The tracks hold the solutions."""
        tracks, selection, room = self._tracks, self.job.selection, self.room
        self.monitor.alphas = self._alphas
        self.monitor.passes += self.setup.passes
        spare = room.gram + room.duals
        is_done = all(track.done == self._alphas.size for track in tracks)
        if not is_done and compress.is_worthwhile(
            tracks, self.solver, self.shape, self._alphas.size, self.is_streamed, spare
        ):
            with self.monitor.phase("solve"):
                self._compressed = compress.compress(tracks)
            self.monitor.passes += 2
        shares_passes = self.is_streamed or (len(tracks) > 1 and self.shape[1] >= _POOLED_COLUMNS)
        pools = tracks[0].problem.penalty.screens and self.job.penalty.convex
        if shares_passes and pools and self._alphas[-1] > 0.0:
            rows = self.shape[0] / (self._matrix.comm.size if self._matrix.samples.split else 1)
            self._rounds = Rounds(
                tracks,
                self._driver,
                self.setup.stopping,
                self.monitor,
                room,
                rows,
                self.is_streamed,
            )

        while True:
            done, stop = min(track.done for track in tracks), self._alphas.size
            scores = self._scores(done)
            if selection and scores is not None:
                extendable = self.job.schedule.given is None
                self._alphas, stop = selection.horizon(
                    scores.mean(axis=1), self._alphas, extendable
                )
                self.monitor.alphas = self._alphas
            if done >= stop:
                return self._alphas[:stop], None if scores is None else scores[:stop]
            self._advance(stop)
            self._tick()

    def _scores(self, done: int) -> Floats | None:
        if not (selection := self.job.selection):
            return None
        paths = [[track.solved[at] for at in range(done)] for track in self._tracks]
        if selection.is_criterion:
            problem = self._tracks[0].problem
            samples = self._matrix.samples
            n_rows = int(samples.sum(np.count_nonzero(samples.own(problem.weights))))
            if not problem.loss.quadratic:  # or else each output has residuals of its own
                n_rows //= problem.outputs
            figures = np.reshape([(each.loss, each.nonzeros) for each in paths[0]], (done, 2))
            scores = selection.criterion(
                figures[:, 0], figures[:, 1], n_rows, problem.loss.quadratic
            )[:, None]
        else:
            tested = paths[1:] or paths
            scores = np.array([[each.held_out_loss for each in path] for path in tested]).T
        for path in paths:
            scores[[each.status != Status.CONVERGED for each in path]] = np.nan
        return self._matrix.comm.agree(scores)

    def _advance(self, stop: int) -> None:
        if self._compressed is not None:
            return self._on_grams(self._compressed, stop)
        if self._rounds:
            # A pass over the disk is worth filling, even if the path then ends early.
            reach = min(self._alphas.size, stop + _OVERSHOOT * self.is_streamed)
            if self._rounds.advance(self._alphas, reach, self._capacity()):
                return None
            self._rounds = None
        for track in self._tracks:
            if positions := track.pending(stop):
                driver = self._driver(track, track.problem, positions)
                solved = driver.follow(self._alphas[positions], track.start, track.pull)
                for position, (solution, found) in zip(positions, solved, strict=True):
                    self._accept(track, position, track.scored(solution, found))
                    if track.done == position + 1:
                        track.pull = found.pull
                    self._tick()
                self.monitor.passes += driver.passes

    def _on_grams(self, compressed: dict[Track, compress.Compressed], stop: int) -> None:
        own = {}
        for track in self._tracks:  # on all ranks alike, as all may go back to the data
            track.resumed.clear()
        for track, small in compressed.items():
            positions = track.pending(stop)
            driver = self._driver(track, small.problem, positions)
            own[self._tracks.index(track)] = small.follow(track, driver, self._alphas[positions])
        for theirs in self._matrix.comm.allgather(own):
            for at, solutions in theirs.items():
                for solution in solutions:
                    self._accept(self._tracks[at], self._tracks[at].done, solution)
        if any(track.done < stop for track in self._tracks):
            self._compressed = None

    def _accept(self, track: Track, position: int, solution: Solution) -> None:
        track.accept(position, solution, self._alphas)
        if track.keeps_path:
            self.monitor.note(position, solution)
            self._path_bytes()

    def _path_bytes(self) -> float:
        """It refuses a path that outgrows the budget."""
        size = sum(track.path_bytes for track in self._tracks)
        others = self.budget.rank - self.room.matrix - self.room.duals
        self.budget.require(
            others + size, f"the path up to alpha {self._tracks[0].start.alpha:.4g}"
        )
        return size

    def _capacity(self) -> float:
        capacity = self.room.matrix - self._path_bytes()
        if not self.is_streamed:
            capacity = min(capacity, _POOLED_SHARE * self._matrix.block.column_bytes().sum())
        samples = self._matrix.samples
        return (
            float(samples.reduce(np.array([capacity]), np.minimum)[0])
            if samples.split
            else capacity
        )

    def _tick(self) -> None:
        self._matrix.comm.check()
        if self.keeper:
            self.keeper.tick()

    def _driver(
        self, track: Track, problem: Problem, positions: list[int], pool: Indices | None = None
    ) -> Driver:
        """`pool` is where the problem's columns lie, if it does not have them all."""

        def note(at: int, found: Certificate) -> None:
            if track.keeps_path:
                self.monitor.note(positions[at], found)
            alpha = found.point.problem.alpha
            track.least[alpha] = min(found.objective, track.least.get(alpha, np.inf))

        def visit(point: Point) -> None:
            # Without convexity, going on from the middle of a descent could end in another valley.
            if self.keeper and self.job.penalty.convex:
                guess = Trail.of(point, point.problem.alpha)
                columns = guess.columns if pool is None else pool[guess.columns]
                track.guesses[guess.alpha] = guess._replace(columns=columns)
            self._tick()

        resumed = {}
        for alpha in self._alphas[positions] if track.resumed else ():
            if guess := track.resumed.pop(alpha, None):
                guess = guess._replace(intercept=guess.intercept * problem.fit_intercept)
                resumed[alpha] = guess if pool is None else guess.within(pool)

        width = self.shape[1]
        if self._rounds:
            width = int(problem.matrix.features.sum(problem.columns.size))
        shape = self.shape[0] if problem.matrix.comm is self._matrix.comm else width, width
        limits = self.setup.stopping, self.job.max_iter, self.monitor, self.room.duals
        workspace = Workspace(self._rng, room=self.room.gram)
        resident = 0.0 if self._rounds else self.room.matrix - self._tracks[0].path_bytes
        return Driver(
            problem, shape, self.solver, workspace, *limits, note, visit, resumed, resident
        )
