"""Programs from torch.export: their sizes, structure, mutation and weights."""

import collections
import copy
import dataclasses
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import tvmb
from support.torch_programs import assert_runs_like, assert_same, machine

pytestmark = pytest.mark.filterwarnings("error:tvmb")


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def saved(program, folder):
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


# ---- Sizes ----


def test_a_named_dimension_keeps_its_name_and_upper_bound():
    model = nn.Sequential(nn.Linear(100, 10), nn.ReLU())
    shapes = [{0: Dim("batch", min=2, max=64)}]
    executable = tvmb.compile(model, (torch.randn(4, 100),), dynamic_shapes=shapes)
    assert str(executable.functions["main"]) == (
        "(input: float32[batch, 100]) -> (output_0: float32[batch, 10]) where batch <= 64"
    )
    vm = tvmb.VirtualMachine(executable)
    for batch in (0, 1, 7, 64):
        assert_runs_like(vm, model, torch.randn(batch, 100))
    with pytest.raises(tvmb.Error, match=r'input "input", axis 0.*batch must be at most 64'):
        vm["main"](torch.randn(65, 100))
    with pytest.raises(tvmb.Error, match="axis 1 is 99, but must be 100"):
        vm["main"](torch.randn(4, 99))


def test_derived_sizes_are_solved_and_checked():
    def model(x, y):
        return x[1::2] + y[1:]

    s = Dim("s", min=3, max=50)
    shapes = {"x": [2 * s + 1], "y": [s + 1]}
    vm = machine(model, (torch.randn(9), torch.randn(5)), dynamic_shapes=shapes)
    assert_runs_like(vm, model, torch.randn(7), torch.randn(4))
    assert_runs_like(vm, model, torch.randn(21), torch.randn(11))
    wrong = {(8, 4): r"must be 2\*s \+ 1", (9, 4): r"must be s \+ 1", (5, 3): "at least 3"}
    for sizes, message in wrong.items():
        with pytest.raises(tvmb.Error, match=message):
            vm["main"](*map(torch.randn, sizes))


@pytest.mark.parametrize("route", ["program", "strict", "file"])
def test_the_guards_of_an_export_are_enforced(route, tmp_path):
    class Model(nn.Module):
        def forward(self, x, *rest):
            even_and_short = x.shape[0] % 2 == 0 and x.shape[0] < rest[0].shape[0]
            return x.sum() + rest[0] if even_and_short else -x

    shapes = {"x": [Dim.AUTO], "rest": ([Dim.AUTO],)}
    examples = torch.randn(4), torch.randn(9)
    program = torch.export.export(
        Model(), examples, None, dynamic_shapes=shapes, strict=route == "strict"
    )
    vm = machine(saved(program, tmp_path) if route == "file" else program)
    assert_runs_like(vm, Model(), torch.randn(6), torch.randn(7))
    with pytest.raises(tvmb.Error, match=r"assumed that \(?x_dim0 % 2\)? == 0"):
        vm["main"](torch.randn(5), torch.randn(7))
    with pytest.raises(tvmb.Error, match="assumed that x_dim0 < rest_0_dim0"):
        vm["main"](torch.randn(8), torch.randn(7))


@pytest.mark.parametrize(("rows", "axis", "size"), [(3, 1, 4), (1, 0, 1)])
def test_an_automatic_dimension_that_froze_is_reported(rows, axis, size):
    shapes = [{axis: Dim.AUTO}]
    with pytest.warns(UserWarning, match=f"axis {axis} of .*input.* froze it at {size}"):
        executable = tvmb.compile(nn.Linear(4, 2), torch.randn(rows, 4), dynamic_shapes=shapes)
    assert executable.functions["main"].inputs[0].shape == (rows, 4)


def test_an_example_too_small_for_its_dim_is_explained():
    with pytest.raises(tvmb.Error, match="froze it at 1; give an example of 2 or more"):
        tvmb.compile(nn.Linear(4, 2), torch.randn(1, 4), dynamic_shapes=[{0: Dim("batch")}])


def test_an_integer_argument_may_be_dynamic():
    def model(x, count):
        return x.repeat(count), count + x.shape[0]

    vm = machine(model, (torch.randn(3), 4), dynamic_shapes=([Dim.DYNAMIC], Dim.DYNAMIC))
    assert_runs_like(vm, model, torch.randn(5), 2)


# ---- Structure ----

Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Output:
    logits: torch.Tensor
    loss: torch.Tensor | None = None


torch.export.register_dataclass(Output, serialized_type_name="test_torch_export.Output")


def nested(x, batch, scale=1, *, mode="sum", mask=None):
    total = (x + batch["ids"] + batch["more"][1]) * scale * mask
    return {"total": total, "states": [x + 1, None], "pair": Pair(x.min(), x.max())}


