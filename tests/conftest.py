"""The options of the Python tests."""

import os
from pathlib import Path

import pytest

GPU_TESTS = Path(__file__).parent / "cuda"
pytest_plugins = ["fuzz.seeds"] if "TVMB_SEEDS" in os.environ else []


def pytest_addoption(parser):
    parser.addoption(
        "--models", action="store_true", help="test real models too, fetching what is missing"
    )
    parser.addoption("--large", action="store_true", help="test tensors of over 2^31 elements too")
    parser.addoption("--graphs", type=int, default=300, help="how many random graphs to test")
    parser.addoption("--first-graph", type=int, default=0, help="the seed of the first of them")
    parser.addoption(
        "--gpu", action="store_true", help="run tests/cuda, on a GPU or the stand-in driver"
    )
    parser.addoption(
        "--gpu-every", type=int, default=25, help="on the GPU, take every Nth graph and node test"
    )


def pytest_ignore_collect(collection_path, config):
    if collection_path == GPU_TESTS and not config.getoption("--gpu"):
        return True
    return None


def pytest_generate_tests(metafunc):
    if "graph_seed" in metafunc.fixturenames:
        first = metafunc.config.getoption("--first-graph")
        seeds = range(first, first + metafunc.config.getoption("--graphs"))
        metafunc.parametrize("graph_seed", seeds)


def pytest_collection_modifyitems(config, items):
    for marker in ("models", "large"):
        for item in items:
            if item.get_closest_marker(marker) and not config.getoption(f"--{marker}"):
                item.add_marker(pytest.mark.skip(reason=f"it runs under --{marker}"))
