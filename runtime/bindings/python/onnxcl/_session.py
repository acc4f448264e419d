"""Session, and the values that it takes and gives."""

import ctypes
import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import STRING, Array, numpy_type, read_array, shape_of, wrap_array
from ._devices import DeviceInfo, describe_device, open_device
from ._errors import InvalidArgument
from ._interrupt import call_interruptibly
from ._library import CPrepareOptions, CRunOptions, CValueInfo, Handle, library, pointers, text
from ._loading import ModelSource, NodeArg, describe, describe_output, load_model, map_keys
from ._prepare import PrepareReport, Progress, Sizes, prepare
from ._run_options import terminable
from ._state import State, create_state

_NONE, _TENSOR, _SEQUENCE = range(3)
_MOST_REQUESTS = 64


@dataclass(frozen=True)
class RunStatistics:
    launches: int
    host_nodes: int
    """Nodes whose tensor arithmetic ran on the host."""
    waits: int
    arena_bytes: int
    arena_lower_bound_bytes: int
    weight_bytes: int
    device_bytes: int
    compile_ms: float
    programs_built: int
    """This and what follows are totals of the device, over all sessions."""
    programs_from_cache: int
    allocations: int
    graphs_compiled: int = 0
    """Of this run again: the parts of the model that it had to plan."""


class _Contexts:
    """Gives each concurrent run a context of its own, and keeps them for later runs."""

    def __init__(self, model: Handle, device: Handle) -> None:
        self.device = device
        self.all: list[Handle] = []
        self.idle: list[Handle] = []
        self._model = model

    def take(self) -> Handle:
        try:
            return self.idle.pop()
        except IndexError:
            context = Handle.create("context", library().onnxcl_context_create, self._model)
            self.all.append(context)
            return context

    @contextmanager
    def borrow(self) -> Iterator[Handle]:
        context = self.take()
        try:
            yield context
        finally:
            self.idle.append(context)


class DeviceTensor:
    """A tensor in device memory, which any session on the same device accepts as an input."""

    def __init__(self, handle: Handle, contexts: _Contexts) -> None:
        self._handle = handle
        self._contexts = contexts

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self._handle)

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_type(library().onnxcl_tensor_dtype(self._handle))

    def numpy(self) -> Array:
        """Copies the elements to the host."""
        with self._contexts.borrow() as context:
            host = Handle.create("value", library().onnxcl_context_to_host, context, self._handle)
        return read_array(host)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a device tensor cannot become an array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        return f"DeviceTensor(shape={self.shape}, dtype={self.dtype})"


def _as_array(value: Any, declared_type: int) -> Array:
    """Python's own numbers have no width, so they take the declared type."""
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    array = np.asarray(value)
    if hasattr(value, "dtype") or declared_type == STRING or array.dtype.kind not in "biuf":
        return array
    converted = array.astype(numpy_type(declared_type))
    if "float" not in converted.dtype.name and not np.array_equal(converted, array):
        raise InvalidArgument(f"the values do not fit {converted.dtype}")
    return converted


