"""The model file."""

import os
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from distsparse.data.archive import Archive
from distsparse.data.schema import Schema
from distsparse.engine.result import Outcome, Progress, Result, Status
from distsparse.models.settings_codec import decode, encode_parameters

FORMAT = Archive("distsparse-model", 2, "model file", is_compressed=True)
_PER_ALPHA, _OPTIONAL = ("alphas", "intercepts", "objectives", "gaps"), ("scores", "stationarities")


class Stored(NamedTuple):
    estimator: str
    parameters: dict[str, Any]
    outcome: Outcome
    kind: str  # "model" or "path"


def write(path: str | os.PathLike[str], estimator: Any, outcome: Outcome, kind: str) -> None:
    arrays = {name: getattr(outcome, name) for name in _PER_ALPHA}
    coefs, classes = outcome.coefs, outcome.classes
    arrays |= {
        "coef_values": coefs.data,
        "coef_columns": coefs.indices,
        "coef_starts": coefs.indptr,
    }
    if classes is not None:
        arrays["classes"] = np.array(classes.tolist()) if classes.dtype == object else classes
    arrays |= {name: own for name in _OPTIONAL if (own := getattr(outcome, name)) is not None}
    header = {
        "kind": kind,
        "estimator": type(estimator).__name__,
        "parameters": encode_parameters(estimator, arrays),
        "n_features": outcome.n_features,
        "schema": outcome.schema.to_json(),
        "chosen": outcome.chosen,
        "statuses": outcome.statuses,
        "result": vars(outcome.result),
    }
    FORMAT.write(path, header, arrays)


def read(path: str | os.PathLike[str]) -> Stored:
    with FORMAT.reading(path) as (header, arrays):
        return _stored(header, arrays)


def _stored(header: dict[str, Any], arrays: dict[str, Any]) -> Stored:
    entries = arrays["coef_values"], arrays["coef_columns"], arrays["coef_starts"]
    width = header["n_features"] * arrays["intercepts"][0].size
    coefs = sp.csr_array(entries, (arrays["alphas"].size, width))
    coefs.check_format()
    result = header["result"]
    history = [Progress(*entry) for entry in result["history"]]
    outcome = Outcome(
        **{name: arrays[name] for name in _PER_ALPHA},
        coefs=coefs,
        statuses=[Status(status) for status in header["statuses"]],
        result=Result(**result | {"status": Status(result["status"]), "history": history}),
        classes=arrays.get("classes"),
        schema=Schema.from_json(header["schema"]),
        scores=arrays.get("scores"),
        stationarities=arrays.get("stationarities"),
        chosen=header["chosen"],
    )
    parameters = {name: decode(value, arrays) for name, value in header["parameters"].items()}
    return Stored(header["estimator"], parameters, outcome, header["kind"])
