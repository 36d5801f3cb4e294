"""Under torch.compile, strides, aliases and writes are as the eager code round a graph expects."""

import copy

import pytest
import torch
from torch import nn

import tvmb
from support.torch_compiled import assert_close, strictly

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

both_ways = pytest.mark.parametrize("dynamic", [False, True])


def sharing(tensors):
    """For each tensor, the first that has its storage, and how far it lies from that one."""
    storages = [tensor.untyped_storage() for tensor in tensors]
    firsts = map(storages.index, storages)
    return [(i, x.data_ptr() - tensors[i].data_ptr()) for i, x in zip(firsts, tensors, strict=True)]


def assert_same_effect(function, make_inputs, *, dynamic):
    compiled = strictly(function, dynamic=dynamic)
    for rows in (4, 6):
        base = torch.randn(rows, 5, 3)
        our_base, their_base = base.clone(), base.clone()
        ours, theirs = make_inputs(our_base), make_inputs(their_base)
        ours, theirs = [*ours, *compiled(*ours)], [*theirs, *function(*theirs)]
        assert_close(ours, theirs, check_stride=True)
        assert_close(our_base, their_base)
        assert sharing(ours) == sharing(theirs)
        assert bool(our_base._version) == bool(their_base._version)


@both_ways
def test_results_have_eager_strides(dynamic):
    def function(x):
        return x.permute(2, 0, 1) + 1, (x * 2)[:, ::2], x.sum(0).expand(7, 5, 3), x.sin().mT

    assert_same_effect(function, lambda base: [base], dynamic=dynamic)


@both_ways
def test_results_alias_inputs_and_each_other(dynamic):
    def function(x):
        y = x + 1
        return x[1:].mT, y, y.view(-1), *(x * 2).split(2, 1), x + 1, x.clone(), x.contiguous()

    assert_same_effect(function, lambda base: [base[1:]], dynamic=dynamic)


@both_ways
@pytest.mark.parametrize("view", [lambda base: base, lambda base: base[1:, 1::2]])
def test_writes_through_views_reach_the_input(view, dynamic):
    def function(x):
        before = x.clone()
        row = x[1]
        row.mul_(2)
        x.transpose(0, 1)[0].add_(1)
        return before, row, x[2:], x + 1

    assert_same_effect(function, lambda base: [view(base)], dynamic=dynamic)


def test_a_copy_that_decomposes_to_a_view_is_still_a_copy():
    def function(x):
        return (torch.as_strided_copy(x, x.shape, x.stride()),)

    assert_same_effect(function, lambda base: [base], dynamic=False)


def test_a_write_is_seen_through_another_input():
    def function(a, b):
        a.add_(1)
        return (a.sum() + b,)

    assert_same_effect(function, lambda base: [base[:3], base[1:]], dynamic=False)
    assert_same_effect(function, lambda base: [base, base], dynamic=False)


def test_an_overlap_that_was_not_traced_is_never_wrong():
    def function(a, b):
        a.add_(1)
        return b * 2

    lenient, strict = torch.compile(function, backend="tvmb"), strictly(function)
    base = torch.zeros(8)
    for compiled in (lenient, strict):
        compiled(torch.zeros(4), torch.zeros(4))
        assert compiled(base[:4], base[4:]).tolist() == [0, 0, 0, 0]
    with pytest.warns(UserWarning, match="overlap"):
        assert lenient(base[:4], base[2:6]).tolist() == [6, 6, 0, 0]
    with pytest.raises(tvmb.Error, match="overlap"):
        strict(base[:4], base[2:6])


def test_a_view_after_a_graph_break_finds_eager_strides():
    def function(x):
        y = x.t() * 2
        torch._dynamo.graph_break()
        return y.t().view(-1) + 1

    x = torch.randn(3, 4)
    assert_close(strictly(function)(x), function(x))


def test_writing_to_a_result_disturbs_nothing():
    model = nn.Linear(3, 3).requires_grad_(False)

    def function(x):
        return x + 0, model.weight * 1, torch.ones(2), torch.tensor([1, 2])

    compiled, x = strictly(function), torch.randn(3)
    expected, kept = function(x), compiled(x)
    for result in compiled(x):
        result.zero_()
    assert_close([compiled(x), kept, function(x)], [expected] * 3)


def test_a_batch_norm_in_training_updates_its_buffers():
    ours = nn.BatchNorm1d(3)
    theirs, compiled = copy.deepcopy(ours), strictly(ours)
    with torch.no_grad():
        for x in torch.randn(3, 5, 3):
            assert_close(compiled(x), theirs(x))
    assert_close(ours.state_dict(), theirs.state_dict())


def test_a_graph_may_leave_nothing_for_the_vm():
    x = torch.randn(3, 4)
    assert strictly(lambda x: x.t()[1:])(x).data_ptr() == x[:, 1:].data_ptr()