def check_names(role: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InvalidArgument(f"the model has no {role} {name!r}; it has {list(known)}")


class _Request(NamedTuple):
    """What follows from a run's arguments, apart from the feed."""

    # The inputs that no state supplies, and their positions in order.
    needed: frozenset[str]
    positions: list[int]
    # Each name, with its position, whether it stays on the device, and the state input it becomes.
    outputs: list[tuple[str, int, bool, str | None]]
    # For each of the model's outputs. One that nobody asked for need not be read back.
    stays: bytes
    # The positions of the outputs that no state takes.
    given: list[int]


class Session:
    """Runs a model. InferenceSession adds the rest of onnxruntime's interface."""

    def __init__(self, source: ModelSource, settings: Mapping[str, object]) -> None:
        """`settings` has keys of the C API's options."""
        api = library()
        device = open_device(settings)
        self._model = model = load_model(source, settings, device)
        self._device = device

        # These point into the model, which the contexts keep alive.
        inputs = range(api.onnxcl_model_input_count(model))
        outputs = range(api.onnxcl_model_output_count(model))
        self._inputs = [api.onnxcl_model_input(model, i).contents for i in inputs]
        self._outputs = [api.onnxcl_model_output(model, i).contents for i in outputs]
        self._input_names = [text(info.name) for info in self._inputs]
        self._output_names = [text(info.name) for info in self._outputs]
        self._input_index = {name: i for i, name in enumerate(self._input_names)}
        self._output_index = {name: i for i, name in enumerate(self._output_names)}
        self._map_keys = {name: map_keys(model, i) for i, name in enumerate(self._output_names)}
        self._contexts = _Contexts(model, self._device)
        self._requests: dict[object, _Request] = {}

    @property
    def device(self) -> DeviceInfo:
        return describe_device(library().onnxcl_device_get_info(self._device).contents)

    def get_inputs(self) -> list[NodeArg]:
        """Without those that have initializers."""
        return [describe(info) for info in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        """Ranks and unnamed sizes that the model leaves out are inferred where they can be."""
        return [describe_output(self._model, index) for index in range(len(self._outputs))]

    def new_state(self, pairs: Mapping[str, str] | None = None) -> State:
        """`pairs` maps inputs to the outputs that replace them; by default, the usual names do."""
        handle = create_state(self._model, pairs or {})
        return State(
            handle, self._input_names, self._output_names, lambda value: self._output(value, True)
        )

    def prepare(
        self,
        dims: Mapping[str, Sizes] | None = None,
        *,
        examples: Mapping[str, Any] | None = None,
        keep_on_device: bool | Collection[str] = False,
        state: State | None = None,
        tune_seconds: float = 0,
        progress: Progress | None = None,
    ) -> PrepareReport:
        """Compiles now all that runs with these sizes, `keep_on_device` and `state` would.

        `examples` are for inputs whose values decide what is compiled, or that declare no shape.
        `progress` hears the steps done and their total, and may raise to give up.
        """
        examples = examples or {}
        check_names("input", examples, self._input_index)
        given = [
            self._input(name, info, examples) if name in examples else None
            for name, info in zip(self._input_names, self._inputs, strict=True)
        ]
        options = CPrepareOptions(
            examples=pointers(given),
            keep_on_device=self._request(None, keep_on_device, state).stays,
            state=state and state._handle.pointer,
            tune_seconds=tune_seconds,
        )
        with self._contexts.borrow() as context:
            return prepare(context, dims or {}, options, progress)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        keep_on_device: bool | Collection[str] = False,
        state: State | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or all of them: arrays, lists of arrays, or None.

        Those that `keep_on_device` names, or all if it is True, are DeviceTensors instead.
        `state` supplies those of its inputs that the feed lacks, and takes its outputs, which are
        given only by name. A run that fails or is cancelled leaves it as it was.
        """
        # Context managers would be a fifth of the time that a token spends in Python.
        context = self._contexts.take()
        try:
            if run_options is None:
                return self._run(context, output_names, input_feed, keep_on_device, state, False)
            with terminable(run_options, context):
                return self._run(context, output_names, input_feed, keep_on_device, state, False)
        finally:
            self._contexts.idle.append(context)

    def run_with_statistics(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        *,
        keep_on_device: bool | Collection[str] = False,
        state: State | None = None,
    ) -> tuple[list[Any], RunStatistics]:
        with self._contexts.borrow() as context:
            outputs = self._run(context, output_names, input_feed, keep_on_device, state, True)
            report = library().onnxcl_context_report(context).contents
            fields = dataclasses.fields(RunStatistics)
            return outputs, RunStatistics(*(getattr(report, field.name) for field in fields))

    def to_device(self, array: ArrayLike) -> DeviceTensor:
        host = wrap_array(np.asarray(array))
        with self._contexts.borrow() as context:
            handle = Handle.create("value", library().onnxcl_context_to_device, context, host)
        return DeviceTensor(handle, self._contexts)

    def cancel(self) -> None:
        """From another thread: makes the runs in progress raise Cancelled."""
        for context in self._contexts.all:
            library().onnxcl_context_cancel(context)

    def _run(
        self,
        context: Handle,
        output_names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        keep_on_device: bool | Collection[str],
        state: State | None,
        report: bool,
    ) -> list[Any]:
        if state is not None and state._names[0] is not self._input_names:
            raise InvalidArgument("the state belongs to another model")
        request = self._request(output_names, keep_on_device, state)
        addresses = (ctypes.c_void_p * len(self._inputs))()
        inputs = []
        positions = request.positions
        if not request.needed.issuperset(feeds):
            check_names("input", feeds, self._input_index)
            positions = sorted(map(self._input_index.__getitem__, request.needed.union(feeds)))
        for index in positions:
            inputs.append(self._input(self._input_names[index], self._inputs[index], feeds))
            addresses[index] = inputs[-1].pointer
        options = CRunOptions(
            ctypes.sizeof(CRunOptions), request.stays, report, state and state._handle.pointer
        )
        results = (ctypes.c_void_p * len(request.stays))()
        try:
            run = library().onnxcl_context_run
            call_interruptibly(
                run, context, addresses, len(addresses), results, len(results), options
            )
        finally:
            # Ctrl-C may come after a run that succeeded.
            handles = {i: Handle("value", made) for i in request.given if (made := results[i])}

        outputs = []
        taken: set[int] = set()
        for name, index, keep, state_input in request.outputs:
            if state is None or state_input is None:
                value = self._output(handles[index], keep, taken)
            else:
                value = state[state_input] if keep else np.asarray(state[state_input])
            outputs.append(self._as_declared(name, value))
        return outputs

    def _request(
        self,
        output_names: Sequence[str] | None,
        keep_on_device: bool | Collection[str],
        state: State | None,
    ) -> _Request:
        """Remembered, as a decoder has dozens of names and a token may take under a millisecond."""
        kept = keep_on_device if isinstance(keep_on_device, bool) else frozenset(keep_on_device)
        key = (tuple(output_names or ()), kept, state and state._pairs_key)
        if request := self._requests.get(key):
            return request
        pairs = state._pairs if state else {}
        input_of = {output: name for name, output in pairs.items()}
        wanted = output_names or [name for name in self._output_names if name not in input_of]
        if isinstance(kept, bool):
            kept = frozenset(wanted if kept else ())
        check_names("output", [*wanted, *kept], self._output_index)
        read_back = set(wanted) - kept
        needed = frozenset(self._input_index.keys() - pairs.keys())
        request = _Request(
            needed,
            sorted(map(self._input_index.__getitem__, needed)),
            [(name, self._output_index[name], name in kept, input_of.get(name)) for name in wanted],
            bytes(name not in read_back for name in self._output_names),
            [index for index, name in enumerate(self._output_names) if name not in input_of],
        )
        if len(self._requests) >= _MOST_REQUESTS:
            self._requests.clear()
        self._requests[key] = request
        return request

    def _as_declared(self, name: str, value: Any) -> Any:
        """The matrix that stands for a ZipMap's output becomes its list of dictionaries."""
        keys = self._map_keys[name]
        if not keys or isinstance(value, DeviceTensor):
            return value
        return [dict(zip(keys, row, strict=True)) for row in value.reshape(-1, len(keys)).tolist()]

    def _input(self, name: str, info: CValueInfo, feeds: Mapping[str, Any]) -> Handle:
        api = library()
        value = feeds.get(name)
        if value is None:
            if not info.is_optional:
                raise InvalidArgument(f"input {name!r} is missing from the feed")
            return Handle.create("value", api.onnxcl_none_create)
        try:
            if not info.is_sequence:
                return self._tensor(value, info.dtype)
            items = [self._tensor(item, info.dtype) for item in value]
        except ValueError as error:
            raise InvalidArgument(f"input {name!r}: {error}") from None
        sequence = Handle.create("value", api.onnxcl_sequence_create, pointers(items), len(items))
        sequence.borrowed = items
        return sequence

    def _tensor(self, value: Any, declared_type: int) -> Handle:
        if type(value) is np.ndarray:
            return wrap_array(value)
        if isinstance(value, DeviceTensor) and value._contexts.device is self._device:
            return value._handle
        return wrap_array(_as_array(value, declared_type))

    def _output(self, value: Handle, keep: bool, taken: set[int] | None = None) -> Any:
        api = library()
        if api.onnxcl_tensor_on_device(value.pointer):
            tensor = DeviceTensor(value, self._contexts)
            return tensor if keep else tensor.numpy()
        kind = api.onnxcl_value_kind(value.pointer)
        if kind == _NONE:
            return None
        if kind == _SEQUENCE:
            indices = range(api.onnxcl_sequence_length(value))
            items = (Handle.create("value", api.onnxcl_sequence_get, value, i) for i in indices)
            return [self._output(item, keep, taken) for item in items]
        array = read_array(value, taken)
        return self.to_device(array) if keep and array.dtype != object else array
