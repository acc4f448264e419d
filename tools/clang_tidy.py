"""Runs clang-tidy on the project's sources, skipping those that passed with the same inputs."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "onnxcl-clang-tidy"


def output(*command: str, cwd: Path) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True)


def dependencies(build: Path) -> dict[str, list[Path]]:
    """For each object file, what the compiler read to make it."""
    found = {}
    for block in output("ninja", "-t", "deps", cwd=build).strip().split("\n\n"):
        heading, *names = block.splitlines()
        found[heading.split(": #deps")[0]] = [build / name.strip() for name in names]
    return found


@cache
def content_digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def cache_keys(build: Path, settings: bytes) -> dict[Path, str]:
    """For each compiled source. No path enters a key, so that checkouts share their verdicts."""
    read = dependencies(build)
    keys = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        files = read.get(words[words.index("-o") + 1])
        if files:
            command = entry["command"].replace(str(build), "BUILD").replace(str(ROOT), "ROOT")
            # clang-tidy is given -w, so this flag cannot change its verdict.
            command = command.replace(" -Werror", "")
            contents = b"".join(sorted({content_digest(path) for path in files}))
            digest = hashlib.sha256(settings + command.encode() + contents)
            keys[Path(entry["file"]).resolve()] = digest.hexdigest()
    return keys


def passes(source: Path, build: Path, key: str | None) -> bool:
    """A source that this build does not compile has no key, and is checked every time."""
    if key and (CACHE / key).exists():
        return True
    # The compiler has already reported its own warnings.
    command = ["clang-tidy", "--quiet", "--extra-arg=-w", "-p", str(build), str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
    elif key:
        (CACHE / key).touch()
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    names = output("git", "ls-files", "-z", "*.c", "*.cc", cwd=ROOT).split("\0")
    sources = [ROOT / name for name in names if name]
    settings = (ROOT / ".clang-tidy").read_bytes()
    settings += subprocess.check_output(["clang-tidy", "--version"]).splitlines()[0]
    keys = cache_keys(build, settings)
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(lambda path: passes(path, build, keys.get(path)), sources))
    print(f"clang-tidy: {verdicts.count(False)} of {len(sources)} files have findings")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
