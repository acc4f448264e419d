"""Fits the costs to measured times, and says how well a set of costs chooses."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .table import Layer, Tile

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# The H100's.
COMPUTE_UNITS = 132
# About the shortest launch that the device's clock shows, which the planner's estimate leaves out.
LAUNCH_NS = 5000
# How strongly the costs are held to their old values: few layers say anything about some of them.
PRIOR_WEIGHT = 0.1

SAMPLE = np.dtype(
    [(name, np.int64) for name in ("layer", "tile", "splits", "steps", "groups", "resident")]
    + [(name, np.int64) for name in ("area", "element_bytes", "ns")]
)


@dataclass
class Samples:
    """One row of SAMPLE for each measurement of a choice that the planner would consider."""

    layers: list[Layer]
    rows: NDArray[np.void]

    def where(self, keep: NDArray[np.bool_]) -> "Samples":
        return Samples(self.layers, self.rows[keep])


def divide_up(a: int, b: int) -> int:
    return -(-a // b)


def read_samples(path: Path, tiles: list[Tile]) -> Samples:
    header, *lines = csv.reader(x for x in path.read_text().splitlines() if not x.startswith("#"))
    layers = [Layer(*map(int, name.split("x"))) for name in header[2:]]
    names = [tile.name for tile in tiles]
    rows = []
    for name, splits_text, *times in lines:
        number, splits = names.index(name), int(splits_text)
        tile = tiles[number]
        for index, (layer, ns) in enumerate(zip(layers, times, strict=True)):
            chunks = layer.window**2 * divide_up(layer.channels * tile.element_bytes, 16)
            count = divide_up(layer.rows, tile.m) * divide_up(layer.columns, tile.n) * splits
            too_split = splits > 1 and (count > 4 * COMPUTE_UNITS or chunks < splits * tile.chunks)
            if not ns or too_split:
                continue
            steps = divide_up(divide_up(chunks, tile.chunks), splits)
            groups = divide_up(count, COMPUTE_UNITS)
            shape = (tile.resident, tile.m * tile.n, tile.element_bytes)
            rows.append((index, number, splits, steps, groups, *shape, int(ns)))
    return Samples(layers, np.array(rows, SAMPLE))


def estimate(costs: Floats, samples: Samples) -> Floats:
    """EstimatedTime of ops/cl/gemm/tile_choice.cc."""
    rows = samples.rows
    busy, lone, overhead = costs[:-3].reshape(-1, 3)[rows["tile"]].T
    fixed, per_split, per_group = costs[-3:]
    steps, groups, resident = rows["steps"], rows["groups"], rows["resident"]

    def wave(together: Ints) -> Floats:
        return np.asarray(np.maximum(together * (steps * busy + overhead), steps * lone + overhead))

    full = (groups - 1) // resident
    gathering = fixed + (per_split * rows["splits"] + per_group * groups) * rows["area"] // 1024
    waves = full * wave(resident) + wave(groups - full * resident)
    return np.asarray(waves + (rows["splits"] > 1) * gathering)


def errors(costs: Floats, samples: Samples) -> Floats:
    """Logarithms of estimated over measured time."""
    return np.asarray(np.log((estimate(costs, samples) + LAUNCH_NS) / samples.rows["ns"]))


def fit(prior: Floats, samples: Samples) -> Floats:
    """Least squares on logarithms, by damped Gauss-Newton steps from `prior`."""

    def residuals(shift: Floats) -> Floats:
        return np.concatenate([errors(prior * np.exp(shift), samples), PRIOR_WEIGHT * shift])

    shift = np.zeros(len(prior))
    nudge = 0.01
    for _ in range(10):
        here = residuals(shift)
        slopes = np.array([residuals(shift + nudge * unit) - here for unit in np.eye(len(prior))])
        slopes /= nudge
        shift -= 0.5 * np.linalg.solve(slopes @ slopes.T, slopes @ here)
    return np.asarray(np.round(prior * np.exp(shift)))


def losses(costs: Floats, samples: Samples) -> list[float]:
    """For each layer and type: the time of the choice ranked first, over the best measured."""
    result = []
    for layer, size in np.unique(samples.rows[["layer", "element_bytes"]]):
        own = samples.where(
            (samples.rows["layer"] == layer) & (samples.rows["element_bytes"] == size)
        )
        times = own.rows["ns"]
        result.append(float(times[estimate(costs, own).argmin()] / times.min()))
    return result


def held_out_losses(prior: Floats, samples: Samples) -> list[float]:
    """The same, with each layer judged by a fit to the others."""
    result = []
    for layer in np.unique(samples.rows["layer"]):
        own = samples.rows["layer"] == layer
        result += losses(fit(prior, samples.where(~own)), samples.where(own))
    return result
