"""RunOptions, whose `terminate` stops the runs that were given it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

from ._errors import Cancelled, Error, Unsupported
from ._library import Handle, library

# Guards every RunOptions's contexts, so that none is cancelled once it has gone to another run.
_lock = threading.Lock()


class RunOptions(SimpleNamespace):
    """onnxruntime's. Takes any attribute; only `terminate` has an effect."""

    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    only_execute_path_to_fetches = False

    def __init__(self, **attributes: object) -> None:
        super().__init__()
        self._terminate = False
        self._entries: dict[str, str] = {}
        self._contexts: list[Handle] = []
        for name, value in attributes.items():
            setattr(self, name, value)

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        if self._cancel():
            threading.Thread(target=self._keep_cancelling, daemon=True).start()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise Error(f"the run options have no entry {key!r}")
        return self._entries[key]

    def add_active_adapter(self, adapter: object) -> None:
        raise Unsupported("LoRA adapters are not supported; feed their weights as inputs")

    def _cancel(self) -> bool:
        with _lock:
            running = self._contexts if self._terminate else []
            for context in running:
                library().onnxcl_context_cancel(context)
            return bool(running)

    def _keep_cancelling(self) -> None:
        """A run that had not yet reached the library missed the first request."""
        while self._cancel():
            time.sleep(0.01)


@contextmanager
def terminable(options: object, context: Handle) -> Iterator[None]:
    """Surrounds one run on the context."""
    if not isinstance(options, RunOptions):
        yield
        return
    with _lock:
        if options.terminate:
            raise Cancelled("the run was not started, as its options have terminate set")
        options._contexts.append(context)
    try:
        yield
    finally:
        with _lock:
            options._contexts.remove(context)
