"""Weights that are stored in fewer bits, because the caller asks or the model has them so."""

import re
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tvmb
from support.onnx_text import assert_refused, noise, parse
from support.running import assert_close, kernel_calls, machine, reference_session, run

BITS = {"f16": 16, "bf16": 16, "int8": 8.5, "int4": 5}


def model_of(graph, opset=21, **weights):
    model = parse(graph, opset)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def product_with(w, element="float"):
    depth, width = w.shape
    signature = f"({element}[n, {depth}] x) => ({element}[n, {width}] y)"
    return model_of(signature + " { y = MatMul(x, w) }", w=w)


def language_model(table, hidden, element="float"):
    return model_of(
        f"""(int64[n] ids) => ({element}[n, m] y) {{
            x = Gather(table, ids)  h = MatMul(x, hidden)  head = Transpose(table)
            y = MatMul(h, head) }}""",
        table=table,
        hidden=hidden,
    )


def size_of(executable, folder):
    executable.save(folder / "model.tvmb")
    return (folder / "model.tvmb").stat().st_size


def stored_as(executable):
    return re.findall(r"\] as (\S+)", executable.disassemble())


def stored_weights(w, weights):
    vm = tvmb.VirtualMachine(tvmb.compile(product_with(w), weights=weights))
    return run(vm, np.eye(len(w), dtype=np.float32))[0]


def assert_products_are_vector_kernels(vm, *inputs):
    vm.set_input("main", *inputs)
    names = [call.implementation for call in vm.trace("main") if call.op == "matmul"]
    assert len(names) == 2
    assert not {"matmul_portable", "matmul_openblas"} & set(names)


@pytest.mark.parametrize("weights", BITS)
def test_a_file_shrinks_and_few_rows_agree_with_many(weights, tmp_path):
    w = noise(320, 500)
    size = size_of(tvmb.compile(product_with(w), weights=weights), tmp_path)
    assert 0.99 < size / (w.size * BITS[weights] / 8) < 1.08
    vm, stored = tvmb.VirtualMachine(tvmb.load(tmp_path / "model.tvmb")), stored_weights(w, weights)
    for rows in (0, 1, 3, 40):
        assert_close(run(vm, noise(rows, 320)), [noise(rows, 320) @ stored], 1e-5)


