"""Random graphs agree with ONNX's reference evaluator, whichever passes run.

To look into a failure: random_graphs.py FOLDER SEED 1, then onnx-run test FOLDER.
"""

import json
import shutil

import pytest
from random_graphs import write_graph
from sketch import Sketch

# Those that rewrite the graph; tests/kernels/test_chains.py has the other.
PASSES = [
    "append",
    "share",
    "simplify",
    "quantize",
    "norm",
    "attention",
    "last_position",
    "merge_matmul",
    "fold_scale",
    "gather",
    "fuse",
]
QUICK_COUNT = 280
FULL_BATCH = 500


def write_graphs(folder, seeds):
    for seed in seeds:
        write_graph(folder, seed)
    return folder


def expect_all_pass(onnx_run, folder, *flags, driver=None):
    report = onnx_run("test", folder, *flags, status=None, driver=driver)
    failures = [line for line in report.stdout.splitlines() if line.startswith("FAIL")]
    assert not failures
    assert f"{len(list(folder.iterdir()))} passed, 0 failed" in report.stdout, report.stderr
    # A kernel that fails its check is replaced, which would hide the fault.
    assert ", kernel " not in report.stderr


def on_reference(disabled):
    return ["--device", "reference", *(["--disable-pass", disabled] if disabled else [])]


@pytest.fixture(scope="module")
def quick_set(tmp_path_factory):
    return write_graphs(tmp_path_factory.mktemp("graphs"), range(QUICK_COUNT))


def test_every_pass_is_listed(onnx_run, quick_set):
    refusal = onnx_run(quick_set / "seed_0/model.onnx", *on_reference("fusion"), status=2)
    assert f"the passes are {', '.join(PASSES)}, chain and all" in refusal.stderr


@pytest.mark.parametrize("disabled", [None, "all", *PASSES])
def test_quick_set(onnx_run, quick_set, disabled):
    expect_all_pass(onnx_run, quick_set, *on_reference(disabled))


@pytest.mark.parametrize(
    ("pads", "fill", "launches"),
    [([0, 0, 1, 0, 0, 0, 2, 1], 0, 1), ([0, 0, 1, 0, 0, 0, 2, 1], 1, 2), ([1] + [0] * 7, 0, 2)],
)
def test_only_spatial_zero_padding_joins_a_conv(onnx_run, tmp_path, pads, fill, launches):
    """The pass matches the formula that the frontend writes for Pad, so both must keep in step."""
    s = Sketch(seed=0, data_sets=1)
    padded = s.op("Pad", s.input([1, 1, 4, 4]), s.integers(pads), s.constant(fill))
    s.pool.append(s.op("Conv", padded, s.weights([1, 1, 3, 3])))
    s.save(tmp_path / "case", s.pool, tolerance=2e-5)
    # A CPU would add a launch, to fold the taps of so few channels.
    report = json.loads(onnx_run("test", tmp_path, "--json", "--target", "Mali-G77").stdout)
    assert report["cases"][0]["launches"] == launches


@pytest.mark.parametrize(
    "seeds", [range(4), pytest.param(range(4, 60), marks=pytest.mark.full)], ids=str
)
def test_on_opencl(onnx_run, tmp_path, seeds):
    expect_all_pass(onnx_run, write_graphs(tmp_path, seeds))


@pytest.mark.full
@pytest.mark.parametrize(("target", "first"), [(None, 60), ("Mali-G610", 74), ("Adreno-740", 88)])
def test_on_other_drivers(onnx_run, tmp_path, other_driver, target, first):
    flags = ["--target", target] if target else []
    write_graphs(tmp_path, range(first, first + 14))
    expect_all_pass(onnx_run, tmp_path, *flags, driver=other_driver)


@pytest.mark.full
@pytest.mark.parametrize("first", range(0, 5000, FULL_BATCH))
def test_full_set(onnx_run, tmp_path, first):
    write_graphs(tmp_path, range(first, first + FULL_BATCH))
    for disabled in [None, "all", *PASSES]:
        expect_all_pass(onnx_run, tmp_path, *on_reference(disabled))
    shutil.rmtree(tmp_path)
