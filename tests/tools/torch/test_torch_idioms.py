"""Short pieces of everyday PyTorch, through the public ways in and through decompositions."""

import pytest
import torch
from torch.nn import functional

import tvmb
from support.torch_check import assert_equals_eager, check_function, lower_function
from support.torch_compiled import assert_compiles


class Idioms(torch.nn.Module):
    def forward(self, x, y, unused):
        filled = x.clone()
        filled.masked_fill_(x > 0, 2.5)
        return (
            torch.ones(2, 3),
            torch.full((2, 3), 7),
            functional.gelu(x),
            functional.gelu(x, approximate="tanh"),
            x.masked_fill(x < 0, -torch.inf),
            filled,
            x[:, y.argmax(-1), :],
            x[torch.arange(x.size(0)), y.argmax(-1)],
            torch.arange(x.size(-1)) + 1,
        )


def inputs_of(rows, length, width):
    return torch.randn(rows, length, width), torch.randn(rows, length), torch.ones(2)


def test_idioms_through_export():
    free = torch.export.Dim.DYNAMIC
    shapes = (free, free, free), (free, free), None
    executable = tvmb.compile(Idioms(), inputs_of(3, 4, 5), dynamic_shapes=shapes)
    main = tvmb.VirtualMachine(executable)["main"]
    for sizes in ((3, 4, 5), (2, 7, 33), (1, 1, 1)):
        inputs = inputs_of(*sizes)
        outputs = map(torch.from_dlpack, main(*inputs))
        assert_equals_eager(outputs, Idioms()(*inputs), rtol=1e-5, atol=1e-5)


def test_idioms_through_torch_compile():
    assert_compiles(Idioms(), inputs_of(3, 4, 5), inputs_of(6, 7, 33), dynamic=True)


def test_decomposed_operators_keep_sizes_symbolic():
    def decomposed(x):
        rows = torch.tensor([1, 0])
        return (
            x.logsumexp(1),
            functional.normalize(x),
            functional.logsigmoid(x),
            torch.linspace(0, 1, 5) * x[:, :1],
            x.index_add(0, rows, x[:2]),
            x.lerp(x.flip(0), 0.3).nan_to_num(),
            torch.diag_embed(x),
            functional.one_hot(x.argmax(0) % 3, 3),
        )

    check_function(decomposed, [torch.randn(3, 4)], [torch.randn(5, 7)], dynamic=True)


def test_an_operator_without_a_lowering_is_refused_by_its_own_name():
    with pytest.raises(tvmb.Error, match=r"unsupported operators: aten\.igamma\.default"):
        lower_function(lambda x: torch.igamma(x, x), [torch.ones(2)])
