"""Moving lanes to and from contiguous arrays. With bounds checks on, every lane is checked.

An index into a two-dimensional array is a row, and stands for the first number of that row.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from treejit._jit.compiler import inlined
from treejit._jit.emitter import N_LANES, Emitter, LanesType, compiled_as
from treejit._jit.intrinsics import load_double, load_index, load_single
from treejit._jit.lanes import Lanes

_INT32 = cgutils.int32_t
_INT64 = cgutils.intp_t
_INT32_LANES = ir.VectorType(_INT32, N_LANES)
_AVX2_BITS = 256
_PAGE_BYTES = 4_096  # the smallest page of any system


def _lanes_of_array(array_type: Any, *_: Any) -> LanesType:
    return LanesType(array_type.dtype)


def _no_result(*_: Any) -> Any:
    return types.none


def _intrinsic_suffix(vector_type: Any) -> str:
    """Return a vector type as it is spelt in the names of LLVM's functions, such as "v8f64"."""
    return f"v{N_LANES}{vector_type.element.intrinsic_name}"


def _cpu_features(emitter: Emitter) -> list[str]:
    """Return the features of the processor for which code is compiled, such as "+avx2"."""
    _, _, features = emitter.context.codegen().magic_tuple()
    return features.split(",")


def _array_fields(emitter: Emitter, array: Any) -> Any:
    """Return the fields (`data`, `shape`, `nitems`) of the array that is the first argument."""
    array_class = emitter.context.make_array(emitter.argument_types[0])
    return array_class(emitter.context, emitter.builder, array)


def _pointer(
    emitter: Emitter,
    array: Any,
    index: Any,
    count: int = N_LANES,
    index_type: Any = None,
    is_checked: bool = True,
) -> Any:
    """Return a pointer to a vector of `count` numbers, from `array[index]` on.

    The array is the call's first argument. The index has the type of the second, unless given.
    """
    context = emitter.context
    builder = emitter.builder
    fields = _array_fields(emitter, array)
    start = context.cast(builder, index, index_type or emitter.argument_types[1], types.intp)
    if emitter.argument_types[0].ndim > 1:
        start = builder.mul(start, builder.extract_value(fields.shape, 1))
    if is_checked and context.enable_boundscheck:
        last = builder.add(start, _INT64(count - 1))
        cgutils.do_boundscheck(context, builder, start, fields.nitems)
        cgutils.do_boundscheck(context, builder, last, fields.nitems)
    vector_type = ir.VectorType(fields.data.type.pointee, count)
    return builder.bitcast(builder.gep(fields.data, [start]), vector_type.as_pointer())


def _view(array: NDArray[Any], index: int, count: int = N_LANES) -> NDArray[Any]:
    """Return a view of `count` numbers from `array[index]` on, for interpreted code."""
    start = int(index)
    if array.ndim > 1:
        start *= array.shape[1]
    return array.reshape(-1)[start : start + count]


def _copy_as_lanes(values: NDArray[Any]) -> Lanes:
    return values.astype(np.int32 if values.dtype == np.uint32 else values.dtype)


def _emit_load(emitter: Emitter, array: Any, index: Any) -> Any:
    return emitter.builder.load(_pointer(emitter, array, index), align=4)


@compiled_as(_lanes_of_array, _emit_load)
def load(array: NDArray[Any], index: int) -> Lanes:
    """Return the eight numbers from `array[index]` on."""
    return _copy_as_lanes(_view(array, index))


def _emit_store(emitter: Emitter, array: Any, index: Any, lanes: Any) -> None:
    emitter.builder.store(lanes, _pointer(emitter, array, index), align=4)


@compiled_as(_no_result, _emit_store)
def store(array: NDArray[Any], index: int, lanes: Lanes) -> None:
    """Overwrite the eight numbers from `array[index]` on."""
    _view(array, index)[:] = lanes


