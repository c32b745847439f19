"""From the names of files to a data set of the right format."""

import dataclasses
import glob
import importlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distsparse.data.dataset import Dataset
from distsparse.data.roles import PARQUET_SUFFIXES
from distsparse.data.store import is_store
from distsparse.errors import InputError

Location = str | os.PathLike[str]
Names = str | Sequence[str] | None

# Each format's module, and the endings of its files' names.
_FORMATS = {
    "svmlight": ("svmlight", (".svm", ".svmlight", ".libsvm")),
    "csv": ("tables", (".csv", ".tsv", ".tab")),
    "parquet": ("tables", PARQUET_SUFFIXES),
    "npy": ("array_files", (".npy",)),
    "npz": ("array_files", (".npz",)),
    "hdf5": ("array_files", (".h5", ".hdf5")),
    "zarr": ("array_files", (".zarr",)),
    "plink": ("plink", (".bed",)),
    "store": ("store", ()),
}
_TABLE_LOGS = ("_delta_log", ".hoodie")


def _format_of(path: Path) -> str | None:
    if is_store(path):
        return "store"
    name = path.name.lower().removesuffix(".gz")
    return next((key for key, (_, endings) in _FORMATS.items() if name.endswith(endings)), None)


def _in_folder(folder: Path) -> list[Path]:
    """Its visible files, and those in its key=value partitions."""
    entries = list(folder.iterdir())
    if beds := [path for path in entries if path.suffix == ".bed"]:
        return beds
    found = []
    for path in entries:
        if path.name in _TABLE_LOGS:
            raise InputError(
                f"{folder} has a {path.name}, so it also holds deleted rows: "
                "export it as plain Parquet, or list its current files"
            )
        if path.name[0] in "._":
            continue
        if not path.is_dir() or _format_of(path) == "zarr":
            found.append(path)
        elif "=" in path.name:
            found += _in_folder(path)
        elif not is_store(path):
            raise InputError(f"{folder} holds the folder {path.name}: name the files by a glob")
    return found


def natural(path: Location) -> list[Any]:
    """So that chr2 comes before chr10."""
    return [int(w) if at % 2 else w for at, w in enumerate(re.split(r"([0-9]+)", str(path)))]


def _expand(location: Location) -> list[Path]:
    path = Path(location).expanduser().absolute()
    if path.is_dir() and _format_of(path) not in ("store", "zarr"):
        found = _in_folder(path)
        if any(file.name == "part-00000.bin" for file in found):
            raise InputError(f"{path} is a store without its manifest.json")
    elif not path.exists() and glob.has_magic(str(location)):
        found = list(Path(path.anchor).glob(str(path.relative_to(path.anchor))))
    elif not path.exists() and (bed := Path(f"{path}.bed")).exists():
        found = [bed]
    else:
        found = [path.with_suffix(".bed") if path.suffix in (".bim", ".fam") else path]
    if not found:
        raise InputError(f"no files match {location}")
    return sorted([file for file in found if file.suffix == ".bed"] or found, key=natural)


def open_dataset(
    files: Location | Sequence[Location],
    *,
    format: str | None = None,
    target: Location | Sequence[str] | None = None,
    weight: Location | None = None,
    offset: Location | None = None,
    fold: Location | None = None,
    ignore: Names = None,
    categorical: Names = None,
    hashed: Names = None,
    buckets: int | None = None,
    missing: str | None = None,
    decimal: str | None = None,
    phenotypes: Location | None = None,
    covariates: Names = None,
    id: str | None = None,
    matrix: str | None = None,
    index_base: int | None = None,
) -> Dataset:
    """Describe data on disk: a file, a folder, a glob or a list of these. Nothing is read yet.

    The format follows from the files' names; docs/data.md says which options each one takes.
    """
    options = {key: value for key, value in locals().items() if value is not None}
    for key in ("files", "format"):
        options.pop(key, None)
    locations = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not locations:
        raise InputError("no files were given")
    paths = list(dict.fromkeys(file for location in locations for file in _expand(location)))
    companions = {
        Path(options[key]).absolute()
        for key in ("target", "weight", "offset", "fold")
        if isinstance(options.get(key), str | os.PathLike)
    }
    paths = [path for path in paths if path not in companions] or paths
    if format is None:
        found = {_format_of(path) or ("csv" if target else "svmlight"): path for path in paths}
        if len(found) > 1:
            raise InputError(
                f"the files differ in format: {' and '.join(map(str, found.values()))}"
            )
        [format] = found
    if format not in _FORMATS:
        raise InputError(f"format must be one of {', '.join(_FORMATS)}, not {format!r}")
    kind = getattr(
        importlib.import_module(f"distsparse.data.{_FORMATS[format][0]}"), format.title()
    )
    if unused := set(options) - {field.name for field in dataclasses.fields(kind)}:
        raise InputError(f"{min(unused)} does not apply to {format} data")
    for key, value in options.items():
        if key in ("ignore", "categorical", "hashed", "covariates"):
            options[key] = (value,) if isinstance(value, str) else tuple(value)
        elif key == "target" and not isinstance(value, str | os.PathLike):
            if format not in ("csv", "parquet", "plink"):
                raise InputError(f"for {format} data, several targets are the columns of one array")
            options[key] = tuple(value)
        elif key == "phenotypes":
            options[key] = Path(value).expanduser().absolute()
        elif format in ("npy", "npz"):
            options[key] = str(Path(value).expanduser().absolute())
    return kind(tuple(paths), **options)
