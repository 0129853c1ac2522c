"""Moving lanes to and from contiguous arrays. With bounds checks on, every lane is checked."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from treejit._jit.compiler import inlined
from treejit._jit.intrinsics import load_double, load_index, load_single
from treejit._jit.lanes import N_LANES, Emitter, Lanes, LanesType, compiled_as

_INT = cgutils.int32_t
_WORD = cgutils.intp_t
_WORDS = ir.VectorType(_INT, N_LANES)


def _of_array(array: Any, *_: Any) -> LanesType:
    return LanesType(array.dtype)


def _nothing(*_: Any) -> Any:
    return types.none


def _name(vector: Any) -> str:
    return f"v{N_LANES}{vector.element.intrinsic_name}"


def _pointer(e: Emitter, array: Any, index: Any, count: int, kind: Any = None) -> Any:
    """To `count` numbers from `array[index]` on. The array is the call's first argument."""
    array_type = e.kinds[0]
    builder = e.builder
    array = e.context.make_array(array_type)(e.context, builder, array)
    index = e.context.cast(builder, index, kind or e.kinds[1], types.intp)
    if array_type.ndim > 1:
        index = builder.mul(index, builder.extract_value(array.shape, 1))
    for offset in (0, count - 1) if e.context.enable_boundscheck and count else ():
        cgutils.do_boundscheck(e.context, builder, builder.add(index, _WORD(offset)), array.nitems)
    vector = ir.VectorType(array.data.type.pointee, count or N_LANES)
    return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())


def _flat(array: NDArray[Any], index: int, count: int = N_LANES) -> NDArray[Any]:
    start = int(index) * (array.shape[1] if array.ndim > 1 else 1)
    return array.reshape(-1)[start : start + count]


def _as_lanes(values: NDArray[Any]) -> Lanes:
    return values.astype(np.int32 if values.dtype == np.uint32 else values.dtype)


@compiled_as(_of_array, lambda e, a, i: e.builder.load(_pointer(e, a, i, N_LANES), align=4))
def load(array: NDArray[Any], index: int) -> Lanes:
    """The eight numbers from `array[index]` on."""
    return _as_lanes(_flat(array, index))


def _emit_store(e: Emitter, array: Any, index: Any, lanes: Any) -> None:
    e.builder.store(lanes, _pointer(e, array, index, N_LANES), align=4)


@compiled_as(_nothing, _emit_store)
def store(array: NDArray[Any], index: int, lanes: Lanes) -> None:
    """Overwrite them."""
    _flat(array, index)[:] = lanes


def _emit_load_or(e: Emitter, array: Any, index: Any, filler: Any) -> Any:
    size = e.context.make_array(e.kinds[0])(e.context, e.builder, array).nitems
    n_left = e.builder.sub(size, e.context.cast(e.builder, index, e.kinds[1], types.intp))
    mask = e.binary("<", _WORDS(list(range(N_LANES))), e.repeat(e.builder.trunc(n_left, _INT)))
    pointer = _pointer(e, array, index, 0)
    filler = e.spread(filler, e.kinds[2], e.result)
    name = f"masked.load.{_name(filler.type)}.p0"
    return e.call(name, filler.type, pointer, _INT(4), mask, filler)


@compiled_as(_of_array, _emit_load_or)
def load_or(array: NDArray[Any], index: int, filler: Any) -> Lanes:
    """Like `load`, with a filler in the lanes past the array's end."""
    values = _flat(array, index)
    return _as_lanes(np.append(values, np.full(N_LANES - len(values), filler, array.dtype)))


def _shuffles(e: Emitter, n_lanes: int) -> Any:
    """For each choice of so many lanes, the order of eight 32-bit words that puts those first."""
    choices = (
        np.arange(2**n_lanes, dtype=np.int64)[:, None]
        >> np.arange(N_LANES, dtype=np.int64) * n_lanes // N_LANES
        & 1
    )
    data = np.argsort(-choices, kind="stable").astype(np.int32).tobytes()
    table = cgutils.make_bytearray(data)
    constant = e.context.insert_unique_const(e.builder.module, f".shuffles{n_lanes}", table)
    return e.builder.bitcast(constant, _WORDS.as_pointer())


def _emit_store_chosen(e: Emitter, array: Any, index: Any, lanes: Any, bits: Any) -> None:
    """In one instruction on AVX-512, by shuffles from a table on AVX2, and else lane by lane."""
    builder = e.builder
    features = e.context.codegen().magic_tuple()[2].split(",")
    pointer = _pointer(e, array, index, N_LANES)
    kind = lanes.type
    if "+avx512vl" in features:
        mask = builder.bitcast(
            builder.trunc(bits, ir.IntType(N_LANES)), ir.VectorType(ir.IntType(1), N_LANES)
        )
        packed = e.call(f"x86.avx512.mask.compress.{_name(kind)}", kind, lanes, lanes, mask)
        builder.store(packed, pointer, align=4)
        return
    step = 256 // e.kinds[0].dtype.bitwidth if "+avx2" in features else 1
    pointer = builder.bitcast(pointer, kind.element.as_pointer())
    for first in range(0, N_LANES, step):
        part = e.shuffle(lanes, list(range(first, first + step)))
        own = builder.and_(builder.lshr(bits, _WORD(first)), _WORD(2**step - 1))
        if step > 1:
            order = builder.load(builder.gep(_shuffles(e, step), [own]), align=1)
            part = e.call("x86.avx2.permd", _WORDS, builder.bitcast(part, _WORDS), order)
        builder.store(part, builder.bitcast(pointer, part.type.as_pointer()), align=4)
        pointer = builder.gep(pointer, [builder.ctpop(own)])


