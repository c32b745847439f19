"""Which of a rank's rows each fold trains on and holds out. Folds are weights, never copies."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Array, Indices, Mask, scrambled
from distsparse.data.plan import positions
from distsparse.data.shard import Share
from distsparse.engine.selection import Selection
from distsparse.engine.targets import Targets
from distsparse.errors import InputError
from distsparse.matrix.sharded import Axis

DEFAULT_FOLDS, _MAX_FOLDS = 5, 1000


class Fold(NamedTuple):
    train: Array | None = None  # how often each row counts; None for once
    test: Mask | None = None


def likely_tracks(selection: Selection | None, training_rows: int | None) -> int:
    """How many folds `make_folds` will give, as far as that is known before the data are dealt."""
    if selection is None or selection.is_criterion or training_rows is not None:
        return 1
    return 1 + (int(selection.folds) if isinstance(selection.folds, Integral) else DEFAULT_FOLDS)


def make_folds(
    selection: Selection | None,
    share: Share,
    targets: Targets,
    samples: Axis,
    training_rows: int | None,
    seed: int,
) -> list[Fold]:
    """The first is for the model that is returned."""
    if selection is None or selection.is_criterion:
        return [Fold()]
    if training_rows is not None:
        held_out = positions(share.rows) >= training_rows
        return [Fold(~held_out, held_out)]
    folds, groups = selection.folds, share.vectors.get("groups")
    if folds is None and groups is not None:
        names = np.unique(groups[targets.weights > 0.0])
        names = np.unique(_joined(samples, names))
        _require_count(names.size, "the fold column gives")
        tests = [groups == name for name in names]
    elif groups is None and (folds is None or isinstance(folds, Integral)):
        count = int(folds or DEFAULT_FOLDS)
        _require_count(count, "cv asks for")
        if count > (n_rows := int(samples.sum(np.count_nonzero(targets.weights)))):
            raise InputError(f"{count} folds need as many rows, but n_samples={n_rows}")
        dealt = _deal(_ordinals(share, targets, samples), count, seed)
        tests = [dealt == fold for fold in range(count)]
    else:
        return [Fold(), *_by_splitter(selection, share, samples)]
    return [Fold(), *(Fold(~test, test) for test in tests)]


def _require_count(count: int, source: str, least: int = 2) -> None:
    if not least <= count <= _MAX_FOLDS:
        raise InputError(f"{source} {count:,} fold(s), but there must be {least} to {_MAX_FOLDS:,}")


def _joined(samples: Axis, own: Array) -> Array:
    parts = samples.comm.allgather(own) if samples.split else [own]
    return np.concatenate([part for part in parts if part.size] or parts)


def _ordinals(share: Share, targets: Targets, samples: Axis) -> Indices:
    """Each row's place if all rows were sorted, stably, by class and then by lack of weight."""
    count = 1 + (2 if targets.classes is None else targets.classes.size)
    strata = np.where(targets.weights > 0.0, targets.strata, count - 1)
    edges = np.cumsum([stop - start for start, stop in share.rows])[:-1]
    pieces = dict(zip((start for start, _ in share.rows), np.split(strata, edges), strict=False))
    own = np.array([[start, *np.bincount(each, minlength=count)] for start, each in pieces.items()])
    spans = _joined(samples, own.reshape(-1, 1 + count).astype(np.int64))
    spans = spans[np.argsort(spans[:, 0])]
    counts = spans[:, 1:].T.ravel()
    firsts = (np.cumsum(counts) - counts).reshape(count, -1)
    ordinals = [np.empty(0, np.int64)]
    for start, piece in pieces.items():
        ordinals.append(np.empty(piece.size, np.int64))
        for stratum, first in enumerate(firsts[:, np.searchsorted(spans[:, 0], start)]):
            members = piece == stratum
            ordinals[-1][members] = first + np.arange(np.count_nonzero(members))
    return np.concatenate(ordinals)


def _deal(ordinals: Indices, count: int, seed: int) -> Array:
    """Every `count` rows in a row get the folds in a random order, the same on any ranks."""
    own, firsts = scrambled(ordinals, seed), ordinals - ordinals % count
    dealt = np.zeros(ordinals.size, "i2")
    for seat in range(count):
        dealt += scrambled(firsts + seat, seed) < own
    return dealt


def _by_splitter(selection: Selection, share: Share, samples: Axis) -> list[Fold]:
    """The first rank splits, so that a splitter without a seed still splits once."""
    comm, rows = samples.comm, positions(share.rows)
    own = rows, share.vectors["y"], share.vectors.get("groups")
    parts = comm.allgather(own) if samples.split else [own]
    splits = _splits(selection.folds, parts) if comm.rank == 0 else iter(())
    folds = []
    while (split := comm.broadcast(next(splits, None))) is not None:
        train, test = (counts[rows] for counts in split)
        folds.append(Fold(train, test > 0))
        _require_count(len(folds), "cv gives at least", 1)
    _require_count(len(folds), "cv gives", 2 if selection.rule == "1se" else 1)
    return folds


def _splits(folds: Any, parts: list[Any]) -> Any:
    rows, labels, given = zip(*(part for part in parts if part[0].size), strict=True)
    order = np.argsort(np.concatenate(rows))
    y, groups = (
        np.concatenate(labels)[order],
        None if given[0] is None else np.concatenate(given)[order],
    )
    if isinstance(folds, Integral):
        from sklearn.model_selection import GroupKFold

        folds = GroupKFold(int(folds))
    pairs = folds.split(np.empty((y.size, 0)), y, groups) if hasattr(folds, "split") else folds
    for pair in pairs:
        try:
            counts = [np.bincount(np.arange(y.size)[rows], minlength=y.size) for rows in pair]
        except IndexError as error:
            raise InputError(f"cv names rows that the data do not have: {error}") from None
        yield [each.astype(np.min_scalar_type(each.max())) for each in counts]
