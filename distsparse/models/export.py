"""Coefficients for other tools: a CSV table, or a score file for plink2."""

import csv
import io
import os
from collections import Counter
from typing import Any

import numpy as np

from distsparse.atomic import replacing
from distsparse.engine.result import Outcome
from distsparse.errors import InputError

FORMATS = ("csv", "plink")


def write_coefficients(path: str | os.PathLike[str], outcome: Outcome, format: str) -> None:
    """Of an outcome with one alpha."""
    if format not in FORMATS:
        raise InputError(f"format must be one of {FORMATS}, not {format!r}")
    schema, names, text = outcome.schema, outcome.schema.names, io.StringIO()
    by_column = outcome.coefs.reshape(-1, outcome.n_features).T.tocsr()
    used = np.flatnonzero(np.diff(by_column.indptr))
    pairs = list(zip(used.tolist(), by_column[used].toarray().tolist(), strict=True))
    outputs: Any = range(1, by_column.shape[1] + 1) if outcome.classes is None else outcome.classes
    suffixes = [f"_{output}" for output in outputs] if outcome.intercepts.ndim == 2 else [""]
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
        lines = [["ID", "A1", *("_".join(f"BETA{suffix}".split()) for suffix in suffixes)]]
        lines += [[names[at], alleles[at], *w] for at, w in pairs if at >= schema.covariates]
        text.writelines("\t".join(map(str, line)) + "\n" for line in lines)
    else:
        table = csv.writer(text, lineterminator="\n")
        headings = [f"coefficient{suffix}" for suffix in suffixes]
        table.writerow(["feature", *headings, *["effect_allele"] * bool(alleles)])
        table.writerow(["(intercept)", *outcome.intercepts.ravel().tolist(), *[""] * bool(alleles)])
        for at, values in pairs:
            unnamed = (
                f"bucket {at - len(names)}" if schema.is_named else at + (schema.index_base or 0)
            )
            label = as_text(names[at]) if at < len(names) else unnamed
            table.writerow([label, *values, *([as_text(alleles[at])] if alleles else [])])
    with replacing(path) as file:
        file.write(text.getvalue().encode())


def as_text(cell: str) -> str:
    """So that a spreadsheet does not take it for a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
