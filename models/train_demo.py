#!/usr/bin/env python3
"""Trains the demo classifier on scikit-learn's 8x8 handwritten digits."""

import argparse
from pathlib import Path
from typing import Any

import model_folder
import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SAMPLE_DIGIT = 7
FULL_INK = 16
EPOCHS = 20
BATCH = 64


def make_network() -> Any:
    def convolution(inputs: int, outputs: int) -> list[Any]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]

    return nn.Sequential(
        *convolution(1, 16),
        *convolution(16, 32),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, len(LABELS)),
    )


def train(network: Any, images: Any, digits: Any) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), digits[batch]).backward()
            optimizer.step()
    network.eval()


def as_input(pixels: Any) -> Any:
    """Scales 8-bit images to 0..1, as onnx-run does."""
    return torch.from_numpy(pixels[:, None].astype(np.float32) / 255)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).resolve().parent / "demo")
    folder = parser.parse_args().output

    torch.manual_seed(0)
    data = load_digits()
    pixels = np.round(data.images * 255 / FULL_INK).astype(np.uint8)
    train_pixels, test_pixels, train_digits, test_digits = train_test_split(
        pixels, data.target, test_size=0.2, random_state=0, stratify=data.target
    )
    network = make_network()
    train(network, as_input(train_pixels), torch.from_numpy(train_digits))
    correct = int((network(as_input(test_pixels)).argmax(1).numpy() == test_digits).sum())
    print(f"{correct} of {len(test_digits)} held-out digits are classified correctly")

    sample = test_pixels[test_digits == SAMPLE_DIGIT][:1]
    feeds = {"image": as_input(sample).numpy()}
    classifier = nn.Sequential(network, nn.Softmax(dim=1))
    model_folder.export_module(classifier, feeds, ["probabilities"], folder)
    Image.fromarray(sample[0]).save(folder / "sample.png")
    (folder / "labels.txt").write_text("\n".join(LABELS) + "\n")
    model_folder.write_test_data(folder, feeds, model_folder.FLOAT_TOLERANCE)


if __name__ == "__main__":
    main()