def test_structure_survives_a_file_and_needs_no_torch(tmp_path):
    x, ids, more, mask = torch.arange(12.0).reshape(4, 3)
    args, kwargs = (x, {"ids": ids, "more": (None, more)}, 2), {"mask": mask, "mode": "sum"}
    tvmb.compile(nested, args, kwargs).save(tmp_path / "model.tvmb")
    executable = tvmb.load(tmp_path / "model.tvmb")
    signature = executable.functions["main"]
    assert [each.name for each in signature.inputs] == ["x", "batch.ids", "batch.more.1", "mask"]
    assert [each.name for each in signature.outputs] == [
        "total",
        "states.0",
        "pair.low",
        "pair.high",
    ]
    assert {"scale is 2", "mode is 'sum'"} <= set(signature.assumptions)

    vm = tvmb.VirtualMachine(executable)
    assert_same(vm["main"](*args, **kwargs), nested(*args, **kwargs))
    with pytest.raises(tvmb.Error, match='"scale" was frozen at 2'):
        vm["main"](*args[:2], 3, mask=mask)

    script = """if True:
        import sys, tvmb
        vm = tvmb.VirtualMachine(tvmb.load(sys.argv[1]))
        batch = {"ids": [0, 0, 0], "more": (None, [1, 1, 1])}
        result = vm["main"]([1, 2, 3], batch, mask=[1, 0, 1])
        print(result["total"].numpy(), float(result["pair"].high), "torch" in sys.modules)
    """
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.tvmb"])
    assert printed == b"[4. 0. 8.] 3.0 False\n"


def test_dataclasses_go_in_and_come_out():
    vm = machine(lambda given: Output(given.logits * 2), (Output(torch.ones(2)),))
    result = vm["main"](Output(torch.tensor([1.0, 2.0])))
    assert result.logits.numpy().tolist() == [2, 4]
    assert result.loss is None


def test_one_example_for_two_inputs_leaves_them_apart():
    x = torch.randn(3)
    model = Function(lambda a, b: a - 2 * b)
    assert_runs_like(machine(model, (x, x)), model, torch.randn(3), torch.randn(3))
    with pytest.warns(UserWarning, match='ignores "a"'):
        tvmb.compile(torch.export.export(model, (x, x)))


# ---- Mutation ----


def test_writes_through_views_reach_the_input():
    def model(x, y, untouched):
        row = x[0]
        row.add_(untouched[0])
        x.t()[1].mul_(2)
        y.masked_fill_(y > 0, 5)
        return row * 1, x.sum()

    def examples(rows):
        return torch.randn(rows, 3), torch.randn(4), torch.randn(2)

    executable = tvmb.compile(model, examples(2), dynamic_shapes=({0: Dim("rows")}, None, None))
    assert [each.mutated for each in executable.functions["main"].inputs] == [True, True, False]
    assert_runs_like(tvmb.VirtualMachine(executable), model, *examples(5))


def test_a_function_may_only_mutate():
    def model(x):
        x += 1

    assert_runs_like(machine(model, torch.zeros(2)), model, torch.randn(2))


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([1.0, 2.0]))
        self.register_buffer("calls", torch.tensor(0), persistent=False)

    def forward(self, x):
        self.total += x
        self.calls += 1
        return self.total / self.calls


def test_each_machine_keeps_the_buffers_that_a_module_mutates(tmp_path):
    tvmb.compile(Accumulator(), torch.ones(2)).save(tmp_path / "model.tvmb")
    executable = tvmb.load(tmp_path / "model.tvmb")
    for _ in range(2):
        vm, model = tvmb.VirtualMachine(executable), Accumulator()
        for x in torch.randn(3, 2):
            assert_runs_like(vm, model, x)

    total = np.float32([10, 20])
    vm.set_input("main", total=total, calls=np.array(1))
    assert vm["main"](torch.full([2], 2.0)).numpy().tolist() == [6, 11]
    assert total.tolist() == [12, 22]


@pytest.mark.parametrize("kind", ["attribute", "shared"])
def test_state_that_cannot_be_kept_is_refused(kind):
    model = Accumulator()
    if kind == "attribute":
        del model.total
        model.total = torch.zeros(2)
    else:
        model.register_buffer("first", model.total[:1])
    with pytest.raises(tvmb.Error, match=r"register it as buffer|shares memory|make the program"):
        tvmb.compile(model, torch.ones(2))


def test_training_mode_is_followed_with_a_warning():
    model = nn.BatchNorm1d(3)
    with pytest.warns(UserWarning, match="training mode; call eval"):
        vm = machine(copy.deepcopy(model), torch.randn(5, 3))
    assert_runs_like(vm, model, torch.randn(5, 3))


# ---- Weights and outputs ----


def test_tied_weights_are_stored_once(tmp_path):
    model = nn.Sequential(nn.Embedding(1031, 64), nn.Linear(64, 1031, bias=False))
    model[1].weight = model[0].weight
    ids = torch.tensor([[0, 1030, 517]])
    for source in ((model, ids), (saved(torch.export.export(model, (ids,)), tmp_path),)):
        tvmb.compile(*source).save(tmp_path / "model.tvmb")
        assert (tmp_path / "model.tvmb").stat().st_size < 1.1 * model[0].weight.nbytes
    vm = tvmb.VirtualMachine(tvmb.load(tmp_path / "model.tvmb"))
    assert_runs_like(vm, model, ids)
    with pytest.raises(tvmb.Error, match="1031"):
        vm["main"]([[0, 1, 1031]])


