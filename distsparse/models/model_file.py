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
from distsparse.losses import LOSSES
from distsparse.penalties import PENALTIES
from distsparse.solvers import SOLVERS

FORMAT, VERSION = "distsparse-model", 1
_PER_ALPHA = ("alphas", "intercepts", "objectives", "gaps")
_SETTINGS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (*LOSSES.values(), *map(type, PENALTIES.values()), *SOLVERS.values())
}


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
    if outcome.scores is not None:
        arrays["scores"] = outcome.scores
    header = {
        "format": FORMAT,
        "version": VERSION,
        "kind": kind,
        "estimator": type(estimator).__name__,
        "parameters": _parameters(estimator, arrays),
        "n_features": coefs.shape[1],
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
    coefs = sp.csr_array(entries, (arrays["alphas"].size, header["n_features"]))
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
        chosen=header["chosen"],
    )
    parameters = {name: _decode(value, arrays) for name, value in header["parameters"].items()}
    return Stored(header["estimator"], parameters, outcome, header["kind"])


def _parameters(estimator: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    if not type(estimator).__module__.startswith("distsparse."):
        raise InputError(f"only distsparse's own estimators can be saved, not {type(estimator)}")
    return {
        name: _encode(name, value, arrays) for name, value in estimator.get_params(False).items()
    }


def _encode(name: str, value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.random.RandomState):
        return None  # its state has moved on since the fit
    if _SETTINGS.get(type(value).__name__) is type(value):
        fields = getattr(value, "_asdict", lambda: vars(value))()
        return {
            "class": type(value).__name__,
            "fields": {k: _encode(k, v, arrays) for k, v in fields.items()},
        }
    if isinstance(value, np.generic):
        value = value.item()
    if (
        value is None
        or isinstance(value, str | int)
        or (isinstance(value, float) and np.isfinite(value))
    ):
        return value
    if name == "bounds":
        return [
            _encode(f"{side}_bound", each, arrays)
            for side, each in zip(("lower", "upper"), value, strict=True)
        ]
    if name == "estimator":
        return {"estimator": type(value).__name__, "parameters": _parameters(value, arrays)}
    if name == "cv":
        return None  # a splitter is code, and its folds are only for the data that it split
    if name in ("loss", "penalty", "solver"):
        raise InputError(f"a model file can name only distsparse's own {name}, not {value!r}")
    arrays[f"parameter_{name}"] = np.asarray(value, dtype=float)
    return {"array": f"parameter_{name}"}


def _decode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return tuple(_decode(each, arrays) for each in value)
    if not isinstance(value, dict):
        return value
    if "estimator" in value:
        return value["estimator"], {k: _decode(v, arrays) for k, v in value["parameters"].items()}
    if "array" in value:
        return arrays[value["array"]][()]
    return _SETTINGS[value["class"]](**{k: _decode(v, arrays) for k, v in value["fields"].items()})
