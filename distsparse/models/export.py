"""Coefficients for other tools: a CSV table, or a score file for plink2."""

import csv
import io
import os
from collections import Counter

from distsparse.atomic import replacing
from distsparse.engine.result import Outcome
from distsparse.errors import InputError

FORMATS = ("csv", "plink")


def write_coefficients(path: str | os.PathLike[str], outcome: Outcome, format: str) -> None:
    """Of an outcome with one alpha."""
    if format not in FORMATS:
        raise InputError(f"format must be one of {FORMATS}, not {format!r}")
    schema, names, text = outcome.schema, outcome.schema.names, io.StringIO()
    pairs = list(zip(outcome.coefs.indices.tolist(), outcome.coefs.data.tolist(), strict=True))
    alleles = None
    if schema.variants:
        alleles = [""] * schema.covariates + [line.split()[1] for line in schema.variants.lines()]
    if format == "plink":
        if alleles is None:
            raise InputError("a score file needs a model that was fitted to genotypes")
        repeats = Counter(names[schema.covariates :])
        for name in (names[at] for at, _ in pairs if at >= schema.covariates):
            if name == "." or repeats[name] > 1:
                raise InputError(
                    f"plink2 finds variants by ID, but {name!r} is not unique: "
                    "see its --set-all-var-ids"
                )
        text.write("ID\tA1\tBETA\n")
        text.writelines(
            f"{names[at]}\t{alleles[at]}\t{w!r}\n" for at, w in pairs if at >= schema.covariates
        )
    else:
        table = csv.writer(text, lineterminator="\n")
        table.writerow(["feature", "coefficient", *["effect_allele"] * bool(alleles)])
        table.writerow(["(intercept)", float(outcome.intercepts[0]), *[""] * bool(alleles)])
        for at, value in pairs:
            unnamed = (
                f"bucket {at - len(names)}" if schema.is_named else at + (schema.index_base or 0)
            )
            name = as_text(names[at]) if at < len(names) else unnamed
            table.writerow([name, value, *([as_text(alleles[at])] if alleles else [])])
    with replacing(path) as file:
        file.write(text.getvalue().encode())


def as_text(cell: str) -> str:
    """So that a spreadsheet does not take it for a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
