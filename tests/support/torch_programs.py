"""Compiling whole PyTorch programs, and checking them against eager PyTorch."""

import copy

import torch
from torch.utils._pytree import tree_leaves

import tvmb


def machine(model, *args, **options):
    return tvmb.VirtualMachine(tvmb.compile(model, *args, **options), threads=1)


def assert_same(actual, expected):
    """Nested alike or not, the leaves must agree."""
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if isinstance(ours, tvmb.Tensor):
            found, wanted = torch.from_dlpack(ours), torch.as_tensor(theirs)
            torch.testing.assert_close(found, wanted, rtol=1e-5, atol=1e-5)
        else:
            torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-5)


def assert_runs_like(vm, model, *args, **kwargs):
    """Both the results, and what becomes of the inputs."""
    their_args, their_kwargs = copy.deepcopy((args, kwargs))
    with torch.no_grad():
        expected = model(*their_args, **their_kwargs)
    assert_same(vm["main"](*args, **kwargs), expected)
    assert_same((args, kwargs), (their_args, their_kwargs))
