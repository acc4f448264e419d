"""Lets Ctrl-C stop a run of the main thread.

Python runs its signal handlers only between calls, but writes each signal's number to the wakeup
descriptor at once. During a run that is our pipe, and a thread that reads it cancels the run.
"""

import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable

from ._errors import Cancelled
from ._library import Handle, library


class _Watcher:
    def __init__(self) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self.writer, False)
        # The application's own, such as asyncio's, which still gets every signal.
        self.displaced = -1
        self.context: Handle | None = None
        self.interrupted = False
        self.lock = threading.Lock()
        self._pause = threading.Condition(self.lock)
        threading.Thread(target=self._watch, name="onnxcl-interrupt", daemon=True).start()

    def _watch(self) -> None:
        while numbers := os.read(self._reader, 64):
            with self.lock:
                if self.displaced >= 0:
                    with contextlib.suppress(OSError):
                        os.write(self.displaced, numbers)
                # Another handler may want the run to go on.
                handler = signal.getsignal(signal.SIGINT)
                if signal.SIGINT in numbers and handler is signal.default_int_handler:
                    self._cancel()

    def _cancel(self) -> None:
        """Repeats, as a run that has not yet reached the library misses the request."""
        self.interrupted = True
        while self.context is not None and self.interrupted:
            library().onnxcl_context_cancel(self.context)
            self._pause.wait(0.01)


_watcher = functools.cache(_Watcher)
os.register_at_fork(after_in_child=_watcher.cache_clear)


def call_interruptibly(function: Callable[..., object], context: Handle, *rest: object) -> None:
    """Calls a function of the library that runs the context."""
    if threading.get_ident() != threading.main_thread().ident:
        function(context, *rest)
        return
    watcher = _watcher()
    displaced = signal.set_wakeup_fd(watcher.writer, warn_on_full_buffer=False)
    try:
        with watcher.lock:
            watcher.displaced, watcher.context, watcher.interrupted = displaced, context, False
        function(context, *rest)
    except Cancelled:
        # ctypes drops the KeyboardInterrupt if it was raised inside the log callback.
        if watcher.interrupted:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.set_wakeup_fd(displaced)
        with watcher.lock:
            watcher.context = None
