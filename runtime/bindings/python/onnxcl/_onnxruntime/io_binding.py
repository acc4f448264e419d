"""IOBinding: inputs and outputs that are named once, for many runs."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from .._errors import InvalidArgument
from .._session import check_names
from .values import OrtValue, element_dtype, value_at

if TYPE_CHECKING:
    from .session import InferenceSession


def _at_pointer(
    device_type: str, element_type: DTypeLike | int, shape: Sequence[int], pointer: int
) -> OrtValue:
    dtype = element_dtype(element_type)
    if device_type.lower() != "cpu":
        value = value_at(pointer)
        if value._tensor.dtype != dtype or value.shape() != list(shape):
            raise InvalidArgument("a value on the device is bound with its own type and shape")
        return value
    size = math.prod(shape) * dtype.itemsize
    if size > 0 and not pointer:
        raise InvalidArgument("the buffer's pointer is null")
    memory: Any = (ctypes.c_char * size).from_address(pointer) if size > 0 else bytearray()
    return OrtValue(np.frombuffer(memory, dtype).reshape(shape))


def _on_host(content: Any) -> Any:
    if isinstance(content, list):
        return [_on_host(item) for item in content]
    return np.array(content) if hasattr(content, "dtype") else content


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        # The value to fill, or the name of the device on which each run makes a new one.
        self._outputs: dict[str, OrtValue | str] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._bind_input(name, arr_on_cpu)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._bind_input(name, _at_pointer(device_type, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._bind_output(name, device_type.lower())
        elif element_type is None or shape is None:
            raise InvalidArgument("an output's buffer needs an element_type and a shape")
        else:
            self._bind_output(name, _at_pointer(device_type, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue)

    def get_outputs(self) -> list[OrtValue]:
        """Of the latest run, in the order of binding."""
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [_on_host(value._content) for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """Nothing is pending outside a run."""

    def synchronize_outputs(self) -> None:
        """Nothing is pending outside a run."""

    def _bind_input(self, name: str, value: Any) -> None:
        check_names("input", [name], [*self._session._input_names, *self._session._overridable])
        self._inputs[name] = value

    def _bind_output(self, name: str, target: OrtValue | str) -> None:
        check_names("output", [name], self._session._output_names)
        self._outputs[name] = target

    def _run(self, run_options: object) -> None:
        if not self._outputs:
            raise InvalidArgument("no output is bound")
        devices = {
            name: target if isinstance(target, str) else target.device_name()
            for name, target in self._outputs.items()
        }
        kept = [name for name, device in devices.items() if device != "cpu"]
        outputs = self._session.run(list(devices), self._inputs, run_options, keep_on_device=kept)
        results = []
        for (name, target), output in zip(self._outputs.items(), outputs, strict=True):
            value = OrtValue(output, devices[name])
            if isinstance(target, OrtValue):
                try:
                    target.update_inplace(value)
                except InvalidArgument as error:
                    raise InvalidArgument(f"output {name!r}: {error}") from None
                value = target
            results.append(value)
        self._results = results
