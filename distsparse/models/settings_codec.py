"""An estimator's parameters as JSON and plain arrays, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.errors import InputError
from distsparse.losses import LOSSES
from distsparse.penalties import PENALTIES
from distsparse.solvers import SOLVERS

_SETTINGS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (*LOSSES.values(), *(kind for kind, _ in PENALTIES.values()), *SOLVERS.values())
}


def encode_parameters(estimator: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    """It adds to `arrays`."""
    if not type(estimator).__module__.startswith("distsparse."):
        raise InputError(f"only distsparse's own estimators can be saved, not {type(estimator)}")
    parameters = estimator.get_params(False)
    parameters.pop("checkpoint", None)  # the folder belongs to one fit, on one machine
    return {name: _encode(name, value, arrays) for name, value in parameters.items()}


def _encode(name: str, value: Any, arrays: dict[str, Any]) -> Any:
    def each_of(values: Any) -> list[Any]:
        return [_encode(name, each, arrays) for each in values]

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
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and np.isfinite(value):
        return value
    if name == "estimator":
        return {"estimator": type(value).__name__, "parameters": encode_parameters(value, arrays)}
    if name == "cv":
        return None  # a splitter is code, and its folds are only for the data that it split
    if name in ("loss", "penalty", "solver"):
        raise InputError(f"a model file can name only distsparse's own {name}, not {value!r}")
    if sp.issparse(value):
        own = sp.csr_array(value)
        return {"csr": each_of((own.data, own.indices, own.indptr)), "shape": each_of(own.shape)}
    if hasattr(value, "iloc") and value.ndim == 1:
        return {"series": each_of((value.to_numpy(), value.index))}
    if isinstance(value, Mapping):
        return {"pairs": each_of(dict(value).items())}
    if isinstance(value, list | tuple | set | frozenset | range):
        return each_of(value)
    if (array := np.asarray(value)).dtype.kind not in "biuf":
        return each_of(array.tolist())
    arrays[key := f"parameter_{len(arrays)}"] = array
    return {"array": key}


def decode(value: Any, arrays: dict[str, Any]) -> Any:
    """An estimator among the parameters becomes its name and its own parameters."""
    if isinstance(value, list):
        return tuple(decode(each, arrays) for each in value)
    if not isinstance(value, dict):
        return value
    if "estimator" in value:
        return value["estimator"], {k: decode(v, arrays) for k, v in value["parameters"].items()}
    if "array" in value:
        return arrays[value["array"]][()]
    if "series" in value:
        import pandas as pd

        return pd.Series(*map(list, decode(value["series"], arrays)))
    if "pairs" in value:
        return dict(decode(value["pairs"], arrays))
    if "csr" in value:
        matrix = sp.csr_array(decode(value["csr"], arrays), tuple(value["shape"]))
        matrix.check_format()
        return matrix
    return _SETTINGS[value["class"]](**{k: decode(v, arrays) for k, v in value["fields"].items()})
