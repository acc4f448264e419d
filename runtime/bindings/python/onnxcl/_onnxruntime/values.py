"""OrtValue: an array, or a tensor that stays on the OpenCL device under any other device's name."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._arrays import Array, numpy_type, type_number
from .._errors import InvalidArgument, Unsupported
from .._loading import type_name
from .._session import DeviceTensor, Session

_DLPACK_CPU = (1, 0)

# OpenCL memory has no address, so data_ptr() gives a number that only IOBinding can resolve.
_by_pointer: "weakref.WeakValueDictionary[int, OrtValue]" = weakref.WeakValueDictionary()


def element_dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    """From a NumPy type or one of ONNX's type numbers."""
    return numpy_type(element_type) if isinstance(element_type, int) else np.dtype(element_type)


class _Capsule:
    """NumPy takes a DLPack capsule only from an object that makes it."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU


class OrtValue:
    def __init__(self, content: Any, device_type: str = "cpu") -> None:
        """`content` is what a run gives. An array for a device goes there when first fed."""
        self._content = content
        self._device_type = device_type.lower()

    @classmethod
    def ortvalue_from_numpy(
        cls, array: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """On the CPU it shares the array's memory."""
        shares = device_type.lower() == "cpu"
        return cls(np.asarray(array, order="C") if shares else np.array(array), device_type)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: Array, /, onnx_element_type: int
    ) -> "OrtValue":
        dtype = numpy_type(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InvalidArgument(f"an array of {data.dtype} cannot hold elements of {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        return cls(np.zeros(shape, element_dtype(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of a tensor on the CPU, or of a capsule."""
        source: Any = data if hasattr(data, "__dlpack__") else _Capsule(data)
        if source.__dlpack_device__()[0] != _DLPACK_CPU[0]:
            raise Unsupported("OpenCL cannot read another device's memory; move it to the CPU")
        return cls(np.from_dlpack(source))

    def __dlpack__(self, **options: Any) -> Any:
        """Of a value on the device, a copy."""
        if self._on_device and options.get("copy") is False:
            raise BufferError("a value on the device cannot be exported without a copy")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self._on_device and copy is False:
            raise ValueError("a value on the device cannot become an array without a copy")
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def numpy(self) -> Array:
        tensor = self._tensor
        return np.array(tensor) if self._on_device else np.asarray(tensor)

    def data_ptr(self) -> int:
        if not self._on_device:
            return int(self.numpy().ctypes.data)
        _by_pointer[id(self)] = self
        return id(self)

    def device_name(self) -> str:
        return self._device_type

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def element_type(self) -> int:
        is_items = self.is_tensor_sequence() and self._content
        return type_number((self._content[0] if is_items else self._tensor).dtype)

    def data_type(self) -> str:
        name = type_name(self.element_type())
        return f"seq({name})" if self.is_tensor_sequence() else name

    def tensor_size_in_bytes(self) -> int:
        return int(np.prod(self._tensor.shape)) * self._tensor.dtype.itemsize

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, np.ndarray | DeviceTensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def update_inplace(self, data: "Array | OrtValue") -> None:
        new = data._tensor if isinstance(data, OrtValue) else np.asarray(data)
        old = self._tensor
        if new.dtype != old.dtype or new.shape != old.shape:
            raise InvalidArgument(
                f"a value of {old.dtype} {list(old.shape)} cannot hold "
                f"{new.dtype} {list(new.shape)}"
            )
        if not self._on_device:
            np.copyto(np.asarray(old), np.asarray(new))
        else:
            self._content = new if isinstance(new, DeviceTensor) else new.copy()

    @property
    def _on_device(self) -> bool:
        return self._device_type != "cpu"

    @property
    def _tensor(self) -> Array | DeviceTensor:
        if not isinstance(self._content, np.ndarray | DeviceTensor):
            raise InvalidArgument("the value is not a tensor")
        return self._content

    def _fed_to(self, session: Session) -> Any:
        content = self._content
        if self._on_device and isinstance(content, np.ndarray) and content.dtype != object:
            self._content = session.to_device(content)
        return self._content


def value_at(pointer: int) -> OrtValue:
    """The value on the device whose data_ptr() this is."""
    value = _by_pointer.get(pointer)
    if value is None:
        raise Unsupported(
            "OpenCL cannot use another device's memory; bind an array or a living OrtValue"
        )
    return value
