"""The options of the Python tests."""

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--models", action="store_true", help="test real models too, fetching what is missing"
    )
    parser.addoption("--graphs", type=int, default=300, help="how many random graphs to test")
    parser.addoption("--first-graph", type=int, default=0, help="the seed of the first of them")


def pytest_generate_tests(metafunc):
    if "graph_seed" in metafunc.fixturenames:
        first = metafunc.config.getoption("--first-graph")
        seeds = range(first, first + metafunc.config.getoption("--graphs"))
        metafunc.parametrize("graph_seed", seeds)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--models"):
        return
    for item in items:
        if item.get_closest_marker("models"):
            item.add_marker(pytest.mark.skip(reason="real models run under --models"))
