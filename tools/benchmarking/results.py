"""Measurements, and the JSON file that keeps them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1
OURS = "onnxcl"


@dataclass
class Measurement:
    # "models", "decoder", "matmul", "startup" or "memory".
    part: str
    subject: str
    runtime: str
    precision: str
    # median_ms, rel_l2 and so on. Empty if there is an error.
    values: dict[str, float] = field(default_factory=dict)
    error: str | None = None

    @property
    def key(self) -> tuple[str, str, str, str]:
        return (self.part, self.subject, self.runtime, self.precision)

    @property
    def column(self) -> str:
        return f"{self.runtime} {self.precision}"

    @property
    def wrong(self) -> bool:
        """Whether the outputs are outside their bound; NaN is."""
        values = self.values
        return "rel_l2_bound" in values and not values["rel_l2"] <= values["rel_l2_bound"]


@dataclass
class Results:
    # The device, the host and the versions.
    setup: dict[str, str]
    measurements: list[Measurement] = field(default_factory=list)

    def of(self, part: str) -> list[Measurement]:
        return [measurement for measurement in self.measurements if measurement.part == part]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"format": FORMAT_VERSION, **asdict(self)}, indent=1) + "\n")


def load(paths: Sequence[Path]) -> Results:
    """Joins results from one device; a later measurement replaces an earlier one."""
    setup: dict[str, str] = {}
    merged: dict[tuple[str, str, str, str], Measurement] = {}
    for path in paths:
        stored = json.loads(path.read_text())
        if stored.get("format") != FORMAT_VERSION:
            raise ValueError(f"{path} is not in results format {FORMAT_VERSION}")
        if setup and setup["device"] != stored["setup"]["device"]:
            raise ValueError(f"{path} is from another device than {setup['device']}")
        setup.update(stored["setup"])
        for fields in stored["measurements"]:
            measurement = Measurement(**fields)
            merged[measurement.key] = measurement
    return Results(setup, list(merged.values()))


def relative_l2(got: NDArray[Any], want: NDArray[Any]) -> float:
    if got.shape != want.shape:
        raise ValueError(f"the output has shape {got.shape}, not {want.shape}")
    exact = want.astype(np.float64)
    return float(np.linalg.norm(got.astype(np.float64) - exact) / np.linalg.norm(exact))
