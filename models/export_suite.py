#!/usr/bin/env python3
"""Exports the speed suite with random weights. Folders that are complete are kept."""

import argparse
from pathlib import Path

import model_folder
from suite import SUITE, SuiteModel


def export(model: SuiteModel, output: Path, threads: int = 0) -> None:
    """Writes output/<name>, after the float model that an int8 one is made from."""
    folder = output / model.name
    if model_folder.is_complete(folder):
        return
    if model.quantized_from is None:
        _export_float(model, folder, threads)
        return
    export(SUITE[model.quantized_from], output, threads)
    source = output / model.quantized_from
    feeds = model_folder.read_tensors(source, "input")
    model_folder.quantize(source, [feeds], folder)
    model_folder.write_test_data(folder, feeds, model_folder.QUANTIZED_TOLERANCE, threads)


def _export_float(model: SuiteModel, folder: Path, threads: int) -> None:
    # Imported late: they take seconds, and complete folders need neither.
    import suite_networks
    import torch

    if threads:
        torch.set_num_threads(threads)
    feeds = suite_networks.make_feeds(model)
    network = suite_networks.make_network(model)
    model_folder.export_module(network, feeds, ["output"], folder, model.dynamo)
    model_folder.write_test_data(folder, feeds, model_folder.FLOAT_TOLERANCE, threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SUITE, default=list(SUITE))
    parser.add_argument("--output", type=Path, default=model_folder.DOWNLOADS / "suite")
    parser.add_argument("--threads", type=int, default=0, help="default: every core")
    arguments = parser.parse_args()
    for name in arguments.models:
        export(SUITE[name], arguments.output, arguments.threads)
        print(f"{arguments.output / name} is ready", flush=True)


if __name__ == "__main__":
    main()
