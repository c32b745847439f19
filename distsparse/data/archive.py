"""Model files and checkpoints: NumPy .npz archives of plain arrays and one JSON header."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from distsparse.atomic import replacing
from distsparse.errors import InputError


class Archive(NamedTuple):
    """A format. Its files hold no pickles."""

    format: str
    version: int
    noun: str
    is_compressed: bool

    def write(
        self, path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, Any]
    ) -> None:
        text = json.dumps({"format": self.format, "version": self.version} | header).encode()
        save = np.savez_compressed if self.is_compressed else np.savez
        with replacing(path) as file:
            save(file, allow_pickle=False, header=np.frombuffer(text, np.uint8), **arrays)

    @contextmanager
    def reading(self, path: str | os.PathLike[str]) -> Iterator[tuple[Any, dict[str, Any]]]:
        """The header and the arrays. If the block cannot make sense of them, it names the file."""
        try:
            with np.load(path, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != self.format:
                raise ValueError(header["format"])
            if header["version"] > self.version:
                raise InputError(
                    f"{path} has format version {header['version']}, but this distsparse reads up "
                    f"to {self.version}: upgrade it"
                )
            yield header, arrays
        except InputError:
            raise
        except (
            ValueError,
            TypeError,
            LookupError,
            EOFError,
            NotImplementedError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(f"{path} is not a distsparse {self.noun}, or it is damaged") from error
