"""Whole models, compiled once by each way in, against eager PyTorch at several sizes. They must
also reach the fused kernels."""

from collections import Counter
from collections.abc import Mapping

import pytest
import torch
from torch.utils import _pytree as pytree

import tvmb
from support.running import assert_close, kernel_calls
from support.torch_models import OTHERS, PUBLISHED

# Batch and length. Dynamo ties together sizes that are equal at first, and compiles again for a
# size of 1, so only the export gets those.
SIZES = [(5, 7), (2, 45), (4, 2)]
SINGLE = [(1, 1), (1, 130)]


@pytest.fixture(params=["export", "compile"])
def check(request, compilations, fresh_dynamo):
    """Compares a model with eager PyTorch, and gives the ops of its kernel calls."""

    @torch.no_grad()
    def compare(architecture, *, tiny):
        model = architecture.model(tiny)
        if request.param == "export":
            example, shapes = (
                architecture.arguments(model, *SIZES[0]),
                architecture.dynamic_shapes(),
            )
            compilations.append(
                tvmb.compile(torch.export.export(model, (), example, dynamic_shapes=shapes))
            )
            run, sizes = tvmb.VirtualMachine(compilations[0])["main"], SIZES + SINGLE
        else:
            run = torch.compile(model, backend="tvmb", dynamic=True, options={"strict": True})
            sizes = SIZES
        for size in sizes:
            arguments = architecture.arguments(model, *size)
            assert_close(arrays(run(**arguments)), arrays(model(**arguments)))
        (executable,) = compilations
        return kernel_calls(executable)

    return compare


def arrays(result):
    leaves = pytree.tree_leaves(dict(result) if isinstance(result, Mapping) else result)
    return [leaf.numpy() for leaf in leaves if leaf is not None]


def between_attentions(calls):
    return [Counter(run.split()) for run in " ".join(calls).split("attention")[1:-1]]


# How many attentions each has when tiny and when published, and how many of them are the first to
# use a mask or an embedding after the first attention of all.
TRANSFORMERS = {
    "distilbert": (2, 6, 0),
    "distilgpt2": (2, 6, 0),
    "vit": (2, 12, 0),
    "t5": (6, 18, 2),
    "whisper": (6, 12, 1),
}


def assert_is_fused(name, calls, *, tiny):
    """A layer is an attention, four products and two norms, as in MiniLM's ONNX export."""
    if name == "resnet18":
        layers = Counter(op.removesuffix("_winograd") for op in calls)
        assert layers == Counter(map=1, conv=20, pool=1, reduce=1, matmul=1), calls
        return
    few, many, beginnings = TRANSFORMERS[name]
    assert calls.count("attention") == (few if tiny else many), calls
    longer = [run for run in between_attentions(calls) if not run <= Counter(matmul=4, norm=2)]
    assert len(longer) <= beginnings, calls


@pytest.mark.models
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model(check, name):
    assert_is_fused(name, check(PUBLISHED[name], tiny=False), tiny=False)


@pytest.mark.parametrize(
    ("check", "name"), [("export", "distilbert"), ("compile", "distilgpt2")], indirect=["check"]
)
def test_a_tiny_transformer(check, name):
    assert_is_fused(name, check(PUBLISHED[name], tiny=True), tiny=True)


@pytest.mark.models
def test_llama_shares_its_heads_and_gets_rms_norms(check):
    calls = check(OTHERS["llama"], tiny=True)
    rotations = Counter(map=4, concat=2)
    assert between_attentions(calls) == [Counter(matmul=4, norm=2, map=1) + rotations], calls


@pytest.mark.models
def test_a_mixture_of_experts_routes_its_tokens(check):
    assert check(OTHERS["mixtral"], tiny=True).count("attention") == 2


@pytest.mark.models
@pytest.mark.parametrize("name", ["mobilenetv3", "efficientnet", "convnext"])
def test_a_convolutional_network_is_fused_and_never_transposed(check, name):
    """The maps are the input's change of layout, and the gate of each squeeze-and-excite block."""
    calls = check(OTHERS[name], tiny=True)
    assert calls.count("map") <= calls.count("reduce"), calls


@pytest.mark.models
def test_swin_gets_attention_in_its_windows(check):
    calls = check(OTHERS["swin"], tiny=True)
    assert (calls.count("attention"), calls.count("softmax")) == (4, 0), calls
