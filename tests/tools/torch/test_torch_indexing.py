"""Slices and indices at symbolic sizes, and the errors that eager PyTorch would raise too."""

import itertools

import pytest
import torch
from core_calls import indices, mask

import tvmb
from support.torch_calls import Symbol, assert_call_matches, compile_call, each, run_call, tensor
from support.torch_check import assert_equals_eager, check_function, lower_function, runner

aten = torch.ops.aten
BOUNDS = [None, -(2**63), -3, 0, 2, Symbol("n"), 2**63 - 1]
BLOCK = tensor(3, "n", 3, 4)


@pytest.mark.parametrize("step", [1, 2, 2**62])
def test_a_slice_clamps_any_bounds_at_any_size(step):
    at = each(n=[1, 9, 3, 2, 0], m=[0, 1, 2, 7, 4])
    for start, end in itertools.product(BOUNDS, BOUNDS):
        assert_call_matches(aten.slice.Tensor, tensor("n", "m"), 1, start, end, step, at=at)


ROWS, COLUMN, LONE = indices("m", low=-3), indices(2, 1, low=-3), indices(low=-3)
SELECTIONS = [
    [ROWS, None, COLUMN],
    [None, None, ROWS, COLUMN],
    [LONE, None, None, ROWS],
    [None, None, LONE],
    [None, mask("n", 3)],
    [None, mask("n"), None, LONE],
    [mask(3, "n", 3, 4)],
    [tensor("m", dtype=torch.int32, fill=torch.rand)],
]


@pytest.mark.parametrize("selection", SELECTIONS, ids=range(len(SELECTIONS)))
def test_advanced_indices_read_write_and_accumulate(selection):
    at = each(n=[2, 1, 5], m=[5, 1, 0])
    assert_call_matches(aten.index.Tensor, BLOCK, selection, at=at)
    for accumulate in (False, True):
        assert_call_matches(aten.index_put, BLOCK, selection, tensor(), accumulate, at=at)


def test_values_land_where_separated_indices_and_masks_say():
    rows, columns = torch.tensor([2, 0]), torch.tensor([[1], [-1]])
    for accumulate in (False, True):
        for selection, values in (
            ([rows, None, columns], tensor(2, 2, "n", 4)),
            ([None, None, rows, columns], tensor(3, "n", 2, 2)),
            ([torch.tensor([True, False, True])], tensor(2, 1, 3, 4)),
        ):
            assert_call_matches(
                aten.index_put, BLOCK, selection, values, accumulate, at=each(n=[5])
            )


def test_writes_through_views_reach_their_base():
    def edit(x):
        y = x.clone()
        y[1:, ::2] += 1
        y[-1] = 2
        y.t()[0].mul_(3)
        y.diagonal(1).zero_()
        y[y > 1] = -1
        y.split([1, 2])[1].neg_()
        return y

    check_function(edit, [torch.randn(3, 4)], [torch.randn(3, 7)], dynamic=True)


@pytest.mark.parametrize("right", [False, True])
def test_a_search_finds_either_end_of_equal_elements(right):
    rows = tensor(2, "n", fill=lambda shape: torch.randint(5, shape).sort().values)
    values = torch.tensor([-1, 0, 1, 2.5, 4, 5, torch.nan]).expand(2, -1).contiguous()
    at = each(n=[0, 1, 2, 7, 8, 9])
    assert_call_matches(aten.searchsorted.Tensor, rows, values, right=right, at=at)
    assert_call_matches(aten.bucketize.Tensor, rows, torch.tensor([1.0, 3]), right=right, at=at)


def test_tensors_of_different_shapes_are_not_equal():
    executable = compile_call(aten.equal.default, tensor("n"), tensor("m"))
    for x, y in itertools.product([torch.ones(1), torch.ones(2), torch.zeros(2)], repeat=2):
        assert run_call(executable, x, y)[0].item() == torch.equal(x, y)


@pytest.mark.parametrize(
    ("operator", "args", "message"),
    [
        (aten.embedding.default, [torch.tensor([0, 3])], "index 3"),
        (aten.embedding.default, [torch.tensor([0, -1])], "an index is negative"),
        (aten.gather.default, [0, torch.tensor([[-1]])], "an index is negative"),
        (aten.index.Tensor, [[torch.tensor([-4, 0])]], "index -4"),
        (aten.index.Tensor, [[torch.ones(2, dtype=torch.bool)]], "the mask's shape"),
        (aten.select.int, [0, 3], "index 3 is out of range"),
        (aten.split_with_sizes.default, [[1, 1]], "do not add up"),
        (aten.unfold.default, [0, 4, 1], "the window is longer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_index_is_an_error(operator, args, message):
    with pytest.raises((IndexError, RuntimeError)):
        operator(torch.ones(3, 2), *args)
    with pytest.raises(tvmb.Error, match=message):
        run_call(compile_call(operator, tensor("n", 2), *args), torch.ones(3, 2))


def test_a_run_fails_if_it_would_change_a_rank_or_a_count_of_results():
    squeezed = compile_call(aten.squeeze.default, tensor("n", 1))
    assert run_call(squeezed, torch.ones(3, 1))[0].shape == (3,)
    with pytest.raises(tvmb.Error, match="squeeze would drop an axis"):
        run_call(squeezed, torch.ones(1, 1))

    assert_call_matches(aten.chunk, tensor("n"), 3, at=each(n=[0, 3, 5, 6, 7]))
    with pytest.raises(tvmb.Error, match="too short"):
        run_call(compile_call(aten.chunk.default, tensor("n"), 3), torch.ones(4))


def test_a_slice_of_a_dynamic_axis_has_the_fixed_size_that_the_trace_gave_it():
    def ends(x):
        return x[:, -1:].squeeze(1), x[:, :2].unbind(1)

    run = runner(lower_function(ends, [torch.randn(3, 4)], dynamic=True))
    for x in (torch.randn(3, 4), torch.randn(1, 2)):
        assert_equals_eager(run(x), ends(x))
    with pytest.raises(tvmb.Error, match="not what the traced graph assumes"):
        run(torch.randn(3, 1))


def test_strided_views_follow_the_storage_or_are_refused():
    def views(x):
        written = torch.as_strided_scatter(x.t(), x[0, :2], (2,), (5,), 1)
        return x[1:].as_strided((2, 2), (2, 1)), x.t().as_strided((3,), (4,)), written

    check_function(views, [torch.randn(3, 4)])
    for beyond in (lambda x: x[:, ::3], lambda x: x[1:]):
        with pytest.raises(tvmb.Error, match=r"unsupported operators: aten\.as_strided"):
            lower_function(lambda x, f=beyond: f(x).as_strided((2,), (1,), 0), [torch.ones(3, 4)])
