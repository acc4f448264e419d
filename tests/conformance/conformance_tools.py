"""Runs folders of test data, and reads the op table."""

import json
import subprocess
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

Operator = namedtuple("Operator", "domain name first_opset last_opset runs_on")
Row = namedtuple("Row", "domain name attributes first last inputs outputs")

# The flags that choose each way of running. "opencl" is the default device; saving its binaries
# would make PoCL compile every program twice.
DEVICES = {"reference": ["--device", "reference"], "opencl": ["--no-cache"]}
PROCESSES = 2
NEIGHBOURS = 32


def read_operators(build_dir):
    table = subprocess.check_output([build_dir / "tests/print_operators"], text=True)
    return [Operator(*line.split("\t")) for line in table.splitlines()]


def read_rows(build_dir):
    table = subprocess.check_output([build_dir / "tests/print_operators", "rows"], text=True)
    lines = (line.split("\t") for line in table.splitlines())
    return [Row(*fields[:3], *map(int, fields[3:])) for fields in lines]


def run_folders(onnx_run, folders, device):
    """Gives the result of each folder, by its path."""

    def run_shard(shard):
        result = onnx_run("test", "--json", *DEVICES[device], *shard, status=None, timeout=3600)
        assert result.returncode in (0, 1, 3), result.stderr[-2000:]
        return json.loads(result.stdout)["cases"]

    # Neighbours tend to share programs, so they go to the same process.
    shards = [[] for _ in range(PROCESSES)]
    for index, folder in enumerate(folders):
        shards[index // NEIGHBOURS % PROCESSES].append(folder)
    with ThreadPoolExecutor(PROCESSES) as pool:
        results = pool.map(run_shard, filter(None, shards))
    return {case["path"]: case for cases in results for case in cases}