def test_weights_may_be_misaligned_as_in_a_mapped_checkpoint():
    model = nn.Linear(2, 2)
    content = bytearray(1) + np.float32([1, 2]).tobytes()
    model.bias = nn.Parameter(torch.frombuffer(content, dtype=torch.float32, offset=1))
    assert model.bias.data_ptr() % 4
    assert_runs_like(machine(model, torch.ones(2)), model, torch.randn(2))


def test_intermediate_values_go_by_node_or_submodule():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(inplace=True), nn.Linear(4, 2))
    x = torch.randn(5, 3)
    program = torch.export.export(model, (x,))
    vm = machine(tvmb.torch.from_exported(program, outputs=["linear", "1", "input"]))
    assert_same(vm["main"](x), (model[0](x), model[:2](x), x))
    assert_same(vm.get_output("main", "1"), model[:2](x))
    assert_runs_like(machine(program), model, x)
    with pytest.raises(tvmb.Error, match='no node or submodule "fc"'):
        tvmb.torch.from_exported(program, outputs=["fc"])


# ---- Mistakes ----


def test_mistaken_calls_are_explained(tmp_path):
    model = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="needs example inputs"):
        tvmb.compile(model)
    with pytest.raises(tvmb.Error, match=r"torch\.export failed"):
        tvmb.compile(model, torch.ones(3))
    with pytest.raises(tvmb.Error, match="meta device"):
        tvmb.compile(copy.deepcopy(model).to("meta"), torch.ones(2, device="meta"))
    path = saved(torch.export.export(model, (torch.ones(2),)), tmp_path)
    path.write_bytes(path.read_bytes().replace(b"graph_module", b"graph_modula"))
    with pytest.raises(tvmb.Error, match="cannot load this archive"):
        tvmb.compile(path)


def test_the_front_end_is_imported_on_first_use(monkeypatch):
    front_end = tvmb.torch
    monkeypatch.delattr(tvmb, "torch")
    assert tvmb.torch is front_end
    assert not hasattr(tvmb, "torchvision")


def test_examples_may_be_arrays_and_inputs_may_require_a_gradient():
    model, x = nn.Linear(2, 2), torch.randn(3, 2, requires_grad=True)
    assert_runs_like(machine(model, np.ones((3, 2), np.float32)), model, x)
    with pytest.raises(BufferError, match="gradient"):
        machine(lambda x: x.add_(1), torch.ones(3, 2))["main"](x)


# ---- The command ----


def command(*arguments):
    return subprocess.run(["tvmb", *arguments], capture_output=True, text=True)


def test_the_command_compiles_a_pt2_file_and_shows_its_assumptions(tmp_path, monkeypatch):
    weight, x = torch.randn(300, 300), torch.randn(5, 300)
    model = Function(lambda x, scale: ((x @ weight).relu() * scale).sum())
    shapes = {"x": [Dim("n", max=9), Dim.AUTO], "scale": None}
    source, target = tmp_path / "model.pt2", tmp_path / "model.tvmb"
    torch.export.save(torch.export.export(model, (x, 2), dynamic_shapes=shapes), source)
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    done = command("compile", source, "-o", target, "--output", "relu")
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.endswith("the export froze it at 300\n")
    assert not list(tmp_path.glob("tvmb-*"))
    found = tvmb.VirtualMachine(tvmb.load(target))["main"](x[:3], scale=2)
    np.testing.assert_allclose(found, (x[:3] @ weight).relu(), atol=1e-4)
    assert 'where  "x_dim0 <= 9"\n  where  "scale is 2"\n' in command("inspect", target).stdout


def test_only_what_is_named_as_pytorchs_is_unpickled(tmp_path):
    archive = saved(torch.export.export(nn.ReLU(), (torch.ones(2),)), tmp_path)
    assert machine(archive)["main"]([-1, 2]).numpy().tolist() == [0, 2]
    disguised = archive.rename(tmp_path / "model.onnx")
    assert "this is a zip archive" in command("compile", disguised, "-o", tmp_path / "x").stderr
    for source in (disguised, disguised.read_bytes()):
        with pytest.raises(tvmb.Error, match="this is a zip archive"):
            tvmb.compile(source)

    torch.jit.script(nn.ReLU()).save(tmp_path / "scripted.pt")
    vm = machine(tmp_path / "scripted.pt", torch.ones(2))
    assert vm["main"]([-1, 2]).numpy().tolist() == [0, 2]


def test_the_command_explains_a_pt2_file_that_it_cannot_read(tmp_path, monkeypatch):
    source, target = tmp_path / "model.pt2", tmp_path / "model.tvmb"
    source.write_text("text")
    done = command("compile", source, "-o", target)
    assert done.returncode == 1
    assert done.stderr == f"tvmb: {source}: this is no file from torch.export.save\n"
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))
    assert "python3 with tvmb and torch" in command("compile", source, "-o", target).stderr