def _emit_load_or(emitter: Emitter, array: Any, index: Any, filler: Any) -> Any:
    builder = emitter.builder
    _, index_type, filler_type = emitter.argument_types
    fields = _array_fields(emitter, array)
    size = fields.nitems
    n_left = builder.sub(size, emitter.context.cast(builder, index, index_type, types.intp))
    lane_numbers = emitter.int32_constants(list(range(N_LANES)))
    is_inside = emitter.binary("<", lane_numbers, emitter.repeat(builder.trunc(n_left, _INT32)))
    pointer = _pointer(emitter, array, index, is_checked=False)
    filler = emitter.spread(filler, filler_type, emitter.result_type)

    def load_masked() -> Any:
        name = f"masked.load.{_intrinsic_suffix(filler.type)}.p0"
        alignment = _INT32(4)
        return emitter.call_intrinsic(name, filler.type, pointer, alignment, is_inside, filler)

    if "+avx512vl" in _cpu_features(emitter):
        return load_masked()

    # Before AVX-512 a masked load is slow. Memory is mapped by the page, so a plain load cannot
    # fault unless it leaves the page in which the array ends.
    array_end = builder.ptrtoint(builder.gep(fields.data, [size]), _INT64)
    page_end = builder.and_(builder.add(array_end, _INT64(_PAGE_BYTES - 1)), _INT64(-_PAGE_BYTES))
    load_end = builder.ptrtoint(builder.gep(pointer, [_INT64(1)]), _INT64)
    is_mapped = builder.icmp_unsigned("<=", load_end, page_end)
    with builder.if_else(is_mapped, likely=True) as (if_mapped, if_not_mapped):
        with if_mapped:
            plain = builder.select(is_inside, builder.load(pointer, align=4), filler)
            plain_block = builder.block
        with if_not_mapped:
            masked = load_masked()
            masked_block = builder.block
    lanes = builder.phi(filler.type)
    lanes.add_incoming(plain, plain_block)
    lanes.add_incoming(masked, masked_block)
    return lanes


@compiled_as(_lanes_of_array, _emit_load_or)
def load_or(array: NDArray[Any], index: int, filler: Any) -> Lanes:
    """Return the eight numbers from `array[index]` on, with a filler past the array's end."""
    values = _view(array, index)
    padding = np.full(N_LANES - len(values), filler, array.dtype)
    return _copy_as_lanes(np.append(values, padding))


def _shuffle_table(emitter: Emitter, n_lanes: int) -> Any:
    """Return a pointer to a table of shuffles for an AVX2 register of `n_lanes` numbers.

    For each choice of lanes, the table has the order of eight 32-bit words that puts those first.
    """
    choices = np.arange(2**n_lanes, dtype=np.int64)
    lane_of_word = np.arange(N_LANES, dtype=np.int64) * n_lanes // N_LANES
    is_chosen = (choices[:, None] >> lane_of_word) & 1
    orders = np.argsort(-is_chosen, kind="stable").astype(np.int32)
    content = cgutils.make_bytearray(orders.tobytes())
    module = emitter.builder.module
    table = emitter.context.insert_unique_const(module, f".shuffles{n_lanes}", content)
    return emitter.builder.bitcast(table, _INT32_LANES.as_pointer())


def _emit_store_chosen(emitter: Emitter, array: Any, index: Any, lanes: Any, bits: Any) -> None:
    features = _cpu_features(emitter)
    pointer = _pointer(emitter, array, index)
    if "+avx512vl" in features:
        _store_compressed(emitter, pointer, lanes, bits)
    elif "+avx2" in features:
        lanes_per_register = _AVX2_BITS // emitter.argument_types[0].dtype.bitwidth
        _store_in_parts(emitter, pointer, lanes, bits, lanes_per_register)
    else:
        _store_in_parts(emitter, pointer, lanes, bits, 1)


def _store_compressed(emitter: Emitter, pointer: Any, lanes: Any, bits: Any) -> None:
    """Store the chosen lanes with AVX-512's one instruction for packing them."""
    builder = emitter.builder
    low_bits = builder.trunc(bits, ir.IntType(N_LANES))
    mask = builder.bitcast(low_bits, ir.VectorType(ir.IntType(1), N_LANES))
    name = f"x86.avx512.mask.compress.{_intrinsic_suffix(lanes.type)}"
    packed = emitter.call_intrinsic(name, lanes.type, lanes, lanes, mask)
    builder.store(packed, pointer, align=4)


def _store_in_parts(emitter: Emitter, pointer: Any, lanes: Any, bits: Any, part_size: int) -> None:
    """Store the chosen lanes one by one, or a register at a time with AVX2's shuffle."""
    builder = emitter.builder
    pointer = builder.bitcast(pointer, lanes.type.element.as_pointer())
    for first in range(0, N_LANES, part_size):
        part = emitter.shuffle(lanes, list(range(first, first + part_size)))
        part_bits = builder.and_(builder.lshr(bits, _INT64(first)), _INT64(2**part_size - 1))
        if part_size > 1:
            table = _shuffle_table(emitter, part_size)
            order = builder.load(builder.gep(table, [part_bits]), align=1)
            words = builder.bitcast(part, _INT32_LANES)
            part = emitter.call_intrinsic("x86.avx2.permd", _INT32_LANES, words, order)
        # The whole part is written, and the next part overwrites the lanes that were not chosen.
        builder.store(part, builder.bitcast(pointer, part.type.as_pointer()), align=4)
        pointer = builder.gep(pointer, [builder.ctpop(part_bits)])


