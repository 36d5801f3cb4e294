"""Modules and executables from Python: reading, binding, comparing, saving and loading."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import tvmb
from onnx_graph import Graph
from rows import normal
from support.json_graphs import SUM_AND_DIFFERENCE, graph, node, tensor
from support.running import assert_close, machine, run

WEIGHTS = normal(40, 30)
X = normal(2, 40)


def linear(rows="rows"):
    g = Graph()
    product = g.MatMul(g.input("x", [rows, 40]), WEIGHTS)
    g.output(g.Mul(product, g.input("scale", [])), name="y")
    return g.model()


def assert_is_linear(executable):
    assert_close(run(tvmb.VirtualMachine(executable), X, 2), [X @ WEIGHTS * 2], 1e-5)


def test_importing_loads_neither_onnx_nor_torch():
    code = "import sys, tvmb; print(*{'onnx', 'torch', 'ml_dtypes'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_onnx_comes_as_a_proto_bytes_or_a_path(tmp_path):
    path = tmp_path / "modèle.onnx"
    onnx.save(linear(), path)
    for source in (linear(), path.read_bytes(), bytearray(path.read_bytes()), path, str(path)):
        assert tvmb.from_onnx(source) == tvmb.from_onnx(linear())
        assert_is_linear(tvmb.compile(source))


def test_external_data_is_found_in_the_given_directory(tmp_path):
    onnx.save(linear(), tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    assert_is_linear(
        tvmb.compile(tvmb.from_onnx((tmp_path / "m.onnx").read_bytes(), directory=tmp_path))
    )


def test_json_comes_as_a_dict_text_or_a_path(tmp_path):
    source = graph(*SUM_AND_DIFFERENCE)
    (tmp_path / "g.json").write_text(json.dumps(source))
    for other in (json.dumps(source), json.dumps(source).encode(), tmp_path / "g.json"):
        assert tvmb.from_json(other) == tvmb.from_json(source)


def test_a_module_prints_and_survives_saving(tmp_path):
    module = tvmb.from_onnx(linear())
    assert "matmul" in str(module)
    module.save(tmp_path / "g.json")
    assert tvmb.from_json(tmp_path / "g.json") == module


@pytest.mark.parametrize("table_rows", [3, 1000])
@pytest.mark.parametrize("columns", [16, 1500])
def test_tables_and_packed_weights_of_any_size_survive_saving(tmp_path, table_rows, columns):
    table, weights, bias = normal(table_rows, 100), normal(100, columns), normal(50, columns)
    g = Graph()
    g.output(g.Add(g.MatMul(g.Gather(table, g.input("ids", [50], np.int64)), weights), bias))
    tvmb.compile(g.model()).save(tmp_path / "m.tvmb")
    vm = tvmb.VirtualMachine(tvmb.load(tmp_path / "m.tvmb", verify_weights=True))
    ids = np.arange(50) % table_rows
    assert_close(run(vm, ids), [table[ids] @ weights + bias], 1e-4)


def test_equality_ignores_inner_names_but_not_operations():
    def module(inner, op="add", addend=1):
        nodes = [node("negate", ["x"], inner), node(op, [inner, addend], "y")]
        return tvmb.from_json(graph([tensor("x")], nodes, ["y"]))

    assert module("a") == module("b")
    assert module("a") != module("a", op="subtract")
    assert module("a") != module("a", addend=2)
    assert module("a") != "a"


@pytest.mark.parametrize("scale", [2, 2.0, np.float32(2), np.array(2, np.float32)])
def test_binding_makes_an_input_constant_and_leaves_the_module_alone(scale):
    module = tvmb.from_onnx(linear())
    for bound in (module.bind(scale=scale), tvmb.from_onnx(linear(), bind={"scale": scale})):
        assert_close(run(machine(bound), X), [X @ WEIGHTS * 2], 1e-5)
    assert_is_linear(tvmb.compile(module))


def test_infinity_can_be_bound():
    module = tvmb.from_onnx(linear(), bind={"scale": -np.inf})
    assert np.isinf(run(machine(module), X)).all()


def test_a_bound_value_is_copied():
    x = X.copy()
    bound = tvmb.from_onnx(linear()).bind(x=x)
    x[:] = 0
    assert_close(run(machine(bound), 1), [X @ WEIGHTS], 1e-5)


def test_a_fixed_size_can_be_made_symbolic():
    assert_is_linear(tvmb.compile(tvmb.from_onnx(linear(rows=1), shapes={"x": ["batch", 40]})))


def test_an_executable_describes_itself(tmp_path):
    model = linear()
    onnx.helper.set_model_props(model, {"licence": "libre", "größe": "klein"})
    tvmb.compile(model).save(tmp_path / "m.tvmb")
    executable = tvmb.load(tmp_path / "m.tvmb")
    x, scale = tvmb.Parameter("x", "float32", ("rows", 40)), tvmb.Parameter("scale", "float32", ())
    y = tvmb.Parameter("y", "float32", ("rows", 30))
    assert executable.functions == {"main": tvmb.Signature((x, scale), (y,))}
    assert executable.metadata == {"licence": "libre", "größe": "klein"}
    assert "y: float32[rows, 30]" in repr(executable)
    assert "matmul" in executable.disassemble()


def test_an_executable_outlives_its_file_and_its_bytes(tmp_path):
    path = tmp_path / "m.tvmb"
    tvmb.compile(linear()).save(path)
    content = bytearray(path.read_bytes())
    executables = [tvmb.load(path), tvmb.load(content, verify_weights=True)]
    tvmb.compile(tvmb.from_json(graph(*SUM_AND_DIFFERENCE))).save(path)
    content[:] = bytes(len(content))
    for executable in executables:
        assert_is_linear(executable)


def test_threads_can_compile_one_module_at_once():
    module = tvmb.from_onnx(linear())
    with ThreadPoolExecutor(4) as pool:
        for executable in pool.map(tvmb.compile, [module] * 16):
            assert_is_linear(executable)


@pytest.mark.parametrize(
    ("action", "code", "words"),
    [
        (lambda: tvmb.load("absent.tvmb"), "not_found", "absent.tvmb"),
        (lambda: tvmb.load(b"not a compiled model"), "invalid_model", "tvmb"),
        (lambda: tvmb.load("a\0b"), "invalid_argument", "null"),
        (lambda: tvmb.compile("absent.onnx"), "not_found", "absent.onnx"),
        (lambda: tvmb.from_onnx(linear().SerializeToString()[:999]), "invalid_model", "ONNX"),
        (lambda: tvmb.from_json('{"tvmb": 1,'), "invalid_model", "line 1"),
        (lambda: tvmb.compile(linear(), opt_level=3), "invalid_argument", "0, 1 or 2"),
        (lambda: tvmb.from_onnx(linear()).bind(z=1), "not_found", '"z"'),
        (lambda: tvmb.from_onnx(linear()).bind(x=X.T), "invalid_argument", '"x"'),
        (lambda: tvmb.from_onnx(linear(), shapes={"z": [1]}), "not_found", '"z"'),
    ],
)
def test_a_failure_has_a_code_and_names_its_cause(action, code, words):
    with pytest.raises(tvmb.Error, match=words) as caught:
        action()
    assert pickle.loads(pickle.dumps(caught.value)).code == code


def test_a_value_of_the_wrong_kind_is_a_type_error():
    with pytest.raises(TypeError, match="got int"):
        tvmb.compile(3)
    with pytest.raises(TypeError, match="got Module"):
        tvmb.VirtualMachine(tvmb.from_onnx(linear()))
    with pytest.raises(TypeError, match=r"comes from tvmb\.load"):
        tvmb.Executable("model.tvmb")
    with pytest.raises(TypeError, match="give shapes to a front end"):
        tvmb.compile(linear(), shapes={"x": [1, 2]})


@pytest.mark.parametrize("shape", [[None, None], [-1, -1], "?,?"])
def test_each_size_that_a_shape_leaves_open_is_a_symbol_of_its_own(shape):
    source = graph([tensor("x", shape=[1, 1])], [node("negate", ["x"], "y")], ["y"])
    executable = tvmb.compile(tvmb.from_json(source, shapes={"x": shape}))
    assert executable.functions["main"].inputs[0].shape == ("x_axis0", "x_axis1")
    assert_close(run(tvmb.VirtualMachine(executable), X), [-X])
