"""In-place operators in TorchScript show through views and aliases, as in eager PyTorch."""

import numpy as np
import pytest
import torch
from script_checks import Compiled, check, random
from torch import Tensor

import tvmb

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")

MATRICES = [random(4, 4), random(2, 6, seed=1), -random(4, 4), random(5, 2, seed=2)]


def through_views(x):
    y = x * 1
    column, flat = y[:, 1], y.view(-1)
    y[0] = 5.0
    y.t()[1:, ::2].mul_(2)
    flat[3:].sub_(1)
    y.diagonal().neg_()
    y.narrow(1, -1, 1).masked_fill_(x[:, :1] > 0, 7)
    y.unsqueeze(0).permute(2, 0, 1)[0].exp_()
    y.chunk(2, 1)[1].clamp_(-1, 1)
    y.unfold(1, 2, 2)[..., 0].add_(3)
    y[y < -1] = 0.25
    y[1, 1] += 2
    return y, column, flat


def on_the_input(x):
    before = x + 0
    x[:, 0].zero_()
    x.detach().float().to(device=x.device, dtype=x.dtype).to(x.device).contiguous().reshape(-1)[
        1
    ] = 9.0
    kept = torch.dropout(x, 0.5, False).add_(1) * 1
    x.double().add_(100)
    x.clone().add_(100)
    return before, kept


def with_out(x):
    y, z, places = torch.zeros_like(x), torch.empty(0), torch.zeros_like(x[0]).long()
    torch.add(x, 1, out=y)
    torch.mul(x[0], x[1], out=y[1])
    torch.matmul(x, y.t(), out=z)
    torch.argmax(x, 0, out=places)
    return y, z, places


def keeping_the_dtype(x):
    counts, y, flags = x.long(), x.clone(), x > 0
    counts *= 3
    counts.floor_divide_(2)
    y += x.double()
    y[0].lt_(0)
    counts[1].copy_(x[0] * 10)
    flags &= x < 1
    return counts, y, flags


def changing_the_shape(x):
    y = x + 1
    same, row = y, y[0]
    y.t_().unsqueeze_(0).add_(1)
    return same, row


def either_of_two(x):
    a, b = x + 1, x + 2
    chosen = a if x.sum() > 0 else b[1:]
    chosen.mul_(3)
    a[0] = 1.0
    return a, b, chosen


def input_or_new(x):
    y = x if x.sum() > 0 else x * 2
    y += 1
    return y


def alias_on_the_first_trip(x):
    y = x
    for _ in range(x.size(0) - 2):
        y += 1
        y = y * 2
    return y


def swapping_buffers(x):
    a, b = x.clone(), torch.zeros_like(x)
    first = a
    for i in range(x.size(0)):
        b.copy_(a * 0.5 + i)
        a, b = b, a
    return first, a, b


def becoming_one(x):
    a, b = x + 1, x + 2
    for _ in range(x.size(0)):
        a += 1
        b = b * 1.5
        a = b
    return a, b


def ever_narrower(x):
    rest = x
    while rest.size(0) > 1:
        rest = rest[1:]
        rest *= 2
    return rest


def one_tensor_listed_often(x):
    h = x[0].clone()
    seen: list[Tensor] = []
    for i in range(x.size(0)):
        h += x[i]
        seen.append(h)
        if h.sum() > 0:
            h = h.clone()
    return torch.stack(seen)


def through_a_list(x):
    for i, row in enumerate(x.unbind(0)):
        row.add_(i)
    return x.sum(0)


def view_or_copy_by_strides(x):
    y = x + 1
    y.t().reshape(-1).add_(1)
    y[:, 0].unsqueeze(1).reshape(-1).add_(10)
    y[:, :2].contiguous().add_(100)
    y[:, ::2].flatten().add_(1000)
    return y


@pytest.mark.parametrize(
    ("function", "mutated"),
    [
        *((each, []) for each in (through_views, with_out, keeping_the_dtype, changing_the_shape)),
        *((each, []) for each in (either_of_two, swapping_buffers, becoming_one)),
        *((each, []) for each in (one_tensor_listed_often, view_or_copy_by_strides)),
        *((each, ["x"]) for each in (on_the_input, input_or_new, alias_on_the_first_trip)),
        *((each, ["x"]) for each in (ever_narrower, through_a_list)),
    ],
)
def test_writes_show_where_pytorch_shows_them(function, mutated):
    assert check(function, *MATRICES).mutated == mutated


