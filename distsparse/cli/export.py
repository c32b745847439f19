"""`distsparse export`."""

from pathlib import Path
from typing import Annotated

import typer

from distsparse.cli import common


def export(
    model: common.Model,
    out: Annotated[Path, typer.Option(help="Gets the non-zero coefficients.")],
    format: Annotated[str, typer.Option(help="csv, or plink for plink2 --score.")] = "csv",
    alpha: common.PathAlpha = None,
) -> None:
    """Write a model's coefficients for other tools."""
    with common.command("threads", None):
        common.require_writable(out, [model])
        estimator = common.saved_model(model, alpha, speaks=True)
        common.name_positive_class(getattr(estimator, "classes_", None))
        estimator.export(out, format)
