"""On Windows before NumPy 2 a default integer has 32 bits, which is too few for an address."""

import ast
import functools
from pathlib import Path

import numpy as np

import treejit as tj
from treejit.data import Matrix

SOURCE = Path(tj.__file__).parent


def leaves_its_type_to_numpy(call):
    name = ast.unparse(call.func)
    if name in ("np.arange", "np.cumsum"):
        return not any(keyword.arg == "dtype" for keyword in call.keywords)
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    is_numpy = name.startswith("np.") or name.endswith(".astype")
    return is_numpy and any(isinstance(x, ast.Name) and x.id == "int" for x in arguments)


def test_arrays_of_positions_and_counts_name_their_type():
    files = [
        file for file in SOURCE.rglob("*.py") if "display" not in file.relative_to(SOURCE).parts
    ]
    untyped = [
        f"{file.name}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Call) and leaves_its_type_to_numpy(node)
    ]
    assert len(files) > 100 and not untyped


def test_addresses_are_right_with_a_default_integer_of_32_bits(monkeypatch):
    monkeypatch.setattr(np, "arange", functools.partial(np.arange, dtype=np.int32))
    far_apart = np.lib.stride_tricks.as_strided(np.zeros(1), (1, 4), (8, 2**30))  # and never read
    matrix = Matrix(1, 4)
    matrix.put(range(4), far_apart)
    assert (matrix.columns["address"] - far_apart.ctypes.data).tolist() == [
        0,
        2**30,
        2**31,
        3 * 2**30,
    ]
