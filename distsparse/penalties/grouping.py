"""Groups of columns, from any of the forms in which users write them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Floats, Indices
from distsparse.errors import InputError
from distsparse.penalties.base import as_weights
from distsparse.penalties.columns import DataColumns


class Grouping(NamedTuple):
    """One entry of `members` and `labels` for each place of a column in a group."""

    members: Indices
    labels: Indices  # ascending
    weights: Floats  # for each group

    @classmethod
    def of(cls, groups: Any, weights: Any, data: DataColumns) -> "Grouping":
        """A column that no group names forms its own, with weight 1."""
        names, members, labels = _parse(groups, data)
        pairs = np.unique(labels * data.count + members)
        labels, members = np.divmod(pairs, data.count)
        sizes = np.bincount(labels, minlength=len(names))
        if not sizes.all():
            raise InputError(f"the group {names[sizes.argmin()]!r} has no columns")
        rest = np.setdiff1d(np.arange(data.count), members)
        return cls(
            np.append(members, rest),
            np.append(labels, len(names) + np.arange(rest.size)),
            np.append(_weights(weights, names, np.sqrt(sizes)), np.ones(rest.size)),
        )


def _parse(groups: Any, data: DataColumns) -> tuple[list[Any], Indices, Indices]:
    if groups is None:
        groups = data.encoded
    if not isinstance(groups, Mapping):
        if isinstance(groups, str) or not hasattr(groups, "__len__"):
            raise InputError(
                "groups must be one label for each column, lists of columns, or a mapping from "
                f"each group's name to its columns, not {groups!r}"
            )
        if not len(groups) or np.isscalar(next(iter(groups))):
            return _from_labels(groups, data)
        groups = dict(enumerate(groups))
    found = [
        data.find(list(own) if isinstance(own, set | frozenset) else own, f"the group {name!r}")
        for name, own in groups.items()
    ]
    labels = np.repeat(np.arange(len(found)), np.array([own.size for own in found], np.int64))
    return list(groups), np.concatenate([np.empty(0, np.int64), *found]), labels


def _from_labels(groups: Any, data: DataColumns) -> tuple[list[Any], Indices, Indices]:
    places = np.arange(data.count - len(groups), data.count)
    if isinstance(named := data.by_name(groups), Mapping):
        found = [data.find([name], "groups") for name in named]
        places, groups = np.concatenate(found), np.asarray(groups).repeat([*map(len, found)])
    elif len(groups) not in (data.count, data.count - data.covariates):
        raise InputError(f"groups has {len(groups)} labels but X has {data.count} columns")
    try:
        names, labels = np.unique(np.asarray(groups), return_inverse=True)
    except (TypeError, ValueError):
        raise InputError("groups has missing labels, or labels of different types") from None
    if names.dtype.kind == "f" and np.isnan(names).any():
        raise InputError("groups has missing labels")
    return names.tolist(), places, labels


def _weights(weights: Any, names: list[Any], default: Floats) -> Floats:
    if weights is None:
        return default
    if hasattr(weights, "keys"):
        weights = dict(weights)
        if unknown := weights.keys() - set(names):
            raise InputError(f"weights names {unknown.pop()!r}, which is not a group")
        weights = [weights.get(name, own) for name, own in zip(names, default, strict=True)]
    return as_weights(weights, len(names), "group")
