"""TorchScript's lists, tuples, dicts, objects and attributes, and the compiled signature."""

import io
from typing import NamedTuple

import numpy as np
import pytest
import torch
from script_checks import Compiled, assert_same, check, random
from torch import Tensor, nn

import tvmb
from tvmb.torch import from_script
from tvmb.torch._builder import DTYPES
from tvmb.torch._table import DTYPE_NUMBERS

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")

MATRICES = [random(5, 4), random(1, 3, seed=1), random(8, 2, seed=2)]


class Pair(NamedTuple):
    total: Tensor
    rows: int


class Accumulator:
    def __init__(self, first: Tensor):
        self.total = first
        self.count = 0

    def add(self, x: Tensor):
        self.total = self.total + x
        self.count += 1


def test_lists_of_tensors_that_a_loop_builds():
    def running(x):
        sums = [x[0]]
        pairs: list[tuple[Tensor, int]] = []
        for i in range(x.size(0)):
            sums.append(sums[-1] + x[i])
            if i % 2 == 0:
                pairs.append((x[: i + 1], i))
        sums[0] = sums.pop() * 2
        sums.insert(1, x[-1])
        parts = [rows * i for rows, i in pairs]
        return torch.stack(sums[::-1], dim=-1), torch.cat(parts + parts[1:]), len(pairs)

    assert check(running, *MATRICES).loops >= 2


def test_lists_of_numbers():
    def positives(x, k: int):
        found: list[int] = []
        for i in range(x.numel()):
            if x.flatten()[i] > 0:
                found.append(i)
        table = [10, 20, 30]
        table[k] += x.size(0)
        column: list[float] = x[:, 0].tolist()
        facts = 2 in found, sum(found), max(column), found == [0, 3], list(x.shape) != [5, 4]
        return (
            torch.tensor(found),
            facts,
            table[k - 1],
            torch.tensor([k, x.size(1)]),
            x.shape[1:][0],
        )

    compiled = check(
        torch.jit.script(positives),
        *((x, k) for k, x in enumerate(MATRICES)),
        (-torch.ones(2, 2), -1),
    )
    with pytest.raises(tvmb.Error, match="IndexError: list index out of range"):
        compiled.run(random(2, 2), 3)


def test_pieces_whose_number_a_run_decides():
    def pieces(x):
        rows = [row * 2 for row in x.unbind(0)]
        sums = [part.sum(0) for part in x.split(3)]
        left, right = x.chunk(2, dim=1)
        return torch.stack(rows), torch.stack(sums), left.sum() - right.sum(), len(x.chunk(4))

    check(pieces, *MATRICES)


def test_loops_over_lists_of_mixed_things_are_expanded():
    def mixed(x):
        shape = [1]
        for axis in range(x.dim()):
            shape.append(x.size(axis))
        total = x.sum()
        for part in [x, x[0], x.long()]:
            if total > 3:
                break
            total = total + part.sum().abs()
        for name in ["sin", "cos"]:
            x = x.sin() if name == "sin" else x.cos()
        return x.view(shape), total

    assert check(mixed, *MATRICES, random(2, 2) * 0.01).loops == 0


def test_dicts_and_named_tuples_survive_save_and_load(tmp_path):
    def nested(batch: dict[str, Tensor], pair: Pair, extras: list[Tensor], mode: str):
        results = {"first": batch["x"]}
        for name, value in batch.items():
            results[name] = value * pair.rows
        for _ in range(pair.rows):
            results["first"] = results["first"] + extras[1]
        return results, Pair(pair.total + 1, len(batch)), [extras[0]], None, mode

    def arguments(size, rows):
        return (
            {"x": random(size), "y": random(2, size)},
            Pair(random(1), rows),
            [random(2), random(size)],
            "a",
        )

    check(nested, arguments(3, 2), arguments(5, 0)).executable.save(tmp_path / "nested.tvmb")
    found = tvmb.VirtualMachine(tvmb.load(tmp_path / "nested.tvmb"))["main"](*arguments(4, 3))
    assert_same(found, nested(*arguments(4, 3)))
    assert found[1]._fields == Pair._fields


def test_a_dict_returned_from_either_path():
    def either(x):
        for i in range(x.size(0)):
            if x[i, 0] < -1:
                return {"row": x[i], "rest": x[i:]}
        return {"row": x.sum(0), "rest": x}

    check(either, *MATRICES, torch.ones(2, 2))


def test_objects_of_script_classes():
    def mean_row(x):
        accumulator = Accumulator(x[0] * 0)
        with torch.no_grad():
            for row in x:
                accumulator.add(row)
        return accumulator.total / accumulator.count

    check(mean_row, *MATRICES)


