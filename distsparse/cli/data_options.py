"""The options that say how to read DATA, declared once for all commands that take it."""

import functools
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from distsparse.cli.common import with_options

Data = Annotated[
    list[str], typer.Argument(help="Files, folders or globs; a PLINK set; or a store.")
]

_LISTS = ("ignore", "categorical", "hashed", "covariates")
_OPTIONS: dict[str, tuple[type, str]] = {
    "target": (str, "The target's column, or several with commas; for arrays, its file or name."),
    "weight": (str, "The column of sample weights."),
    "offset": (str, "The column of offsets."),
    "fold": (str, "The column whose values are the folds."),
    "ignore": (str, "Columns to leave out, with commas between."),
    "categorical": (str, "Columns to one-hot encode, besides those of text."),
    "hashed": (str, "Columns to hash."),
    "buckets": (int, "How many columns they hash into; by default 1,048,576."),
    "missing": (str, "For a missing number: mean (the default) or error."),
    "decimal": (str, "The decimal mark, if a CSV file leaves it unclear."),
    "phenotypes": (str, "For PLINK: the table of phenotypes and covariates."),
    "covariates": (str, "For PLINK: its columns to fit without a penalty."),
    "id": (str, "For PLINK: its column of sample IDs; by default IID or the first."),
    "matrix": (str, "For HDF5 and Zarr: the matrix's name; by default X."),
    "index_base": (int, "For svmlight: the first index, 0 or 1."),
    "format": (str, "svmlight, csv, parquet, npy, npz, hdf5, zarr or plink; by default by name."),
}


def reads_data(*omitted: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the options to a command, which gets them as `reading`, ready for `open_dataset`."""
    options = {name: option for name, option in _OPTIONS.items() if name not in omitted}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(*, reading: dict[str, Any], **arguments: Any) -> None:
            for name in _LISTS:
                if reading.get(name):
                    reading[name] = [word.strip() for word in reading[name].split(",")]
            # A shell puts part10 before part2, which a quoted glob would not.
            if len({re.sub("[0-9]+", "0", name) for name in arguments["data"]}) == 1:
                from distsparse.data.opening import natural

                arguments["data"].sort(key=natural)
            command(**arguments, reading=reading)

        return with_options("reading", options, "Data")(run)

    return decorate
