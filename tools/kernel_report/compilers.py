"""Runs each target's compiler through tools/with-driver, and keeps the listings."""

import gzip
import hashlib
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import listings

WITH_DRIVER = Path(__file__).resolve().parent.parent / "with-driver"
# Beside the compilers, so that deleting those also deletes what they said.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onnxcl-drivers/listings"


def run(driver: str, *command: str | Path, **environment: str) -> str:
    """Gives what the command printed."""
    return subprocess.run(
        [WITH_DRIVER, driver, *command],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout


def options_of(source: Path) -> str:
    return source.read_text().partition("\n")[0].removeprefix("// options:").strip()


def build_with_mesa(driver: str, sources: Sequence[Path], **environment: str) -> list[str]:
    script = Path(__file__).with_name("build_with_mesa.py")
    printed = run(driver, "/usr/bin/python3", "-B", script, *sources, **environment)
    paths = [source.with_suffix(".listing") for source in sources]
    texts = [path.read_text(errors="replace") for path in paths if path.exists()]
    if not texts:
        return [printed] * len(sources)
    # A program that crashes the compiler is the last with a listing.
    rest = sources[len(texts) :]
    return texts + (build_with_mesa(driver, rest, **environment) if rest else [])


def build_for_adreno(sources: Sequence[Path]) -> list[str]:
    return build_with_mesa("adreno", sources, IR3_SHADER_DEBUG="cs")


def build_for_mali(sources: Sequence[Path]) -> list[str]:
    return build_with_mesa("mali", sources, BIFROST_MESA_DEBUG="shaders,shaderdb")


def build_for_amd(sources: Sequence[Path]) -> list[str]:
    clang = ["clang-15", "-x", "cl", "-O3", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx1030"]
    clang += ["--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode", "-S", "-o", "-"]
    return [run("desktop", *clang, *options_of(source).split(), source) for source in sources]


def build_for_intel(sources: Sequence[Path]) -> list[str]:
    texts = []
    for source in sources:
        dumps = source.with_suffix("")
        dumps.mkdir()
        ocloc = ["ocloc", "compile", "-device", "tgllp", "-options", options_of(source)]
        environment = {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": f"{dumps}/"}
        printed = run("desktop", *ocloc, "-file", source, "-out_dir", dumps, **environment)
        # It tries several widths, and uses the last that it finishes.
        assemblies = sorted(dumps.glob("*.asm"), key=lambda path: path.stat().st_mtime_ns)
        texts.append(assemblies[-1].read_text() if assemblies else printed)
    return texts


@dataclass(frozen=True)
class Compiler:
    build: Callable[[Sequence[Path]], list[str]]
    read: listings.Reader
    # In the listing of every program that was built.
    mark: str


# By the name that `onnx-run --target` has for the GPU.
COMPILERS = {
    "Panfrost-G610": Compiler(build_for_mali, listings.read_mali, "spills:fills"),
    "Freedreno-740": Compiler(build_for_adreno, listings.read_adreno, "max_waves"),
    "AMD": Compiler(build_for_amd, listings.read_amd, "; ScratchSize:"),
    "Intel": Compiler(build_for_intel, listings.read_intel, "//.instCount"),
}


def listings_of(target: str, sources: Sequence[Path]) -> list[str]:
    """For each source, the compiler's listing or its complaint. Only new texts are built."""
    compiler = COMPILERS[target]
    folder = CACHE / target
    folder.mkdir(parents=True, exist_ok=True)
    keys = [hashlib.sha256(source.read_bytes()).hexdigest() for source in sources]
    texts = {
        key: gzip.decompress((folder / key).read_bytes()).decode()
        for key in keys
        if (folder / key).exists()
    }
    missing = {key: source for key, source in zip(keys, sources, strict=True) if key not in texts}
    with tempfile.TemporaryDirectory(dir=folder) as work:
        copies = [Path(work, f"{key}.cl") for key in missing]
        for copy, source in zip(copies, missing.values(), strict=True):
            copy.write_bytes(source.read_bytes())
        for key, text in zip(missing, compiler.build(copies) if copies else [], strict=True):
            texts[key] = text
            if compiler.mark in text:
                Path(work, "packed").write_bytes(gzip.compress(text.encode(), 1))
                Path(work, "packed").rename(folder / key)
    return [texts[key] for key in keys]
