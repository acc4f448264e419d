"""NumPy arrays to and from the C API's host tensors."""

import ctypes
import functools
import importlib
import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument, Unsupported
from ._library import Handle, library

Array = NDArray[Any]

STRING = 8
# By ONNX's type numbers. NumPy has the first group, and the ml_dtypes package the second.
_NUMPY_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    STRING: "object",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
_EXTRA_TYPES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
_TYPE_NUMBERS = {name: number for number, name in (_NUMPY_TYPES | _EXTRA_TYPES).items()}
# ONNX packs these into shared bytes; in an array each has a byte of its own.
_PACKED_BITS = {21: 4, 22: 4, 23: 4, 25: 2, 26: 2}
# Smaller outputs are copied, so that they own their memory like any array.
_FEWEST_LENT_BYTES = 1 << 16
# Shows NumPy the bytes of one of those sooner than _Elements does.
_MEMORY = ctypes.c_char * _FEWEST_LENT_BYTES


@functools.cache
def numpy_type(number: int) -> np.dtype[Any]:
    if number in _NUMPY_TYPES:
        return np.dtype(_NUMPY_TYPES[number])
    name = _EXTRA_TYPES[number]
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except (ImportError, AttributeError) as error:
        raise Unsupported(f"arrays of {name} need 'pip install --upgrade ml_dtypes'") from error
    return dtype


@functools.lru_cache
def type_number(dtype: np.dtype[Any]) -> int:
    number = STRING if dtype.kind in "OSUT" else _TYPE_NUMBERS.get(dtype.name)
    if number is None:
        raise InvalidArgument(f"arrays of {dtype} are not supported")
    return number


def _pack(array: Array, bits: int) -> Array:
    rows = np.unpackbits(array.reshape(-1, 1).view(np.uint8), axis=1, bitorder="little")
    return np.packbits(rows[:, :bits], bitorder="little")


def _unpack(data: Array, bits: int, count: int) -> Array:
    rows = np.unpackbits(data, count=count * bits, bitorder="little").reshape(count, bits)
    return np.packbits(rows, axis=1, bitorder="little")


def _wrap_strings(array: Array) -> Handle:
    items = array.reshape(-1).tolist()
    if not all(isinstance(item, str | bytes) for item in items):
        raise InvalidArgument("an array of objects must hold only strings")
    encoded = [s.encode(errors="surrogateescape") if isinstance(s, str) else s for s in items]
    return Handle.create(
        "value",
        library().onnxcl_tensor_create_strings,
        (ctypes.c_int64 * array.ndim)(*array.shape),
        array.ndim,
        (ctypes.c_char_p * array.size)(*encoded),
        (ctypes.c_size_t * array.size)(*map(len, encoded)),
        array.size,
    )


@functools.lru_cache
def _describe(dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[int, bytes]:
    return type_number(dtype), struct.pack(f"{len(shape)}q", *shape)


def wrap_array(array: Array) -> Handle:
    """Shares the array's memory if it is dense, row-major and in the host's byte order."""
    number, shape = _describe(array.dtype, array.shape)
    if number == STRING:
        return _wrap_strings(array)
    data = array
    if not (array.flags.c_contiguous and array.dtype.isnative):
        data = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    if number in _PACKED_BITS:
        data = _pack(data, _PACKED_BITS[number])
    made = ctypes.c_void_p()
    library().onnxcl_tensor_wrap(
        number, shape, array.ndim, data.ctypes.data, data.nbytes, None, None, ctypes.byref(made)
    )
    return Handle("value", made.value, borrowed=data)


def shape_of(tensor: Handle) -> tuple[int, ...]:
    api = library()
    pointer = tensor.pointer
    return tuple(api.onnxcl_tensor_shape(pointer)[: api.onnxcl_tensor_rank(pointer)])


def _read_string(tensor: Handle, index: int) -> str:
    length = ctypes.c_size_t()
    start = library().onnxcl_tensor_string(tensor, index, ctypes.byref(length))
    return ctypes.string_at(start, length.value).decode(errors="surrogateescape")


class _Elements:
    """Shows NumPy a tensor's bytes, and keeps them alive as the array's base."""

    def __init__(self, tensor: Handle, address: int, size: int) -> None:
        self.tensor = tensor
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1"}


def read_array(tensor: Handle, taken: set[int] | None = None) -> Array:
    """Copies, unless it is a run's output and `taken` has the addresses of the earlier ones.

    Those share memory with nothing but each other.
    """
    api = library()
    number = api.onnxcl_tensor_dtype(tensor.pointer)
    shape = shape_of(tensor)
    count = math.prod(shape)
    if number == STRING:
        return np.array([_read_string(tensor, i) for i in range(count)], object).reshape(shape)
    dtype = numpy_type(number)
    if count == 0:
        return np.empty(shape, dtype)
    address = api.onnxcl_tensor_data(tensor.pointer)
    if bits := _PACKED_BITS.get(number):
        packed = np.asarray(_Elements(tensor, address, (count * bits + 7) // 8))
        return np.ndarray(shape, dtype, _unpack(packed, bits, count))
    size = count * dtype.itemsize
    if size < _FEWEST_LENT_BYTES:
        return np.ndarray(shape, dtype, memoryview(_MEMORY.from_address(address))).copy()
    array: Array = np.ndarray(shape, dtype, np.asarray(_Elements(tensor, address, size)))
    if taken is None or address in taken:
        return array.copy()
    taken.add(address)
    return array
