"""What a model carries from one run to the next."""

import ctypes
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._library import Handle, library


class State:
    """Inputs that are fed the previous run's outputs, on the device. See Session.new_state."""

    def __init__(
        self,
        handle: Handle,
        input_names: Sequence[str],
        output_names: Sequence[str],
        wrap: Callable[[Handle], Any],
    ) -> None:
        api = library()
        self._handle = handle
        self._names = (input_names, output_names)
        self._wrap = wrap
        count = api.onnxcl_state_pair_count(handle)
        pairs = (api.onnxcl_state_get_pair(handle, i).contents for i in range(count))
        self._pairs = {input_names[pair.input]: output_names[pair.output] for pair in pairs}
        # Stands for the pairs where they are compared in every run.
        self._pairs_key = sys.intern(repr(self._pairs))

    @property
    def pairs(self) -> dict[str, str]:
        """The name of each input, with that of the output which replaces it."""
        return dict(self._pairs)

    @property
    def length(self) -> int:
        """The entries in the longest cache; 0 if there is none."""
        return int(library().onnxcl_state_length(self._handle))

    def __getitem__(self, input_name: str) -> Any:
        """The tensor that the next run takes, which no run changes; None before the first."""
        index = {name: i for i, name in enumerate(self._pairs)}[input_name]
        return self._wrap(
            Handle.create("value", library().onnxcl_state_get_value, self._handle, index)
        )

    def reset(self) -> None:
        """The next run starts from zeros, and from caches without entries."""
        library().onnxcl_state_reset(self._handle)

    def truncate(self, length: int) -> None:
        """Keeps the first `length` entries of each cache. Recurrent state cannot be truncated."""
        library().onnxcl_state_truncate(self._handle, length)

    def copy(self) -> "State":
        """Moves no data until the two go different ways."""
        handle = Handle.create("state", library().onnxcl_state_copy, self._handle)
        handle.borrowed = self._handle.borrowed
        return State(handle, *self._names, self._wrap)

    def __copy__(self) -> "State":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "State":
        return self.copy()


def create_state(model: Handle, pairs: Mapping[str, str]) -> Handle:
    inputs, outputs = (
        (ctypes.c_char_p * len(pairs))(*(name.encode() for name in names))
        for names in (pairs.keys(), pairs.values())
    )
    create = library().onnxcl_state_create
    handle = Handle.create("state", create, model, inputs, outputs, len(pairs))
    handle.borrowed = model
    return handle
