"""InferenceSession: a Session with onnxruntime's constructor and methods."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._devices import is_option, logger
from .._errors import InvalidArgument, Unsupported
from .._loading import (
    ModelMetadata,
    ModelSource,
    NodeArg,
    PathLike,
    describe_overridable,
    read_metadata,
)
from .._session import RunStatistics, Session
from .io_binding import IOBinding
from .profile import Profile
from .providers import (
    PROVIDER,
    as_settings,
    get_available_providers,
    is_standing_in,
    own_options,
)
from .session_options import SessionOptions
from .values import OrtValue

# These steer onnxruntime's optimiser and its choice among providers.
_IGNORED_KEYWORDS = ("disabled_optimizers", "enable_fallback", "read_config_from_model")

# Each concurrent run has an arena of its own, and they all share one device.
_async_runs = ThreadPoolExecutor(2, "onnxcl")


def _given(settings: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in settings.items() if value is not None}


def _own_keywords(keywords: Mapping[str, object]) -> dict[str, object]:
    own = {key: value for key, value in keywords.items() if key not in _IGNORED_KEYWORDS}
    if not is_standing_in():
        return own
    # onnxruntime ignores what it does not know, so published programs hold misspelt keywords.
    for key in [key for key in own if not is_option(key)]:
        logger.info("ignored the keyword %r, as onnxruntime does", key)
        del own[key]
    return own


def _save_copy(model: str | bytes, path: str) -> None:
    """The optimised form of a model depends on the device and the inputs, and is no ONNX file."""
    if os.fspath(path).endswith(".ort"):
        raise Unsupported("optimized_model_filepath cannot be an .ort file")
    if isinstance(model, bytes):
        Path(path).write_bytes(model)
    else:
        with suppress(shutil.SameFileError):
            shutil.copyfile(model, path)


class InferenceSession(Session):
    """A loaded model. Threads may run it at the same time."""

    def __init__(
        self,
        path_or_bytes: PathLike | bytes,
        sess_options: object = None,
        providers: object = None,
        provider_options: object = None,
        *,
        device: str | int | None = None,
        precision: str | None = None,
        fp32_nodes: Sequence[str] | None = None,
        cache_dir: PathLike | None = None,
        tuning_file: PathLike | None = None,
        **options: object,
    ) -> None:
        """The first four parameters are onnxruntime's.

        `device` is "gpu", "cpu", an index or part of a name. An empty `cache_dir` keeps nothing on
        disk. Other keywords are keys of the C API's options.
        """
        is_bytes = isinstance(path_or_bytes, bytes | bytearray | memoryview)
        given: Any = path_or_bytes
        model = bytes(given) if is_bytes else os.fsdecode(given)
        # Libraries read these two from onnxruntime's sessions.
        self._model_bytes = model if is_bytes else None
        self._model_path = None if is_bytes else model

        session = sess_options if isinstance(sess_options, SessionOptions) else SessionOptions()
        self._sess_options = session
        self._source = ModelSource(
            model, dict(session._initializers), dict(session._external_files)
        )
        self._defaults = {
            "device": os.environ.get("ONNXCL_DEVICE") or None,
            "precision": os.environ.get("ONNXCL_PRECISION") or None,
            "external_data_dir": os.getcwd() if is_bytes and is_standing_in() else None,
            **_given(session._settings()),
        }
        named = {"device": device, "precision": precision, "fp32_node": fp32_nodes}
        files = {"cache_dir": cache_dir, "tuning_file": tuning_file}
        self._keywords = _given({**named, **files, **_own_keywords(options)})
        self._variants_lock = threading.Lock()
        self._profile = Profile(session.profile_file_prefix) if session.enable_profiling else None
        self._load_with(own_options(providers, provider_options))
        if session.optimized_model_filepath:
            _save_copy(model, session.optimized_model_filepath)

    def get_modelmeta(self) -> ModelMetadata:
        return read_metadata(self._model)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return describe_overridable(self._model)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()} | {PROVIDER: dict(self._own_options)}

    def set_providers(self, providers: object = None, provider_options: object = None) -> None:
        if (options := own_options(providers, provider_options)) != self._own_options:
            self._load_with(options)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def enable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        **keywords: Any,
    ) -> list[Any]:
        """As Session.run. The feed may also hold OrtValues and overridable initializers."""
        start_ns = time.time_ns()
        session, feed = self._route(input_feed)
        outputs = Session.run(session, output_names, feed, run_options, **keywords)
        if self._profile:
            self._profile.add_run(start_ns)
        return outputs

    def run_with_statistics(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], **keywords: Any
    ) -> tuple[list[Any], RunStatistics]:
        session, feed = self._route(input_feed)
        return Session.run_with_statistics(session, output_names, feed, **keywords)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: object = None,
    ) -> list[OrtValue]:
        outputs = self.run(output_names, input_dict_ort_values, run_options)
        return [OrtValue(output) for output in outputs]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: object = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread; `error` is "" if none."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or type(error).__name__
            try:
                callback(outputs, user_data, message)
            except Exception:
                logger.exception("the callback of run_async failed")

        _async_runs.submit(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        if iobinding._session is not self:
            raise InvalidArgument("the binding belongs to another session")
        iobinding._run(run_options)

    def end_profiling(self) -> str:
        """Writes the trace and gives its path, or "" if profiling is off."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start_ns if self._profile else 0

    def cancel(self) -> None:
        """From another thread: makes the runs in progress raise Cancelled."""
        for session in [self, *self._variants.values()]:
            Session.cancel(session)

    def _load_with(self, provider_options: dict[str, str]) -> None:
        settings = {**self._defaults, **as_settings(provider_options), **self._keywords}
        Session.__init__(self, self._source, settings)
        self._own_options = provider_options
        self._load_settings = settings
        self._overridable = frozenset(value.name for value in describe_overridable(self._model))
        self._variants: dict[frozenset[str], Session] = {}

    def _route(self, feed: Mapping[str, Any]) -> tuple[Session, dict[str, Any]]:
        """Initializers are compiled in, so each set of fed ones has a model of its own."""
        values = {
            name: value._fed_to(self) if isinstance(value, OrtValue) else value
            for name, value in feed.items()
        }
        fed = self._overridable.intersection(values)
        if not fed:
            return self, values
        with self._variants_lock:
            if fed not in self._variants:
                settings = {**self._load_settings, "feed_initializer": sorted(fed)}
                self._variants[fed] = Session(self._source, settings)
            return self._variants[fed], values
