"""The model file: a NumPy .npz archive of plain arrays and one JSON header. It holds no pickles."""

import json
import os
import zipfile
import zlib
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from distsparse.atomic import replacing
from distsparse.data.schema import Schema
from distsparse.engine.result import Outcome, Progress, Result, Status
from distsparse.errors import InputError
from distsparse.models.settings_codec import decode, encode_parameters

FORMAT, VERSION = "distsparse-model", 2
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
        "format": FORMAT,
        "version": VERSION,
        "kind": kind,
        "estimator": type(estimator).__name__,
        "parameters": encode_parameters(estimator, arrays),
        "n_features": outcome.n_features,
        "schema": outcome.schema.to_json(),
        "chosen": outcome.chosen,
        "statuses": outcome.statuses,
        "result": vars(outcome.result),
    }
    text = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, header=text, **arrays)


def read(path: str | os.PathLike[str]) -> Stored:
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] == FORMAT and header["version"] > VERSION:
            raise InputError(
                f"{path} has format version {header['version']}, but this distsparse reads up to "
                f"{VERSION}: upgrade it"
            )
        return _stored(header, arrays)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a distsparse model file, or it is damaged") from error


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
