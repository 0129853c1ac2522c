"""Bundles: groups of arrays that kernels pass around as one pointer.

Numba spells a tuple of arrays out in every call, seven words to an array. With some thirty arrays
that took most of the compile time. A bundle writes its arrays' addresses and shapes once, in a
table of 64-bit words, and compiled code reads a member from that table.
"""

import functools
from dataclasses import fields
from typing import Any

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

from treejit._jit.arrays import address_of
from treejit._jit.cache import digest


class Bundle:
    """Base of frozen dataclasses that hold contiguous arrays, records and other bundles."""

    address: int  # of the table of words
    _numba_type_: Any  # where Numba looks for the type of an argument

    def __post_init__(self) -> None:
        words: list[int] = []
        layout = []
        for name, member in vars(self).items():
            if isinstance(member, Bundle):
                layout.append((name, len(words), member._numba_type_, None))
                words.append(member.address)
                continue
            if not member.flags.c_contiguous:
                raise ValueError(f"{name} must be contiguous")
            layout.append((name, len(words), member.dtype, member.ndim))
            words.append(address_of(np.asarray(member)))  # of a record, `asarray` gives a view
            words += member.shape
        table = np.array(words, np.int64)
        numba_type = _bundle_type(type(self), tuple(layout))
        # The dataclass is frozen, so these go straight into its dictionary.
        vars(self).update(_table=table, address=address_of(table), _numba_type_=numba_type)

    def members(self) -> dict[str, Any]:
        """Return the members by name, from which to make a bundle of a subclass."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


class _BundleType(types.Type):
    """The type of a bundle in compiled code."""

    def __init__(
        self, bundle_class: type, members: tuple[Any, ...], implementation: Any = None
    ) -> None:
        self.bundle_class = bundle_class
        self.members = members  # for each: its name, its offset in the table, and its Numba type
        self.implementation = implementation  # the class whose virtual functions the bundle has
        name = f"{bundle_class.__name__}_{digest(members, implementation)[:8]}"  # names cache files
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.name, self.members, self.implementation

    def __hash__(self) -> int:
        return hash(self.name)  # the key holds many other types, and is slow to hash

    @functools.cache  # noqa: B019 - types are kept for good
    def narrowed(self, base: type, implementation: type) -> "_BundleType":
        """Return the type with only the members of a base class, which come first in the table."""
        n_members = len(fields(base))
        return _BundleType(base, self.members[:n_members], implementation)

    def member(self, wanted: str) -> tuple[int, Any]:
        """Return a member's offset in the table and its type, which is None for an unknown name."""
        for name, offset, member_type in self.members:
            if name == wanted:
                return offset, member_type
        return 0, None


@functools.cache
def _bundle_type(bundle_class: type, layout: tuple[Any, ...]) -> _BundleType:
    """Return the type for a layout, which has each member's name, offset, dtype and dimensions."""
    members = []
    for name, offset, kind, n_dimensions in layout:
        if n_dimensions is None:  # another bundle, whose `kind` is a Numba type already
            member_type = kind
        elif n_dimensions == 0:  # a record
            member_type = numba.from_dtype(kind)
        else:
            member_type = types.Array(numba.from_dtype(kind), n_dimensions, "C")
        members.append((name, offset, member_type))
    return _BundleType(bundle_class, tuple(members))


def python_type(numba_type: Any) -> Any:
    """Return the class of a bundle, or the dtype of a record, from its type in compiled code."""
    if isinstance(numba_type, _BundleType):
        return numba_type.bundle_class
    return numba_type.dtype


extending.register_model(_BundleType)(extending.models.OpaqueModel)


@extending.unbox(_BundleType)
def _unbox(bundle_type: Any, bundle: Any, context: Any) -> Any:
    """Emit the instructions that turn a Python bundle into the pointer to its table."""
    address = context.pyapi.object_getattr_string(bundle, "address")
    pointer = context.pyapi.long_as_voidptr(address)
    context.pyapi.decref(address)
    return extending.NativeValue(pointer)


@extending.infer_getattr
class _MemberTyping(AttributeTemplate):
    """Numba's source for the type of `bundle.name`."""

    key = _BundleType

    def generic_resolve(self, bundle_type: _BundleType, name: str) -> Any:
        _, member_type = bundle_type.member(name)
        return member_type


@extending.lower_getattr_generic(_BundleType)
def read_member(context: Any, builder: Any, bundle_type: Any, pointer: Any, name: str) -> Any:
    """Emit the instructions for `bundle.name`."""
    offset, member_type = bundle_type.member(name)
    table = builder.bitcast(pointer, cgutils.intp_t.as_pointer())

    def read_word(index: int) -> Any:
        word = builder.load(builder.gep(table, [cgutils.intp_t(offset + index)]))
        # The table never changes, so LLVM may move the load out of loops.
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    if not isinstance(member_type, types.Array):
        return builder.inttoptr(read_word(0), context.get_value_type(member_type))
    array = context.make_array(member_type)(context, builder)
    shape = [read_word(1 + axis) for axis in range(member_type.ndim)]
    itemsize = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(member_type.dtype)))
    strides = [itemsize]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    data = builder.inttoptr(read_word(0), array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
    )
    return array._getvalue()
