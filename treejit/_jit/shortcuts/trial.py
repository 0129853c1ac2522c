"""A tiny kernel, compiled and run to show that some shortcuts work with the installed Numba."""

from typing import Any

import numba
import numpy as np
from numba.extending import overload

_ROW = np.dtype([("value", np.float64), ("result", np.float64)])


def run_trial(kernel_compiler: Any, helper_compiler: Any) -> None:
    """Raise unless these compiler classes give a kernel that computes what Python does.

    The kernel has what ours are made of: a loop, a branch, records, and nested helpers. The
    functions are defined afresh for each trial, since Numba remembers what it has compiled.
    """

    def double(value: float) -> float:
        return 2.0 * value

    def quadruple(row: Any) -> None:
        row["result"] = double(double(row["value"]))

    def add_up(rows: Any) -> float:
        total = 0.0
        for i in range(len(rows)):
            quadruple(rows[i])
            if rows[i]["value"] > 0.0:
                total += double(rows[i]["result"])
        return total

    options: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
    helper_options = options | {"pipeline_class": helper_compiler}
    overload(double, helper_options, strict=False)(lambda *_: double)
    overload(quadruple, helper_options | {"forceinline": True}, strict=False)(lambda *_: quadruple)
    compiled = numba.njit(nogil=True, pipeline_class=kernel_compiler, **options)(add_up)

    rows = np.array([(1.0, 0.0), (-2.0, 0.0), (3.0, 0.0)], _ROW)
    found = compiled(rows.copy())
    expected = add_up(rows)
    if found != expected:
        raise ArithmeticError(f"the trial kernel gave {found}, not {expected}")
