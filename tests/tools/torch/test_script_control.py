"""TorchScript's branches and loops become bytecode, compiled once for all sizes and paths."""

import math

import pytest
import torch
from script_checks import Compiled, check, random
from torch import Tensor, nn

import tvmb

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")

MATRICES = [random(3, 4), random(1, 1, seed=1), random(7, 2, seed=2), -random(3, 4), random(0, 3)]


class IfOnSum(nn.Module):
    def forward(self, x):
        if x.sum() > 0:
            return x + 1
        return x * 2


class NestedIfs(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(random(3, 4, seed=5))

    def forward(self, x):
        if x.sum() > 0:
            y = x + self.weight if x.mean() > 1 else x - self.weight
        else:
            y = x * self.weight if x.mean() < -1 else x / self.weight
        return y


class IntegerFor(nn.Module):
    def forward(self, x):
        total = 1
        for i in range(x.size(0)):
            total += i * 3
        return total


class TensorFor(nn.Module):
    def forward(self, x):
        y = x
        for _ in range(x.size(0)):
            y += 2.0
        return y


class ForWithIf(nn.Module):
    def forward(self, x):
        y = x
        for _ in range(x.size(0)):
            if x.sum() > 0:
                y -= 0.75
            else:
                y += 1.0
        return y


class NestedFor(nn.Module):
    def forward(self, x):
        y = x
        for i in range(x.size(0)):
            y += float(i)
            for j in range(x.size(1)):
                y += x * 0.01 * float(j)
        return y


class IntegerWhile(nn.Module):
    def forward(self, x):
        total, i = 1, 0
        while i < x.size(0):
            total += i + 2
            i += 2
        return total


class TensorWhile(nn.Module):
    def forward(self, x):
        y, i = x, 0
        while i < x.size(0):
            y += float(i) + 2.0
            i += 1
        return y


@pytest.mark.parametrize(
    ("module", "loops", "branches", "mutated"),
    [
        (IfOnSum, 0, 1, []),
        (IntegerFor, 1, 0, []),
        (TensorFor, 1, 0, ["x"]),
        (ForWithIf, 1, 1, ["x"]),
        (NestedFor, 2, 0, ["x"]),
        (IntegerWhile, 1, 0, []),
        (TensorWhile, 1, 0, ["x"]),
    ],
)
def test_control_flow_is_bytecode_and_serves_every_shape(module, loops, branches, mutated):
    compiled = check(module(), *MATRICES)
    assert (compiled.loops, compiled.mutated) == (loops, mutated)
    assert compiled.branches >= branches


def test_nested_ifs_take_all_four_paths():
    compiled = check(NestedIfs(), *(random(3, 4) * 0.1 + shift for shift in (2, 0.5, -0.5, -2)))
    assert compiled.branches == 3


def test_a_loop_of_fixed_length_is_not_unrolled():
    def halve(x):
        for _ in range(3):
            x = x * 0.5 + 1
        return x

    assert check(halve, *MATRICES).loops == 1


def test_break_continue_and_early_return():
    def search(x, limit: float):
        total = torch.zeros_like(x[0])
        for i in range(x.size(0)):
            if x[i, 0] < -0.5:
                continue
            if x[i, 1] > limit:
                return x[i], -i
            for j in range(x.size(1) - 1, -1, -2):
                if x[i, j] > 1:
                    break
                total = total + x[i, j]
            if total.sum() < -6:
                break
        return total, x.size(0)

    calls = [(random(9, 5, seed=seed), limit) for seed in range(6) for limit in (0.5, 9.0)]
    assert check(search, *calls).loops == 2


def test_a_while_loop_on_values_that_grows_a_tensor():
    def grow(x):
        history = x[:0]
        while x.abs().max() < 100:
            if history.size(0) > 0:
                x = x + history[-1].abs()
            x = x * 3
            history = torch.cat([history, x])
        return history

    check(grow, random(2, 3), random(1, 5), random(2, 2) * 1000)


def test_a_loop_until_allclose():
    def root(x):
        guess, previous = x, x + 1
        while not torch.allclose(guess, previous, rtol=1e-2):
            guess, previous = (guess + x / guess) / 2, guess
        return guess

    def close(x, y):
        return torch.allclose(x, y), torch.allclose(x, y, atol=0.5, equal_nan=True)

    check(root, *(x.abs() * 50 for x in MATRICES))
    edges = torch.tensor([[1], [1.25], [math.inf], [-math.inf], [math.nan]])
    check(close, *((x, y) for x in edges for y in edges))


def test_many_early_returns_do_not_multiply_the_work():
    cases = "".join(f"  if n == {i}:\n    return x * {i}\n" for i in range(30))
    unit = torch.jit.CompilationUnit(f"def pick(x, n: int):\n{cases}  return -x\n")
    check(unit.pick, *((random(2), n) for n in (0, 17, 29, 30)))


def test_python_arithmetic_on_run_time_numbers():
    def arithmetic(x, n: int, f: float, flag: bool):
        integers = n // 3, n % -4, -n, abs(n), max(n, 2), n << 2, n & 6, int(f), math.floor(f)
        floats = n / 4, f**2, n**2, f % 2, f // 2, float(n), math.exp(f), min(f, n), round(f)
        tests = flag and n > 0, not flag or f == 2.5, bool(n), math.isnan(f), n != f
        read = int(x.sum()), float(x[0]), x[1].item() * 2, bool(x[0] > 0), x * f + n
        return integers, floats, tests, read, divmod(n, 5), int(flag)

    scripted = torch.jit.script(arithmetic)
    check(
        scripted, (random(3), 7, 2.5, True), (random(2), -7, -3.5, False), (random(4), 0, 0, True)
    )


def test_a_logarithm_counts_the_digits_of_a_power_of_ten():
    def digits(n: int):
        return int(math.log10(n)) + 1

    check(digits, (999,), (1000,), (10**15,))


def test_what_is_known_is_folded():
    class Folding(nn.Module):
        def __init__(self):
            super().__init__()
            self.mode, self.drop = "twice", nn.Dropout()

        def forward(self, x, mask: Tensor | None = None):
            if x.dim() == 1:
                x = x.unsqueeze(0)
            if mask is not None:
                x = x * mask
            if self.training or x.dtype != torch.float32:
                x = x.sum()
            return self.drop(x * 2 if self.mode.upper() == "TWICE" else x.long())

    assert check(Folding().eval(), random(3), random(5)).branches == 0


def test_raise_and_assert_are_run_time_checks_with_their_message():
    def guarded(x, n: int):
        assert x.size(0) > 1, "too short"
        if x.sum() > 100:
            if n == 1:
                raise KeyError("one")
            raise ValueError(f"too large: {n}")
        for _ in range(n - 5):
            raise RuntimeError("too many")
        return x[1] + 6 // n

    compiled = check(guarded, (random(3), 2))
    for arguments, message in [
        ((random(1), 2), "AssertionError: too short"),
        ((random(2) + 99, 2), "ValueError: too large"),
        ((random(2) + 99, 1), "KeyError: one"),
        ((random(2), 6), "RuntimeError: too many"),
        ((random(2), 0), "ZeroDivisionError"),
    ]:
        with pytest.raises(tvmb.Error, match=message):
            compiled.run(*arguments)


def test_a_function_that_always_raises_is_refused():
    def matrices_only(x):
        assert x.dim() == 2, "give a matrix"
        return x

    with pytest.raises(tvmb.Error, match="every call would fail: AssertionError: give a matrix"):
        Compiled(matrices_only, random(3))


def test_optionals_that_a_run_decides():
    def best_row(x, w):
        best: Tensor | None = None
        place: int | None = None
        for i in range(x.size(0)):
            if x[i].sum() > 0 and (best is None or bool(x[i].sum() > best.sum())):
                best, place = x[i], i
        return nn.functional.linear(x, w, best), -1 if place is None else place

    w = random(4, 4)
    check(best_row, (random(6, 4), w), (-random(3, 4).abs(), w), (random(0, 4), w))


def test_a_result_that_turns_out_none_is_an_error():
    def positive(x) -> Tensor | None:
        return x if x.sum() > 0 else None

    with pytest.raises(tvmb.Error, match="the result is None"):
        check(positive, torch.ones(2)).run(-torch.ones(2))


def test_a_first_trip_may_settle_dtype_and_rank():
    def add_rows(x):
        total = torch.tensor(0)
        for row in x:
            total = total + row
        return total

    compiled = check(add_rows, *MATRICES[:3])
    assert compiled.loops == 1
    with pytest.raises(tvmb.Error, match="the loop must make a trip"):
        compiled.run(random(0, 3))


def test_a_dtype_or_rank_may_depend_on_the_path_until_an_operator_settles_it():
    def settled(x):
        y = x if x.sum() > 0 else x.sum(0).double()
        y += 1
        return torch.stack([y, y * 2]).float().reshape(-1), y.dim()

    assert check(settled, *MATRICES).mutated == ["x"]


def test_a_result_whose_rank_depends_on_the_path_is_refused():
    def two_ranks(x):
        y = x if x.sum() > 0 else x.sum(0)
        return y + 1

    def ever_deeper(x):
        for _ in range(x.size(0)):
            x = x.unsqueeze(0)
        return x

    for function in (two_ranks, ever_deeper):
        with pytest.raises(
            tvmb.Error, match=r"of rank \d on one path, and .* of rank \d on another"
        ):
            Compiled(function, random(2, 3))
