"""Models shaped like BERT and ResNet, small enough for every run, against ONNX Runtime."""

from collections import Counter

import numpy as np
import pytest

import tvmb
from rows import normal
from support.running import (
    assert_attention_reads_one_product,
    assert_close,
    assert_matches_under_each_isa,
    kernel_calls,
    run,
)
from support.small_models import Bert, ResNet, padded_tokens

TOKENS = [padded_tokens(*size) for size in [(1, 1), (3, 7), (1, 64), (5, 33), (2, 150), (9, 2)]]
IMAGES = [
    {"image": normal(batch, 3, height, width)}
    for batch, height, width in [(1, 64, 64), (3, 37, 51), (2, 1, 1), (1, 120, 9)]
]
CASES = {"bert": (Bert(layers=2).model(), TOKENS), "resnet": (ResNet().model(), IMAGES)}


@pytest.mark.parametrize("name", CASES)
def test_one_file_matches_at_every_size_under_each_isa(name, tmp_path):
    assert_matches_under_each_isa(*CASES[name], tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_optimising_keeps_the_result(name):
    model, feeds = CASES[name]
    plain, optimised = (
        tvmb.VirtualMachine(tvmb.compile(model, opt_level=level)) for level in (0, 2)
    )
    for feed in feeds:
        assert_close(run(optimised, **feed), run(plain, **feed), 1e-5)


@pytest.mark.parametrize("name", CASES)
def test_the_thread_count_changes_no_bit(name):
    model, feeds = CASES[name]
    executable = tvmb.compile(model)
    machines = [tvmb.VirtualMachine(executable, threads=count) for count in (1, 2, 3)]
    for feed in feeds:
        first, *others = (run(vm, **feed) for vm in machines)
        np.testing.assert_array_equal(others, [first, first])


@pytest.mark.parametrize("name", CASES)
def test_compiling_twice_gives_the_same_bytes(name, tmp_path):
    for file in "ab":
        tvmb.compile(CASES[name][0]).save(tmp_path / file)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_an_encoder_layer_is_four_products_two_norms_and_attention():
    two, three = (Counter(kernel_calls(tvmb.compile(Bert(layers).model()))) for layers in (2, 3))
    assert three - two == {"matmul": 4, "norm": 2, "attention": 1}


def test_q_k_and_v_are_one_product_whose_split_copies_nothing():
    assert_attention_reads_one_product(CASES["bert"][0], padded_tokens(3, 7), 2, 3, 16)


def test_batch_norms_activations_and_residuals_vanish_into_convolutions():
    calls = kernel_calls(tvmb.compile(CASES["resnet"][0]))
    assert sum(op.startswith(("conv", "matmul")) for op in calls) == 12
    assert len(calls) <= 15, calls  # the two pools, and the input's change of layout
