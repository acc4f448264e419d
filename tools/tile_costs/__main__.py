"""Run from tools: `python -m tile_costs [--measure ONNX_RUN] [DATA]`."""

import argparse
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from .fit import errors, fit, held_out_losses, losses, read_samples
from .measure import measure
from .table import read_source


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits the tile costs to measured times.")
    parser.add_argument("data", type=Path, nargs="?", default=Path(__file__).parent / "h100.csv")
    parser.add_argument("--measure", metavar="ONNX_RUN", help="first write DATA, on the GPU")
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure, arguments.data)

    tiles, numbers = read_source()
    samples = read_samples(arguments.data, tiles)
    source = np.array(numbers, float)
    fitted = fit(source, samples)
    names = [tile.name for tile in tiles] + ["splitting"]
    for name, old, new in zip(names, source.reshape(-1, 3), fitted.reshape(-1, 3), strict=True):
        print(f"{name:26}{old.astype(int).tolist()!s:20} -> {new.astype(int).tolist()}")
    for label, costs in ("source", source), ("fit", fitted):
        print(f"{label}: times are off by {np.sqrt(np.mean(errors(costs, samples) ** 2)):.1%} RMS")
    for label, ratios in (
        ("source", losses(source, samples)),
        ("fit", losses(fitted, samples)),
        ("fit, on layers left out of it", held_out_losses(source, samples)),
    ):
        mean = geometric_mean(ratios)
        print(f"{label}: choices take {mean:.3f} times the best, at worst {max(ratios):.2f}")


main()