def test_two_names_for_one_list_on_some_paths_are_refused():
    def shared(x):
        first, second = [1], [2]
        chosen = first if x.sum() > 0 else second
        chosen.append(3)
        return len(first)

    with pytest.raises(
        tvmb.Error, match=r"aten::append \(test_script_containers.py:\d+\): cannot tell"
    ):
        Compiled(shared, random(2))


def test_a_list_of_run_time_length_cannot_be_a_result():
    def rows(x):
        return [row + 1 for row in x]

    with pytest.raises(tvmb.Error, match=r"in place of its torch\.stack"):
        Compiled(rows, random(2, 2))


class Stateful(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, self.calls, self.scratch, self.sizes = how, 0, torch.zeros(1), [0]
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.scratch = x * 2
        self.total = self.total.to(x.dtype)
        if x.sum() > 0:
            self.scratch += 1
        if self.how == "count":
            self.calls += 1
        elif self.how == "buffer":
            self.total[1:].add_(1)
        elif self.how == "alias":
            (self.total if x.sum() > 0 else x).add_(1)
        elif self.how == "list":
            self.sizes.append(x.size(0))
        return self.scratch + self.calls


def test_an_attribute_may_serve_as_a_variable():
    scripted = torch.jit.script(Stateful("scratch"))
    compiled = Compiled(scripted, random(4))
    assert scripted.scratch.tolist() == [0]
    compiled.agrees(torch.ones(4))
    compiled.agrees(-torch.ones(3))


@pytest.mark.parametrize(
    ("how", "name"),
    [("count", "calls"), ("buffer", "total"), ("alias", "total"), ("list", "sizes")],
)
def test_state_between_calls_is_refused(how, name):
    with pytest.raises(tvmb.Error, match=rf"self\.{name}.* keeps no state"):
        Compiled(Stateful(how), random(4))


def scale(x, y, factor: float = 2.0, dim: int = 0):
    return (x + y).sum(dim) * factor


def test_a_size_may_be_numpys_and_must_be_a_number_or_a_name():
    example = random(3), random(3)
    compiled = Compiled(scale, *example, shapes={"x": np.array([3])})
    assert "x: float32[3]" in str(compiled.executable.functions["main"])
    compiled = Compiled(scale, *example, shapes={"x": [None]})
    assert "x: float32[x_dim0]" in str(compiled.executable.functions["main"])
    with pytest.raises(tvmb.Error, match=r"a size is a number or a name, not 2\.5"):
        Compiled(scale, *example, shapes={"x": [2.5]})


def test_a_bound_dtype_is_numbered_as_in_pytorch_or_refused():
    def convert(x, dtype: torch.dtype):
        return x.to(dtype)

    for dtype in DTYPES:
        assert DTYPE_NUMBERS[dtype] == torch.ops.prim.dtype(torch.empty(0, dtype=dtype))
    with pytest.raises(tvmb.Error, match="complex64 is not supported"):
        Compiled(convert, random(3), bind={"dtype": torch.complex64})


def test_shapes_and_bind_shape_the_signature():
    example = random(2, 3), random(2, 3), 3
    compiled = Compiled(scale, *example, shapes={"x": ["n", 3], "y": "n, 3"}, bind={"dim": 1})
    signature = "(x: float32[n, 3], y: float32[n, 3], factor: float64[]) -> (output_0: float32[n])"
    assert str(compiled.executable.functions["main"]) == signature
    x = random(5, 3)
    assert_same(compiled.run(x, x, factor=0.5), scale(x, x, 0.5, 1))


@pytest.mark.parametrize(
    ("example", "options", "message"),
    [
        ([random(2)], {}, 'lack the argument "y"'),
        ([random(2), 1.5], {}, 'argument "y": the example has a float for Tensor'),
        ([random(2)] * 5, {}, "there are 5 example inputs"),
        ([random(2)] * 2, {"bind": {"axis": 0}}, 'there is no argument "axis"'),
        ([random(2)] * 2, {"shapes": {"z": [1]}}, 'there is no tensor input "z"'),
        ([random(2)] * 2, {"shapes": {"x": [1, 2]}}, 'input "x" has rank 1'),
        ([random(2), random(2), 1.0, 0], {}, "aten::sum .*only a run can tell"),
    ],
)
def test_wrong_examples_and_options_are_named(example, options, message):
    with pytest.raises(tvmb.Error, match=message):
        from_script(torch.jit.script(scale), example, **options)


def test_compile_takes_a_loaded_module_and_leaves_it_alone():
    model = nn.Sequential(nn.Linear(4, 3), nn.ReLU(inplace=True)).eval()
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(model), file)
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    graph = str(loaded.graph)
    run = tvmb.VirtualMachine(tvmb.compile(loaded, (random(2, 4),)))["main"]
    assert_same(run(random(7, 4)), model(random(7, 4)).detach())
    assert str(loaded.graph) == graph
