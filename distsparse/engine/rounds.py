"""Few passes for many alphas and folds: solve on a pool of columns, then check all at once.

A round takes each track a stretch along the path, and sends rough scouts further, whose pulls say
which columns the next stretch will need. Alphas that fail the check are solved again next round.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices, Mask
from distsparse.certificate import gap_on_all
from distsparse.data.budget import Room
from distsparse.engine.driver import Driver
from distsparse.engine.monitor import Monitor
from distsparse.engine.pool import LIKELY, NEEDED, URGENT, Dual, Pool
from distsparse.engine.refine import Stopping
from distsparse.engine.result import Solution, Status
from distsparse.engine.track import Track
from distsparse.engine.trail import Trail
from distsparse.matrix.sharded import ShardedMatrix
from distsparse.problem import Problem

_STRETCH = 0.3  # of the alpha that a track has reached
_SCOUTS = (0.67, 0.45, 0.3)  # of the stretch's last alpha
_SCOUT_TOL = 1e-3
_DISCOUNT = 1 / 6  # a scout's pulls count for less, by this power of its distance
_WORTH_SCOUTING = 12  # dual points for each track
_NEAR = 0.95
_STORED = 0.6  # of the room for dual points; the rest is for their products and copies
_GROWTH = 1.3  # the pool lends room to dual points only beyond this multiple of its model's columns
# After so many failures an alpha has the round to itself; then the pool only grows, so it must end.
_ALONE_AFTER, _GROW_AFTER = 3, 8

MakeDriver = Callable[[Track, Problem, list[int], Indices], Driver]
Plan = tuple[list[int], list[int]]  # the positions to solve, and those to scout


def _count(plans: dict[Track, Plan]) -> int:
    return sum(len(own) + len(scouts) for own, scouts in plans.values())


class _Candidate(NamedTuple):
    position: int
    solution: Solution
    near: Indices  # the pool's columns that are in the model or close to it


class Rounds:
    def __init__(
        self,
        tracks: list[Track],
        make_driver: MakeDriver,
        stopping: Stopping,
        monitor: Monitor,
        room: Room,
        rows: float,
        is_streamed: bool,
    ) -> None:
        """`rows` is what a rank has on average."""
        self._tracks, self._make_driver, self._monitor = tracks, make_driver, monitor
        self._stopping, self._is_streamed = stopping, is_streamed
        self._matrix = matrix = tracks[0].problem.matrix
        self._pool = Pool(tracks[0].problem, (1.0 - _STORED) * room.duals / 2, is_streamed)
        self._duals_room = _STORED * room.duals
        # With feature shards, the threads of a process have the same dual points and share them.
        threads = 1 if matrix.samples.split else matrix.comm.threads.size
        self._dual_bytes = (
            8 * rows / float(matrix.comm.allreduce(np.array([threads]), np.minimum)[0])
        )
        self._failures: Counter[tuple[Track, int]] = Counter()
        self._iterations: Counter[tuple[Track, int]] = Counter()
        self._columns = np.empty(0, dtype=np.int64)
        for track in tracks:
            problem = track.problem
            if track.pull is not None:
                self._pool.vote(
                    problem.columns,
                    problem.penalty.entry_alphas(track.pull) / monitor.alphas[0],
                    LIKELY,
                )

    def advance(self, alphas: Floats, stop: int, capacity: float) -> bool:
        """One round, unless no pool short of all columns will do."""
        held = np.zeros(self._tracks[0].problem.columns.size, dtype=bool)
        for track in self._tracks:
            for trail in (track.start, *track.resumed.values()):
                held[trail.columns] = True
            held[self._columns] |= self._failures[track, track.done] >= _GROW_AFTER
        most, capacity = self._divide(capacity, held, alphas, stop)
        with self._monitor.phase("select"):
            if not (chosen := self._pool.choose(held, capacity)):
                return False
        self._columns, matrix = chosen
        plans = self._plans(alphas, stop, most)
        count = _count(plans)
        by_row = matrix.block.is_sparse and count >= 8
        vectors = np.empty((count, matrix.block.shape[0]), order="F" if by_row else "C")
        if not matrix.samples.split:
            vectors = matrix.comm.threads.broadcast([vectors])[0]
        duals: list[Dual] = []
        candidates: dict[int, _Candidate] = {}
        for track, plan in plans.items():
            self._solve(track, matrix, alphas, *plan, duals, vectors, candidates)
        del matrix, chosen
        self._matrix.comm.threads.allgather(None)  # all dual points are now written
        with self._monitor.phase("check"):
            largest = self._pool.check(self._columns, duals, vectors)
        self._monitor.passes += 1
        for at, candidate in candidates.items():
            self._judge(duals[at].track, candidate, largest[at], alphas)
        return True

    def _divide(self, capacity: float, held: Mask, alphas: Floats, stop: int) -> tuple[int, float]:
        """How many dual points each track may have, and what that leaves for the pool."""
        wanted = self._dual_bytes * _count(self._plans(alphas, stop, alphas.size))
        own = np.array([capacity - _GROWTH * self._pool.cost(held)])
        idle = float(self._matrix.comm.allreduce(own, np.minimum)[0])
        lent = max(0.0, min(wanted - self._duals_room, idle / 2)) if self._is_streamed else 0.0
        tracks = sum(track.done < stop for track in self._tracks)
        return max(
            1, int((self._duals_room + lent) / (self._dual_bytes * tracks) + 0.01)
        ), capacity - lent

    def _plans(self, alphas: Floats, stop: int, most: int) -> dict[Track, Plan]:
        return {
            each: self._plan(each, alphas, stop, most) for each in self._tracks if each.done < stop
        }

    def _plan(self, track: Track, alphas: Floats, stop: int, most: int) -> Plan:
        first, *later = track.pending(stop)
        if self._failures[track, first] >= _ALONE_AFTER and later:
            return [first], []
        least = _STRETCH * alphas[min(len(track.solved), stop - 1)]
        own = [first, *(at for at in later if alphas[at] >= least)]
        own = own[: most - len(_SCOUTS) if most > _WORTH_SCOUTING else most]
        marks = np.searchsorted(-alphas, -alphas[own[-1]] * np.array(_SCOUTS)).clip(
            max=alphas.size - 1
        )
        scouts = [at for at in np.unique(marks).tolist() if at > own[-1] and at not in track.solved]
        if most < len(own) + len(scouts) or len(own) < 3:
            scouts = []
        return own, scouts

    def _solve(
        self,
        track: Track,
        matrix: ShardedMatrix,
        alphas: Floats,
        own: list[int],
        scouts: list[int],
        duals: list[Dual],
        vectors: Floats,
        candidates: dict[int, _Candidate],
    ) -> None:
        columns, start = self._columns, track.start.within(self._columns)
        part = track.problem.on(matrix, columns)
        pull, track.pull = None if track.pull is None else track.pull[columns], None
        driver = self._make_driver(track, part, own, columns)
        for positions in (own, scouts) if scouts else (own,):
            solved = driver.follow(alphas[positions], start, pull)
            for position, (solution, found) in zip(positions, solved, strict=True):
                alpha, is_scout = alphas[position], positions is scouts
                urges = part.penalty.entry_alphas(found.pull) / alpha
                outlook = (alpha / alphas[own[-1]]) ** _DISCOUNT if position >= own[-1] else 0.0
                if outlook:
                    self._pool.vote(
                        columns, outlook * np.where(found.point.coef, 1.0, urges), LIKELY
                    )
                if not is_scout:
                    whole = track.scored(solution, found)._replace(
                        columns=columns[solution.columns]
                    )
                    near = columns[(urges > _NEAR) | (found.point.coef != 0.0)]
                    candidates[len(duals)] = _Candidate(position, whole, near)
                if matrix.samples.split or matrix.comm.leads_process:
                    vectors[len(duals)] = -(found.scale or 1.0) * found.dual
                claim = LIKELY if is_scout else URGENT if position == own[0] else NEEDED
                duals.append(Dual(track, alpha, claim, outlook))
            start, pull = Trail(alpha, *solution[:3]), found.pull
            rough = replace(driver.stopping, tol=max(_SCOUT_TOL, driver.stopping.tol))
            driver = replace(driver, stopping=rough, note=lambda *_: None)

    def _judge(self, track: Track, candidate: _Candidate, largest: float, alphas: Floats) -> None:
        position, solution, near = candidate
        key, alpha = (track, position), alphas[position]
        self._iterations[key] += solution.iterations
        gap = gap_on_all(solution.objective, solution.gap, alpha, largest)
        solution = solution._replace(gap=gap, iterations=self._iterations[key])
        if gap <= self._stopping.allowed(solution.objective):
            solution = solution._replace(status=Status.CONVERGED)
        elif solution.status == Status.CONVERGED or (
            solution.status == Status.STALLED and gap > 2 * candidate.solution.gap
        ):
            self._failures[key] += 1
            is_first = position == track.done
            self._pool.vote(near, np.ones(near.size), URGENT if is_first else NEEDED)
            if is_first:
                track.start = Trail(alpha, *solution[:3])
            return
        track.accept(position, solution, alphas)
        if track.keeps_path:
            self._monitor.note(position, solution)
