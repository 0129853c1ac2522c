"""The saved file: a zip of one readable header, the raw bytes of plain arrays, and a hash.

The header is the state's JSON *form* (see `literals.py`). In it an array is its dtype, its shape,
and either the name of the member that holds its bytes or, for objects and text, its items.
"""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from treejit.data.files import atomic_write
from treejit.model.literals import CODECS, Codec, decode, encode
from treejit.model.state import check_format

_HEADER = "header.json"
_DIGEST = "sha256"
_FIRST_FORMAT_WITH_DIGEST = 3


def _digest_of(form: Any, arrays: Iterable[bytes]) -> bytes:
    """The hash of a file's content. A zip's checksums would not do: an edit updates them."""
    digest = hashlib.sha256(json.dumps(form).encode())
    for content in arrays:
        digest.update(content)
    return digest.hexdigest().encode()


def write_archive(path: str | os.PathLike[str], state: Any, codecs: Mapping[str, Codec]) -> None:
    """Save a state. The file at `path` is replaced only once the new one is complete."""
    arrays: dict[str, bytes] = {}

    def store(array: np.ndarray) -> list[Any]:
        if array.dtype.kind in "OU":
            return [array.dtype.str, list(array.shape), array.ravel().tolist()]
        name = f"arrays/{len(arrays)}"
        arrays[name] = array.tobytes()
        return [array.dtype.str, list(array.shape), name]

    form = encode(state, {"array": (np.ndarray, store, np.array), **CODECS, **codecs})
    digest = _digest_of(form, arrays.values())
    members = {_HEADER: json.dumps(form, indent=1).encode(), **arrays, _DIGEST: digest}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():  # undated, so equal models give equal files
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def read_archive(file: Any, codecs: Mapping[str, Codec]) -> Any:
    """The state saved in an open file."""
    arrays: list[bytes] = []
    with zipfile.ZipFile(file) as archive:

        def fetch(dtype_name: str, shape: list[int], source: str | list[Any]) -> np.ndarray:
            dtype = np.dtype(dtype_name)
            if isinstance(source, list):
                items = np.fromiter(source, object, len(source)).reshape(shape)
                return items.astype(str) if dtype.kind == "U" else items
            n_bytes = dtype.itemsize * np.prod(shape, dtype=object)  # objects cannot overflow
            if archive.getinfo(source).file_size != n_bytes:
                raise ValueError(f"{source} has the wrong size")
            content = archive.read(source)
            arrays.append(content)
            return np.frombuffer(content, dtype).reshape(shape)

        form = json.loads(archive.read(_HEADER))
        check_format(form.get("format"))
        state = decode(form, {"array": (np.ndarray, list, fetch), **CODECS, **codecs})
        has_digest = form["format"] >= _FIRST_FORMAT_WITH_DIGEST
        if has_digest and archive.read(_DIGEST) != _digest_of(form, arrays):
            raise ValueError("it has been altered since it was saved")
        return state
