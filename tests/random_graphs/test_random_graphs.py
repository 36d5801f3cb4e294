"""Seeded random graphs give NumPy's result at every optimisation level and input size.

`--graphs N` sets how many, and `--first-graph SEED` where they start.
"""

import numpy as np
import pytest

import tvmb
from random_graph import error, random_case
from support.running import reference_session, run

TOLERANCE = 1e-4  # the graphs are chosen so that float32 NumPy is within 5e-6


def assert_matches(case, outputs, expected, where):
    for value, actual, wanted in zip(case.model.graph.output, outputs, expected, strict=True):
        assert actual.shape == wanted.shape, f"{value.name} {where}"
        assert error(actual, wanted) < TOLERANCE, f"{value.name} {where}"


def scattered(array):
    """The same elements, with the axes reversed in memory and gaps between them."""
    memory = np.zeros([2 * size for size in reversed(array.shape)], array.dtype).T
    view = memory[(..., *[slice(None, None, -2)] * array.ndim)]
    view[...] = array
    return view


def test_random_graph_matches_numpy(graph_seed):
    case = random_case(graph_seed)
    module = tvmb.from_onnx(case.model)
    print(module)  # pytest shows it after a failure
    for level in (0, 1, 2):
        vm = tvmb.VirtualMachine(tvmb.compile(module, opt_level=level))
        for number, (inputs, expected) in enumerate(case.trials):
            assert_matches(case, run(vm, *inputs), expected, f"at -O{level}, trial {number}")
        inputs, expected = case.trials[0]
        outputs = run(vm, *map(scattered, inputs))
        assert_matches(case, outputs, expected, f"at -O{level}, on strided inputs")


@pytest.mark.parametrize("seed", range(36))
@pytest.mark.parametrize("level", [0, 2])
def test_random_graph_survives_json_and_the_file_format(seed, level, tmp_path):
    case = random_case(seed)
    tvmb.from_onnx(case.model).optimize(level).save(tmp_path / "graph.json")
    tvmb.compile(tmp_path / "graph.json").save(tmp_path / "graph.tvmb")
    vm = tvmb.VirtualMachine(tvmb.load(tmp_path / "graph.tvmb", verify_weights=True))
    for number, (inputs, expected) in enumerate(case.trials):
        assert_matches(case, run(vm, *inputs), expected, f"in trial {number}")


@pytest.mark.parametrize("seed", range(36))
def test_the_reference_agrees_with_onnx_runtime(seed):
    """On the first trial only: ONNX Runtime is unreliable on empty tensors."""
    case = random_case(seed)
    session = reference_session(case.model)
    inputs, expected = case.trials[0]
    names = [value.name for value in case.model.graph.input]
    outputs = session.run(None, dict(zip(names, inputs, strict=True)))
    assert_matches(case, outputs, expected, "in ONNX Runtime")