@pytest.mark.parametrize(("weights", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_floats_are_rounded_to_nearest(weights, dtype):
    w = noise(67, 35)
    np.testing.assert_array_equal(stored_weights(w, weights), w.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("scale", [1e-20, 1, 1e3])
@pytest.mark.parametrize(("weights", "error"), [("int8", 0.007), ("int4", 0.08)])
def test_integers_come_close_at_any_scale(weights, error, scale):
    w = noise(203, 77) * np.float32(scale)
    assert np.std((stored_weights(w, weights) - w).astype(float)) < error * scale


@pytest.mark.parametrize(("weights", "error"), [("int8", 2e-5), ("int4", 1e-2)])
def test_a_row_that_hardly_varies_is_kept_closely(weights, error):
    w = noise(64, 200)
    w[5], w[6], w[7] = 3 + w[5] / 1000, 0.25, 0
    stored = stored_weights(w, weights)
    np.testing.assert_allclose(stored[5], w[5], rtol=0, atol=error)
    np.testing.assert_array_equal(stored[6:8], w[6:8])


@pytest.mark.parametrize("weights", ["f16", "int8", "int4"])
@pytest.mark.parametrize("stray", [np.inf, np.nan, -1e30])
def test_a_matrix_that_the_format_cannot_hold_stays_as_it_is(weights, stray):
    w = noise(64, 64)
    w[63, 63] = stray
    assert stored_as(tvmb.compile(product_with(w), weights=weights)) == []


@pytest.mark.parametrize("weights", BITS)
def test_a_tied_embedding_is_stored_once(weights, tmp_path):
    table, hidden = noise(3001, 64), noise(64, 64)
    executable = tvmb.compile(language_model(table, hidden), weights=weights)
    assert size_of(executable, tmp_path) < 1.1 * table.size * max(BITS[weights], 8.5) / 8
    if weights == "int4":
        assert set(stored_as(executable)) == {"int4/32", "int8/64"}
    vm, ids = tvmb.VirtualMachine(executable), np.array([0, 3000, -1, 17])
    assert_close(run(vm, ids), [table[ids] @ hidden @ table.T], 0.1 if weights == "int4" else 0.02)
    assert_products_are_vector_kernels(vm, ids)
    with pytest.raises(tvmb.Error, match=r"index 3001 is out of range .* size is 3001"):
        run(vm, np.array([3001]))


def test_convolutions_are_narrow_unless_they_are_grouped():
    model = model_of(
        """(float[1, 32, 9, 9] x) => (float[1, 40, 5, 5] y) {
            h = Conv(x, dense)  y = Conv<group=2>(h, grouped) }""",
        dense=noise(40, 32, 3, 3),
        grouped=noise(40, 20, 3, 3),
    )
    executable, x = tvmb.compile(model, weights="int8"), noise(1, 32, 9, 9)
    assert stored_as(executable) == ["int8/64"]
    expected = reference_session(model).run(None, {"x": x})
    assert_close(run(tvmb.VirtualMachine(executable), x), expected, 0.02)


def test_a_half_precision_model_stays_narrow_and_leaves_the_portable_kernels(tmp_path):
    table, hidden = noise(3001, 64).astype(np.float16), (noise(64, 64) / 8).astype(np.float16)
    executable = tvmb.compile(language_model(table, hidden, "float16"))
    assert size_of(executable, tmp_path) < 1.05 * table.nbytes
    vm = tvmb.VirtualMachine(executable)
    for ids in (np.array([7]), np.arange(50)):
        h = (table[ids].astype(float) @ hidden).astype(np.float16)
        assert_close(run(vm, ids), [(h.astype(float) @ table.T).astype(np.float16)], 2e-3)
        assert_products_are_vector_kernels(vm, ids)


@pytest.mark.parametrize("weights", [None, "bf16", "int4"])
def test_halves_that_a_model_casts_stay_narrow_and_their_products_combine(weights, tmp_path):
    table, a, b = (noise(rows, 64).astype(np.float16) for rows in (3001, 64, 80))
    model = model_of(
        """(int64[n] ids) => (float[n, 80] z, float[n, m] y) {
            wide = Cast<to=1>(table)  wide_a = Cast<to=1>(a)  wide_b = Cast<to=1>(b)
            x = Gather(wide, ids)  h = MatMul(x, wide_a)  z = Gemm<transB=1>(x, wide_b)
            y = Gemm<transB=1>(h, wide) }""",
        table=table,
        a=a,
        b=b,
    )
    executable, is_int4 = tvmb.compile(model, weights=weights), weights == "int4"
    assert size_of(executable, tmp_path) < table.nbytes * (0.6 if is_int4 else 1.1)
    assert kernel_calls(executable).count("matmul") == 2
    x = table[:3].astype(np.float32)
    outputs = run(tvmb.VirtualMachine(executable), np.arange(3))
    assert_close(outputs, [x @ b.T, x @ a @ table.T], 0.15 if is_int4 else 1e-5)


def test_a_choice_of_weights_that_cannot_be_met_is_refused():
    model = product_with(noise(64, 64))
    with pytest.raises(tvmb.Error, match="weights is 'int3', but must be"):
        tvmb.compile(model, weights="int3")
    for options in ({"opt_level": 0}, {"disabled_passes": "narrow-weights"}):
        with pytest.raises(tvmb.Error, match="need the pass narrow-weights"):
            tvmb.compile(model, weights="int8", **options)


def test_the_command_makes_the_same_file(tmp_path):
    model = product_with(noise(64, 64))
    onnx.save(model, tmp_path / "model.onnx")
    command = ["tvmb", "compile", tmp_path / "model.onnx", "-o", tmp_path / "command.tvmb"]
    assert subprocess.run([*command, "--weights", "int3"], check=False).returncode == 2
    subprocess.run([*command, "--weights", "int4"], check=True)
    tvmb.compile(model, weights="int4").save(tmp_path / "python.tvmb")
    assert (tmp_path / "command.tvmb").read_bytes() == (tmp_path / "python.tvmb").read_bytes()


# ---- Weights that arrive as codes ----


def random_codes(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape)


def in_bytes(codes, bits):
    each = 8 // bits
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    return sum(padded[..., i::each] << i * bits for i in range(each)).astype(np.uint8)


def assert_keeps_codes(model, w, form):
    """The identity brings out each weight exactly, and one row is within rounding."""
    executable = tvmb.compile(model)
    assert stored_as(executable) == [form]
    for vm in (tvmb.VirtualMachine(executable), machine(model, 0)):
        np.testing.assert_array_equal(run(vm, np.eye(len(w), dtype=np.float32))[0], w)
        assert_close(run(vm, noise(1, len(w))), [noise(1, len(w)) @ w], 1e-5)


def n_bits(bits, block, zeros, depth=600, width=37, dtype=np.float32, bias=""):
    """The model, and its weights."""
    blocks, element = -(-depth // block), "float" if dtype == np.float32 else "float16"
    codes = random_codes(0, 1 << bits, width, blocks, block)
    points = random_codes(0, 1 << bits, width, blocks)
    points = {"none": points * 0 + (1 << bits - 1), "bytes": points, "floats": points + 0.25}[zeros]
    scales = (noise(width, blocks) / 16).astype(dtype)
    model = model_of(
        f"""({element}[n, {depth}] x) => ({element}[n, {width}] y) {{
            y = com.microsoft.MatMulNBits<K={depth}, N={width}, bits={bits}, block_size={block}>(
                x, codes, scales, {'""' if zeros == "none" else "zeros"} {bias}) }}""",
        codes=in_bytes(codes, bits),
        scales=scales.ravel(),
        zeros=points.astype(dtype) if zeros == "floats" else in_bytes(points, bits),
        bias=noise(width).astype(dtype),
    )
    w = (codes - points[..., None]).astype(np.float32) * scales[..., None]
    return model, w.reshape(width, -1)[:, :depth].T


@pytest.mark.parametrize("zeros", ["none", "bytes", "floats"])
@pytest.mark.parametrize(("bits", "block"), [(4, 16), (4, 32), (4, 256), (8, 128), (2, 64)])
def test_matmul_n_bits_keeps_its_codes(bits, block, zeros):
    assert_keeps_codes(*n_bits(bits, block, zeros), f"int{max(bits, 4)}/{block}")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("bits", "zeros"), [(4, "none"), (4, "floats"), (8, "bytes")])
def test_matmul_n_bits_with_a_bias_matches_onnx_runtime(bits, zeros, dtype):
    model, _ = n_bits(bits, 32, zeros, depth=200, dtype=dtype, bias=', "", bias')
    executable, x = tvmb.compile(model), noise(5, 200).astype(dtype)
    assert stored_as(executable) == [f"int{bits}/32"]
    expected = reference_session(model).run(None, {"x": x})
    assert_close(run(tvmb.VirtualMachine(executable), x), expected, 20 * np.finfo(dtype).eps)


def test_products_of_codes_combine():
    model, w = n_bits(4, 32, "bytes", depth=72, width=48)
    model.graph.node.append(model.graph.node[0])
    model.graph.node[1].input[2], model.graph.node[1].output[0] = "doubled", "z"
    scales = numpy_helper.to_array(model.graph.initializer[1])
    model.graph.initializer.append(numpy_helper.from_array(2 * scales, "doubled"))
    model.graph.output.append(helper.make_empty_tensor_value_info("z"))
    assert kernel_calls(tvmb.compile(model)).count("matmul") == 1
    assert_close(run(machine(model), np.eye(72, dtype=np.float32)), [w, 2 * w], 0)


def test_matmul_n_bits_whose_sizes_disagree_is_refused():
    model, _ = n_bits(4, 32, "none")
    model.graph.node[0].attribute[0].i = 700
    assert_refused(model, "invalid_model", "the size of B does not fit")


def dequantized(dtype, block, depth=299, width=45):
    limits = ml_dtypes.iinfo(dtype)
    shape = (-(-depth // block), width) if block else (width,)
    codes = random_codes(limits.min, limits.max + 1, depth, width)
    zeros, scales = random_codes(limits.min, limits.max + 1, *shape), noise(*shape)
    model = model_of(
        f"""(float[n, {depth}] x) => (float[n, {width}] y) {{
            w = DequantizeLinear<axis={0 if block else 1}, block_size={block}>(codes, scales, zeros)
            y = MatMul(x, w) }}""",
        codes=codes.astype(dtype),
        scales=scales,
        zeros=zeros.astype(dtype),
    )
    if block:
        zeros, scales = (np.repeat(each, block, 0)[:depth] for each in (zeros, scales))
    return model, (codes - zeros).astype(np.float32) * scales


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("block", "group"), [(0, 256), (32, 32), (48, 16)])
def test_dequantized_weights_keep_their_codes(dtype, block, group):
    assert_keeps_codes(*dequantized(dtype, block), f"int{ml_dtypes.iinfo(dtype).bits}/{group}")


def test_blocks_that_no_group_fits_become_floats():
    model, w = dequantized(np.int8, 10)
    assert stored_as(tvmb.compile(model)) == []
    np.testing.assert_array_equal(run(machine(model), np.eye(len(w), dtype=np.float32))[0], w)


def test_codes_that_are_cast_from_one_half_precision_to_the_other_are_dequantized_once():
    model = model_of(
        """(float[n, 32] x) => (float[n, 32] y) <float scale = {0.01}, uint8 zero = {100}> {
            real = DequantizeLinear(codes, scale, zero)  brain = Cast<to=16>(real)
            half = Cast<to=10>(brain)  w = Cast<to=1>(half)  y = MatMul(x, w) }""",
        codes=random_codes(0, 256, 32, 32).astype(np.uint8),
    )
    x = np.eye(32, dtype=np.float32)
    assert_close(run(machine(model), x), run(machine(model, 0), x), 0)


def test_learnt_queries_may_be_narrow():
    model = model_of(
        """(float[n, 64] x) => (float[48, 64] y) {
            queries = Cast<to=1>(w)  scores = MatMul(x, queries)  by_query = Transpose(scores)
            shares = Softmax(by_query)  y = MatMul(shares, x) }""",
        w=noise(64, 48).astype(np.float16),
    )
    executable, x = tvmb.compile(model), noise(5, 64)
    assert stored_as(executable) == ["f16"]
    expected = reference_session(model).run(None, {"x": x})
    assert_close(run(tvmb.VirtualMachine(executable), x), expected, 1e-5)


def test_four_bit_integers_are_only_for_dequantizing():
    model, _ = dequantized(ml_dtypes.int4, 0)
    model.graph.output.append(helper.make_empty_tensor_value_info("zeros"))
    assert_refused(model, "unsupported", "element type int4 is not supported")


@pytest.mark.models
def test_a_file_over_two_gigabytes_compiles_and_loads(tmp_path):
    """The last weights lie beyond 2^31 bytes, both in the file and within one constant."""
    depth, width = 2048, 2**18 + 1000
    with (tmp_path / "weights").open("wb") as file:
        file.seek(4 * (depth * width - 1))
        file.write(np.float32(3).tobytes())
    model = product_with(np.zeros((depth, 0), np.float32))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = width
    w = model.graph.initializer[0]
    w.dims[1], w.data_location = width, onnx.TensorProto.EXTERNAL
    w.ClearField("raw_data")
    w.external_data.add(key="location", value="weights")
    onnx.save(model, tmp_path / "model.onnx")
    assert size_of(tvmb.compile(tmp_path / "model.onnx"), tmp_path) > 2**31
    vm = tvmb.VirtualMachine(tvmb.load(tmp_path / "model.tvmb"))
    (y,) = run(vm, np.full((1, depth), 2, np.float32))
    assert (y[0, -1], np.count_nonzero(y)) == (6, 1)
    (tmp_path / "model.tvmb").unlink()
