"""Puts onnxruntime's headers, which the provider is built with, in .cache/sources/onnxruntime.

They come from conda-forge's onnxruntime-cpp, and are the same for every processor. Their version
is the oldest onnxruntime that can load the provider.
"""

import hashlib
import tempfile
import urllib.request
from pathlib import Path

from rattler import Channel
from rattler.package_streaming import extract

PACKAGE = "linux-64/onnxruntime-cpp-1.24.2-hc421db2_0_cpu.conda"
SHA256 = "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c"
DESTINATION = Path(__file__).resolve().parent.parent / ".cache/sources/onnxruntime"


def main() -> None:
    if DESTINATION.is_dir():
        return
    with urllib.request.urlopen(Channel("conda-forge").base_url + PACKAGE, timeout=60) as response:
        contents = response.read()
    if hashlib.sha256(contents).hexdigest() != SHA256:
        raise SystemExit(f"{PACKAGE} does not have the pinned checksum")
    DESTINATION.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DESTINATION.parent) as work:
        archive, unpacked = Path(work, Path(PACKAGE).name), Path(work, "unpacked")
        archive.write_bytes(contents)
        extract(archive, unpacked)
        (unpacked / "include/onnxruntime/core/session").rename(DESTINATION)


if __name__ == "__main__":
    main()
