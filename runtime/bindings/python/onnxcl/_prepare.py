"""Compiling for ranges of sizes before the first run."""

import ctypes
import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ._errors import Cancelled, InvalidArgument
from ._interrupt import call_interruptibly
from ._library import CPrepareOptions, CPrepareReport, Handle, ProgressFunction, library

# A size, a range, both ends as a pair, or text as for `onnx-run prepare --dim`.
Sizes = int | range | tuple[int, int] | str
Progress = Callable[[int, int], object]


@dataclass(frozen=True)
class PrepareReport:
    graphs_compiled: int
    sizes_tried: int
    sizes_refused: int
    """Those that the model does not take."""
    is_exhaustive: bool
    """Every size was tried, and not only samples."""
    depends_on_data: bool
    """Inputs with other values may still compile."""
    programs_built: int
    """This and the next are totals of the device, over all sessions."""
    programs_from_cache: int


def _as_text(name: str, sizes: Sizes) -> bytes:
    if isinstance(sizes, range):
        if not sizes:
            raise InvalidArgument(f"the range of {name!r} is empty")
        sizes = f"{sizes[0]}:{sizes[-1]}:{sizes.step}"
    elif isinstance(sizes, tuple):
        sizes = ":".join(map(str, sizes))
    return f"{name}={sizes}".encode()


def prepare(
    context: Handle, dims: Mapping[str, Sizes], options: CPrepareOptions, progress: Progress | None
) -> PrepareReport:
    raised: list[BaseException] = []

    def hear(_: object, done: int, total: int) -> int:
        try:
            if progress is not None:
                progress(done, total)
        except BaseException as error:
            raised.append(error)
        return len(raised)

    options.struct_size = ctypes.sizeof(options)
    options.dims = (ctypes.c_char_p * len(dims))(*map(_as_text, dims, dims.values()))
    options.dim_count = len(dims)
    options.progress = ProgressFunction(hear)
    report = ctypes.POINTER(CPrepareReport)()
    try:
        call_interruptibly(library().onnxcl_context_prepare, context, options, ctypes.byref(report))
    except Cancelled:
        if raised:
            raise raised[0] from None
        raise
    fields = dataclasses.fields(PrepareReport)
    whole = PrepareReport(*(getattr(report.contents, field.name) for field in fields))
    return dataclasses.replace(
        whole, is_exhaustive=bool(whole.is_exhaustive), depends_on_data=bool(whole.depends_on_data)
    )
