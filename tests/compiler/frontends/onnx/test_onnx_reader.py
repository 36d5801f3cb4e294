"""The ways in which an ONNX file can store a model, and can be wrong."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tvmb
from support.onnx_text import Model, assert_refused, f32, i64, noise, parse

DTYPES = ["bool", "float16", "float32", "float64"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]


def holding(*tensors, sparse=()):
    """A model that returns its initializer "w"."""
    model = parse("() => (y) { y = Identity(w) }")
    model.graph.initializer.extend(tensors)
    model.graph.sparse_initializer.extend(sparse)
    return model


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def holding_bytes(tensor):
    model = holding()
    graph = model.graph.SerializeToString() + field(5, field(8, b"w") + tensor)
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph)


def run(source, *inputs, **options):
    executable = tvmb.compile(tvmb.from_onnx(source, **options))
    return tvmb.VirtualMachine(executable)["main"](*inputs).numpy()


def inputs_of(model, **options):
    executable = tvmb.compile(tvmb.from_onnx(model, **options))
    return {parameter.name: parameter.shape for parameter in executable.functions["main"].inputs}


# ---- Tensors ----


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_every_encoding(dtype, raw):
    limits = (
        np.finfo(dtype) if "float" in dtype else np.iinfo("uint8" if dtype == "bool" else dtype)
    )
    array = np.array([[limits.min, limits.max, 0], [1, 2, 3]], dtype)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    values = array.tobytes() if raw else array
    Model(holding(helper.make_tensor("w", element_type, array.shape, values, raw))).gives([], array)


def test_bfloat16_elements_are_bits_in_integers():
    model = parse("() => (y) { y = Cast<to=1>(w) }")
    bits = [0x3FC0, 0xC000]
    model.graph.initializer.add(name="w", data_type=TensorProto.BFLOAT16, dims=[2], int32_data=bits)
    Model(model).gives([], f32([1.5, -2]))


def test_repeated_fields_may_be_packed_or_not_or_both():
    dims, floats = field(1, b"\x01") + b"\x08\x03", b"\x10\x01"
    elements = b"\x25" + f32(1).tobytes() + field(4, f32([2, 3]).tobytes())
    np.testing.assert_array_equal(run(holding_bytes(dims + floats + elements)), [[1, 2, 3]])
    integers = b"\x10\x07" + field(7, varint(-1) + varint(300)) + b"\x38" + varint(2**40)
    np.testing.assert_array_equal(run(holding_bytes(dims + integers)), [[-1, 300, 2**40]])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_have_flat_indices_or_coordinates(indices):
    parts = numpy_helper.from_array(f32([7, 8]), "w"), numpy_helper.from_array(i64(indices))
    sparse = helper.make_sparse_tensor(*parts, [2, 3])
    expected = f32([[0, 7, 0], [0, 0, 8]])
    Model(holding(sparse=[sparse])).gives([], expected)
    model = holding()
    model.graph.node.append(helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    Model(model).gives([], expected)


@pytest.mark.parametrize("indices", [[1, 6], [-1, 0], [[0, 1], [0, 3]], [1], [[0], [1]]])
def test_bad_sparse_indices_are_refused(indices):
    parts = numpy_helper.from_array(f32([7, 8]), "w"), numpy_helper.from_array(i64(indices))
    model = holding(sparse=[helper.make_sparse_tensor(*parts, [2, 3])])
    assert_refused(model, "invalid_model", 'tensor "w"')


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "has 8 bytes of data, but its shape needs 12"),
        ({"dims": [1], "float_data": [1, 2]}, "has 8 bytes of data, but its shape needs 4"),
        ({"dims": [2**40]}, "has 0 bytes"),
        ({"dims": [-1]}, "negative or too large"),
        ({"dims": [2**62, 2**62, 0]}, "negative or too large"),
    ],
)
def test_data_that_does_not_fit_its_shape_is_refused(contents, words):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, **contents)
    assert_refused(holding(tensor), "invalid_model", f'tensor "w": .*{words}')


@pytest.mark.parametrize(
    "name", ["string", "complex64", "float8e5m2", "float4e2m1", "int4", "uint2"]
)
def test_element_types_that_tvmb_lacks_are_refused_by_name(name):
    number = TensorProto.DataType.Value(name.upper())
    words = f"element type {name} is not supported"
    assert_refused(holding(TensorProto(name="w", data_type=number)), "unsupported", words)
    assert_refused(parse(f"({name}[2] x) => (y) {{ y = Identity(x) }}"), "unsupported", words)
    assert_refused(parse(f"(float x) => (y) {{ y = Cast<to={number}>(x) }}"), "unsupported", words)


# ---- External data ----


def external(**entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return holding(tensor)


def saved(model, folder):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("entries", [{"offset": 5}, {"offset": 5, "length": 12, "checksum": "x"}])
def test_external_data_is_read_at_any_offset(tmp_path, entries):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(bytes(5) + noise(3).tobytes() + bytes(2))
    model = external(location="data/w.bin", **entries)
    np.testing.assert_array_equal(run(saved(model, tmp_path)), noise(3))
    np.testing.assert_array_equal(run(model, directory=tmp_path), noise(3))


def test_external_data_as_onnx_writes_it(tmp_path):
    model = parse("(float[n, 64] x) => (y) { p = MatMul(x, w) y = Add(p, b) }")
    w, b, x = noise(64, 32), noise(32), noise(2, 64)
    model.graph.initializer.extend(map(numpy_helper.from_array, (w, b), "wb"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    np.testing.assert_allclose(run(tmp_path / "model.onnx", x), x @ w + b, atol=1e-4)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "absent.bin"}, "absent.bin"),
        ({"location": "../w.bin"}, r"\.\./w.bin"),
        ({"location": "w.bin", "offset": 4}, 'needs 12 bytes at offset 4 of "w.bin"'),
        ({"location": "w.bin", "offset": 2**63 - 1}, "which has only 12"),
        ({"location": "w.bin", "offset": -4}, 'the offset "-4"'),
        ({"location": "w.bin", "length": "many"}, 'the length "many"'),
        ({"location": "w.bin", "length": 8}, "has 8 bytes of data"),
    ],
)
def test_bad_external_data_is_refused(tmp_path, entries, words):
    folder = tmp_path / "model"
    folder.mkdir()
    for place in (tmp_path, folder):
        (place / "w.bin").write_bytes(bytes(12))
    with pytest.raises(tvmb.Error, match=words):
        tvmb.from_onnx(saved(external(**entries), folder))


def lay_out(root, links):
    """Each link is relative. What they end at holds a model, or else its weights."""
    for link, target in links.items():
        (root / link).parent.mkdir(parents=True, exist_ok=True)
        (root / target).parent.mkdir(parents=True, exist_ok=True)
        (root / link).symlink_to(os.path.relpath(root / target, (root / link).parent))
    for link in links:
        model = external(location="w.bin").SerializeToString()
        (root / link).write_bytes(model if link.endswith(".onnx") else noise(3).tobytes())


REPOSITORY = "hub/models--owner--name"


@pytest.mark.parametrize("inner", ["", "/onnx"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_external_data_in_the_hugging_face_cache(tmp_path, inner, is_shared):
    folder, blobs = f"{REPOSITORY}/snapshots/f00{inner}", f"{REPOSITORY}/blobs"
    links = {f"{folder}/model.onnx": f"{blobs}/1", f"{folder}/w.bin": f"{blobs}/2"}
    lay_out(tmp_path, links | ({f"{blobs}/2": "hub/blobs/ab/abc"} if is_shared else {}))
    if is_shared:
        (tmp_path / "hub/blobs/.huggingface-shared-blobs").write_text("1\n")
    model = tmp_path / folder / "model.onnx"
    np.testing.assert_array_equal(run(model), noise(3))
    np.testing.assert_array_equal(run(model.read_bytes(), directory=model.parent), noise(3))


@pytest.mark.parametrize(
    "links",
    [
        {"m/model.onnx": "m/real.onnx", "m/w.bin": "m/inner/w"},
        {"m/model.onnx": "store/model", "m/w.bin": "store/w"},
    ],
)
def test_external_data_may_be_a_link_that_stays_with_the_model(tmp_path, links):
    lay_out(tmp_path, links)
    np.testing.assert_array_equal(run(tmp_path / "m/model.onnx"), noise(3))


@pytest.mark.parametrize("folder", ["m", "hub/snapshots/a--b", f"{REPOSITORY}/snapshots/f00"])
@pytest.mark.parametrize(
    "target", ["private", "m2/w", "store/inner/w", f"{REPOSITORY}/blobs2/w", "hub/blobs/w"]
)
def test_a_link_out_of_the_folder_is_refused(tmp_path, folder, target):
    lay_out(tmp_path, {f"{folder}/model.onnx": "store/model", f"{folder}/w.bin": target})
    with pytest.raises(tvmb.Error, match="leads outside the model's folder"):
        tvmb.from_onnx(tmp_path / folder / "model.onnx")


def test_a_linked_folder_or_a_pipe_is_refused(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "w.bin").write_bytes(bytes(12))
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    for location, words in {"up/w.bin": "leads outside", "pipe": "not a regular file"}.items():
        with pytest.raises(tvmb.Error, match=words):
            tvmb.from_onnx(saved(external(location=location), folder))


def test_external_data_of_a_model_in_memory_needs_a_directory():
    with pytest.raises(tvmb.Error, match=r"w\.bin"):
        tvmb.from_onnx(external(location="w.bin"))


# ---- Graphs ----


def test_nodes_may_come_in_any_order_and_in_any_number():
    model = parse("(float[n] v0) => (v20001) {}")
    nodes = (helper.make_node("Identity", [f"v{i}"], [f"v{i + 1}"]) for i in range(20000, 0, -1))
    model.graph.node.extend([*nodes, helper.make_node("Neg", ["v0"], ["v1"])])
    Model(model).gives([noise(3)], -noise(3))


def test_what_no_output_needs_is_ignored():
    model = parse('(float x) => (y) <string[1] s = {"a"}> { z = Unheard(s, nothing) y = Neg(x) }')
    Model(model).gives([f32(1)], f32(-1))


def test_outputs_may_be_inputs_constants_and_repeats():
    model = Model("(float[n] x) => (x, w, y, z) <int64[1] w = {4}> { y = Neg(x) z = Identity(y) }")
    model.gives([noise(2)], noise(2), i64([4]), -noise(2), -noise(2))


def test_an_initializer_listed_as_an_input_is_a_constant_unless_overridden():
    model = parse("(float[2] x, float[2] w = {1, 2}) => (y) { y = Add(x, w) }")
    assert list(inputs_of(model)) == ["x"]
    np.testing.assert_array_equal(run(model, f32([1, 1])), [2, 3])
    np.testing.assert_array_equal(run(model, f32([1, 1]), bind={"w": f32([5, 6])}), [6, 7])
    assert list(inputs_of(model, shapes={"w": [2]})) == ["x", "w"]


def with_dimensions(*dimensions):
    model = parse("() => (y) { y = Neg(x) }")
    model.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, dimensions))
    return model


@pytest.mark.parametrize("unnamed", [None, -1, "", "?", "-1", "None"])
def test_unnamed_dimensions_are_independent(unnamed):
    Model(with_dimensions(unnamed, unnamed)).gives([noise(2, 3)], -noise(2, 3))


@pytest.mark.parametrize("name", ["batch", "past + 1", "2*floor(h/2)", 'it\'s "odd"', "批"])
def test_any_other_text_names_a_dimension(name):
    model = Model(with_dimensions(name, name))
    model.gives([noise(3, 3)], -noise(3, 3))
    model.fails([noise(2, 3)], "axis 1 is 3")


def test_an_input_of_unknown_rank_needs_a_shape():
    model = parse("(float[] x) => (y) { y = Neg(x) }")
    with pytest.raises(tvmb.Error, match='"x"'):
        tvmb.from_onnx(model)
    assert inputs_of(model, shapes={"x": "n,3"}) == {"x": ("n", 3)}


def test_declared_shapes_of_values_and_outputs_are_not_trusted():
    model = Model("(float[n] x) => (float[7, 7] y) <int64[1] t> { t = Neg(x) y = Abs(t) }")
    model.gives([noise(3)], abs(noise(3)))


def test_metadata_reaches_the_executable():
    model = parse("(float x) => (y) { y = Neg(x) }")
    helper.set_model_props(model, {"sample_rate": "16000", "note": "é"})
    assert tvmb.compile(model).metadata == {"sample_rate": "16000", "note": "é"}


def test_the_default_domain_has_two_names():
    model = parse("(float x) => (y) { y = ai.onnx.Neg(x) }")
    model.opset_import[0].domain = "ai.onnx"
    Model(model).gives([f32(1)], f32(-1))


# ---- Refusals ----


def test_unsupported_operators_are_listed_at_once_with_their_nodes():
    model = parse("""(bool c, float x) => (y) {
        [first] a = Frobnicate(x)
        [second] b = Frobnicate(a)
        d = other.Thing(b)
        [text] s = StringConcat(d, d)
        [step] t = ai.onnx.preview.training.Adam(s)
        f = local.F(t)
        y = If(c) <then_branch = t () => (p) { [inner] p = Hidden(f) },
                   else_branch = e () => (q) { q = Identity(f) }> }
        <domain: "local", opset_import: ["": 18]> F(x) => (y) { [deep] y = Buried(x) }""")
    with pytest.raises(tvmb.Error) as caught:
        tvmb.from_onnx(model)
    assert caught.value.code == "unsupported"
    for words in [
        'Frobnicate at node "first", node "second"',
        'other.Thing at node for "d"',
        'StringConcat (strings are not supported) at node "text"',
        'Adam (training is not supported) at node "step"',
        'Hidden at node "inner"',
        'Buried at node "deep"',
    ]:
        assert words in str(caught.value)


@pytest.mark.parametrize(
    ("graph", "opset", "words"),
    [
        ("(float x) => (y) { y = Add(x, x) }", 6, r"Add \(of opset 6; it is supported from 7\)"),
        ("(float x) => (y) { y = Neg(x) }", 1000, "opset 1000"),
        ("(seq(float) x) => (y) { y = SequenceLength(x) }", 18, 'input "x" is a sequence'),
        ("(float x) => (y) { y = SequenceConstruct(x) }", 18, 'output "y" is a sequence'),
        ("(float x, int64[n] s) => (y) { y = Reshape(x, s) }", 18, "must have a fixed length"),
    ],
)
def test_valid_models_beyond_tvmb_are_unsupported(graph, opset, words):
    assert_refused(parse(graph, opset), "unsupported", words)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = Add(x, z)", '"z" is read, but nothing defines it'),
        ("y = Neg(z) z = Neg(y)", "depends on itself"),
        ("y = Neg(x) y = Abs(x)", '"y" is defined twice'),
        ("[sum] y = Add(x)", r'node "sum" \(Add\): input 1 is missing'),
        ("z, y = Neg(x)", "no output 1"),
        ("y = Softmax<axis=2>(x)", "axis 2 is out of range for rank 2"),
        ("y = Softmax<axis=1.0>(x)", '"axis" has the wrong type'),
        ("y = Concat(x, x)", '"axis" is missing'),
        ('y = Gelu<approximate="roughly">(x)', 'cannot be "roughly"'),
        ("y = Reshape(x, x)", "stands where integers should"),
        ("s = Constant<value_ints=[-1, -1]>() y = Reshape(x, s)", "more than one size is -1"),
        ("s = Constant<value_ints=[-2]>() y = ConstantOfShape(s)", "ConstantOfShape"),
    ],
)
def test_invalid_graphs_are_refused(nodes, words):
    assert_refused(parse(f"(float[2, 3] x) => (y) {{ {nodes} }}", 20), "invalid_model", words)


def test_graphs_nested_without_end_are_refused():
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    assert_refused(field(7, graph), "unsupported", "nested more than")


@pytest.mark.parametrize(
    "content", [b"", b"\x00" * 9, b"\x08" + b"\xff" * 20, b"PK\x03\x04", b"\x38\x01"]
)
def test_foreign_files_are_refused(content):
    with pytest.raises(tvmb.Error) as caught:
        tvmb.from_onnx(content)
    assert caught.value.code == "invalid_model"


VARIED = """(int64 n, float[b, 4] x) => (y, s) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8},
    int64[2] shape = {-1, 2}, int64[4] pads = {0, 1, 0, 1}> {
    p = Gemm<alpha=0.5>(x, w)
    r = Reshape(p, shape)
    q = Pad<mode="edge">(r, pads)
    y, s = Loop(n, , q) <body = g (int64 i, bool c, v) => (d, u, t) {
        d = Identity(c)
        u = If(c) <then_branch = t () => (a) { a = Softmax<axis=0>(v) },
                   else_branch = e () => (e) { e = Concat<axis=1>(v, r) }>
        t = Transpose<perm=[1, 0]>(r) }> }"""


def test_every_truncation_is_refused():
    model = parse(VARIED)
    del model.opset_import[1:]
    content = model.SerializeToString()
    tvmb.from_onnx(content)
    for size in range(len(content)):
        with pytest.raises(tvmb.Error) as caught:
            tvmb.from_onnx(content[:size])
        assert caught.value.code == "invalid_model"


def test_a_damaged_byte_gives_a_model_or_a_clear_error():
    content = parse(VARIED).SerializeToString()
    codes = set()
    for position in range(len(content)):
        for bits in (1, 2, 0x40, 0x80, 0xFF):
            damaged = bytearray(content)
            damaged[position] ^= bits
            try:
                tvmb.compile(tvmb.from_onnx(damaged))
            except tvmb.Error as error:
                codes.add(error.code)
    assert codes == {"invalid_model", "unsupported"}
