"""Compiling, and threads for compiled code. No other package of ours imports Numba or llvmlite."""

from treejit._jit.arrays import NONE, Flags, Floats, Indices, Ints, Record, Records, record
from treejit._jit.bundles import Bundle
from treejit._jit.cancellation import check_cancelled
from treejit._jit.compiler import by_type, helper, inlined
from treejit._jit.jobs import CompileCost
from treejit._jit.kernels import kernel
from treejit._jit.threads import SERIAL, ThreadPool, Threads