@compiled_as(_nothing, _emit_store_chosen)
def store_chosen(array: NDArray[Any], index: int, lanes: Lanes, bits: int) -> None:
    """Store the lanes whose bits are set, without gaps. The rest of the eight places are spoilt."""
    _flat(array, index)[:] = lanes[
        np.argsort(~bits >> np.arange(N_LANES, dtype=np.int64) & 1, kind="stable")
    ]


def _gathered(e: Emitter, base: Any, offsets: Any, size: int) -> Any:
    """Lane by lane: x86's own gather is three times slower where microcode guards it."""
    builder = e.builder
    found = e.context.get_value_type(e.result)(None)
    start = builder.bitcast(base, ir.IntType(8 * size).as_pointer())
    for i in map(_INT, range(N_LANES)):
        place = builder.gep(start, [builder.zext(builder.extract_element(offsets, i), _WORD)])
        place = builder.bitcast(place, found.type.element.as_pointer())
        found = builder.insert_element(found, builder.load(place, align=1), i)
    return found


def _emit_take(e: Emitter, array: Any, indices: Any) -> Any:
    for i in range(N_LANES * bool(e.context.enable_boundscheck)):
        _pointer(e, array, e.builder.extract_element(indices, _INT(i)), 1, e.kinds[1].dtype)
    data = e.context.make_array(e.kinds[0])(e.context, e.builder, array).data
    return _gathered(e, data, indices, e.kinds[0].dtype.bitwidth // 8)


@compiled_as(_of_array, _emit_take)
def take(array: NDArray[Any], indices: Lanes) -> Lanes:
    """The numbers at eight places of an array."""
    return _as_lanes(array[indices])


def _emit_gather(e: Emitter, address: Any, offsets: Any, _: Any) -> Any:
    return _gathered(e, e.builder.inttoptr(address, cgutils.voidptr_t), offsets, 1)


@compiled_as(lambda address, offsets, dtype: LanesType(dtype.instance_type), _emit_gather)
def gather(address: int, offsets: Lanes, dtype: Any) -> Lanes:
    """The int32s, float32s or float64s that lie so many bytes from an address."""
    read = {np.int32: load_index, np.float32: load_single, np.float64: load_double}[dtype]
    return np.array([read(address + offset) for offset in offsets.tolist()], dtype)


def _emit_add_at(e: Emitter, array: Any, indices: Any, terms: Any) -> None:
    builder = e.builder
    terms = cgutils.unpack_tuple(e.builder, terms)
    for i in map(_INT, range(N_LANES)):
        index = builder.zext(builder.extract_element(indices, i), _WORD)
        pointer = _pointer(e, array, index, len(terms), types.intp)
        own = pointer.type.pointee(None)
        for k, term in enumerate(terms):
            own = builder.insert_element(own, builder.extract_element(term, i), _INT(k))
        builder.store(builder.fadd(builder.load(pointer, align=8), own), pointer, align=8)


@compiled_as(_nothing, _emit_add_at)
def add_at(array: NDArray[Any], indices: Lanes, terms: tuple[Lanes, ...]) -> None:
    """Add each lane of the first term at its index, of the second one place further, and so on."""
    for k, term in enumerate(terms):
        np.add.at(array, indices + k, term)


def _emit_load_fours(e: Emitter, array: Any, index: Any) -> Any:
    block = e.builder.load(_pointer(e, array, index, 4 * N_LANES), align=8)
    columns = [e.shuffle(block, list(range(k, 4 * N_LANES, 4))) for k in range(4)]
    return e.context.make_tuple(e.builder, e.result, columns)


@compiled_as(lambda array, index: types.UniTuple(_of_array(array), 4), _emit_load_fours)
def load_fours(array: NDArray[Any], index: int) -> tuple[Lanes, ...]:
    """Of eight groups of four numbers from `array[index]` on: the first of each, and so on."""
    return tuple(_flat(array, index, 4 * N_LANES).reshape(N_LANES, 4).T.copy())


@inlined
def copy_into(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Fill an array from the start of another."""
    n_whole = len(target) - len(target) % N_LANES
    for i in range(0, n_whole, N_LANES):
        store(target, i, load(source, i))
    for i in range(n_whole, len(target)):
        target[np.uint64(i)] = source[np.uint64(i)]
