"""The saved file: a zip of one readable header and the raw bytes of plain arrays."""

import json
import os
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from treejit.data.files import atomic_write
from treejit.model.literals import CODECS, Codec, decode, encode
from treejit.model.state import check_format

_HEADER = "header.json"


def write_archive(path: str | os.PathLike[str], state: Any, codecs: Mapping[str, Codec]) -> None:
    """Save a state. The file at `path` is replaced only once the new one is complete."""
    members: dict[str, bytes] = {}

    def store(array: np.ndarray) -> list[Any]:
        if array.dtype.kind in "OU":
            return [array.dtype.str, list(array.shape), array.ravel().tolist()]
        members[name := f"arrays/{len(members)}"] = array.tobytes()
        return [array.dtype.str, list(array.shape), name]

    form = encode(state, {"array": (np.ndarray, store, np.array), **CODECS, **codecs})
    members = {_HEADER: json.dumps(form, indent=1).encode(), **members}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():  # undated, so equal models give equal files
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)


def read_archive(file: Any, codecs: Mapping[str, Codec]) -> Any:
    """The state saved in an open file."""
    with zipfile.ZipFile(file) as archive:

        def fetch(dtype_name: str, shape: list[int], source: str | list[Any]) -> np.ndarray:
            dtype = np.dtype(dtype_name)
            if isinstance(source, list):
                items = np.fromiter(source, object, len(source)).reshape(shape)
                return items.astype(str) if dtype.kind == "U" else items
            if archive.getinfo(source).file_size != dtype.itemsize * np.prod(shape, dtype=object):
                raise ValueError(f"{source} has the wrong size")
            return np.frombuffer(archive.read(source), dtype).reshape(shape)

        form = json.loads(archive.read(_HEADER))
        check_format(form.get("format"))
        return decode(form, {"array": (np.ndarray, list, fetch), **CODECS, **codecs})