def test_writes_that_nothing_else_sees_need_no_addresses():
    def private(x):
        h = x + 1
        for _ in range(x.size(0)):
            h += 1
            h = (h.t().contiguous().mul_(0.5) if h.sum() > 0 else h.t() * 1).t()
        return h

    assert "gather" not in check(private, *MATRICES).executable.disassemble()


def test_filling_rows_does_not_copy_the_whole():
    def fill(x, n: int):
        out = torch.zeros(n, x.size(0))
        for i in range(n):
            out[i] = x * i
            out[i, 0] += 1
        return out[-1]

    compiled = check(fill, (random(4), 3))
    x, rows = random(1024), 1024
    vm = tvmb.VirtualMachine(compiled.executable, memory_limit=rows * x.nbytes * 3 // 2)
    np.testing.assert_allclose(vm["main"](x, rows), fill(x, rows), rtol=1e-6)


def test_a_result_that_does_not_fit_is_an_error():
    def add(x, y):
        return x.add_(y)

    with pytest.raises(tvmb.Error, match="another shape"):
        check(add, (random(3), random(1))).run(random(1), random(3))
    with pytest.raises(tvmb.Error, match="does not fit"):
        Compiled(add, torch.ones(2, dtype=torch.int64), random(2))


def unknown_strides(x):
    y = x.t() + 1
    y.reshape(-1).add_(1)
    return y


def undeclared_view(x):
    return torch.einsum("ij->ji", x).add_(1)


def reshaping_the_input(x):
    return x.unsqueeze_(0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (unknown_strides, "aten::add_ .* aten::reshape .* may give a view or a copy"),
        (undeclared_view, "aten::einsum .* may give a view or a copy"),
        (reshaping_the_input, "changing in place the shape of an argument"),
    ],
)
def test_what_cannot_be_decided_is_refused(function, message):
    with pytest.raises(tvmb.Error, match=message):
        Compiled(function, random(3, 3))


class RandomProgram:
    """Statements on four square matrices, any of which may become a view of another."""

    NAMES = ("x", "a", "b", "c")

    def __init__(self, seed):
        self.pick = np.random.default_rng(seed).choice
        body = "".join(self.statement(1) for _ in range(6))
        self.source = (
            f"def program(x, n: int):\n a = x + 1\n b = x * 2\n c = a\n{body} return a, b, c\n"
        )

    def statement(self, depth):
        p, q = self.pick(self.NAMES, 2)
        if depth < 4 and self.pick(3) == 0:
            heads = [f"if {p}[0, 1] > {q}[1, 0]:", "for _ in range(n):", "if n == 1:"]
            return self.compound(self.pick(heads), depth)
        statements = [
            *(
                f"{p} = {q}",
                f"{p}, {q} = {q}, {p}",
                f"{p} = {q}.t()",
                f"{p} = {q} - 1",
                f"{p} += 1",
            ),
            *(f"{p}.neg_()", f"{p}[1] = {q}[:, 0] * 1", f"{p}[:, 1:].sub_({q}.max())"),
            *(f"{p}[n, 0] += 3", f"{p} = [{p}, {q}, a][n]", f"{p}.copy_({q}.flip([0]))"),
        ]
        return " " * depth + self.pick(statements) + "\n"

    def compound(self, head, depth):
        def block():
            return "".join(self.statement(depth + 1) for _ in range(self.pick([1, 2, 3])))

        indent, text = " " * depth, block()
        if head.startswith("if"):
            text += f"{indent}else:\n{block()}"
        elif self.pick(3) == 0:
            text += (
                f"{indent} if a[0, 0] > 2:\n{indent}  {self.pick(['break', 'continue'])}\n{block()}"
            )
        return f"{indent}{head}\n{text}"


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_of_aliases_and_writes(seed):
    program = torch.jit.CompilationUnit(RandomProgram(seed).source).program
    check(program, *(((random(3 + n, 3 + n, seed=n) * 3).round(), n) for n in range(3)))
