"""Builds the libFuzzer targets and runs each for a while. Exits with 1 after a finding.

Corpora, logs and findings stay in build/fuzz/fuzz. `build/fuzz/fuzz/TARGET FILE` repeats a finding.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build/fuzz/fuzz"
LARGEST_INPUT = 8192
RANDOM_GRAPHS = 100


def node_test_files(name: str) -> list[Path]:
    sys.path.insert(0, str(ROOT / "tests"))
    import node_tests

    return sorted(node_tests.node_test_folder().rglob(name))


def with_stored_inputs(path: Path) -> bytes:
    """The target feeds zeros, which few ops accept as shapes, axes or scales."""
    model = onnx.load(path)
    for number, value in enumerate(model.graph.input):
        data = path.parent / f"test_data_set_0/input_{number}.pb"
        if number > 0 and value.type.HasField("tensor_type") and data.exists():
            tensor = onnx.load_tensor(data)
            tensor.name = value.name
            if tensor.ByteSize() < 100:
                model.graph.initializer.append(tensor)
    return model.SerializeToString()


def model_seeds() -> Iterator[bytes]:
    for folder in ("", "conformance", "differential", "frontend"):
        sys.path.append(str(ROOT / "tests" / folder))
    import random_graphs
    import test_graphs
    import test_operator_cases

    for path in node_test_files("model.onnx"):
        yield with_stored_inputs(path)
    for family in test_operator_cases.FAMILIES.values():
        yield from (test_operator_cases.make_model(case).SerializeToString() for case in family)
    yield from (test_graphs.make_model(c).SerializeToString() for c in test_graphs.CASES.values())
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(RANDOM_GRAPHS):
            random_graphs.write_graph(Path(folder), seed)
        yield from (path.read_bytes() for path in sorted(Path(folder).rglob("model.onnx")))


def tensor_seeds() -> Iterator[bytes]:
    for path in node_test_files("input_0.pb")[::10]:
        yield path.read_bytes()
    pixels = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    for array in (pixels, pixels.T.astype(">f4"), np.array(["a", "bc"])):
        for save in (np.save, np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, array)
            yield file.getvalue()
    for image_format in ("PNG", "JPEG"):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, image_format)
        yield file.getvalue()


def cache_seeds() -> Iterator[bytes]:
    yield b"onnxcl program 1\n99aa06d3014798d86001c324468d497f\n0\nbinary"


def tuning_seeds() -> Iterator[bytes]:
    tile = "m=64,n=64,chunks=8,stages=3,splits=2,indirect=1"
    for choice in (
        "native_float:m0=4,n0=8,k0=4",
        f"tiled_fma:{tile},unroll=2",
        f"tiled_mma:{tile}",
        f"tiled_wgmma:{tile}",
        "native_quantized:m0=4,n0=4,k0=16,dot=2",
        "arm_mmul_float:m0=4,n0=4",
    ):
        for remark in ("", " 1", " 12"):
            yield f"onnxcl tuning 1\n# note\ndevice A\nkey {choice}{remark}\n".encode()


SEEDS = {"model": model_seeds, "tensor": tensor_seeds, "cache": cache_seeds, "tuning": tuning_seeds}


def fuzz(target: str, seconds: int) -> bool:
    corpus = FOLDER / f"{target}-corpus"
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        if len(seed) <= LARGEST_INPUT:
            (corpus / f"seed-{number}").write_bytes(seed)
    command = [
        str(FOLDER / target),
        str(corpus),
        f"-max_total_time={seconds}",
        f"-max_len={LARGEST_INPUT}",
        f"-artifact_prefix={FOLDER}/{target}-",
        "-timeout=60",
        # Weighing rare features and naming new functions each take longer than the runs do.
        "-entropic=0",
        "-print_funcs=0",
        "-malloc_limit_mb=1024",
    ]
    log = FOLDER / f"{target}.log"
    environment = {"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ}
    with log.open("wb") as output:
        status = subprocess.run(command, stderr=output, env=environment, check=False).returncode
    last_line = log.read_text(errors="replace").splitlines()[-1]
    print(f"{target}: {last_line}" if status == 0 else f"{target}: a finding; see {log}")
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SEEDS)}; default all")
    parser.add_argument("--seconds", type=int, default=900, help="for each target")
    parser.add_argument("--no-build", action="store_true")
    arguments = parser.parse_args()
    if arguments.seconds < 1 or not set(arguments.targets) <= set(SEEDS):
        parser.error("expected known targets and a positive time")
    if not arguments.no_build:
        subprocess.run(["cmake", "--preset", "fuzz"], cwd=ROOT, check=True)
        subprocess.run(["cmake", "--build", "--preset", "fuzz"], cwd=ROOT, check=True)
    clean = [fuzz(target, arguments.seconds) for target in arguments.targets or SEEDS]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
