"""The tile costs in the source, against the measurements in tools/tile_costs."""

import sys
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pytest
from product_models import Runner, dense

TOOLS = Path(__file__).resolve().parents[2] / "tools"
sys.path.append(str(TOOLS))
from tile_costs import fit, table  # noqa: E402

TILES, NUMBERS = table.read_source()
COSTS = np.array(NUMBERS, float)
SAMPLES = fit.read_samples(TOOLS / "tile_costs/h100.csv", TILES)


def test_every_tile_was_measured_and_the_costs_choose_nearly_the_best():
    assert set(SAMPLES.rows["tile"]) == set(range(len(TILES)))
    assert geometric_mean(fit.losses(COSTS, SAMPLES)) < 1.05


def test_the_fit_finds_the_costs_that_made_the_times():
    made = fit.Samples(SAMPLES.layers, SAMPLES.rows.copy())
    made.rows["ns"] = fit.estimate(COSTS, made) + fit.LAUNCH_NS
    wrong = COSTS * np.random.default_rng(0).uniform(0.7, 1.4, len(COSTS))
    found = fit.fit(wrong, made)
    assert np.abs(fit.errors(wrong, made)).mean() > 0.05
    assert np.abs(fit.errors(found, made)).mean() < 0.005


@pytest.mark.parametrize("index", [1, 2, 6, 10])
def test_the_script_ranks_tiles_as_the_planner_does(onnx_run, tmp_path, index):
    """On layers that gain nothing from `tail_splits`, which the script does not measure."""
    layer = SAMPLES.layers[index]
    own = SAMPLES.where((SAMPLES.rows["layer"] == index) & (SAMPLES.rows["element_bytes"] == 4))
    first = own.rows[fit.estimate(COSTS, own).argmin()]
    expected = TILES[first["tile"]]
    case = dense(np.float32, layer.rows, layer.columns, layer.channels)
    chosen = Runner(onnx_run, tmp_path).plan(case, "--target", "H100")["tiled_fma"]
    assert [chosen[name] for name in expected._fields[1:]] == list(expected[1:])
    assert chosen["splits"] == first["splits"]
