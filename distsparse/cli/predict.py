"""`distsparse predict`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from distsparse.atomic import replacing
from distsparse.backends import open_backend
from distsparse.cli import common
from distsparse.cli.data_options import Data, reads_data
from distsparse.errors import InputError

_LINES_AT_ONCE = 100_000


class Kind(StrEnum):
    PREDICTION = "prediction"
    PROBABILITY = "probability"
    LINEAR = "linear"


@reads_data(
    "target",
    "weight",
    "fold",
    "ignore",
    "categorical",
    "hashed",
    "buckets",
    "missing",
    "covariates",
)
def predict(
    model: common.Model,
    data: Data,
    out: Annotated[Path, typer.Option(help="Gets one line for each row of the data.")],
    kind: Annotated[
        Kind,
        typer.Option(help="The value or label, the larger label's probability, or X w + b."),
    ] = Kind.PREDICTION,
    alpha: common.PathAlpha = None,
    memory: common.Memory = None,
    workers: common.Workers = None,
    scheduler: common.Scheduler = None,
    backend_name: common.BackendName = "auto",
    *,
    reading: dict[str, Any],
) -> None:
    """Predict with a saved model."""
    with common.command(backend_name, scheduler) as name:
        from scipy.special import expit

        from distsparse import open_dataset
        from distsparse.models.export import as_text

        with open_backend(name) as backend:
            estimator = common.saved_model(model, alpha, backend.coordinates)
            if kind == Kind.PROBABILITY and not hasattr(estimator, "predict_proba"):
                raise InputError(f"{model} is not a logistic model, so it has no probabilities")
            dataset = open_dataset(data, **reading)
            if backend.coordinates:
                common.require_writable(out, [model, *dataset.inputs])
        estimator.set_params(backend=name, n_workers=workers, memory=memory)
        z = getattr(estimator, "decision_function", estimator.predict)(dataset)
        if not backend.coordinates:
            return
        labels = None
        if kind == Kind.PREDICTION and hasattr(estimator, "classes_"):
            labels = [
                as_text(c) if isinstance(c, str) else _plain(c) for c in estimator.classes_.tolist()
            ]
        with replacing(out) as file:
            for start in range(0, z.size, _LINES_AT_ONCE):
                part = z[start : start + _LINES_AT_ONCE]
                values = (expit(part) if kind == Kind.PROBABILITY else part).tolist()
                lines = (labels[value > 0] for value in values) if labels else map(_plain, values)
                file.write("".join(f"{line}\n" for line in lines).encode())


def _plain(number: Any) -> str:
    """Labels read as they did in the data."""
    return str(number).removesuffix(".0")
