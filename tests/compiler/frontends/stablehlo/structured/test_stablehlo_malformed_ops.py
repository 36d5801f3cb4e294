"""Structured ops whose attributes, operands or regions do not fit are refused, and never crash."""

import contextlib
import re

import pytest
from structured_check import binary_region, comparing_region, single_op

import tvmb

ADD = binary_region("add", "f32")
LESS = comparing_region("LT", "f32")
WINDOW = """window_dimensions = array<i64: 2, 2>, window_strides = array<i64: 1, 2>,
  padding = dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>"""
CONVOLUTION = """dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
  window_strides = array<i64: 2>, lhs_dilation = array<i64: 1>, rhs_dilation = array<i64: 1>,
  padding = dense<[[1, 1]]> : tensor<1x2xi64>, feature_group_count = 2, batch_group_count = 1"""
GATHER = """slice_sizes = array<i64: 1, 3>, dimension_numbers = #stablehlo.gather<offset_dims = [1],
  collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>"""
SCATTER = """scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
  inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"""
DOT = """dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1],
  rhs_contracting_dimensions = [0]>"""
SOLVE = "left_side = true, lower = true, unit_diagonal = false"

VALID = {
    "reduce": (["4x3xf32", "f32"], ["4xf32"], "dimensions = array<i64: 1>", [ADD]),
    "reduce_window": (["4x3xf32", "f32"], ["4x2xf32"], WINDOW, [ADD]),
    "select_and_scatter": (["4x3xf32", "4x2xf32", "f32"], ["4x3xf32"], WINDOW, [LESS, ADD]),
    "convolution": (["1x5x4xf32", "3x2x2xf32"], ["1x3x2xf32"], CONVOLUTION),
    "dot_general": (["4x3xf32", "3x2xf32"], ["4x2xf32"], DOT),
    "gather": (["4x3xf32", "2x1xi32"], ["2x3xf32"], GATHER),
    "scatter": (["4x3xf32", "2x1xi32", "2x3xf32"], ["4x3xf32"], SCATTER, [ADD]),
    "sort": (["4x3xf32"], ["4x3xf32"], "dimension = 1", [LESS]),
    "triangular_solve": (["3x3xf32", "3x2xf32"], ["3x2xf32"], SOLVE),
    "batch_norm_training": (
        ["4x3xf32", "3xf32", "3xf32"],
        ["4x3xf32", "3xf32", "3xf32"],
        "feature_index = 1",
    ),
    "rng_bit_generator": (["2xui64"], ["2xui64", "3x5xui32"]),
}


def compile_text(text):
    return tvmb.compile(text.encode())


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("reduce", "i64: 1>", "i64: 1, 1>", "axis 1 is given twice"),
        ("reduce", ADD, LESS, "must have the type of its result"),
        ("reduce", ADD, binary_region("add", "f16"), "a region of f16 cannot take f32"),
        ("reduce", ADD, binary_region("add", "2xf32"), "must be scalars"),
        ("reduce_window", "i64: 1, 2>", "i64: 1, 0>", "stride is not positive"),
        ("reduce_window", "i64: 2, 2>", "i64: 2, 0>", "the window is empty"),
        ("convolution", "batch_group_count = 1", "batch_group_count = 2", "one must be 1"),
        ("convolution", "[[1, 1]]> : tensor<1", "1> : tensor<2", "the padding has 4 amounts"),
        ("dot_general", "[1]", "[0]", "the contracted axes differ in size"),
        ("gather", "i64: 1, 3>", "i64: 2, 3>", "its slice size must be 1"),
        ("gather", "index_vector_dim = 1", "index_vector_dim = 3", "cannot hold the index vectors"),
        ("sort", LESS, ADD, "must give a bool"),
        ("sort", "dimension = 1", "dimension = 2", "axis 2 is out of range"),
    ],
    ids=lambda value: value[:20],
)
def test_the_message_names_the_fault(name, old, new, complaint):
    with pytest.raises(tvmb.Error, match=complaint):
        compile_text(single_op(name, *VALID[name]).replace(old, new))


def variations(operands, results, attributes="", regions=()):
    """Each number of the attributes made wild, and each operand and result removed or retyped."""
    for number in re.finditer(r"(?<![\w<])\d+(?!\w)", attributes):
        for wild in (-1, 0, 7, 2**31, 2**47, -(2**47), 2**63 - 1, -(2**63)):
            yield (
                operands,
                results,
                f"{attributes[: number.start()]}{wild}{attributes[number.end() :]}",
                regions,
            )
    for others in ([], ["f32"], ["0xi1"], ["?x?xi8"], ["1x" * 12 + "f32"]):
        for i in range(len(operands)):
            yield operands[:i] + others + operands[i + 1 :], results, attributes, regions
        for i in range(len(results)):
            yield operands, results[:i] + others + results[i + 1 :], attributes, regions
    yield operands, results, "", regions
    yield operands, results, attributes, ()


@pytest.mark.parametrize("name", VALID)
def test_wild_ops_compile_or_are_refused(name):
    compile_text(single_op(name, *VALID[name]))
    compiled = tried = 0
    for tried, variation in enumerate(variations(*VALID[name]), 1):  # noqa: B007
        with contextlib.suppress(tvmb.Error):
            compile_text(single_op(name, *variation))
            compiled += 1
    assert compiled < tried / 2
