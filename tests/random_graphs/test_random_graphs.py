"""Seeded random graphs give NumPy's result at every input size, however they are optimised.

`--graphs N` sets how many, and `--first-graph SEED` where they start.
"""

import functools
import json
import re

import numpy as np
import pytest

import random_graph
import tvmb
from graph_check import assert_matches, assert_runs
from support.manual import documented_ops
from support.running import reference_session
from typed_functions import DTYPES

DEFAULT_SEEDS = range(300)
PASSES = [described.name for described in tvmb.passes()]
random_case = functools.lru_cache(len(DEFAULT_SEEDS))(random_graph.random_case)


def test_random_graph_matches_numpy(graph_seed, tmp_path):
    case = random_case(graph_seed)
    module = case.module()
    print(module)  # pytest shows it after a failure
    for level in (0, 1, 2):
        assert_runs(case, tvmb.compile(module, opt_level=level), f"at -O{level}")

    # Only when it is named does this pass take weights that are not constant, and move nodes.
    shuffled = np.random.default_rng(graph_seed).choice(PASSES, 12).tolist()
    for passes in (["combine-parallel-matmul"], shuffled):
        assert_runs(case, tvmb.compile(module, passes=passes), f"after {passes}")

    module.save(tmp_path / "graph.json")
    again = tvmb.from_json(tmp_path / "graph.json")
    assert again == module
    assert hash(again) == hash(module)


@pytest.mark.parametrize("seed", range(36))
@pytest.mark.parametrize("level", [0, 2])
def test_random_graph_survives_json_and_the_file_format(seed, level, tmp_path):
    case = random_case(seed)
    case.module().optimize(level).save(tmp_path / "graph.json")
    tvmb.compile(tmp_path / "graph.json").save(tmp_path / "graph.tvmb")
    assert_runs(case, tvmb.load(tmp_path / "graph.tvmb", verify_weights=True), "from a file")


@pytest.mark.parametrize("seed", range(0, 72, 2))
def test_the_reference_agrees_with_onnx_runtime(seed):
    """On the first trial only: ONNX Runtime is unreliable on empty tensors."""
    case = random_case(seed)
    session = reference_session(case.model)
    inputs, expected = case.trials[0]
    names = [value.name for value in case.model.graph.input]
    outputs = session.run(None, dict(zip(names, inputs, strict=True)))
    assert_matches(outputs, expected, "in ONNX Runtime")


def test_every_op_and_dtype_occurs():
    """Only the compiler makes Winograd's form and integer products."""
    text = json.dumps([random_case(seed).model for seed in DEFAULT_SEEDS[1::2]])
    absent = documented_ops() - set(re.findall(r'"op": "(\w+)"', text))
    assert absent == {"conv_winograd", "integer_product"}
    assert set(re.findall(r'"dtype": "(\w+)"', text)) == set(DTYPES)


@pytest.mark.parametrize("form", [0, 1], ids=["onnx", "json"])
@pytest.mark.parametrize("size", [0, 1])
def test_symbolic_sizes_become_zero_and_one(form, size):
    def has_such_an_axis(case):
        shapes = [sum((x.shape for x in inputs), ()) for inputs, _ in case.trials]
        return any(size in axis and max(axis) > 1 for axis in zip(*shapes, strict=True))

    seeds = DEFAULT_SEEDS[form::2]
    assert sum(has_such_an_axis(random_case(seed)) for seed in seeds) > len(seeds) / 10


def test_every_pass_finds_work():
    """But for those whose patterns no random graph holds, and which their own tests see work."""
    idle = set(PASSES)
    idle -= {"keep-quantized", "use-integer-products"}  # test_quantized_models.py
    idle -= {"undo-widening", "narrow-weights"}  # test_narrow_weights.py
    idle -= {"recognize-rotary"}  # test_decoder_patterns.py
    for seed in DEFAULT_SEEDS:
        module = random_case(seed).module()
        whole = module.optimize()
        idle = {name for name in idle if module.optimize(disabled_passes=[name]) == whole}
    assert not idle
