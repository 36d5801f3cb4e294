"""StableHLO's own test programs, from $TVMB_STABLEHLO_TESTDATA or ../shared/stablehlo-testdata."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tvmb
from support.mlir_text import run_text

BESIDE_CHECKOUT = Path(__file__).resolve().parents[5] / "shared" / "stablehlo-testdata"
FOLDER = Path(os.environ.get("TVMB_STABLEHLO_TESTDATA", BESIDE_CHECKOUT))
pytestmark = pytest.mark.skipif(
    not FOLDER.is_dir(), reason=f"{FOLDER} is absent; set TVMB_STABLEHLO_TESTDATA"
)

CLOSE = {"float64": 1e-9, "float32": 1e-4, "float16": 3e-3, "bfloat16": 2e-2}


def programs(kind):
    paths = sorted((FOLDER / kind).glob("*.mlir"))
    return pytest.mark.parametrize("path", paths, ids=[path.stem for path in paths])


def with_run_time_inputs(text):
    """Has `main` take what @inputs returns, so that kernels compute it and not constant folding."""
    text = re.sub(r"func\.func private @(inputs|expected)\b", r"func.func @\1", text)
    call = re.search(r"call @inputs\(\) : \(\) -> \(?([^()\n]*)\)?", text)
    if not call:
        return text
    types = call[1].split(", ")
    names = [f"%input{i}" for i in range(len(types))]
    arguments = ", ".join(f"{name}: {type_}" for name, type_ in zip(names, types, strict=True))
    barrier = f"stablehlo.optimization_barrier {', '.join(names)} : {call[1]}"
    return text.replace(call[0], barrier).replace("@main()", f"@main({arguments})")


def outputs_of(vm, function, *inputs):
    outputs = vm[function](*inputs)
    return outputs if isinstance(outputs, tuple) else (outputs,)


def assert_expected(text, actual, expected):
    actual, expected = actual.numpy(), expected.numpy()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype.name not in CLOSE:
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = 0 if "expect_close" not in text else CLOSE[actual.dtype.name]
    if "expect_almost_eq" in text:
        tolerance = max(CLOSE[actual.dtype.name], 1e-3)
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), tolerance, tolerance)


@programs("static")
def test_a_static_program_gives_its_expected_values(path):
    tvmb.VirtualMachine(tvmb.compile(path), threads=1).invoke("main")

    text = with_run_time_inputs(path.read_text())
    for opt_level in (0, 2):
        executable = tvmb.compile(text.encode(), opt_level=opt_level)
        vm = tvmb.VirtualMachine(executable, threads=1)
        inputs = outputs_of(vm, "inputs") if "inputs" in executable.functions else ()
        results = outputs_of(vm, "main", *inputs)
        for actual, expected in zip(results, outputs_of(vm, "expected"), strict=True):
            assert_expected(text, actual, expected)


@pytest.mark.parametrize(
    ("name", "changed"),
    [("abs_int16_20_20", "FF7F"), ("add_float32_20_20_float32_20_20", "0000C842")],
)
def test_a_changed_expected_value_fails_the_run(name, changed, tmp_path):
    def compile_and_run(text):
        (tmp_path / "test.mlir").write_text(text)
        subprocess.run(
            ["tvmb", "compile", "test.mlir", "-o", "test.tvmb"], cwd=tmp_path, check=True
        )
        command = ["tvmb", "run", "test.tvmb"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    text = (FOLDER / "static" / f"{name}.mlir").read_text()
    assert compile_and_run(text).returncode == 0

    first = text.index('dense<"0x', text.index("private @expected")) + len('dense<"0x')
    result = compile_and_run(text[:first] + changed + text[first + len(changed) :])
    assert result.returncode == 1
    assert "elements differ from those expected" in result.stderr


@programs("dynamic")
def test_a_dynamic_program_compiles(path):
    for opt_level in (0, 2):
        assert "main" in tvmb.compile(path, opt_level=opt_level).functions


def masked_variance(x, mask):
    return np.var(x, where=mask)


# Each program's meaning, and the inputs that follow the dimension variable b.
DYNAMIC = {
    "add_dynamic": (np.add, lambda b: [(b, 4), (2, b, 4)]),
    "add_transpose_dynamic": (lambda x: np.cos(x) + len(x), lambda b: [(b, 4)]),
    "argmax_1_dynamic": (lambda x: x.argmax(1), lambda b: [(b, 4, 5)]),
    "dot_general_dynamic": (
        lambda x, y: np.einsum("bij,bj->bi", x, y),
        lambda b: [(b, 4, 4), (b, 4)],
    ),
    "dynamic_slice": (lambda x, _: x[:, 1:3], lambda b: [(b, 4), np.int32([1, -3])]),
    "einsum_3_dynamic": (np.matmul, lambda b: [(3, b), (b, 5)]),
    "eye_N_poly_M_poly_dynamic": (lambda x: np.eye(len(x), len(x) + 2) + x, lambda b: [(b, 1)]),
    "index_in_dim_idx_last_dynamic": (lambda x: x[-1], lambda b: [(b, 4)]),
    "iota_dynamic": (lambda x: x + np.arange(len(x)), lambda b: [(b,)]),
    "jnp_pad_mode_constant_bminus1_dynamic": (
        lambda x: np.pad(x[1:], [(len(x), 0), (5, 1)]),
        lambda b: [(b, 5)],
    ),
    "matmul_1_dynamic": (np.matmul, lambda b: [(b, 8, 4), (4, 5)]),
    "reduce_sum_dynamic": (lambda x: x.sum(1, keepdims=True), lambda b: [(b, 5)]),
    "repeat_repeats_int_dynamic": (lambda x: x.repeat(3, 0), lambda b: [(b, 2)]),
    "roll_dynamic": (lambda x: np.roll(x, 2), lambda b: [(b, 4)]),
    "take_dynamic": (lambda x, i: x.take(i, 1), lambda b: [(b, 4, 5), np.int32([-1, 2])]),
    "tile_1_dynamic": (lambda x: np.tile(x, (1, len(x))), lambda b: [(b, 2)]),
    "tri_N_poly_M_None_dynamic": (lambda x: np.tri(len(x)) + x, lambda b: [(b, 1)]),
    "var_dynamic": (
        masked_variance,
        lambda b: [(b, 8, 4), np.arange(b * 32).reshape(b, 8, 4) % 3 > 0],
    ),
}


@pytest.mark.parametrize("name", DYNAMIC)
@pytest.mark.parametrize("size", [2, 7])
def test_a_dynamic_program_matches_numpy(name, size):
    reference, make_inputs = DYNAMIC[name]
    random = np.random.default_rng(size)
    inputs = [
        random.standard_normal(item, np.float32) if isinstance(item, tuple) else item
        for item in make_inputs(size)
    ]
    text = (FOLDER / "dynamic" / f"{name}.mlir").read_text()
    (result,) = run_text(text, np.int64(size), *inputs)
    expected = reference(*inputs)
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, 1e-5, 1e-5)
