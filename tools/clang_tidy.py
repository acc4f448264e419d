"""Runs clang-tidy on the project's sources, skipping those that passed with the same content."""

import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "onnxcl-clang-tidy"
INCLUDE = re.compile(r'^#include ["<]([^">]+)[">]', re.MULTILINE)


@cache
def tracked_files() -> tuple[Path, ...]:
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    return tuple(ROOT / name for name in names if name)


@cache
def headers_named(name: str) -> list[Path]:
    return [path for path in tracked_files() if str(path).endswith("/" + name)]


def with_headers(source: Path) -> list[Path]:
    """The file and every header of the project that it may include."""
    found = [source]
    for path in found:
        for name in INCLUDE.findall(path.read_text()):
            found.extend(header for header in headers_named(name) if header not in found)
    return found


def passes(source: Path, build: Path, settings: bytes) -> bool:
    digest = hashlib.sha256(settings)
    for path in with_headers(source):
        digest.update(path.read_bytes())
    stamp = CACHE / digest.hexdigest()
    if stamp.exists():
        return True
    # The compiler has already reported its own warnings.
    command = ["clang-tidy", "--quiet", "--extra-arg=-w", "-p", str(build), str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    sources = [path for path in tracked_files() if path.suffix in (".c", ".cc")]
    settings = (ROOT / ".clang-tidy").read_bytes()
    settings += subprocess.check_output(["clang-tidy", "--version"]).splitlines()[0]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(lambda source: passes(source, build, settings), sources))
    print(f"clang-tidy: {verdicts.count(False)} of {len(sources)} files have findings")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
