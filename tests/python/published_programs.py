"""Uses one published program as its users do, and saves the results. Knows nothing of onnxcl.

Usage: published_programs.py NAME RESULTS.npz
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

RATE = 16000


def sign():
    import cv2

    image = np.full((96, 320, 3), 255, np.uint8)
    return cv2.putText(image, "OpenCL 2048", (12, 60), cv2.FONT_HERSHEY_SIMPLEX, 1.4, (0, 0, 0), 3)


def speech():
    """A sung vowel that swells and fades, between silences."""
    time = np.arange(RATE * 3 // 2) / RATE
    phase = 2 * np.pi * np.cumsum(130 + 25 * np.sin(2 * np.pi * 2 * time)) / RATE
    vowel = sum(
        np.sin(k * phase) * np.exp(-(((k * 130 - formant) / 160) ** 2))
        for k in range(1, 25)
        for formant in (700, 1200, 2600)
    )
    silence = np.zeros(RATE // 2)
    sound = np.concatenate([silence, vowel * np.sin(np.pi * time / 0.5) ** 2 / 8, silence])
    return (sound + np.random.default_rng(0).normal(0, 1e-3, sound.size)).astype(np.float32)


def download(repository, *names):
    from huggingface_hub import hf_hub_download

    return [hf_hub_download(repository, name) for name in names]


def use_rapidocr():
    import rapidocr

    models = Path(rapidocr.__file__).parent / "models"
    settings = {"Det.limit_side_len": 96}
    for part in ("Det", "Cls", "Rec"):
        (settings[f"{part}.model_path"],) = map(str, models.glob(f"*_{part.lower()}_*.onnx"))
    result = rapidocr.RapidOCR(params=settings)(sign())
    return {"texts": result.txts, "scores": result.scores, "boxes": result.boxes}


def use_rapidocr_onnxruntime():
    from rapidocr_onnxruntime import RapidOCR

    boxes, texts, scores = zip(*RapidOCR(det_limit_side_len=96)(sign())[0], strict=True)
    return {"texts": texts, "scores": scores, "boxes": boxes}


def use_kokoro():
    """The published voices cannot be had from the model's hub, so the voice is made up."""
    from kokoro_onnx import Kokoro

    (model,) = download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    voice = np.random.default_rng(0).normal(0, 0.1, (1, 1, 256)).astype(np.float32)
    with tempfile.NamedTemporaryFile(suffix=".npz") as voices:
        np.savez(voices.name, mine=voice)
        audio, _ = Kokoro(model, voices.name).create("Hi.", "mine", trim=False)
    return {"audio": audio}


def use_magika():
    from magika import Magika

    magika = Magika()
    texts = [b"import os\n\ndef main():\n    print(os.getcwd())\n" * 9, b'{"a": [1, 2, 3]}\n' * 40]
    results = [magika.identify_bytes(text) for text in texts]
    return {"labels": [str(r.output.label) for r in results], "scores": [r.score for r in results]}


def use_fastembed():
    from fastembed import TextEmbedding

    names = "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"
    files = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", *names)
    with tempfile.TemporaryDirectory() as folder:
        for file in map(Path, files):
            Path(folder, file.name).symlink_to(file)
        model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=folder)
        return {"vectors": list(model.embed(["A cat sleeps.", "Kernels run on any device."]))}


def use_nudenet():
    """It finds nothing in a sign, so the network's own output is compared too."""
    from nudenet import NudeDetector

    detector = NudeDetector()
    pixels = np.random.default_rng(0).random((1, 3, 320, 320), np.float32)
    (raw,) = detector.onnx_session.run(None, {detector.input_name: pixels})
    return {"found": len(detector.detect(sign())), "boxes": raw[:, :4], "scores": raw[:, 4:]}


def use_piper():
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*download("rhasspy/piper-voices", name, f"{name}.json"))
    (chunk,) = voice.synthesize("Hello there.", SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return {"audio": chunk.audio_float_array}


def use_openwakeword():
    from openwakeword.model import Model

    np.random.seed(0)
    model = Model(vad_threshold=1e-9)
    frames = model.predict_clip((speech() * 32767).astype(np.int16), padding=0)
    scores = [[frame[word] for word in sorted(frame)] for frame in frames]
    return {"scores": scores, "features": model.preprocessor.get_features(16)}


def use_faster_whisper():
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    sound = speech()[: 512 * 78]
    spans = [[span["start"], span["end"]] for span in get_speech_timestamps(sound)]
    return {"spans": spans, "probabilities": get_vad_model()(sound)}


if __name__ == "__main__":
    results = globals()[f"use_{sys.argv[1]}"]()
    np.savez(sys.argv[2], runtime=sys.modules["onnxruntime"].get_build_info(), **results)
