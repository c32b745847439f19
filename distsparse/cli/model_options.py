"""The options that choose a loss and a penalty."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from distsparse.cli.common import with_options
from distsparse.errors import InputError

_PENALTIES = (
    "l1, l2, elasticnet, group, overlapping-groups, latent-groups, fused, total-variation, trend, "
    "generalized, multi-task, trace, adaptive, scad, mcp or lq"
)
_OPTIONS: dict[str, tuple[type, str]] = {
    "loss": (str, "squared (the default), logistic, poisson, huber, hinge or smoothed-hinge."),
    "delta": (float, "For huber: the residual at which it turns linear; by default 1.35."),
    "smoothing": (float, "For smoothed-hinge: the width of its corner; by default 1."),
    "penalty": (str, f"{_PENALTIES}. By default l1, or what the options below imply."),
    "l1_ratio": (float, "The share of alpha on a plain L1 term: 1 is the Lasso, 0 is ridge."),
    "groups": (Path, "A file whose lines hold a column, its group, and any weight."),
    "edges": (Path, "For fused: a file whose lines hold two columns and any weight."),
    "penalty_matrix": (Path, "For generalized: a .npz, .npy or Matrix Market file."),
    "shape": (str, "For total-variation: the grid, such as 28x28."),
    "isotropic": (bool, "For total-variation: one norm for each cell."),
    "order": (int, "For trend: the degree of the pieces; by default 1."),
    "gamma": (float, "For scad and mcp: by default 3.7 and 3."),
    "power": (float, "For lq and adaptive: by default 0.5 and 1."),
    "initial": (Path, "For adaptive: a saved model; by default a Lasso is fitted first."),
}
_IMPLIED = {
    "groups": "group",
    "edges": "fused",
    "matrix": "generalized",
    "shape": "total-variation",
}

chooses_model: Callable[..., Any] = with_options("model", _OPTIONS, "Model")


def input_files(model: dict[str, Any]) -> list[Path]:
    return [value for value in model.values() if isinstance(value, Path)]


def loss_of(model: dict[str, Any]) -> Any:
    from distsparse.losses import LOSSES

    name = model["loss"] or "squared"
    if name not in LOSSES:
        raise InputError(f"loss must be one of {list(LOSSES)}, not {name!r}")
    given = {key: model[key] for key in ("delta", "smoothing") if model[key] is not None}
    if unused := given.keys() - getattr(LOSSES[name], "_fields", ()):
        raise InputError(f"--{min(unused)} does not apply to the loss {name!r}")
    return LOSSES[name](**given) if given else name


def penalty_of(model: dict[str, Any]) -> Any:
    from distsparse.cli.common import saved_model
    from distsparse.data import penalty_files
    from distsparse.models.glm import penalty_named

    plain = ("l1_ratio", "isotropic", "order", "gamma", "power")
    given = {key: model[key] for key in plain if model[key] is not None}
    if model["groups"]:
        given |= penalty_files.read_groups(model["groups"])
    if model["edges"]:
        given |= penalty_files.read_edges(model["edges"])
    if model["penalty_matrix"]:
        given["matrix"] = penalty_files.read_matrix(model["penalty_matrix"])
    if model["initial"]:
        given["initial"] = _named_coefficients(saved_model(model["initial"], None, speaks=False))
    if model["shape"]:
        if not re.fullmatch(r"\d+([x,]\d+)*", model["shape"].lower()):
            raise InputError(f"--shape must be like 28x28, not {model['shape']!r}")
        given["shape"] = tuple(map(int, re.findall(r"\d+", model["shape"])))
    implied = next((name for key, name in _IMPLIED.items() if key in given), None)
    name = model["penalty"] or implied or ("elasticnet" if "l1_ratio" in given else "l1")
    return penalty_named(name, given, _option)


def _named_coefficients(model: Any) -> Any:
    """So that they find their columns in data that have them in another order."""
    schema, table = model.schema_, model.coef_.reshape(-1, model.n_features_in_)
    if not schema.is_named and schema.index_base is None:
        return table
    names, first = schema.names, schema.index_base or 0
    return {
        names[j] if j < len(names) else str(j + first): table[:, j].tolist()
        for j in table.any(axis=0).nonzero()[0]
    }


def equates_coefficients(penalty: Any) -> bool:
    """Such a penalty means columns in the same units, which standardising would undo."""
    from distsparse.penalties import Fused, Generalized, TotalVariation, TrendFilter

    return isinstance(penalty, Fused | Generalized | TotalVariation | TrendFilter)


def _option(setting: str) -> str:
    return "--penalty-matrix" if setting == "matrix" else "--" + setting.replace("_", "-")
