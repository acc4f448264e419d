#!/usr/bin/env python3
"""Fetches pretrained ResNet-50 from Hugging Face, and exports it in float32 and in int8."""

import argparse
from pathlib import Path
from typing import Any

import model_folder
import timm
from PIL import Image
from sklearn.datasets import load_sample_images

CHECKPOINT = "timm/resnet50.a1_in1k"


def photo_feeds(network: Any) -> list[model_folder.Feeds]:
    """scikit-learn's two sample photographs and their mirror images, ready for the network."""
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    photos = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    photos += [photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for photo in photos]
    return [{"image": prepare(photo)[None].numpy()} for photo in photos]


def write_labels(folder: Path) -> None:
    classes = timm.data.ImageNetInfo()
    labels = [classes.index_to_description(index) for index in range(classes.num_classes())]
    (folder / "labels.txt").write_text("\n".join(labels) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=model_folder.DOWNLOADS)
    output = parser.parse_args().output

    network = timm.create_model(f"hf_hub:{CHECKPOINT}", pretrained=True)
    feeds = photo_feeds(network)
    plain = output / "resnet50"
    model_folder.export_module(network, feeds[0], ["logits"], plain)
    write_labels(plain)
    model_folder.write_test_data(plain, feeds[0], model_folder.FLOAT_TOLERANCE)

    quantized = output / "resnet50-qdq"
    model_folder.quantize(plain, feeds, quantized)
    model_folder.write_test_data(quantized, feeds[0], model_folder.QUANTIZED_TOLERANCE)
    print(f"Wrote {plain} and {quantized}")


if __name__ == "__main__":
    main()
