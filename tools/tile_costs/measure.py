"""Times every tile and split on every layer, by the device's own clock."""

import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .table import FIRST_LAYER, LAYERS, Tile, read_source

SPLITS = (1, 4, 2, 8)


def save_model(path: Path, element_bytes: int) -> None:
    """All layers side by side, with channels last as they are inside a network."""
    dtype = np.dtype(f"f{element_bytes}")
    element = helper.np_dtype_to_tensor_dtype(dtype)
    random = np.random.default_rng(0)
    nodes, inputs, outputs, weights = [], [], [], []
    for layer in FIRST_LAYER, *LAYERS:
        x, w, y, before, after = (layer.name + suffix for suffix in "xwyba")
        pixels = [layer.images, layer.side, layer.side]
        inputs.append(helper.make_tensor_value_info(x, element, [*pixels, layer.channels]))
        outputs.append(helper.make_tensor_value_info(y, element, [*pixels, layer.columns]))
        if layer.window == 1:
            shape = [layer.channels, layer.columns]
            nodes.append(helper.make_node("MatMul", [x, w], [y], layer.name))
        else:
            shape = [layer.columns, layer.channels, layer.window, layer.window]
            pads = [layer.window // 2] * 4
            nodes += [
                helper.make_node("Transpose", [x], [before], perm=[0, 3, 1, 2]),
                helper.make_node("Conv", [before, w], [after], layer.name, pads=pads),
                helper.make_node("Transpose", [after], [y], perm=[0, 2, 3, 1]),
            ]
        weights.append(numpy_helper.from_array(random.normal(0, 0.05, shape).astype(dtype), w))
    graph = helper.make_graph(nodes, "layers", inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def row_of(tile: Tile, splits: int, profile: list[dict[str, Any]]) -> list[str]:
    """Nanoseconds for each layer; empty where the planner did not take the choice."""
    variant, parameters = tile.choice(splits).split(":")
    times = {
        node["name"]: str(round(launch["time_ms"] * 1e6))
        for launch in profile
        for node in launch["nodes"]
        if launch["variant"] == variant
        and set(parameters.split(",")) <= set(launch["parameters"].split(","))
    }
    return [tile.name, str(splits), *(times.get(layer.name, "") for layer in LAYERS)]


def measure(onnx_run: str, output: Path) -> None:
    tiles, _ = read_source()
    with tempfile.TemporaryDirectory() as folder, output.open("w", buffering=1) as file:

        def bench(tile: Tile, splits: int, runs: int = 7) -> Any:
            command = [onnx_run, "bench", f"{folder}/{tile.element_bytes}.onnx", "--device=gpu"]
            command += ["--json", "--quiet", "--profile", f"--runs={runs}", "--warmup=0"]
            command += [f"--cache-dir={folder}/cache", f"--variant={tile.choice(splits)}"]
            return json.loads(subprocess.check_output(command))

        for element_bytes in {tile.element_bytes for tile in tiles}:
            save_model(Path(folder, f"{element_bytes}.onnx"), element_bytes)
        # Programs are built side by side, and timed alone. All splits above 1 share a program.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            jobs = [pool.submit(bench, tile, splits, 1) for splits in (1, 2) for tile in tiles]
        (device,) = {job.result()["device"] for job in jobs}
        print(f"# {device}; nanoseconds; images x side x channels x columns x window", file=file)
        print("tile", "splits", *(layer.name for layer in LAYERS), sep=",", file=file)
        for splits in SPLITS:
            for tile in tiles:
                print(*row_of(tile, splits, bench(tile, splits)["profile"]), sep=",", file=file)