@compiled_as(_no_result, _emit_store_chosen)
def store_chosen(array: NDArray[Any], index: int, lanes: Lanes, bits: int) -> None:
    """Store the lanes whose bits are set, without gaps. The rest of the eight places are spoilt."""
    is_left_out = (~bits >> np.arange(N_LANES, dtype=np.int64)) & 1
    chosen_first = np.argsort(is_left_out, kind="stable")
    _view(array, index)[:] = lanes[chosen_first]


def _load_scattered(emitter: Emitter, base: Any, indices: Any, stride: Any) -> Any:
    """Load the numbers that lie `indices * stride` bytes from a pointer.

    They are loaded lane by lane. x86's own gather is three times slower where microcode guards it.
    """
    builder = emitter.builder
    lanes = emitter.context.get_value_type(emitter.result_type)(None)
    start = builder.bitcast(base, cgutils.voidptr_t)
    for i in range(N_LANES):
        index = builder.zext(builder.extract_element(indices, _INT32(i)), _INT64)
        offset = builder.mul(index, stride)
        pointer = builder.bitcast(builder.gep(start, [offset]), lanes.type.element.as_pointer())
        lanes = builder.insert_element(lanes, builder.load(pointer, align=1), _INT32(i))
    return lanes


def _emit_take(emitter: Emitter, array: Any, indices: Any) -> Any:
    array_type, indices_type = emitter.argument_types
    if emitter.context.enable_boundscheck:
        for i in range(N_LANES):
            index = emitter.builder.extract_element(indices, _INT32(i))
            _pointer(emitter, array, index, 1, indices_type.dtype)  # for its check alone
    data = _array_fields(emitter, array).data
    return _load_scattered(emitter, data, indices, _INT64(array_type.dtype.bitwidth // 8))


@compiled_as(_lanes_of_array, _emit_take)
def take(array: NDArray[Any], indices: Lanes) -> Lanes:
    """Return the numbers at eight indices of an array."""
    return _copy_as_lanes(array[indices])


def _emit_gather(emitter: Emitter, address: Any, indices: Any, stride: Any, dtype: Any) -> Any:
    base = emitter.builder.inttoptr(address, cgutils.voidptr_t)
    return _load_scattered(emitter, base, indices, stride)


@compiled_as(lambda address, indices, stride, dtype: LanesType(dtype.instance_type), _emit_gather)
def gather(address: int, indices: Lanes, stride: int, dtype: Any) -> Lanes:
    """Return the int32s, float32s or float64s that lie `indices * stride` bytes from an address."""
    read = {np.int32: load_index, np.float32: load_single, np.float64: load_double}[dtype]
    return np.array([read(address + int(stride) * index) for index in indices.tolist()], dtype)


def _emit_add_at(emitter: Emitter, array: Any, indices: Any, terms: Any) -> None:
    builder = emitter.builder
    terms = cgutils.unpack_tuple(builder, terms)
    for i in range(N_LANES):
        index = builder.zext(builder.extract_element(indices, _INT32(i)), _INT64)
        pointer = _pointer(emitter, array, index, len(terms), types.intp)
        addends = pointer.type.pointee(None)  # lane `i` of every term, added in one instruction
        for k, term in enumerate(terms):
            addend = builder.extract_element(term, _INT32(i))
            addends = builder.insert_element(addends, addend, _INT32(k))
        sums = builder.fadd(builder.load(pointer, align=8), addends)
        builder.store(sums, pointer, align=8)


@compiled_as(_no_result, _emit_add_at)
def add_at(array: NDArray[Any], indices: Lanes, terms: tuple[Lanes, ...]) -> None:
    """Add `terms[k]` to `array[indices + k]` for each k. An index may be repeated."""
    for k, term in enumerate(terms):
        np.add.at(array, indices + k, term)


def _emit_load_fours(emitter: Emitter, array: Any, index: Any) -> Any:
    block = emitter.builder.load(_pointer(emitter, array, index, 4 * N_LANES), align=8)
    columns = [emitter.shuffle(block, list(range(k, 4 * N_LANES, 4))) for k in range(4)]
    return emitter.context.make_tuple(emitter.builder, emitter.result_type, columns)


@compiled_as(lambda array, index: types.UniTuple(_lanes_of_array(array), 4), _emit_load_fours)
def load_fours(array: NDArray[Any], index: int) -> tuple[Lanes, ...]:
    """Read eight rows of four numbers from `array[index]` on, and return the four columns."""
    rows = _view(array, index, 4 * N_LANES).reshape(N_LANES, 4)
    return tuple(rows.T.copy())


@inlined
def copy_into(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Fill an array from the start of another."""
    n_whole = len(target) - len(target) % N_LANES
    for i in range(0, n_whole, N_LANES):
        store(target, i, load(source, i))
    for i in range(n_whole, len(target)):
        target[np.uint64(i)] = source[np.uint64(i)]  # unsigned, so there is no wrap-around test
