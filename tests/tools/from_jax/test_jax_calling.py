"""Each form in which JAX gives a program, and how its arguments and results come across."""

import subprocess
import sys
from typing import NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_check import assert_same_tree, export, machine, matches_jax, noise

import tvmb

X = noise(3, 4)
PARAMS = {"w": noise(4, 32), "b": noise(32), "spare": noise(2)}
DENSE = X @ PARAMS["w"] + PARAMS["b"]


def dense(params, x):
    return x @ params["w"] + params["b"]


def inputs_of(source, **options):
    executable = tvmb.compile(tvmb.from_stablehlo(source, **options))
    return [str(parameter) for parameter in executable.functions["main"].inputs]


def saved(lowered, folder):
    (folder / "model.mlir").write_text(lowered.as_text())
    return folder / "model.mlir"


def exported(lowered, folder):
    return jax.export.export(jax.jit(jnp.subtract))(X, X)


FORMS = {
    "lowered": lambda lowered, folder: lowered,
    "text": lambda lowered, folder: lowered.as_text(),
    "text with locations": lambda lowered, folder: lowered.as_text(debug_info=True),
    "bytes": lambda lowered, folder: lowered.as_text().encode(),
    "module": lambda lowered, folder: lowered.compiler_ir(),
    "path": saved,
    "path as a string": lambda lowered, folder: str(saved(lowered, folder)),
    "exported": exported,
    "deserialised": lambda *given: jax.export.deserialize(exported(*given).serialize()),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_compiles_and_binds_by_position(form, tmp_path):
    source = FORMS[form](jax.jit(jnp.subtract).lower(X, X), tmp_path)
    assert_same_tree(tvmb.VirtualMachine(tvmb.compile(source))["main"](X, 3 * X), -2 * X)
    assert_same_tree(machine(source, bind={1: 3 * X})["main"](X), -2 * X)


def test_text_is_compiled_without_importing_jax():
    text = jax.jit(jnp.negative).lower(X).as_text()
    script = "import sys, tvmb; tvmb.compile(sys.stdin.read()); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], input=text, text=True, check=True)


@pytest.mark.parametrize("read", [tvmb.from_stablehlo, tvmb.compile])
def test_a_function_that_is_not_lowered_is_refused_with_the_forms_that_are_read(read):
    with pytest.raises(TypeError, match=r"jax\.jit\(f\)\.lower"):
        read(jax.jit(dense))


def test_a_key_may_look_like_mlir():
    matches_jax(lambda tree: tree, {'%arg1: "é\n) -> ': X, "": X[0]})


def test_inputs_are_named_by_parameter_and_path_and_keep_the_names_of_their_sizes():
    assert inputs_of(export(dense, (None, "batch, 4"), PARAMS, X)) == [
        "params.b: float32[32]",
        "params.spare: float32[2]",
        "params.w: float32[4, 32]",
        "x: float32[batch, 4]",
    ]


def test_shapes_fix_a_size_that_the_export_left_open():
    source = export(dense, (None, "batch, 4"), PARAMS, X)
    assert inputs_of(source, shapes={"x": [5, 4]}, bind={0: PARAMS}) == ["x: float32[5, 4]"]


def test_sizes_that_break_the_specification_are_refused():
    main = machine(export(jnp.add, "2*half, 4", X[:2], X[:2]))["main"]
    assert_same_tree(main(X[:2], X[:2]), 2 * X[:2])
    with pytest.raises(tvmb.Error, match="half"):
        main(X, X)


@pytest.mark.parametrize("lower", [lambda f: f.lower, jax.export.export])
def test_arguments_that_jax_drops_are_still_passed(lower):
    def second(first, x, key, flags):
        return -x

    arguments = np.uint8([1, 2]), X, jax.random.key(0), [np.True_, jnp.zeros(2, jnp.bfloat16)]
    assert_same_tree(machine(lower(jax.jit(second))(*arguments))["main"](*arguments), -X)


class Pair(NamedTuple):
    low: jax.Array
    high: jax.Array


@flax.struct.dataclass
class Scaled:
    value: jax.Array
    factor: int = flax.struct.field(pytree_node=False)


def test_pytrees_and_keywords_survive_saving(tmp_path):
    def nested(pair, scaled, nothing, *, shift):
        total = scaled.value * scaled.factor + shift['a "b"']
        return {"pair": Pair(pair.high, pair.low), "rest": [scaled.replace(value=total), None]}

    arguments, shift = (Pair(X, -X), Scaled(X, 3), None), {'a "b"': X}
    tvmb.compile(jax.jit(nested).lower(*arguments, shift=shift)).save(tmp_path / "model.tvmb")
    result = tvmb.VirtualMachine(tvmb.load(tmp_path / "model.tvmb"))["main"](
        *arguments, shift=shift
    )
    assert_same_tree([result["pair"].low, result["rest"][0].value], [-X, 4 * X])
    assert result["rest"][1] is None


def test_a_tuple_of_one_result_stays_a_tuple():
    matches_jax(lambda x: (x + 1,), X)


def test_static_arguments_are_not_passed():
    lowered = jax.jit(lambda factor, x: factor * x, static_argnums=0).lower(3, X)
    assert_same_tree(machine(lowered)["main"](x=X), 3 * X)


@pytest.mark.parametrize(
    "bind",
    [
        {"params": PARAMS},
        {0: jax.device_put(PARAMS)},
        {f"params.{name}": value for name, value in PARAMS.items()},
    ],
)
def test_bound_parameters_are_packed_and_no_longer_passed(bind):
    module = tvmb.from_stablehlo(jax.jit(dense).lower(PARAMS, X), bind=bind)
    assert "packed f32[4, 32]" in str(module.optimize())
    assert_same_tree(tvmb.VirtualMachine(tvmb.compile(module))["main"](X), DENSE)


def test_a_part_of_a_pytree_is_bound_and_the_rest_passed():
    vm = machine(jax.jit(dense).lower(PARAMS, X), bind={"params": {"w": PARAMS["w"]}})
    result = vm["main"]({"b": PARAMS["b"], "spare": PARAMS["spare"]}, X)
    np.testing.assert_allclose(jnp.from_dlpack(result), DENSE, 1e-5, 1e-5)


def test_a_dict_binds_the_inputs_that_an_mlir_module_names_after_it():
    module = jax.jit(dense).lower(PARAMS, X).compiler_ir()
    assert_same_tree(machine(module, bind={"params": PARAMS})["main"](X), DENSE)


@pytest.mark.parametrize(
    ("bind", "complaint"),
    [
        ({"weights": PARAMS}, r"no argument \"weights\"; the arguments are \['params', 'x'\]"),
        ({2: X}, "no argument 2"),
        ({"params": {"v": X}}, "has no key 'v'"),
        ({"params": {"w": X}}, r"params\.w.*f32\[4, 32\].*f32\[3, 4\]"),
    ],
)
def test_a_wrong_binding_is_explained(bind, complaint):
    with pytest.raises(tvmb.Error, match=complaint):
        tvmb.from_stablehlo(jax.jit(dense).lower(PARAMS, X), bind=bind)


def test_a_dict_cannot_be_bound_in_text_that_names_nothing():
    with pytest.raises(tvmb.Error, match="debug_info"):
        tvmb.from_stablehlo(jax.jit(dense).lower(PARAMS, X).as_text(), bind={0: PARAMS})


CLOSURE = """
import jax, numpy as np, tvmb
table = np.arange(300_000, dtype=np.float32).reshape(-1, 4)
on_device, x = jax.device_put(-2 * table), np.ones(4, np.float32)
lowered = jax.jit(lambda unused, x: x + table + on_device).lower(x, x)
result = tvmb.VirtualMachine(tvmb.compile(lowered))["main"](x, x=x)
np.testing.assert_array_equal(result, 1 - table)
"""


@pytest.mark.parametrize("hoisted", ["0", "1"])
def test_large_constants_of_a_closure_are_kept_even_if_jax_hoists_them(hoisted, monkeypatch):
    monkeypatch.setenv("JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS", hoisted)
    subprocess.run([sys.executable, "-c", CLOSURE], check=True)


def test_text_that_leaves_out_a_constant_is_refused():
    module = jax.jit(lambda x: dense(PARAMS, x)).lower(X).compiler_ir()
    with pytest.raises(tvmb.Error, match=r"elided|leaves"):
        tvmb.compile(module.operation.get_asm(large_elements_limit=16))


def test_an_export_for_several_platforms_takes_the_branch_of_the_cpu():
    def choose(x):
        return jax.lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos)

    source = jax.export.export(jax.jit(choose), platforms=["tpu", "cpu"])(X)
    assert_same_tree(machine(source)["main"](X), np.sin(X))


def test_a_callback_into_python_is_refused():
    def noisy(x):
        jax.debug.print("{}", x, ordered=True)
        return x

    with pytest.raises(tvmb.Error, match="callback") as refusal:
        tvmb.compile(jax.jit(noisy).lower(X))
    assert refusal.value.code == "unsupported"


def test_a_function_that_changes_a_reference_is_refused():
    counter = jax.new_ref(jnp.zeros(()))

    def count(x):
        counter[...] += 1
        return x

    with pytest.raises(tvmb.Error, match="Ref"):
        tvmb.compile(jax.jit(count).lower(X))
