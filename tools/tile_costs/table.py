"""The tile table as the source states it, and the layers that it is measured on."""

import re
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parents[2] / "ops/cl/targets/tiles.cc"


class Tile(NamedTuple):
    form: str
    m: int
    n: int
    warps_m: int
    warps_n: int
    chunks: int
    stages: int
    resident: int

    @property
    def name(self) -> str:
        return "-".join(map(str, self))

    @property
    def element_bytes(self) -> int:
        """Tensor cores are measured on halves."""
        return 4 if self.form == "fma" else 2

    def choice(self, splits: int) -> str:
        values = zip(self._fields[1:], self[1:], strict=True)
        return f"tiled_{self.form}:" + "".join(f"{k}={v}," for k, v in values) + f"splits={splits}"


class Layer(NamedTuple):
    """A convolution of square images with a square window; a MatMul if the window is 1."""

    images: int
    side: int
    channels: int
    columns: int
    window: int

    @property
    def name(self) -> str:
        return "x".join(map(str, self))

    @property
    def rows(self) -> int:
        return self.images * self.side**2


# A run's first launch takes up to three times as long, at random, so this one is not recorded.
FIRST_LAYER = Layer(128, 1, 768, 768, 1)
LAYERS = [
    # Transformers.
    Layer(128, 1, 768, 3072, 1),
    Layer(128, 1, 3072, 768, 1),
    Layer(197, 1, 384, 1536, 1),
    Layer(1576, 1, 768, 2304, 1),
    Layer(1576, 1, 3072, 768, 1),
    Layer(2048, 1, 2048, 2048, 1),
    # ResNet-50, at batch 1 and 8.
    Layer(1, 56, 64, 256, 1),
    Layer(1, 28, 512, 128, 1),
    Layer(1, 14, 256, 1024, 1),
    Layer(1, 7, 2048, 512, 1),
    Layer(8, 28, 128, 512, 1),
    Layer(1, 56, 64, 64, 3),
    Layer(1, 28, 128, 128, 3),
    Layer(1, 14, 256, 256, 3),
    Layer(1, 7, 512, 512, 3),
    Layer(8, 56, 64, 64, 3),
    Layer(8, 14, 256, 256, 3),
]


def read_source() -> tuple[list[Tile], list[int]]:
    """The tiles, and the costs: three for each tile, then the three of splitting."""
    text = SOURCE.read_text()
    tiles: list[Tile] = []
    costs: list[int] = []
    for form, row in re.findall(r"^ +\{k(\w+), (.*)\},$", text, re.MULTILINE):
        numbers = [int(number) for number in re.findall(r"\d+", row)]
        tiles.append(Tile(form.lower(), *numbers[:-3]))
        costs += numbers[-3:]
    (splitting,) = re.findall(r"kSplitCost = \{(.*)\}", text)
    return tiles, costs + [int(number) for number in re.findall(r"\d+", splitting)]
