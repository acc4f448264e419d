"""Fetches or exports four pretrained models with dynamic sizes, each with test data.

MiniLM and the Piper voice are published as ONNX. distilgpt2 and whisper-tiny's decoder go through
PyTorch's TorchScript exporter, and whisper-tiny's encoder through its dynamo exporter.
"""

import argparse
import json
import shutil
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from model_folder import DOWNLOADS, FLOAT_TOLERANCE, OPSET, Feeds, is_complete, write_test_data

AUDIO_TOLERANCE = 1e-3
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "Hello world." and "The quick brown fox.", as the voice's phonemes.
PIPER_SENTENCES = ["həlˈoʊ wˈɜːld.", "ðə kwˈɪk bɹˈaʊn fˈɑːks."]  # noqa: RUF001
GPT2_PROMPT = "The first rule of numerical computing is"
# Start of transcript, English, transcribe, no timestamps.
WHISPER_PROMPT = [50258, 50259, 50359, 50363]


def write_data_sets(folder: Path, data_sets: Sequence[Feeds], rel_l2: float) -> None:
    for old in folder.glob("test_data_set_*"):
        shutil.rmtree(old)
    for index in reversed(range(len(data_sets))):
        write_test_data(folder, data_sets[index], rel_l2)
        (folder / "test_data_set_0").rename(folder / f"test_data_set_{index}")


def download(repository: str, name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download(repository, name), folder / "model.onnx")


def export(module: Any, feeds: Feeds, outputs: Sequence[str], folder: Path, **how: Any) -> None:
    import torch

    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(array) for array in feeds.values()),
            str(folder / "model.onnx"),
            input_names=list(feeds),
            output_names=list(outputs),
            **how,
        )


def minilm_feeds(batch: int, length: int) -> Feeds:
    """Seeded tokens; each sequence after the first ends in more padding."""
    tokens = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    lengths = np.maximum(length - 2 * np.arange(batch), 1)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}


def minilm(folder: Path) -> None:
    download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", folder)
    sizes = [(1, 7), (2, 16), (3, 37), (1, 128), (1, 1)]
    write_data_sets(folder, [minilm_feeds(*size) for size in sizes], FLOAT_TOLERANCE)


def piper(folder: Path) -> None:
    download("rhasspy/piper-voices", PIPER_VOICE, folder)
    settings = Path(hf_hub_download("rhasspy/piper-voices", PIPER_VOICE + ".json"))
    ids = json.loads(settings.read_text(encoding="utf-8"))["phoneme_id_map"]

    def feeds(sentence: str) -> Feeds:
        phonemes = [ids[symbol][0] for symbol in "_".join(f"^{sentence}$")]
        return {
            "input": np.array([phonemes]),
            "input_lengths": np.array([len(phonemes)]),
            # Noise, length and duration noise.
            "scales": np.array([0, 1, 0], np.float32),
        }

    write_data_sets(folder, [feeds(sentence) for sentence in PIPER_SENTENCES], AUDIO_TOLERANCE)


def distilgpt2(folder: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

    name = "distilbert/distilgpt2"
    model: Any = AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")

    class WithCache(torch.nn.Module):  # type: ignore[misc, unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, tokens: Any, *past: Any) -> tuple[Any, ...]:
            cache: Any = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
            keys = torch.arange(past[0].shape[2] + tokens.shape[1])
            positions = keys[past[0].shape[2] :]
            mask = torch.where(keys <= positions[:, None], 0.0, torch.finfo(torch.float32).min)
            logits = self.model(
                tokens,
                past_key_values=cache,
                position_ids=positions[None],
                attention_mask=mask[None, None],
            ).logits
            return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    parts = [f"{i}.{kind}" for i in range(model.config.n_layer) for kind in ("key", "value")]
    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    prompt = np.array([tokenizer(GPT2_PROMPT)["input_ids"]])

    def feeds(tokens: Any, past: int) -> Feeds:
        shape = (1, model.config.n_head, past, model.config.n_embd // model.config.n_head)
        random = np.random.default_rng(past)
        cache = {f"past.{part}": random.standard_normal(shape, np.float32) for part in parts}
        return {"input_ids": tokens, **cache}

    axes = {"input_ids": {1: "tokens"}, "logits": {1: "tokens"}}
    axes |= {f"past.{part}": {2: "past"} for part in parts}
    axes |= {f"present.{part}": {2: "total"} for part in parts}
    outputs = ["logits", *(f"present.{part}" for part in parts)]
    how = {"dynamic_axes": axes, "opset_version": OPSET, "dynamo": False}
    export(WithCache(), feeds(prompt, 3), outputs, folder, **how)
    write_data_sets(folder, [feeds(prompt, 0), feeds(prompt[:, :1], 9)], FLOAT_TOLERANCE)


def load_whisper() -> Any:
    from transformers import WhisperForConditionalGeneration

    return WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def whisper_encoder(folder: Path) -> None:
    from transformers import WhisperFeatureExtractor

    extractor: Any = WhisperFeatureExtractor()
    seconds = np.arange(5 * extractor.sampling_rate) / extractor.sampling_rate
    chirp = 0.3 * np.sin(2 * np.pi * (200 + 100 * seconds) * seconds)
    features = extractor(chirp, sampling_rate=extractor.sampling_rate, return_tensors="np")
    feeds = {"input_features": features["input_features"]}
    export(load_whisper().model.encoder, feeds, ["hidden"], folder, dynamo=True, verbose=False)
    write_data_sets(folder, [feeds], FLOAT_TOLERANCE)


def whisper_decoder(folder: Path) -> None:
    import torch
    from model_folder import read_tensors

    class Decoder(torch.nn.Module):  # type: ignore[misc, unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.whisper = load_whisper()

        def forward(self, tokens: Any, hidden: Any) -> Any:
            positions = torch.arange(tokens.shape[1])
            mask = torch.where(positions <= positions[:, None], 0.0, -torch.inf)
            states = self.whisper.model.decoder(
                tokens,
                attention_mask=mask[None, None],
                position_ids=positions[None],
                encoder_hidden_states=hidden,
                use_cache=False,
            )
            return self.whisper.proj_out(states.last_hidden_state)

    encoder = folder.with_name("whisper-tiny-encoder")
    if not is_complete(encoder):
        whisper_encoder(encoder)
    hidden = read_tensors(encoder, "output")["hidden"].copy()
    data_sets = [{"input_ids": np.array([WHISPER_PROMPT[:n]]), "hidden": hidden} for n in (4, 1)]
    axes = {"input_ids": {1: "tokens"}, "logits": {1: "tokens"}}
    how = {"dynamic_axes": axes, "opset_version": OPSET, "dynamo": False}
    export(Decoder(), data_sets[0], ["logits"], folder, **how)
    write_data_sets(folder, data_sets, FLOAT_TOLERANCE)


MODELS: dict[str, Callable[[Path], None]] = {
    "minilm": minilm,
    "piper": piper,
    "distilgpt2": distilgpt2,
    "whisper-tiny-encoder": whisper_encoder,
    "whisper-tiny-decoder": whisper_decoder,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODELS)}")
    parser.add_argument("--output", type=Path, default=DOWNLOADS / "transformers")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MODELS):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    onnxruntime.set_default_logger_severity(3)
    for name in arguments.names or MODELS:
        folder = arguments.output / name
        if not is_complete(folder):
            MODELS[name](folder)
        print(folder)


if __name__ == "__main__":
    main()
