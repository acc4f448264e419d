"""Checks what single runs cannot: decoding with a cache on the device, and streams of new sizes.

Needs the onnxcl package and the folders that fetch_transformers.py writes. Exits with 1 if a check
fails.
"""

import argparse
import mmap
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxcl
import onnxruntime
from model_folder import DOWNLOADS, Feeds, read_tensors

NEW_TOKENS = 32
WHISPER_TOKENS = 8
NEW_SIZES = 100
# Of the memory held after the warm-up.
ALLOWED_GROWTH = 0.05


def decode_with_cache(session: Any, feeds: dict[str, Any], **how: Any) -> list[int]:
    """The outputs after the logits are the inputs after the tokens."""
    names = [value.name for value in session.get_inputs()]
    tokens = []
    for _ in range(NEW_TOKENS):
        logits, *cache = session.run(None, feeds, **how)
        tokens.append(int(logits[0, -1].argmax()))
        feeds = dict(zip(names, [np.array([tokens[-1:]]), *cache], strict=True))
    return tokens


def same_tokens(got: list[int], wanted: list[int]) -> bool:
    print(f"  onnxcl      {got}\n  onnxruntime {wanted}")
    return got == wanted


def check_distilgpt2(arguments: argparse.Namespace) -> bool:
    folder = arguments.models / "distilgpt2"
    prompt = read_tensors(folder, "input")
    wanted = decode_with_cache(onnxruntime.InferenceSession(folder / "model.onnx"), prompt)
    session = onnxcl.InferenceSession(folder / "model.onnx", device=arguments.device)
    cache = [value.name for value in session.get_outputs()[1:]]
    return same_tokens(decode_with_cache(session, prompt, keep_on_device=cache), wanted)


def transcribe(models: Path, load: Callable[[Path], Any], **how: Any) -> list[int]:
    encoder, decoder = models / "whisper-tiny-encoder", models / "whisper-tiny-decoder"
    [hidden] = load(encoder / "model.onnx").run(None, read_tensors(encoder, "input"), **how)
    tokens = [int(token) for token in read_tensors(decoder, "input")["input_ids"][0]]
    session = load(decoder / "model.onnx")
    for _ in range(WHISPER_TOKENS):
        [logits] = session.run(None, {"input_ids": np.array([tokens]), "hidden": hidden})
        tokens.append(int(logits[0, -1].argmax()))
    return tokens


def check_whisper(arguments: argparse.Namespace) -> bool:
    def load(path: Path) -> Any:
        return onnxcl.InferenceSession(path, device=arguments.device)

    wanted = transcribe(arguments.models, onnxruntime.InferenceSession)
    return same_tokens(transcribe(arguments.models, load, keep_on_device=True), wanted)


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def stays_flat(
    session: onnxcl.InferenceSession, warm_up: Sequence[Feeds], new: Iterable[Feeds]
) -> bool:
    def measure(runs: Iterable[Feeds]) -> tuple[int, int, int]:
        reports = [session.run_with_statistics(None, feeds)[1] for feeds in runs]
        programs = reports[-1].programs_built + reports[-1].programs_from_cache
        return programs, max(report.device_bytes for report in reports), resident_bytes()

    before, after = measure(warm_up), measure(new)
    for name, old, now in zip(
        ["programs", "device bytes", "resident bytes"], before, after, strict=True
    ):
        print(f"  {name}: {old} after the warm-up, {now} after {NEW_SIZES} new sizes")
    grew = any(now > old * (1 + ALLOWED_GROWTH) for old, now in zip(before, after, strict=True))
    return after[0] == before[0] and not grew


def check_lengths(arguments: argparse.Namespace) -> bool:
    def feeds(length: int) -> Feeds:
        ones = np.ones((1, length), np.int64)
        return {"input_ids": ones * 1000, "attention_mask": ones, "token_type_ids": ones * 0}

    session = onnxcl.InferenceSession(
        arguments.models / "minilm/model.onnx", device=arguments.device
    )
    return stays_flat(session, [feeds(8), feeds(128)], map(feeds, range(9, 9 + NEW_SIZES)))


def check_images(arguments: argparse.Namespace) -> bool:
    session = onnxcl.InferenceSession(arguments.image_model, device=arguments.device)
    # Images are views of this, as freed arrays would stay resident and count as growth.
    pixels = np.ones(3 * 32 * 12 * 32 * 13, np.float32)

    def feeds(rows: int, columns: int) -> Feeds:
        image = pixels[: 3 * 32 * rows * 32 * columns].reshape(1, 3, 32 * rows, 32 * columns)
        return {session.get_inputs()[0].name: image}

    new = (feeds(3 + i // 10, 3 + i % 10) for i in range(NEW_SIZES))
    return stays_flat(session, [feeds(2, 3), feeds(12, 13)], new)


CHECKS = {
    "distilgpt2": check_distilgpt2,
    "whisper": check_whisper,
    "lengths": check_lengths,
    "images": check_images,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"any of {', '.join(CHECKS)}")
    parser.add_argument("--models", type=Path, default=DOWNLOADS / "transformers")
    parser.add_argument("--image-model", type=Path, help="takes RGB sizes in multiples of 32")
    parser.add_argument("--device")
    arguments = parser.parse_args()
    names = arguments.checks or [n for n in CHECKS if n != "images" or arguments.image_model]
    if unknown := set(names) - set(CHECKS):
        parser.error(f"unknown checks: {', '.join(sorted(unknown))}")
    if "images" in names and not arguments.image_model:
        parser.error("the images check needs --image-model")
    passed = []
    for name in names:
        print(name)
        passed.append(CHECKS[name](arguments))
        print("  passed" if passed[-1] else "  FAILED")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
