"""Groups of arrays that kernels pass around as one pointer.

Numba spells a tuple of arrays out in every call, seven words to an array. With some thirty arrays
that took most of the compile time. A bundle writes its arrays' addresses and shapes down once.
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

    address: int
    _numba_type_: Any

    def __post_init__(self) -> None:
        words: list[int] = []
        members = []
        for name, member in vars(self).items():
            if isinstance(member, Bundle):
                members.append((name, len(words), member._numba_type_, None))
                words.append(member.address)
                continue
            if not member.flags.c_contiguous:
                raise ValueError(f"{name} must be contiguous")
            members.append((name, len(words), member.dtype, member.ndim))
            words += (address_of(np.asarray(member)), *member.shape)  # a record gives a view
        table = np.array(words, np.int64)
        numba_type = _type_of(type(self), tuple(members))
        vars(self).update(_table=table, address=address_of(table), _numba_type_=numba_type)

    def members(self) -> dict[str, Any]:
        """The members by name, from which to make a bundle of a subclass."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


class _BundleType(types.Type):
    def __init__(self, bundle_class: type, members: tuple[Any, ...], behind: Any = None) -> None:
        self.bundle_class = bundle_class
        self.members = members
        self.behind = behind  # the class whose virtual functions it has
        name = f"{bundle_class.__name__}_{digest(members, behind)[:8]}"  # names cache files
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.name, self.members, self.behind

    @functools.cache  # noqa: B019 - types are kept for good
    def narrowed(self, base: type, behind: type) -> "_BundleType":
        """The type with only the members of a base class, which come first."""
        return _BundleType(base, self.members[: len(fields(base))], behind)

    def member(self, wanted: str) -> tuple[int, Any]:
        """A member's place in the table of words, and its type."""
        return next(((at, kind) for name, at, kind in self.members if name == wanted), (0, None))


@functools.cache
def _type_of(bundle_class: type, members: tuple[Any, ...]) -> _BundleType:
    def member_type(kind: Any, n_dimensions: int | None) -> Any:
        if n_dimensions is None:
            return kind
        element = numba.from_dtype(kind)
        return types.Array(element, n_dimensions, "C") if n_dimensions else element

    return _BundleType(bundle_class, tuple((n, at, member_type(*rest)) for n, at, *rest in members))


def python_type(numba_type: Any) -> Any:
    """The class of a bundle, or the dtype of a record, from its type in compiled code."""
    return numba_type.bundle_class if isinstance(numba_type, _BundleType) else numba_type.dtype


extending.register_model(_BundleType)(extending.models.OpaqueModel)


@extending.unbox(_BundleType)
def _unbox(bundle_type: Any, bundle: Any, context: Any) -> Any:
    address = context.pyapi.object_getattr_string(bundle, "address")
    pointer = context.pyapi.long_as_voidptr(address)
    context.pyapi.decref(address)
    return extending.NativeValue(pointer)


@extending.infer_getattr
class _Members(AttributeTemplate):
    key = _BundleType

    def generic_resolve(self, bundle_type: _BundleType, name: str) -> Any:
        return bundle_type.member(name)[1]


@extending.lower_getattr_generic(_BundleType)
def read_member(context: Any, builder: Any, bundle_type: Any, pointer: Any, name: str) -> Any:
    """Emit the instructions for `bundle.name`."""
    at, kind = bundle_type.member(name)
    table = builder.bitcast(pointer, cgutils.intp_t.as_pointer())

    def word(offset: int) -> Any:
        value = builder.load(builder.gep(table, [cgutils.intp_t(at + offset)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # may leave loops
        return value

    if not isinstance(kind, types.Array):
        return builder.inttoptr(word(0), context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    shape = [word(1 + axis) for axis in range(kind.ndim)]
    strides = [cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for extent in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], extent))
    data = builder.inttoptr(word(0), array.data.type)
    layout = {"shape": shape, "strides": strides, "itemsize": strides[-1]}
    context.populate_array(array, data=data, meminfo=None, **layout)
    return array._getvalue()
